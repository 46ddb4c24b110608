// RUN: dlc-opt %s --split-input-file --verify-diagnostics

func.func @more_positions_than_keys(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{cannot take [2, 4] positions from keys of shape [2, 3]}}
  %y = dlc.argsort %x : tensor<2x3xf32> -> tensor<2x4xi64>
  return
}

// -----

func.func @row_too_long(%x: tensor<2147483648xi1>) {
  // expected-error @+1 {{sorts rows of 2147483648 keys; the limit is 2^31 - 1}}
  %y = dlc.argsort %x : tensor<2147483648xi1> -> tensor<4xi64>
  return
}

// -----

func.func @prefix_of_a_scalar(%x: tensor<f32>) {
  // expected-error @+1 {{axis}}
  %y = dlc.prefix add %x axis 0 : tensor<f32>
  return
}

// -----

func.func @box_of_three_ends(%boxes: tensor<1x5x3xf32>, %order: tensor<1x1x5xi64>, %t: tensor<f32>) {
  // expected-error @+1 {{needs shapes [B, N, 4], [B, C, M] and [B, C, K]}}
  %y = dlc.suppress %boxes[%order] above %t
      : (tensor<1x5x3xf32>, tensor<1x1x5xi64>, tensor<f32>) -> tensor<1x1x2xi64>
  return
}
