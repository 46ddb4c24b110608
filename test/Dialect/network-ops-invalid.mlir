// RUN: dlc-opt %s --split-input-file --verify-diagnostics

func.func @kernel_rank(%x: tensor<1x4x5xf32>, %w: tensor<2x4x3x3xf32>) {
  // expected-error @below {{a kernel of shape [3, 3] does not fit an input of shape [1, 4, 5]}}
  // expected-error @below {{failed to infer returned types}}
  %0 = dlc.conv %x, %w : (tensor<1x4x5xf32>, tensor<2x4x3x3xf32>) -> tensor<f32>
  return
}

// -----

func.func @stride_count(%x: tensor<1x4x5xf32>, %w: tensor<2x4x3xf32>) {
  // expected-error @below {{strides has 2 entries but needs 1}}
  // expected-error @below {{failed to infer returned types}}
  %0 = dlc.conv %x, %w strides [1, 1] : (tensor<1x4x5xf32>, tensor<2x4x3xf32>) -> tensor<f32>
  return
}

// -----

func.func @negative_pad(%x: tensor<1x4x5xf32>, %w: tensor<2x4x3xf32>) {
  // expected-error @below {{pads has the entry -1, outside the range from 0}}
  // expected-error @below {{failed to infer returned types}}
  %0 = dlc.conv %x, %w pads [-1, 0] : (tensor<1x4x5xf32>, tensor<2x4x3xf32>) -> tensor<f32>
  return
}

// -----

func.func @groups(%x: tensor<1x4x5xf32>, %w: tensor<3x2x3xf32>) {
  // expected-error @below {{weights of shape [3, 2, 3] cannot be split into 2 groups}}
  // expected-error @below {{failed to infer returned types}}
  %0 = dlc.conv %x, %w groups 2 : (tensor<1x4x5xf32>, tensor<3x2x3xf32>) -> tensor<f32>
  return
}

// -----

func.func @channels(%x: tensor<1x4x5xf32>, %w: tensor<2x4x3xf32>) {
  // expected-error @below {{the input has 4 channels but the weights take 2}}
  // expected-error @below {{failed to infer returned types}}
  %0 = dlc.conv_transpose %x, %w : (tensor<1x4x5xf32>, tensor<2x4x3xf32>) -> tensor<f32>
  return
}

// -----

func.func @bias(%x: tensor<1x4x5xf32>, %w: tensor<2x4x3xf32>, %b: tensor<3xf32>) {
  // expected-error @below {{the result has 2 channels but the bias has shape [3]}}
  // expected-error @below {{failed to infer returned types}}
  %0 = dlc.conv %x, %w, %b : (tensor<1x4x5xf32>, tensor<2x4x3xf32>, tensor<3xf32>) -> tensor<f32>
  return
}

// -----

func.func @wide_window(%x: tensor<1x4x5xf32>) {
  // expected-error @below {{the window spans 7 elements but the padded input has 5}}
  // expected-error @below {{failed to infer returned types}}
  %0 = dlc.max_pool %x kernel [3] dilations [3] : tensor<1x4x5xf32> -> tensor<f32>
  return
}

// -----

func.func @statistics(%x: tensor<1x4x5xf32>, %a: tensor<4xf32>, %b: tensor<4xf32>, %c: tensor<4xf32>, %d: tensor<5xf32>) {
  // expected-error @below {{the input has 4 channels but another operand has shape [5]}}
  // expected-error @below {{failed to infer returned types}}
  %0 = dlc.batch_norm %x, %a, %b, %c, %d epsilon 0.1 : (tensor<1x4x5xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<5xf32>) -> tensor<f32>
  return
}

// -----

func.func @vector(%x: tensor<2x3xf32>, %w: tensor<3xf32>) {
  // expected-error @below {{need two axes or more}}
  // expected-error @below {{failed to infer returned types}}
  %0 = dlc.gemm %x, %w : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<f32>
  return
}

// -----

func.func @depth(%x: tensor<2x3xf32>, %w: tensor<3x4xf32>) {
  // expected-error @below {{lhs has 3 columns but rhs has 4 rows}}
  // expected-error @below {{failed to infer returned types}}
  %0 = dlc.gemm %x, %w {transpose_rhs} : (tensor<2x3xf32>, tensor<3x4xf32>) -> tensor<f32>
  return
}

// -----

func.func @batch(%x: tensor<2x1x1xf32>, %w: tensor<3x1x1xf32>) {
  // expected-error @below {{the batch axes [2] and [3] do not broadcast}}
  // expected-error @below {{failed to infer returned types}}
  %0 = dlc.gemm %x, %w : (tensor<2x1x1xf32>, tensor<3x1x1xf32>) -> tensor<f32>
  return
}

// -----

func.func @axis(%x: tensor<2x3xf32>) {
  // expected-error @below {{there is no axis 2 in shape [2, 3]}}
  %0 = dlc.softmax %x axis 2 : tensor<2x3xf32>
  return
}

// -----

