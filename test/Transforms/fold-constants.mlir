// RUN: dlc-opt %s --dlc-fold-constants | FileCheck %s

#same = affine_map<(i) -> (i)>

// CHECK-LABEL: func @padded_contraction(
// CHECK-NEXT:    dlc.constant dense<[3.000000e+00, 5.000000e+00, 3.000000e+00]>
// CHECK-NEXT:    return
func.func @padded_contraction() -> tensor<3xf32> {
  %x = dlc.constant dense<[1.0, 2.0, 3.0]> : tensor<3xf32>
  %w = dlc.constant dense<1.0> : tensor<2xf32>
  %y = dlc.contract %x, %w loops [3] over [2]
      reads [affine_map<(i, t) -> (i + t)>, affine_map<(i, t) -> (t)>] writes #same
      order <block = [256], fan_in = 32> : (tensor<3xf32>, tensor<2xf32>) -> tensor<3xf32>
  return %y : tensor<3xf32>
}

// 2^24 + 1 rounds to 2^24, so each order keeps a different number of ones.
// CHECK-LABEL: func @sums_follow_their_order(
// CHECK-NEXT:    dlc.constant dense<0x4B800000>
// CHECK-NEXT:    dlc.constant dense<0x4B800002>
// CHECK-NEXT:    dlc.constant dense<0x4B800003>
// CHECK-NEXT:    dlc.constant dense<0x4B800001>
func.func @sums_follow_their_order() -> (tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) {
  %x = dlc.constant dense<[16777216.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0]> : tensor<8xf32>
  %chain = dlc.accumulate add %x over [8] read #same order <block = [8], fan_in = 2> : tensor<8xf32> -> tensor<f32>
  %lanes = dlc.accumulate add %x over [8] read #same order <block = [8], fan_in = 2, lanes = 2> : tensor<8xf32> -> tensor<f32>
  %pairs = dlc.accumulate add %x over [8] read #same order <block = [1], fan_in = 2> : tensor<8xf32> -> tensor<f32>
  %ragged = dlc.accumulate add %x over [6] read #same order <block = [1], fan_in = 4> : tensor<8xf32> -> tensor<f32>
  return %chain, %lanes, %pairs, %ragged : tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>
}

// CHECK-LABEL: func @tile_past_the_end_is_dropped(
// CHECK-NEXT:    dlc.constant dense<[0, 7, 1, 8, 2]>
func.func @tile_past_the_end_is_dropped() -> tensor<5xi64> {
  %table = dlc.constant dense<[7, 8]> : tensor<2xi64>
  %y = dlc.map() tables(%table) loops [3] tile [2] reads [] writes affine_map<(i, t) -> (i * 2 + t)> {
  ^bb0(%t: tensor<2xi64>):
    %i = dlc.index 0
    %v = dlc.read %t[%i] : tensor<2xi64> -> i64
    dlc.yield %i, %v : i64, i64
  } : (tensor<2xi64>) -> tensor<5xi64>
  return %y : tensor<5xi64>
}

// CHECK-LABEL: func @scatter_drops_rows_out_of_range(
// CHECK-NEXT:    dlc.constant dense<{{\[\[}}[1], [41]]]>
func.func @scatter_drops_rows_out_of_range() -> tensor<1x2x1xi32> {
  %base = dlc.constant dense<1> : tensor<1x2x1xi32>
  %rows = dlc.constant dense<[[1, -1, 1, 2]]> : tensor<1x4xi64>
  %updates = dlc.constant dense<[[[10], [20], [30], [40]]]> : tensor<1x4x1xi32>
  %y = dlc.scatter_rows add %base[%rows], %updates : (tensor<1x2x1xi32>, tensor<1x4xi64>, tensor<1x4x1xi32>) -> tensor<1x2x1xi32>
  return %y : tensor<1x2x1xi32>
}

// CHECK-LABEL: func @broadcast_stays(
// CHECK:         dlc.map
func.func @broadcast_stays() -> tensor<9000x2xf32> {
  %x = dlc.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %y = dlc.map(%x) loops [9000, 2] reads [affine_map<(i, j) -> (j)>] writes affine_map<(i, j) -> (i, j)> {
  ^bb0(%v: f32):
    dlc.yield %v : f32
  } : (tensor<2xf32>) -> tensor<9000x2xf32>
  return %y : tensor<9000x2xf32>
}

// CHECK-LABEL: func @run_argument_stays(
// CHECK-NEXT:    dlc.run_argument step
func.func @run_argument_stays() -> tensor<i64> {
  %step = dlc.run_argument step : tensor<i64>
  return %step : tensor<i64>
}
