// RUN: dlc-opt %s --dlc-pin --dlc-form-nests --dlc-fuse-nests --dlc-assign-layouts \
// RUN:   --dlc-pack-operands --dlc-plan-memory --mlir-print-local-scope | FileCheck %s

// The state changes halves by the index, so the product is the only nest in the
// loop. Its fed weights are packed once, before it.
// CHECK:       dlck.nest inputs(%{{.*}} : memref<64x64xf32
// CHECK:       dlc.loop
// CHECK-NOT:     dlck.nest inputs
// CHECK:         dlck.view %{{.*}} at {{.*}}floordiv(#dlc.dim<"i", 0, 100>, 2)
// CHECK:         dlck.nest terms
// CHECK-NOT:     dlck.nest
// CHECK:         dlc.yield{{$}}
func.func @main(%x: tensor<1x64xf32>, %w: tensor<64x64xf32>) -> tensor<1x64xf32> {
  %y = dlc.loop #dlc.dim<"i", 0, 100> below 100 (%x : tensor<1x64xf32>) {
  ^body(%state: tensor<1x64xf32>):
    %next = dlc.gemm %state, %w {transpose_rhs}
        : (tensor<1x64xf32>, tensor<64x64xf32>) -> tensor<1x64xf32>
    dlc.yield %next : tensor<1x64xf32>
  } -> tensor<1x64xf32>
  return %y : tensor<1x64xf32>
}
