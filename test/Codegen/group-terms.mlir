// DEFINE: %{nests} = dlc-opt %s --dlc-pin --dlc-form-nests --dlc-fuse-nests --dlc-assign-layouts
// RUN: %{nests} --dlc-group-terms=target=x86-64-v4+vnni | FileCheck %s --check-prefix=VNNI
// RUN: %{nests} --dlc-group-terms=target=x86-64-v3 | FileCheck %s --check-prefix=AVX2
// RUN: %{nests} --dlc-group-terms=target=aarch64-neon | FileCheck %s --check-prefix=NEON

// Without VNNI, two products of 255 and 65 could saturate, and two of 255 and 64 cannot.
// VNNI: terms(%arg0, {{.*}} : tensor<5x4xui8>, tensor<2x1xi32>) loops [5, 2] over [1] {{.*}}dot = 0
// VNNI: terms(%arg0, {{.*}} : tensor<5x4xui8>, tensor<2x1xi32>) loops [5, 2] over [1] {{.*}}dot = 0
// AVX2: terms({{.*}} : tensor<5x4xi16>, tensor<2x2xi16>) loops [5, 2] over [2] {{.*}}dot = 3
// AVX2: terms(%arg0, {{.*}} : tensor<5x4xui8>, tensor<2x1xi32>) loops [5, 2] over [1] {{.*}}dot = 0
// NEON-NOT: dot =
func.func @main(%x: tensor<5x4xui8>) -> (tensor<5x2xi32>, tensor<5x2xi32>) {
  %large = dlc.constant dense<[[65, 1], [65, 2], [3, 4], [5, 6]]> : tensor<4x2xi8>
  %small = dlc.constant dense<[[64, 1], [-64, 2], [3, 4], [5, 6]]> : tensor<4x2xi8>
  %y = dlc.gemm %x, %large : (tensor<5x4xui8>, tensor<4x2xi8>) -> tensor<5x2xi32>
  %z = dlc.gemm %x, %small : (tensor<5x4xui8>, tensor<4x2xi8>) -> tensor<5x2xi32>
  return %y, %z : tensor<5x2xi32>, tensor<5x2xi32>
}
