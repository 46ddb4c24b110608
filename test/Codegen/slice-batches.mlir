// RUN: dlc-opt %s --split-input-file --dlc-pin --dlc-form-nests --dlc-fuse-nests --dlc-assign-layouts=target=x86-64-v3 --dlc-slice-batches | FileCheck %s

// CHECK-LABEL: func @main(%arg0: tensor<6x8x128x128xf32>
// CHECK:         dlck.for_slices of 6 by 1 size 1
// CHECK:           %[[X:.+]] = dlck.slice %arg0 axis 0 {{.*}} -> tensor<1x8x128x128xf32>
// CHECK:           %[[WIDE:.+]] = dlck.nest terms(%[[X]], %arg1
// CHECK:           %[[Y:.+]] = dlck.nest terms(%[[WIDE]], %arg2
// CHECK:           dlc.yield %[[Y]]
// CHECK:         axes [0] -> tensor<6x8x128x128xf32>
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

// -----

// The batch is the axis that the ops leave alone, wherever it lies.
// CHECK-LABEL: func @main(%arg0: tensor<512x6x1024xf32>
// CHECK:         dlck.slice %arg0 axis 1
func.func @main(%x: tensor<512x6x1024xf32>) -> tensor<512x6x1024xf32> {
  %a = dlc.softmax %x axis 0 : tensor<512x6x1024xf32>
  %y = dlc.softmax %a axis 2 : tensor<512x6x1024xf32>
  return %y : tensor<512x6x1024xf32>
}

// -----

// The last slice of a batch that varies may be short.
// CHECK:       #[[SLICE:.+]] = #dlc.dim<"slice0", 1, 5>
// CHECK-LABEL: func @main(
// CHECK:         dlck.for_slices of (#n) {{.*}} length #[[SLICE]]
// CHECK:           dlck.nest {{.*}} loops [#[[SLICE]], 1, 64, 64, 64]
#n = #dlc.dim<"n", 1, 64>
!narrow = tensor<?x8x64x64xf32, #dlc.extents<#n, 8, 64, 64>>
!wide = tensor<?x64x64x64xf32, #dlc.extents<#n, 64, 64, 64>>
func.func @main(%x: !narrow, %up: tensor<64x8x1x1xf32>, %down: tensor<8x64x1x1xf32>) -> !narrow {
  %wide = dlc.conv %x, %up : (!narrow, tensor<64x8x1x1xf32>) -> !wide
  %y = dlc.conv %wide, %down : (!wide, tensor<8x64x1x1xf32>) -> !narrow
  return %y : !narrow
}
