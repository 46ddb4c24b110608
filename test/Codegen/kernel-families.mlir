// Every kernel family becomes vector code on every CPU, on sizes with tails.
// RUN: dlc-opt %s --dlc-pin -o %t.mlir
// DEFINE: %{asm} = dlc-compile %t.mlir --name=m --emit=asm -o -
// RUN: %{asm} --target=x86-64-v3 | FileCheck %s --check-prefixes=CHECK,X86 -DR=ymm
// RUN: %{asm} --target=x86-64-v4 | FileCheck %s --check-prefixes=CHECK,X86,AVX512 -DR=zmm
// RUN: %{asm} --target=aarch64-neon | FileCheck %s --check-prefixes=CHECK,NEON
// RUN: %{asm} --target=aarch64-sve | FileCheck %s --check-prefixes=CHECK,SVE

// CHECK-LABEL: m_kernel.gemm_{{[0-9]+}}:
// X86:           vfmadd231ps {{.*}}%[[R]]
// AVX512:        vmovups %zmm{{.*}} {%k{{[1-7]}}}
// NEON:          fmla v{{[0-9]+}}.4s, v{{[0-9]+}}.4s, v{{[0-9]+}}.s[3]
// SVE:           whilelo p
// SVE:           fmla z{{[0-9]+}}.s, p{{[0-7]}}/m
// SVE:           st1w { z{{[0-9]+}}.s }, p{{[0-7]}},

// CHECK-LABEL: m_kernel.conv_{{[0-9]+}}:
// X86:           vfmadd231ps {{.*}}%[[R]]
// NEON:          fmla v{{[0-9]+}}.4s
// SVE:           fmla z{{[0-9]+}}.s

// CHECK-LABEL: m_kernel.depthwise_{{[0-9]+}}:
// X86:           vfmadd231ps {{.*}}%[[R]]
// NEON:          fmla v{{[0-9]+}}.4s
// SVE:           fmla z{{[0-9]+}}.s

// CHECK-LABEL: m_kernel.pool_{{[0-9]+}}:
// X86:           vmaxps {{.*}}%[[R]]
// NEON:          fmax v{{[0-9]+}}.4s
// SVE:           fmax z{{[0-9]+}}.s

// CHECK-LABEL: m_kernel.reduce_{{[0-9]+}}:
// X86:           vaddps {{.*}}%[[R]]
// NEON:          fadd v{{[0-9]+}}.4s
// SVE:           fadd z{{[0-9]+}}.s

// CHECK-LABEL: m_kernel.map_{{[0-9]+}}:
// X86:           vdivps {{.*}}%[[R]]
// NEON:          fdiv v{{[0-9]+}}.4s
// SVE:           whilelo p
// SVE:           fdiv{{r?}} z{{[0-9]+}}.s
func.func @main(%a: tensor<13x300xf32>, %b: tensor<300x70xf32>, %x: tensor<1x20x15x15xf32>,
                %w: tensor<70x20x3x3xf32>, %d: tensor<70x1x3x3xf32>)
    -> (tensor<13x70xf32>, tensor<1x3x3x70xf32>, tensor<13xf32>, tensor<13x300xf32>) {
  %gemm = dlc.gemm %a, %b : (tensor<13x300xf32>, tensor<300x70xf32>) -> tensor<13x70xf32>
  %conv = dlc.conv %x, %w strides [2, 2] pads [1, 1, 1, 1]
      : (tensor<1x20x15x15xf32>, tensor<70x20x3x3xf32>) -> tensor<1x70x8x8xf32>
  %depthwise = dlc.conv %conv, %d pads [1, 1, 1, 1] groups 70
      : (tensor<1x70x8x8xf32>, tensor<70x1x3x3xf32>) -> tensor<1x70x8x8xf32>
  %pool = dlc.max_pool %depthwise kernel [3, 3] strides [2, 2] : tensor<1x70x8x8xf32> -> tensor<1x70x3x3xf32>
  %last = dlc.transpose %pool [0, 2, 3, 1] : tensor<1x70x3x3xf32> -> tensor<1x3x3x70xf32>
  %sum = dlc.reduce sum %a [1] : tensor<13x300xf32> -> tensor<13xf32>
  %map = dlc.sigmoid %a : tensor<13x300xf32>
  return %gemm, %last, %sum, %map : tensor<13x70xf32>, tensor<1x3x3x70xf32>, tensor<13xf32>, tensor<13x300xf32>
}
