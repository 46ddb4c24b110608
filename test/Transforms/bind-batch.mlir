// RUN: dlc-opt %s --dlc-bind-batch="probe=7 size=1" --split-input-file --verify-diagnostics | FileCheck %s

// The note is the axis, then the extents outside, of and inside the batch.
// CHECK: @main(%{{.+}}: tensor<1x3x2xf32> {dlc.batch = array<i64: 0, 1, 1, 1>})
// CHECK: dlc.transpose {{.*}} {dlc.batch = array<i64: 1, 1, 1, 1>}
// CHECK: dlc.reshape {{.*}} {dlc.batch = array<i64: 0, 3, 1, 2>} : tensor<3x1x2xf32> -> tensor<6xf32>
// CHECK: dlc.random uniform number 0 {{.*}} per_sample} : tensor<1x3x2xf32>
func.func @main(%x: tensor<7x3x2xf32>) -> tensor<42xf32> {
  %moved = dlc.transpose %x [1, 0, 2] : tensor<7x3x2xf32> -> tensor<3x7x2xf32>
  %flat = dlc.reshape %moved : tensor<3x7x2xf32> -> tensor<42xf32>
  %noise = dlc.random uniform number 0 : tensor<42xf32>
  %y = dlc.add %flat, %noise : (tensor<42xf32>, tensor<42xf32>) -> tensor<42xf32>
  return %y : tensor<42xf32>
}

// -----

// expected-error@+1 {{depends on a sample's place in the batch}}
func.func @main(%x: tensor<7x2xf32>) -> tensor<2x7xf32> {
  %y = dlc.reshape %x : tensor<7x2xf32> -> tensor<2x7xf32>
  return %y : tensor<2x7xf32>
}

// -----

func.func @main(%x: tensor<7xf32>) -> tensor<7xf32> {
  // expected-error@+1 {{holds the batch size as a number}}
  %size = dlc.constant dense<7.0> : tensor<f32>
  %y = dlc.div %x, %size : (tensor<7xf32>, tensor<f32>) -> tensor<7xf32>
  return %y : tensor<7xf32>
}
