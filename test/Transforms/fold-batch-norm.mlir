// RUN: dlc-opt %s --dlc-fold-batch-norm --dlc-fold-constants | FileCheck %s

!map = tensor<1x1x4xf32>
!filter = tensor<1x1x1xf32>
!channel = tensor<1xf32>

// The factor is 4 / sqrt(4), so the weight is 6 and the bias is -4 * 2 + 4.
// CHECK-LABEL: func @folds_and_leaves_shared_weights(
// CHECK-DAG:     %[[OLD:.+]] = dlc.constant dense<3.000000e+00>
// CHECK-DAG:     %[[NEW:.+]] = dlc.constant dense<6.000000e+00>
// CHECK-DAG:     %[[BIAS:.+]] = dlc.constant dense<-4.000000e+00>
// CHECK:         dlc.conv %arg0, %[[NEW]], %[[BIAS]] :
// CHECK-NEXT:    dlc.conv %arg0, %[[OLD]] :
func.func @folds_and_leaves_shared_weights(%x: !map) -> (!map, !map) {
  %w = dlc.constant dense<3.0> : !filter
  %s = dlc.constant dense<4.0> : !channel
  %c = dlc.conv %x, %w : (!map, !filter) -> !map
  %y = dlc.batch_norm %c, %s, %s, %s, %s epsilon 0.0 : (!map, !channel, !channel, !channel, !channel) -> !map
  %other = dlc.conv %x, %w : (!map, !filter) -> !map
  return %y, %other : !map, !map
}

// CHECK-LABEL: func @output_used_elsewhere_stays(
// CHECK:         dlc.batch_norm
func.func @output_used_elsewhere_stays(%x: !map) -> (!map, !map) {
  %w = dlc.constant dense<3.0> : !filter
  %s = dlc.constant dense<4.0> : !channel
  %c = dlc.conv %x, %w : (!map, !filter) -> !map
  %y = dlc.batch_norm %c, %s, %s, %s, %s epsilon 0.0 : (!map, !channel, !channel, !channel, !channel) -> !map
  return %y, %c : !map, !map
}

// CHECK-LABEL: func @fed_weights_stay(
// CHECK:         dlc.batch_norm
func.func @fed_weights_stay(%x: !map, %w: !filter) -> !map {
  %s = dlc.constant dense<4.0> : !channel
  %c = dlc.conv %x, %w : (!map, !filter) -> !map
  %y = dlc.batch_norm %c, %s, %s, %s, %s epsilon 0.0 : (!map, !channel, !channel, !channel, !channel) -> !map
  return %y : !map
}

// CHECK-LABEL: func @folds_into_gemm_and_its_bias(
// CHECK:         dlc.gemm
// CHECK-NEXT:    dlc.add
// CHECK-NEXT:    return
func.func @folds_into_gemm_and_its_bias(%x: tensor<3x2xf32>) -> tensor<3x1xf32> {
  %w = dlc.constant dense<3.0> : tensor<2x1xf32>
  %s = dlc.constant dense<4.0> : !channel
  %p = dlc.gemm %x, %w : (tensor<3x2xf32>, tensor<2x1xf32>) -> tensor<3x1xf32>
  %c = dlc.add %p, %s : (tensor<3x1xf32>, !channel) -> tensor<3x1xf32>
  %y = dlc.batch_norm %c, %s, %s, %s, %s epsilon 0.0 : (tensor<3x1xf32>, !channel, !channel, !channel, !channel) -> tensor<3x1xf32>
  return %y : tensor<3x1xf32>
}
