// Each target multiplies bytes with its own exact instruction, in a loop that touches no stack.
// DEFINE: %{asm} = dlc-compile %s --name=m --emit=asm -o -
// DEFINE: %{loops} = awk -f %S/inner-loops.awk -v
// RUN: %{asm} --target=x86-64-v3 | %{loops} fmas=40 -v op=vpmaddwd | FileCheck %s
// RUN: %{asm} --target=x86-64-v3+vnni | %{loops} fmas=48 -v op=vpdpbusd | FileCheck %s
// RUN: %{asm} --target=x86-64-v4 | %{loops} fmas=80 -v op=vpmaddwd | FileCheck %s
// RUN: %{asm} --target=x86-64-v4+vnni | %{loops} fmas=96 -v op=vpdpbusd | FileCheck %s
// RUN: %{asm} --target=aarch64-neon+dotprod | %{loops} fmas=80 -v op=sdot | FileCheck %s
// RUN: %{asm} --target=aarch64-neon+i8mm | %{loops} fmas=80 -v 'op=(us|su)dot' | FileCheck %s
// RUN: %{asm} --target=aarch64-sve | %{loops} fmas=96 -v op=sdot | FileCheck %s
// RUN: %{asm} --target=aarch64-sve+i8mm | %{loops} fmas=96 -v op=usdot | FileCheck %s
// RUN: %{asm} --target=sm_80 | FileCheck %s --check-prefix=PTX

// CHECK: m_kernel.gemm_{{[0-9]+}}: full tile, 0 stack accesses
// PTX: dp4a.u32.s32
func.func @main(%a: tensor<180x2048xui8>, %b: tensor<2048x128xi8>) -> tensor<180x128xi32> {
  %y = dlc.gemm %a, %b : (tensor<180x2048xui8>, tensor<2048x128xi8>) -> tensor<180x128xi32>
  return %y : tensor<180x128xi32>
}
