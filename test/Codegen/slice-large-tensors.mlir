// RUN: dlc-opt %s --split-input-file --dlc-pin --dlc-form-nests --dlc-fuse-nests --dlc-split-sums --dlc-assign-layouts=target=x86-64-v3 --dlc-slice-large-tensors | FileCheck %s

// Heads come first, because a slice of them reads nothing twice.
// CHECK-LABEL: func @main(%arg0: tensor<1x8x512x32xf32>
// CHECK:         dlck.slice %arg0 axis 1 {{.*}} -> tensor<1x2x512x32xf32>
// CHECK-NOT:     tensor<1x8x512x512xf32>
// CHECK:         axes [1]
func.func @main(%x: tensor<1x8x512x32xf32>) -> tensor<1x8x512x32xf32> {
  %s = dlc.gemm %x, %x {transpose_rhs} : (tensor<1x8x512x32xf32>, tensor<1x8x512x32xf32>) -> tensor<1x8x512x512xf32>
  %p = dlc.softmax %s axis 3 : tensor<1x8x512x512xf32>
  %y = dlc.gemm %p, %x : (tensor<1x8x512x512xf32>, tensor<1x8x512x32xf32>) -> tensor<1x8x512x32xf32>
  return %y : tensor<1x8x512x32xf32>
}

// -----

// A prime number of rows makes slices that overlap.
// CHECK-LABEL: func @main(%arg0: tensor<1x1201x32xf32>
// CHECK:         dlck.for_slices of 1201 by 600 size 601
// CHECK:         dlck.slice %arg0 axis 1 {{.*}} -> tensor<1x601x32xf32>
// CHECK-NOT:     tensor<1x1201x1201xf32>
func.func @main(%x: tensor<1x1201x32xf32>) -> tensor<1x1201x32xf32> {
  %s = dlc.gemm %x, %x {transpose_rhs} : (tensor<1x1201x32xf32>, tensor<1x1201x32xf32>) -> tensor<1x1201x1201xf32>
  %p = dlc.softmax %s axis 2 : tensor<1x1201x1201xf32>
  %y = dlc.gemm %p, %x : (tensor<1x1201x1201xf32>, tensor<1x1201x32xf32>) -> tensor<1x1201x32xf32>
  return %y : tensor<1x1201x32xf32>
}

// -----

// A product that is an output must be stored anyway.
// CHECK-LABEL: func @main(%arg0: tensor<1x1200x32xf32>
// CHECK-NOT:     dlck.slice
func.func @main(%x: tensor<1x1200x32xf32>) -> tensor<1x1200x1200xf32> {
  %s = dlc.gemm %x, %x {transpose_rhs} : (tensor<1x1200x32xf32>, tensor<1x1200x32xf32>) -> tensor<1x1200x1200xf32>
  %p = dlc.softmax %s axis 2 : tensor<1x1200x1200xf32>
  return %p : tensor<1x1200x1200xf32>
}