func.func @axis_order(%x: tensor<2x3xf32>) {
  // expected-error @below {{the axes [1, 0] are not increasing}}
  // expected-error @below {{failed to infer returned types}}
  %0 = dlc.reduce sum %x [1, 0] : tensor<2x3xf32> -> tensor<f32>
  return
}

// -----

func.func @integer_mean(%x: tensor<3xi32>) {
  // expected-error @below {{a mean takes floats, not 'i32'}}
  // expected-error @below {{failed to infer returned types}}
  %0 = dlc.reduce mean %x [0] : tensor<3xi32> -> tensor<i32>
  return
}

// -----

func.func @permutation(%x: tensor<2x3xf32>) {
  // expected-error @below {{[1, 1] is not a permutation of 2 axes}}
  // expected-error @below {{failed to infer returned types}}
  %0 = dlc.transpose %x [1, 1] : tensor<2x3xf32> -> tensor<f32>
  return
}

// -----

func.func @shrinking_broadcast(%x: tensor<2x3xf32>) {
  // expected-error @below {{shape [2, 3] does not broadcast to [1, 3]}}
  %0 = dlc.broadcast %x : tensor<2x3xf32> -> tensor<1x3xf32>
  return
}

// -----

func.func @start_count(%x: tensor<2x3xf32>) {
  // expected-error @below {{starts has 1 entries but the input has 2 axes}}
  // expected-error @below {{failed to infer returned types}}
  %0 = dlc.slice %x starts [0] sizes [1] steps [1] : tensor<2x3xf32> -> tensor<f32>
  return
}

// -----

func.func @zero_step(%x: tensor<2x3xf32>) {
  // expected-error @below {{the step on axis 1 is zero}}
  // expected-error @below {{failed to infer returned types}}
  %0 = dlc.slice %x starts [0, 0] sizes [1, 1] steps [1, 0] : tensor<2x3xf32> -> tensor<f32>
  return
}

// -----

func.func @slice_outside(%x: tensor<2x3xf32>) {
  // expected-error @below {{3 elements from 1 in steps of -1 leave axis 1, which has 3}}
  // expected-error @below {{failed to infer returned types}}
  %0 = dlc.slice %x starts [0, 1] sizes [1, 3] steps [1, -1] : tensor<2x3xf32> -> tensor<f32>
  return
}

// -----

func.func @huge_pad(%x: tensor<2x3xf32>) {
  // expected-error @below {{is past the limit of 2^40}}
  // expected-error @below {{failed to infer returned types}}
  %0 = dlc.pad %x before [0, 2000000000000] after [0, 0] : (tensor<2x3xf32>) -> tensor<f32>
  return
}

// -----

func.func @pad_value(%x: tensor<2x3xf32>, %v: tensor<1xf32>) {
  // expected-error @below {{the padding value has shape [1] but must be a scalar}}
  // expected-error @below {{failed to infer returned types}}
  %0 = dlc.pad %x, %v before [0, 0] after [0, 1] : (tensor<2x3xf32>, tensor<1xf32>) -> tensor<f32>
  return
}

// -----

func.func @overcropped(%x: tensor<2x3xf32>) {
  // expected-error @below {{the result would have shape [2, -1]}}
  // expected-error @below {{failed to infer returned types}}
  %0 = dlc.pad %x before [0, -4] after [0, 0] : (tensor<2x3xf32>) -> tensor<f32>
  return
}

// -----

func.func @indices(%x: tensor<2x3xf32>, %i: tensor<3x1xi64>) {
  // expected-error @below {{indices of shape [3, 1] do not fit axis 1 of an input of shape [2, 3]}}
  // expected-error @below {{failed to infer returned types}}
  %0 = dlc.gather %x[%i] axis 1 : (tensor<2x3xf32>, tensor<3x1xi64>) -> tensor<f32>
  return
}

// -----

func.func @shapes(%x: tensor<2x3xf32>, %y: tensor<2xf32>) {
  // expected-error @below {{shapes [2, 3] and [2] do not broadcast}}
  // expected-error @below {{failed to infer returned types}}
  %0 = dlc.add %x, %y : (tensor<2x3xf32>, tensor<2xf32>) -> tensor<f32>
  return
}

// -----

func.func @elements(%x: tensor<2x3xf32>, %y: tensor<f64>) {
  // expected-error @below {{the operands mix the element types 'f32' and 'f64'}}
  // expected-error @below {{failed to infer returned types}}
  %0 = dlc.mul %x, %y : (tensor<2x3xf32>, tensor<f64>) -> tensor<f32>
  return
}

// -----

func.func @widths(%x: tensor<2x3xf32>) {
  // expected-error @below {{cannot read elements of 32 bits as elements of 64 bits}}
  %0 = dlc.bitcast %x : tensor<2x3xf32> -> tensor<2x3xi64>
  return
}

// -----

func.func @result(%x: tensor<2x3xf32>) {
  // expected-error @below {{inferred type(s) 'tensor<3x2xf32>' are incompatible}}
  // expected-error @below {{failed to infer returned types}}
  %0 = dlc.transpose %x [1, 0] : tensor<2x3xf32> -> tensor<2x3xf32>
  return
}
