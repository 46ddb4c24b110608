// RUN: dlc-opt %s --dlc-pin -o %t.once
// RUN: FileCheck %s < %t.once
// RUN: dlc-opt %t.once --dlc-pin=conv-algorithm=direct | diff - %t.once

// A function of splats is a splat, at any size.
// CHECK: dlc.constant dense<1.000000e+00> : tensor<100000x100000xf32>
func.func @main(%x: tensor<2x3x5x5xf32>, %w: tensor<4x3x3x3xf32>) -> (tensor<2x4xf32>, tensor<100000x100000xf32>) {
  %c = dlc.conv %x, %w : (tensor<2x3x5x5xf32>, tensor<4x3x3x3xf32>) -> tensor<2x4x3x3xf32>
  %t = dlc.tanh %c : tensor<2x4x3x3xf32>
  %p = dlc.average_pool %t kernel [3, 3] pads [1, 1, 1, 1] : tensor<2x4x3x3xf32> -> tensor<2x4x3x3xf32>
  %m = dlc.reduce mean %p [2, 3] : tensor<2x4x3x3xf32> -> tensor<2x4xf32>
  %y = dlc.log_softmax %m axis 1 : tensor<2x4xf32>
  %zero = dlc.constant dense<0.0> : tensor<f32>
  %zeros = dlc.broadcast %zero : tensor<f32> -> tensor<100000x100000xf32>
  %ones = dlc.exp %zeros : tensor<100000x100000xf32>
  return %y, %ones : tensor<2x4xf32>, tensor<100000x100000xf32>
}
