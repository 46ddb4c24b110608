// RUN: split-file %s %t
// DEFINE: %{fuse} = dlc-opt --dlc-pin --dlc-form-nests --dlc-fuse-nests --mlir-print-local-scope
// RUN: %{fuse} %t/epilogue.mlir | FileCheck %t/epilogue.mlir
// RUN: %{fuse} %t/transpose.mlir | FileCheck %t/transpose.mlir
// RUN: %{fuse} %t/shared.mlir | FileCheck %t/shared.mlir
// RUN: %{fuse} %t/window.mlir | FileCheck %t/window.mlir

//--- epilogue.mlir
// A residual and an activation go into the convolution's store.
// CHECK:      dlck.nest terms(%arg0, %arg1 {{.*}} inputs(%arg2
// CHECK:      body
// CHECK:        arith.addf
// CHECK:        arith.maximumf
// CHECK-NOT:  dlck.nest
func.func @main(%x: tensor<1x5x7x7xf32>, %w: tensor<9x5x1x1xf32>, %r: tensor<1x9x7x7xf32>) -> tensor<1x9x7x7xf32> {
  %c = dlc.conv %x, %w : (tensor<1x5x7x7xf32>, tensor<9x5x1x1xf32>) -> tensor<1x9x7x7xf32>
  %s = dlc.add %c, %r : (tensor<1x9x7x7xf32>, tensor<1x9x7x7xf32>) -> tensor<1x9x7x7xf32>
  %y = dlc.relu %s : tensor<1x9x7x7xf32>
  return %y : tensor<1x9x7x7xf32>
}

//--- transpose.mlir
// A transpose becomes its reader's index map.
// CHECK:      dlck.nest terms(%arg0, %arg1 {{.*}} affine_map<(d0, d1, d2) -> (d1, d2)>]
// CHECK-NOT:  dlck.nest
func.func @main(%x: tensor<3x5xf32>, %w: tensor<7x5xf32>) -> tensor<3x7xf32> {
  %t = dlc.transpose %w [1, 0] : tensor<7x5xf32> -> tensor<5x7xf32>
  %y = dlc.gemm %x, %t : (tensor<3x5xf32>, tensor<5x7xf32>) -> tensor<3x7xf32>
  return %y : tensor<3x7xf32>
}

//--- shared.mlir
// A product that has another user is stored as it is.
// CHECK:      %[[P:.+]] = dlck.nest terms
// CHECK:      %[[Y:.+]] = dlck.nest inputs(%[[P]]
// CHECK:      return %[[P]], %[[Y]]
func.func @main(%x: tensor<3x3xf32>) -> (tensor<3x3xf32>, tensor<3x3xf32>) {
  %p = dlc.gemm %x, %x : (tensor<3x3xf32>, tensor<3x3xf32>) -> tensor<3x3xf32>
  %y = dlc.relu %p : tensor<3x3xf32>
  return %p, %y : tensor<3x3xf32>, tensor<3x3xf32>
}

//--- window.mlir
// A map is not computed again for each window that covers an element.
// CHECK:      %[[R:.+]] = dlck.nest inputs(%arg0
// CHECK:      dlck.nest terms(%[[R]]
func.func @main(%x: tensor<1x2x9xf32>) -> tensor<1x2x7xf32> {
  %r = dlc.sqrt %x : tensor<1x2x9xf32>
  %y = dlc.max_pool %r kernel [3] : tensor<1x2x9xf32> -> tensor<1x2x7xf32>
  return %y : tensor<1x2x7xf32>
}
