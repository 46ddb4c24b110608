// RUN: dlc-opt %s --dlc-form-nests --dlc-split-sums | FileCheck %s

// CHECK-LABEL: func @lanes_become_results(
// CHECK:         dlck.nest {{.*}} loops [3, 16] over [100] {{.*}} per_lane
// CHECK:         dlck.nest {{.*}} loops [3] over [16]
func.func @lanes_become_results(%x: tensor<3x100xf32>) -> tensor<3xf32> {
  %y = dlc.accumulate add %x over [100] read affine_map<(i, j) -> (i, j)>
      order <block = [16], fan_in = 16, lanes = 16> : tensor<3x100xf32> -> tensor<3xf32>
  return %y : tensor<3xf32>
}

// CHECK-LABEL: func @subtrees_of_a_long_sum_become_results(
// CHECK:         dlck.nest {{.*}} loops [16] over [1048576] {{.*}} part_blocks = 4096
// CHECK:         dlck.nest {{.*}} loops [] over [16] {{.*}}<block = [16], fan_in = 16>
func.func @subtrees_of_a_long_sum_become_results(%x: tensor<1048576xf32>) -> tensor<f32> {
  %y = dlc.accumulate add %x over [1048576] read affine_map<(i) -> (i)>
      order <block = [16], fan_in = 16> : tensor<1048576xf32> -> tensor<f32>
  return %y : tensor<f32>
}

// CHECK-LABEL: func @many_results_stay_whole(
// CHECK-COUNT-1: dlck.nest
// CHECK-NOT:     dlck.nest
func.func @many_results_stay_whole(%x: tensor<9000x5000xf32>) -> tensor<5000xf32> {
  %y = dlc.accumulate add %x over [9000] read affine_map<(j, i) -> (i, j)>
      order <block = [16], fan_in = 16> : tensor<9000x5000xf32> -> tensor<5000xf32>
  return %y : tensor<5000xf32>
}
