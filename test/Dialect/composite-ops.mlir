// RUN: dlc-opt %s --split-input-file --verify-diagnostics | dlc-opt --split-input-file | FileCheck %s

// CHECK-LABEL: func @norms(
// CHECK: dlc.layer_norm %{{.*}} axis 1 epsilon 1.000000e-05
// CHECK: dlc.rms_norm %{{.*}} axis 2 epsilon 0.000000e+00
func.func @norms(%x: tensor<2x8xf32>) {
  %y, %mean, %inverse = dlc.layer_norm %x axis 1 epsilon 1.0e-5
      : (tensor<2x8xf32>) -> (tensor<2x8xf32>, tensor<2x1xf32>, tensor<2x1xf32>)
  %z = dlc.rms_norm %x axis 2 epsilon 0.0 : (tensor<2x8xf32>) -> tensor<2x8xf32>
  return
}

// -----

#keys = #dlc.dim<"keys", 0, 99>
!k = tensor<1x2x?x8xf32, #dlc.extents<1, 2, #keys, 8>>
!mask = tensor<?xi1, #dlc.extents<#keys>>
// CHECK-LABEL: func @attention_over_a_range(
// CHECK: dlc.attention %{{.*}} allowed %{{.*}} scale 5.000000e-01 {zero_hidden_rows}
func.func @attention_over_a_range(%q: tensor<1x4x3x8xf32>, %k: !k, %mask: !mask) {
  %y, %scores = dlc.attention %q, %k, %k allowed %mask : !mask scale 0.5 {zero_hidden_rows}
      : tensor<1x4x3x8xf32>, !k, !k
      -> tensor<1x4x3x8xf32>, tensor<1x4x3x?xf32, #dlc.extents<1, 4, 3, #keys>>
  return
}

// -----

func.func @axis_past_the_rank(%x: tensor<8xf32>) {
  // expected-error@+2 {{there is no axis 2 in shape [8]}}
  // expected-error@+1 {{failed to infer}}
  %y = dlc.rms_norm %x axis 2 epsilon 0.0 : (tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @keys_without_heads(%q: tensor<1x4x3x8xf32>, %k: tensor<1x5x8xf32>, %v: tensor<1x5x8xf32>) {
  // expected-error@+2 {{an operand has shape [1, 5, 8] but needs four axes}}
  // expected-error@+1 {{failed to infer}}
  %y, %scores = dlc.attention %q, %k, %v scale 1.0
      : tensor<1x4x3x8xf32>, tensor<1x5x8xf32>, tensor<1x5x8xf32> -> tensor<1x4x3x8xf32>, tensor<1x4x3x5xf32>
  return
}

// -----

func.func @fewer_values_than_keys(%q: tensor<1x4x3x8xf32>, %k: tensor<1x4x5x8xf32>, %v: tensor<1x4x4x8xf32>) {
  // expected-error@+2 {{keys [1, 4, 5, 8] and values [1, 4, 4, 8] do not fit each other}}
  // expected-error@+1 {{failed to infer}}
  %y, %scores = dlc.attention %q, %k, %v scale 1.0
      : tensor<1x4x3x8xf32>, tensor<1x4x5x8xf32>, tensor<1x4x4x8xf32> -> tensor<1x4x3x8xf32>, tensor<1x4x3x5xf32>
  return
}

// -----

func.func @heads_that_do_not_divide(%q: tensor<1x4x3x8xf32>, %k: tensor<1x3x5x8xf32>, %v: tensor<1x3x5x8xf32>) {
  // expected-error@+2 {{4 query heads cannot share 3 key or value heads}}
  // expected-error@+1 {{failed to infer}}
  %y, %scores = dlc.attention %q, %k, %v scale 1.0
      : tensor<1x4x3x8xf32>, tensor<1x3x5x8xf32>, tensor<1x3x5x8xf32> -> tensor<1x4x3x8xf32>, tensor<1x4x3x5xf32>
  return
}

// -----

func.func @negative_cap(%q: tensor<1x4x3x8xf32>, %k: tensor<1x4x5x8xf32>, %v: tensor<1x4x5x8xf32>) {
  // expected-error@+2 {{but must be 0 or more}}
  // expected-error@+1 {{failed to infer}}
  %y, %scores = dlc.attention %q, %k, %v scale 1.0 {softcap = -1.0}
      : tensor<1x4x3x8xf32>, tensor<1x4x5x8xf32>, tensor<1x4x5x8xf32> -> tensor<1x4x3x8xf32>, tensor<1x4x3x5xf32>
  return
}

// -----

func.func @fifth_stage(%q: tensor<1x4x3x8xf32>, %k: tensor<1x4x5x8xf32>, %v: tensor<1x4x5x8xf32>) {
  // expected-error@+2 {{the stage is 4 but must be 0 to 3}}
  // expected-error@+1 {{failed to infer}}
  %y, %scores = dlc.attention %q, %k, %v scale 1.0 {stage = 4}
      : tensor<1x4x3x8xf32>, tensor<1x4x5x8xf32>, tensor<1x4x5x8xf32> -> tensor<1x4x3x8xf32>, tensor<1x4x3x5xf32>
  return
}

// -----

func.func @short_bias(%q: tensor<1x4x3x8xf32>, %k: tensor<1x4x5x8xf32>, %v: tensor<1x4x5x8xf32>, %b: tensor<4xf32>) {
  // expected-error@+2 {{masks of shape [4] do not broadcast to [1, 4, 3, 5]}}
  // expected-error@+1 {{failed to infer}}
  %y, %scores = dlc.attention %q, %k, %v bias %b : tensor<4xf32> scale 1.0
      : tensor<1x4x3x8xf32>, tensor<1x4x5x8xf32>, tensor<1x4x5x8xf32> -> tensor<1x4x3x8xf32>, tensor<1x4x3x5xf32>
  return
}

// -----

func.func @too_many_angles(%x: tensor<1x2x3x8xf32>, %angles: tensor<1x1x3x5xf32>) {
  // expected-error@+2 {{there are 5 angles for 8 elements}}
  // expected-error@+1 {{failed to infer}}
  %y = dlc.rotary_embedding %x, %angles, %angles
      : (tensor<1x2x3x8xf32>, tensor<1x1x3x5xf32>, tensor<1x1x3x5xf32>) -> tensor<1x2x3x8xf32>
  return
}

// -----

func.func @too_few_positions(%x: tensor<1x2x3x8xf32>, %angles: tensor<1x1x2x4xf32>) {
  // expected-error@+2 {{cosines of shape [1, 1, 2, 4] do not broadcast to [1, 2, 3, 4]}}
  // expected-error@+1 {{failed to infer}}
  %y = dlc.rotary_embedding %x, %angles, %angles
      : (tensor<1x2x3x8xf32>, tensor<1x1x2x4xf32>, tensor<1x1x2x4xf32>) -> tensor<1x2x3x8xf32>
  return
}
