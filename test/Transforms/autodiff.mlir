// RUN: dlc-opt %s --dlc-autodiff=inputs=1 --split-input-file --verify-diagnostics | FileCheck %s

// The input's gradient was not asked for, so there is one contraction.
// CHECK:      @main(%[[X:[^:]+]]: {{.*}}, %[[SEED:[^:]+]]: tensor<3x7xf32> {dlc.name = "grad.0"})
// CHECK-SAME:   tensor<5x7xf32> {dlc.name = "grad.w"})
// CHECK:      dlc.gemm
// CHECK-NEXT: dlc.contract %[[X]], %[[SEED]] loops [5, 7] over [3]
// CHECK-NOT:  dlc.contract
// CHECK:      return
func.func @main(%x: tensor<3x5xf32>, %w: tensor<5x7xf32> {dlc.name = "w"}) -> tensor<3x7xf32> {
  %y = dlc.gemm %x, %w : (tensor<3x5xf32>, tensor<5x7xf32>) -> tensor<3x7xf32>
  return %y : tensor<3x7xf32>
}

// -----

// CHECK:      @main
// CHECK:      %[[ZERO:.+]] = dlc.constant dense<0.000000e+00> : tensor<2xf32>
// CHECK-NEXT: return %arg0, %[[ZERO]]
func.func @main(%x: tensor<3xf32>, %unused: tensor<2xf32>) -> tensor<3xf32> {
  return %x : tensor<3xf32>
}

// -----

func.func @main(%x: tensor<3xf32>, %w: tensor<3xf32>) -> tensor<f32> {
  // expected-error@+1 {{dlc.accumulate has no gradient}}
  %y = dlc.accumulate add %w over [3] read affine_map<(i) -> (i)> order <block = [8], fan_in = 2> : tensor<3xf32> -> tensor<f32>
  return %y : tensor<f32>
}

// -----

// expected-error@+1 {{there is no float input 1}}
func.func @main(%x: tensor<3xf32>, %i: tensor<3xi64>) -> tensor<3xf32> {
  return %x : tensor<3xf32>
}
