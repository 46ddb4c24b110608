// RUN: dlc-opt %s --dlc-expand-batch-statistics --split-input-file --verify-diagnostics | FileCheck %s

!c = tensor<3xf32>

// CHECK-LABEL: func @variance_is_a_second_pass(
// CHECK:         %[[MEAN:.+]] = dlc.reduce mean %arg0 [0, 2]
// CHECK:         %[[DISTANCE:.+]] = dlc.sub %arg0, %[[MEAN]]
// CHECK:         dlc.mul %[[DISTANCE]], %[[DISTANCE]]
// CHECK-NOT:     dlc.batch_norm_training
func.func @variance_is_a_second_pass(%x: tensor<2x3x5xf32>, %v: !c) -> tensor<2x3x5xf32> {
  %y:3 = dlc.batch_norm_training %x, %v, %v, %v, %v epsilon 1.0e-5 momentum 0.9
      : (tensor<2x3x5xf32>, !c, !c, !c, !c) -> (tensor<2x3x5xf32>, !c, !c)
  return %y#0 : tensor<2x3x5xf32>
}

// -----

!c = tensor<3xf32>

func.func @one_value(%x: tensor<1x3xf32>, %v: !c) -> !c {
  // expected-error@+1 {{batch-norm needs more than one value for each channel}}
  %y:3 = dlc.batch_norm_training %x, %v, %v, %v, %v epsilon 1.0e-5 momentum 0.9 {unbiased}
      : (tensor<1x3xf32>, !c, !c, !c, !c) -> (tensor<1x3xf32>, !c, !c)
  return %y#2 : !c
}
