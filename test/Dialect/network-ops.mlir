// RUN: dlc-opt %s | dlc-opt | FileCheck %s
// Each result type is checked against the inferred one.

// CHECK-LABEL: func @windows(
func.func @windows(%x: tensor<1x4x9x8xf32>, %w: tensor<6x2x3x3xf32>, %b: tensor<6xf32>, %t: tensor<4x3x2x2xf32>, %line: tensor<1x1x5xf32>) {
  // CHECK: dlc.conv %{{.*}} strides [2, 1] dilations [1, 2] pads [1, 0, 0, 2] groups 2 :
  %0 = dlc.conv %x, %w, %b groups 2 strides [2, 1] dilations [1, 2] pads [1, 0, 0, 2] : (tensor<1x4x9x8xf32>, tensor<6x2x3x3xf32>, tensor<6xf32>) -> tensor<1x6x4x6xf32>
  // CHECK: dlc.conv_transpose %{{.*}} strides [2, 2] pads [1, 0, 0, -1] :
  %1 = dlc.conv_transpose %x, %t strides [2, 2] pads [1, 0, 0, -1] : (tensor<1x4x9x8xf32>, tensor<4x3x2x2xf32>) -> tensor<1x3x17x17xf32>
  // CHECK: dlc.max_pool %{{.*}} kernel [2, 2] :
  %2 = dlc.max_pool %x kernel [2, 2] : tensor<1x4x9x8xf32> -> tensor<1x4x8x7xf32>
  // CHECK: dlc.average_pool %{{.*}} kernel [2] strides [2] {ceil_mode, count_include_pad}
  %3 = dlc.average_pool %line kernel [2] strides [2] {ceil_mode, count_include_pad} : tensor<1x1x5xf32> -> tensor<1x1x3xf32>
  // A fourth window would start in the padding.
  // CHECK: dlc.max_pool %{{.*}} pads [1, 1] {ceil_mode}
  %4 = dlc.max_pool %line kernel [2] strides [2] pads [1, 1] {ceil_mode} : tensor<1x1x5xf32> -> tensor<1x1x3xf32>
  return
}

// CHECK-LABEL: func @layers(
func.func @layers(%x: tensor<2x3x5xf32>, %w: tensor<7x5xf32>, %c: tensor<3xf32>) {
  // CHECK: dlc.gemm %{{.*}} {transpose_rhs} :
  %0 = dlc.gemm %x, %w {transpose_rhs} : (tensor<2x3x5xf32>, tensor<7x5xf32>) -> tensor<2x3x7xf32>
  // CHECK: dlc.batch_norm %{{.*}} epsilon 1.000000e-05 :
  %1 = dlc.batch_norm %x, %c, %c, %c, %c epsilon 1.0e-5 : (tensor<2x3x5xf32>, tensor<3xf32>, tensor<3xf32>, tensor<3xf32>, tensor<3xf32>) -> tensor<2x3x5xf32>
  // CHECK: dlc.softmax %{{.*}} axis 2 :
  %2 = dlc.softmax %x axis 2 : tensor<2x3x5xf32>
  // CHECK: dlc.reduce mean %{{.*}} [0, 2] {keep_dims} :
  %3 = dlc.reduce mean %x [0, 2] {keep_dims} : tensor<2x3x5xf32> -> tensor<1x3x1xf32>
  return
}

// CHECK-LABEL: func @movement(
func.func @movement(%x: tensor<1x3x5xf16>, %zero: tensor<f16>) {
  // CHECK: dlc.transpose %{{.*}} [2, 0, 1] :
  %0 = dlc.transpose %x [2, 0, 1] : tensor<1x3x5xf16> -> tensor<5x1x3xf16>
  // CHECK: dlc.broadcast
  %1 = dlc.broadcast %x : tensor<1x3x5xf16> -> tensor<4x2x3x5xf16>
  // CHECK: dlc.slice %{{.*}} starts [0, 1, 4] sizes [1, 2, 3] steps [1, 1, -2] :
  %2 = dlc.slice %x starts [0, 1, 4] sizes [1, 2, 3] steps [1, 1, -2] : tensor<1x3x5xf16> -> tensor<1x2x3xf16>
  // CHECK: dlc.pad %{{.*}} before [0, 1, -1] after [0, 0, 2] :
  %3 = dlc.pad %x, %zero before [0, 1, -1] after [0, 0, 2] : (tensor<1x3x5xf16>, tensor<f16>) -> tensor<1x4x6xf16>
  // CHECK: dlc.iota axis 1 :
  %i = dlc.iota axis 1 : tensor<8x2x1xi64>
  // CHECK: dlc.gather %{{.*}}[%{{.*}}] axis 1 :
  %4 = dlc.gather %x[%i] axis 1 : (tensor<1x3x5xf16>, tensor<8x2x1xi64>) -> tensor<8x2x5xf16>
  return
}

// CHECK-LABEL: func @elementwise(
func.func @elementwise(%x: tensor<3x1xf32>, %y: tensor<5xf32>) {
  // CHECK: dlc.add
  %0 = dlc.add %x, %y : (tensor<3x1xf32>, tensor<5xf32>) -> tensor<3x5xf32>
  // CHECK: dlc.relu %{{.*}} : tensor<3x5xf32>
  %1 = dlc.relu %0 : tensor<3x5xf32>
  // CHECK: dlc.compare lt
  %2 = dlc.compare lt %x, %y : (tensor<3x1xf32>, tensor<5xf32>) -> tensor<3x5xi1>
  // CHECK: dlc.select
  %3 = dlc.select %2, %y, %y : (tensor<3x5xi1>, tensor<5xf32>, tensor<5xf32>) -> tensor<3x5xf32>
  // CHECK: dlc.cast
  %4 = dlc.cast %y : tensor<5xf32> -> tensor<5xui8>
  return
}
