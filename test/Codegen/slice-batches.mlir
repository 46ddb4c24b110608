// RUN: dlc-opt %s --split-input-file --dlc-pin --dlc-form-nests --dlc-fuse-nests --dlc-assign-layouts=target=x86-64-v3 --dlc-slice-batches | FileCheck %s

// CHECK-LABEL: func @main(%arg0: tensor<6x8x128x128xf32>
// CHECK:         %[[X:.+]] = dlck.slice %arg0 axis 0 {{.*}} -> tensor<1x8x128x128xf32>
// CHECK:         %[[WIDE:.+]] = dlck.nest terms(%[[X]], %arg1 {{.*}}count = 6>
// CHECK:         %[[Y:.+]] = dlck.nest terms(%[[WIDE]], %arg2 {{.*}}count = 6>
// CHECK:         dlck.join %[[Y]] axis 0 {{.*}} -> tensor<6x8x128x128xf32>
func.func @main(%x: tensor<6x8x128x128xf32>, %up: tensor<64x8x1x1xf32>, %down: tensor<8x64x1x1xf32>)
    -> tensor<6x8x128x128xf32> {
  %wide = dlc.conv %x, %up : (tensor<6x8x128x128xf32>, tensor<64x8x1x1xf32>) -> tensor<6x64x128x128xf32>
  %y = dlc.conv %wide, %down : (tensor<6x64x128x128xf32>, tensor<8x64x1x1xf32>) -> tensor<6x8x128x128xf32>
  return %y : tensor<6x8x128x128xf32>
}

// -----

// A batch that fits the cache stays whole.
// CHECK-LABEL: func @main(%arg0: tensor<6x8x8x8xf32>
// CHECK-NOT:     dlck.slice
func.func @main(%x: tensor<6x8x8x8xf32>, %w: tensor<8x8x1x1xf32>) -> tensor<6x8x8x8xf32> {
  %a = dlc.conv %x, %w : (tensor<6x8x8x8xf32>, tensor<8x8x1x1xf32>) -> tensor<6x8x8x8xf32>
  %y = dlc.conv %a, %w : (tensor<6x8x8x8xf32>, tensor<8x8x1x1xf32>) -> tensor<6x8x8x8xf32>
  return %y : tensor<6x8x8x8xf32>
}
