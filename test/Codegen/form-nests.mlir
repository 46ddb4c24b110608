// RUN: dlc-opt %s --split-input-file --verify-diagnostics --dlc-form-nests --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @splitting_an_axis_is_an_index_map(
// CHECK:         dlck.nest {{.*}} reads [affine_map<(d0, d1, d2) -> (d0, d1 * 4 + d2)>]
func.func @splitting_an_axis_is_an_index_map(%x: tensor<2x12xf32>) -> tensor<2x3x4xf32> {
  %y = dlc.reshape %x : tensor<2x12xf32> -> tensor<2x3x4xf32>
  return %y : tensor<2x3x4xf32>
}

// CHECK-LABEL: func @merging_axes_stays_a_reshape(
// CHECK:         dlc.reshape
func.func @merging_axes_stays_a_reshape(%x: tensor<3x4xf32>) -> tensor<12xf32> {
  %y = dlc.reshape %x : tensor<3x4xf32> -> tensor<12xf32>
  return %y : tensor<12xf32>
}

// CHECK-LABEL: func @a_longer_concat_extends_the_shorter(
// CHECK:         %[[AB:.+]] = dlc.concat %arg0, %arg1 axis 0
// CHECK:         dlc.concat %[[AB]], %arg2 axis 0
func.func @a_longer_concat_extends_the_shorter(%a: tensor<1xf32>, %b: tensor<2xf32>, %c: tensor<3xf32>)
    -> (tensor<3xf32>, tensor<6xf32>) {
  %ab = dlc.concat %a, %b axis 0 : (tensor<1xf32>, tensor<2xf32>) -> tensor<3xf32>
  %abc = dlc.concat %a, %b, %c axis 0 : (tensor<1xf32>, tensor<2xf32>, tensor<3xf32>) -> tensor<6xf32>
  return %ab, %abc : tensor<3xf32>, tensor<6xf32>
}

// -----

func.func @not_pinned(%x: tensor<3xf32>) -> tensor<3xf32> {
  // expected-error @below {{is not pinned; run --dlc-pin first}}
  %y = dlc.relu %x : tensor<3xf32>
  return %y : tensor<3xf32>
}
