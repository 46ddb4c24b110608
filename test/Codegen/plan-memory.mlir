// RUN: split-file %s %t
// DEFINE: %{plan} = dlc-opt --dlc-pin --dlc-form-nests --dlc-fuse-nests --dlc-plan-memory
// RUN: %{plan} %t/in-place.mlir | FileCheck %t/in-place.mlir
// RUN: %{plan} %t/concat.mlir | FileCheck %t/concat.mlir
// RUN: %{plan} %t/copies.mlir | FileCheck %t/copies.mlir

//--- in-place.mlir
// The third product is added into the first, so two 4x4 tensors are all there is.
// CHECK: func @main({{.*}}: memref<128xi8>)
// CHECK: %[[FIRST:.+]] = dlck.view %[[WORK:arg3]] at [[PLACE:[0-9]+]]
// CHECK: %[[SUM:.+]] = dlck.view %[[WORK]] at [[PLACE]]
// CHECK: inputs(%[[FIRST]] {{.*}} dest(%[[SUM]]
func.func @main(%x: tensor<4x4xf32>, %w: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %a = dlc.gemm %x, %w : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %b = dlc.gemm %a, %w : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %c = dlc.gemm %b, %w : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %s = dlc.add %a, %c : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %y = dlc.gemm %s, %w : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  return %y : tensor<4x4xf32>
}

//--- concat.mlir
// Both parts are computed straight into the caller's buffer.
// CHECK:     func @main({{.*}}: memref<0xi8>)
// CHECK:     dlck.view %arg1 at 0 {{.*}} -> memref<2x3xf32, strided<[6, 1]>>
// CHECK:     dlck.view %arg1 at 12 {{.*}} -> memref<2x3xf32, strided<[6, 1]>>
func.func @main(%x: tensor<2x3xf32>) -> tensor<2x6xf32> {
  %a = dlc.sqrt %x : tensor<2x3xf32>
  %b = dlc.relu %x : tensor<2x3xf32>
  %y = dlc.concat %a, %b axis 1 : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x6xf32>
  return %y : tensor<2x6xf32>
}

//--- copies.mlir
// An input that is also an output is copied.
// CHECK: %[[IN:.+]] = dlck.view %arg0
// CHECK: %[[OUT:.+]] = dlck.view %arg1
// CHECK: dlck.nest inputs(%[[IN]] {{.*}} dest(%[[OUT]]
func.func @main(%x: tensor<5xf32>) -> tensor<5xf32> {
  return %x : tensor<5xf32>
}
