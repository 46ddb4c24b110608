// RUN: dlc-opt %s --dlc-use-winograd | FileCheck %s

// CHECK-LABEL: func @large_maps_take_four_outputs(
// CHECK:         dlc.contract {{.*}} loops [6, 6, 1, 40, 5, 5] over [32]
// CHECK:         dlc.map{{.*}} tile [4, 4]
func.func @large_maps_take_four_outputs(%x: tensor<1x32x18x18xf32>, %w: tensor<40x32x3x3xf32>) -> tensor<1x40x18x18xf32> {
  %y = dlc.conv %x, %w pads [1, 1, 1, 1] : (tensor<1x32x18x18xf32>, tensor<40x32x3x3xf32>) -> tensor<1x40x18x18xf32>
  return %y : tensor<1x40x18x18xf32>
}

// CHECK-LABEL: func @a_map_of_few_tiles_keeps_its_weights_small(
// CHECK:         dlc.contract {{.*}} loops [4, 4, 1, 32, 7, 7] over [32]
func.func @a_map_of_few_tiles_keeps_its_weights_small(%x: tensor<1x32x14x14xf32>, %w: tensor<32x32x3x3xf32>) -> tensor<1x32x14x14xf32> {
  %y = dlc.conv %x, %w pads [1, 1, 1, 1] : (tensor<1x32x14x14xf32>, tensor<32x32x3x3xf32>) -> tensor<1x32x14x14xf32>
  return %y : tensor<1x32x14x14xf32>
}

// CHECK-LABEL: func @small_maps_take_two_at_any_batch(
// CHECK:         dlc.contract {{.*}} loops [4, 4, 64, 32, 4, 4] over [32]
func.func @small_maps_take_two_at_any_batch(%x: tensor<64x32x7x7xf32>, %w: tensor<32x32x3x3xf32>) -> tensor<64x32x7x7xf32> {
  %y = dlc.conv %x, %w pads [1, 1, 1, 1] : (tensor<64x32x7x7xf32>, tensor<32x32x3x3xf32>) -> tensor<64x32x7x7xf32>
  return %y : tensor<64x32x7x7xf32>
}

// CHECK-LABEL: func @few_channels_stay_direct(
// CHECK-NEXT:    dlc.conv
func.func @few_channels_stay_direct(%x: tensor<1x3x14x14xf32>, %w: tensor<64x3x3x3xf32>) -> tensor<1x64x12x12xf32> {
  %y = dlc.conv %x, %w : (tensor<1x3x14x14xf32>, tensor<64x3x3x3xf32>) -> tensor<1x64x12x12xf32>
  return %y : tensor<1x64x12x12xf32>
}

// CHECK-LABEL: func @strides_stay_direct(
// CHECK-NEXT:    dlc.conv
func.func @strides_stay_direct(%x: tensor<1x32x29x29xf32>, %w: tensor<32x32x3x3xf32>) -> tensor<1x32x14x14xf32> {
  %y = dlc.conv %x, %w strides [2, 2] : (tensor<1x32x29x29xf32>, tensor<32x32x3x3xf32>) -> tensor<1x32x14x14xf32>
  return %y : tensor<1x32x14x14xf32>
}
