// RUN: dlc-opt %s --canonicalize | FileCheck %s

// CHECK-LABEL: func @ops_that_do_nothing(
// CHECK-NEXT:    return %arg0
func.func @ops_that_do_nothing(%x: tensor<2x3xf32>, %c: tensor<3xi1>) -> tensor<2x3xf32> {
  %0 = dlc.transpose %x [0, 1] : tensor<2x3xf32> -> tensor<2x3xf32>
  %1 = dlc.broadcast %0 : tensor<2x3xf32> -> tensor<2x3xf32>
  %2 = dlc.slice %1 starts [0, 0] sizes [2, 3] steps [1, 1] : tensor<2x3xf32> -> tensor<2x3xf32>
  %3 = dlc.pad %2 before [0, 0] after [0, 0] : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %4 = dlc.cast %3 : tensor<2x3xf32> -> tensor<2x3xf32>
  %5 = dlc.bitcast %4 : tensor<2x3xf32> -> tensor<2x3xf32>
  %6 = dlc.reduce sum %5 [] : tensor<2x3xf32> -> tensor<2x3xf32>
  %7 = dlc.select %c, %6, %6 : (tensor<3xi1>, tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return %7 : tensor<2x3xf32>
}

// CHECK-LABEL: func @transposes_compose(
// CHECK-NEXT:    dlc.transpose %arg0 [2, 1, 0]
// CHECK-NEXT:    return
func.func @transposes_compose(%x: tensor<2x3x5xf32>) -> tensor<5x3x2xf32> {
  %0 = dlc.transpose %x [1, 2, 0] : tensor<2x3x5xf32> -> tensor<3x5x2xf32>
  %1 = dlc.transpose %0 [1, 0, 2] : tensor<3x5x2xf32> -> tensor<5x3x2xf32>
  return %1 : tensor<5x3x2xf32>
}

// CHECK-LABEL: func @broadcasts_compose(
// CHECK-NEXT:    dlc.broadcast %arg0 : tensor<f32> -> tensor<2x3xf32>
// CHECK-NEXT:    return
func.func @broadcasts_compose(%x: tensor<f32>) -> tensor<2x3xf32> {
  %0 = dlc.broadcast %x : tensor<f32> -> tensor<3xf32>
  %1 = dlc.broadcast %0 : tensor<3xf32> -> tensor<2x3xf32>
  return %1 : tensor<2x3xf32>
}

// CHECK-LABEL: func @moves_within_one_shape_stay(
// CHECK-NEXT:    dlc.slice
// CHECK-NEXT:    dlc.pad
func.func @moves_within_one_shape_stay(%x: tensor<3xf32>) -> tensor<3xf32> {
  %0 = dlc.slice %x starts [2] sizes [3] steps [-1] : tensor<3xf32> -> tensor<3xf32>
  %1 = dlc.pad %0 before [1] after [-1] : (tensor<3xf32>) -> tensor<3xf32>
  return %1 : tensor<3xf32>
}

// Only the pinned arithmetic may compute it.
// CHECK-LABEL: func @arithmetic_on_constants_stays(
// CHECK:         dlc.exp
func.func @arithmetic_on_constants_stays() -> tensor<f32> {
  %one = dlc.constant dense<1.0> : tensor<f32>
  %e = dlc.exp %one : tensor<f32>
  return %e : tensor<f32>
}
