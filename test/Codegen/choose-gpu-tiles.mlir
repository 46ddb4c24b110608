// RUN: dlc-opt %s --split-input-file --dlc-pin --dlc-form-nests --dlc-fuse-nests \
// RUN:   --dlc-assign-layouts=target=sm_90 --dlc-plan-memory --dlc-outline-kernels \
// RUN:   --dlc-choose-gpu-tiles=target=sm_90 -o %t.mlir
// RUN: FileCheck %s < %t.mlir
// RUN: dlc-opt %t.mlir --split-input-file --dlc-generate-gpu-kernels | FileCheck %s --check-prefix=GPU
// RUN: not dlc-compile %s --emit=ptx --target=x86-64-v3 -o - 2>&1 | FileCheck %s --check-prefix=CPU

// CPU: PTX is for a GPU, but the target is x86-64-v3

// A large gemm takes the largest tile.
// CHECK-LABEL: func @main(
// CHECK:       dlck.gpu_tile = array<i64: 128, 128, 8, 8, 16>
// GPU-LABEL:   func @main(
// GPU:         dlck.tasks = #dlc.extent<1024>, dlck.threads = 256
// GPU:         gpu.barrier
func.func @main(%a: tensor<4096x4096xf32>) -> tensor<4096x4096xf32> {
  %y = dlc.gemm %a, %a : (tensor<4096x4096xf32>, tensor<4096x4096xf32>) -> tensor<4096x4096xf32>
  return %y : tensor<4096x4096xf32>
}

// -----

// A deeper tree of sums needs more registers, so a smaller tile.
// CHECK-LABEL: func @main(
// CHECK:       dlck.gpu_tile = array<i64: {{[0-9]+, [0-9]+}}, 8, 4, 16>
func.func @main(%a: tensor<9216x9216xf32>) -> tensor<9216x9216xf32> {
  %y = dlc.gemm %a, %a : (tensor<9216x9216xf32>, tensor<9216x9216xf32>) -> tensor<9216x9216xf32>
  return %y : tensor<9216x9216xf32>
}

// -----

// One row has no tile.
// CHECK-LABEL: func @main(
// CHECK-NOT:   dlck.gpu_tile
// GPU-LABEL:   func @main(
// GPU:         dlck.tasks = #dlc.extent<4>, dlck.threads = 128
// GPU-NOT:     gpu.barrier
func.func @main(%a: tensor<1x64xf32>, %b: tensor<64x500xf32>) -> tensor<1x500xf32> {
  %y = dlc.gemm %a, %b : (tensor<1x64xf32>, tensor<64x500xf32>) -> tensor<1x500xf32>
  return %y : tensor<1x500xf32>
}
