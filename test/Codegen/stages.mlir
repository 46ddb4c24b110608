// Each stage runs alone, on the text that the one before it printed.
// RUN: dlc-opt %s --dlc-pin --dlc-form-nests --dlc-fuse-nests --dlc-split-sums -o %t.0
// DEFINE: %{stage} = dlc-opt --mlir-print-local-scope
// RUN: %{stage} %t.0 --dlc-assign-layouts=target=x86-64-v3 | tee %t.1 | FileCheck %s --check-prefix=LAYOUT
// RUN: %{stage} %t.1 --dlc-pack-operands=target=x86-64-v3 | tee %t.2 | FileCheck %s --check-prefix=PACK
// RUN: %{stage} %t.2 --dlc-fold-copies | tee %t.3 | FileCheck %s --check-prefix=FOLD
// RUN: %{stage} %t.3 --dlc-plan-memory | tee %t.4 | FileCheck %s --check-prefix=PLAN
// RUN: %{stage} %t.4 --dlc-outline-kernels | tee %t.5 | FileCheck %s --check-prefix=OUTLINE
// RUN: %{stage} %t.5 --dlc-choose-tiles=target=x86-64-v3 | tee %t.6 | FileCheck %s --check-prefix=TILES
// RUN: %{stage} %t.6 --dlc-vectorize-kernels=target=x86-64-v3 | tee %t.7 | FileCheck %s --check-prefix=VECTOR
// RUN: %{stage} %t.7 --dlc-lower-kernels | FileCheck %s --check-prefix=LLVM

// Channels go innermost, except in the caller's buffer.
// LAYOUT-COUNT-4: dlck.layout = array<i64: 0, 2, 3, 1>{{.*}} vector_loop = 2
// LAYOUT-NOT:     dlck.layout

// PACK: %[[PANELS:.+]] = dlck.nest inputs({{.*}}tensor<16x1x1x1xf32>) loops [1, 16]
// PACK: dlck.nest terms(%arg0, %[[PANELS]] {{.*}} -> (d2 floordiv 16, d2 mod 16)>]

// FOLD: %[[PANELS:.+]] = dlc.constant {{.*}} : tensor<1x16xf32>
// FOLD: dlck.nest terms(%arg0, %[[PANELS]]

// Four tensors of 9216 bytes fit in two places, beside one packed copy of %v.
// PLAN: func @main({{.*}}, %[[WORK:[^:]+]]: memref<19456xi8>)
// PLAN: dlck.view %[[WORK]] at 0
// PLAN: dlck.view %[[WORK]] at 9216
// PLAN: dlck.view %[[WORK]] at 0
// PLAN: dlck.view %[[WORK]] at 9216

// OUTLINE: dlck.launch @[[SAME:gemm_2]](
// OUTLINE: dlck.launch @[[SAME]](
// OUTLINE: module @[[SAME]]

// TILES: tiles = #dlck.tiles<rows = 6, vectors = 2,

// VECTOR: math.fma {{.*}} : vector<8xf32>

// LLVM-NOT: fmuladd
// LLVM:     llvm.intr.fma{{.*}} -> vector<8xf32>
// LLVM-NOT: fmuladd
func.func @main(%x: tensor<1x1x12x12xf32>, %v: tensor<16x16x1x1xf32>) -> tensor<1x16x12x12xf32> {
  %flat = dlc.constant dense<[0., 1., 2., 3., 4., 5., 6., 7., 8., 9., 8., 7., 6., 5., 4., 3.]> : tensor<16xf32>
  %w = dlc.reshape %flat : tensor<16xf32> -> tensor<16x1x1x1xf32>
  %a = dlc.conv %x, %w : (tensor<1x1x12x12xf32>, tensor<16x1x1x1xf32>) -> tensor<1x16x12x12xf32>
  %b = dlc.conv %a, %v : (tensor<1x16x12x12xf32>, tensor<16x16x1x1xf32>) -> tensor<1x16x12x12xf32>
  %c = dlc.conv %b, %v : (tensor<1x16x12x12xf32>, tensor<16x16x1x1xf32>) -> tensor<1x16x12x12xf32>
  %d = dlc.conv %c, %v : (tensor<1x16x12x12xf32>, tensor<16x16x1x1xf32>) -> tensor<1x16x12x12xf32>
  %e = dlc.conv %d, %v : (tensor<1x16x12x12xf32>, tensor<16x16x1x1xf32>) -> tensor<1x16x12x12xf32>
  return %e : tensor<1x16x12x12xf32>
}
