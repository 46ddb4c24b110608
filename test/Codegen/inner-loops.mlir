// From its label to its branch, the loop of a whole register tile has all its
// multiply-adds and touches no stack.
// DEFINE: %{asm} = dlc-compile %s --name=m --emit=asm -o -
// DEFINE: %{loops} = awk -f %S/inner-loops.awk -v
// RUN: %{asm} --target=x86-64-v3 | %{loops} fmas=48 | FileCheck %s
// RUN: %{asm} --target=x86-64-v4 | %{loops} fmas=96 | FileCheck %s
// RUN: %{asm} --target=aarch64-neon | %{loops} fmas=80 | FileCheck %s
// RUN: %{asm} --target=aarch64-sve | %{loops} fmas=96 | FileCheck %s

// CHECK: m_kernel.gemm_{{[0-9]+}}: full tile, 0 stack accesses
// CHECK: m_kernel.conv_{{[0-9]+}}: full tile, 0 stack accesses
func.func @main(%a: tensor<180x512xf32>, %b: tensor<512x128xf32>, %x: tensor<1x60x24x128xf32>,
                %w: tensor<128x128x3x3xf32>) -> (tensor<180x128xf32>, tensor<1x30x12x128xf32>) {
  %gemm = dlc.gemm %a, %b : (tensor<180x512xf32>, tensor<512x128xf32>) -> tensor<180x128xf32>
  %first = dlc.transpose %x [0, 3, 1, 2] : tensor<1x60x24x128xf32> -> tensor<1x128x60x24xf32>
  %conv = dlc.conv %first, %w strides [2, 2] pads [1, 1, 1, 1]
      : (tensor<1x128x60x24xf32>, tensor<128x128x3x3xf32>) -> tensor<1x128x30x12xf32>
  %last = dlc.transpose %conv [0, 2, 3, 1] : tensor<1x128x30x12xf32> -> tensor<1x30x12x128xf32>
  return %gemm, %last : tensor<180x128xf32>, tensor<1x30x12x128xf32>
}
