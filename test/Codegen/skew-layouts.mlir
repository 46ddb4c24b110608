// RUN: dlc-opt %s --dlc-pin --dlc-form-nests --dlc-fuse-nests --dlc-assign-layouts=target=x86-64-v3 --dlc-skew-layouts --dlc-plan-memory | FileCheck %s

// A Winograd plane of 64 tiles by 64 channels is 16384 bytes, so 16 floats are left after it.
// CHECK: memref<6x6x1x64x8x8xf32, strided<[24672, 4112, 4096, 1, 512, 64]>>
// The caller's buffer stays dense.
// CHECK: memref<1x64x32x32xf32, strided<[65536, 1024, 32, 1]>>
func.func @main(%x: tensor<1x1x32x32xf32>, %v: tensor<64x1x1x1xf32>, %w: tensor<64x64x3x3xf32>) -> tensor<1x64x32x32xf32> {
  %a = dlc.conv %x, %v : (tensor<1x1x32x32xf32>, tensor<64x1x1x1xf32>) -> tensor<1x64x32x32xf32>
  %y = dlc.conv %a, %w pads [1, 1, 1, 1] : (tensor<1x64x32x32xf32>, tensor<64x64x3x3xf32>) -> tensor<1x64x32x32xf32>
  return %y : tensor<1x64x32x32xf32>
}
