// RUN: dlc-opt %s --dlc-lower-sums --mlir-print-local-scope --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @conv_sums_channels_innermost(
// CHECK:         dlc.contract %arg0, %arg1 loops [1, 2, 3, 4, 4] over [3, 3, 64]
// CHECK-SAME:      (d0, d1 * 64 + d7, d3 * 2 + d5 - 1, d4 * 2 + d6 - 1)
// CHECK-SAME:      (d1 * 3 + d2, d7, d5, d6)
// CHECK-SAME:      order <block = [1, 3, 64], fan_in = 32>
// CHECK:         dlc.map
// CHECK:           arith.addf
func.func @conv_sums_channels_innermost(%x: tensor<1x128x8x8xf32>, %w: tensor<6x64x3x3xf32>, %b: tensor<6xf32>) -> tensor<1x6x4x4xf32> {
  %y = dlc.conv %x, %w, %b strides [2, 2] pads [1, 1, 1, 1] groups 2
      : (tensor<1x128x8x8xf32>, tensor<6x64x3x3xf32>, tensor<6xf32>) -> tensor<1x6x4x4xf32>
  return %y : tensor<1x6x4x4xf32>
}

// CHECK-LABEL: func @large_filter_is_summed_row_major(
// CHECK:         over [2, 40, 40]
// CHECK-SAME:      order <block = [1, 6, 40], fan_in = 32>
func.func @large_filter_is_summed_row_major(%x: tensor<1x2x41x41xf32>, %w: tensor<1x2x40x40xf32>) -> tensor<1x1x2x2xf32> {
  %y = dlc.conv %x, %w : (tensor<1x2x41x41xf32>, tensor<1x2x40x40xf32>) -> tensor<1x1x2x2xf32>
  return %y : tensor<1x1x2x2xf32>
}

// CHECK-LABEL: func @huge_filter_has_lanes(
// CHECK:         over [32, 192, 192, 192]
// CHECK-SAME:      order <block = [1, 1, 42, 6], fan_in = 32, lanes = 32>
func.func @huge_filter_has_lanes(%x: tensor<2x32x192x192x192xf32>, %w: tensor<1x32x192x192x192xf32>) -> tensor<2x1x1x1x1xf32> {
  %y = dlc.conv %x, %w : (tensor<2x32x192x192x192xf32>, tensor<1x32x192x192x192xf32>) -> tensor<2x1x1x1x1xf32>
  return %y : tensor<2x1x1x1x1xf32>
}

// CHECK-LABEL: func @transposed_conv_splits_its_taps_by_phase(
// CHECK:         %[[EVEN:.+]] = dlc.contract {{.*}} loops [1, 1, 2, 6] over [2, 4]
// CHECK:         %[[ODD:.+]] = dlc.contract {{.*}} loops [1, 1, 2, 6] over [1, 4]
// CHECK:         dlc.map(%[[EVEN]], %[[ODD]]) loops [1, 2, 6] tile [2]
func.func @transposed_conv_splits_its_taps_by_phase(%x: tensor<1x4x5xf32>, %w: tensor<4x2x3xf32>) -> tensor<1x2x11xf32> {
  %y = dlc.conv_transpose %x, %w strides [2] : (tensor<1x4x5xf32>, tensor<4x2x3xf32>) -> tensor<1x2x11xf32>
  return %y : tensor<1x2x11xf32>
}

// CHECK-LABEL: func @phases_with_the_same_inputs_are_one_contraction(
// CHECK:         %[[EARLY:.+]] = dlc.contract {{.*}} loops [1, 1, 2, 6, 156] over [2, 4]
// CHECK-SAME:      (d1 * 4 + d6, d2, d4 + d5 * 256 + 100)
// CHECK:         %[[LATE:.+]] = dlc.contract {{.*}} loops [1, 1, 2, 6, 100] over [2, 4]
// CHECK:         %[[ALL:.+]] = dlc.concat %[[EARLY]], %[[LATE]] axis 3
// CHECK:         dlc.map(%[[ALL]]) loops [1, 2, 6, 256]
func.func @phases_with_the_same_inputs_are_one_contraction(%x: tensor<1x4x5xf32>, %w: tensor<4x2x512xf32>) -> tensor<1x2x1336xf32> {
  %y = dlc.conv_transpose %x, %w strides [256] pads [100, 100] : (tensor<1x4x5xf32>, tensor<4x2x512xf32>) -> tensor<1x2x1336xf32>
  return %y : tensor<1x2x1336xf32>
}

// CHECK-LABEL: func @short_gemm_keeps_the_full_block(
// CHECK:         loops [2, 3, 7] over [5]
// CHECK-SAME:      (d0, d1, d3)>, {{.*}} -> (d2, d3)>
// CHECK-SAME:      order <block = [256], fan_in = 32>
func.func @short_gemm_keeps_the_full_block(%a: tensor<2x3x5xf32>, %b: tensor<7x5xf32>) -> tensor<2x3x7xf32> {
  %y = dlc.gemm %a, %b {transpose_rhs} : (tensor<2x3x5xf32>, tensor<7x5xf32>) -> tensor<2x3x7xf32>
  return %y : tensor<2x3x7xf32>
}

// CHECK-LABEL: func @only_the_last_axis_has_lanes(
// CHECK:         over [3] {{.*}} order <block = [64], fan_in = 16, lanes = 16>
// CHECK:         over [500] {{.*}} order <block = [64], fan_in = 16>
// CHECK:         over [3] {{.*}} order <block = [64], fan_in = 16, lanes = 16>
// CHECK:         over [500] {{.*}} order <block = [64], fan_in = 16>
func.func @only_the_last_axis_has_lanes(%x: tensor<500x3xf32>) -> (tensor<500xf32>, tensor<3xf32>, tensor<f32>) {
  %rows = dlc.reduce sum %x [1] : tensor<500x3xf32> -> tensor<500xf32>
  %columns = dlc.reduce sum %x [0] : tensor<500x3xf32> -> tensor<3xf32>
  %all = dlc.reduce sum %x [0, 1] : tensor<500x3xf32> -> tensor<f32>
  return %rows, %columns, %all : tensor<500xf32>, tensor<3xf32>, tensor<f32>
}

// -----

func.func @too_many_phases(%x: tensor<1x1x2xf32>, %w: tensor<1x1x1xf32>) -> tensor<1x1x5001xf32> {
  // expected-error@+1 {{multiply to 5000; the limit is 4096}}
  %y = dlc.conv_transpose %x, %w strides [5000] : (tensor<1x1x2xf32>, tensor<1x1x1xf32>) -> tensor<1x1x5001xf32>
  return %y : tensor<1x1x5001xf32>
}
