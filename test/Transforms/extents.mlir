// RUN: dlc-opt %s --split-input-file --verify-diagnostics --dlc-pin | FileCheck %s

// CHECK-LABEL: func @main(
// CHECK-SAME:    #dlc.not_negative<#n - 3, "node 'pool' needs n to be at least 3 for its window">
// CHECK:         dlc.accumulate max {{.*}} #dlc.extents<1, 2, floordiv(#n + 1, 2) - 1>
#n = #dlc.dim<"n", 1, 64>
!long = tensor<1x2x?xf32, #dlc.extents<1, 2, #n>>
!short = tensor<1x2x?xf32, #dlc.extents<1, 2, floordiv(#n - 3, 2) + 1>>
func.func @main(%x: !long) -> !short {
  %y = dlc.max_pool %x kernel [3] strides [2] : !long -> !short loc("pool")
  return %y : !short
}

// -----

// A range within one form of Winograd's method needs no choice.
// CHECK-LABEL: func @main(
// CHECK-NOT:     dlc.choose
#side = #dlc.dim<"side", 17, 64>
!map = tensor<1x32x?x?xf32, #dlc.extents<1, 32, #side, #side>>
func.func @main(%x: !map, %w: tensor<32x32x3x3xf32>) -> !map {
  %y = dlc.conv %x, %w pads [1, 1, 1, 1] : (!map, tensor<32x32x3x3xf32>) -> !map
  return %y : !map
}

// -----

// expected-error@+1 {{the dimension 'n' is the extent of no input's axis}}
func.func @main() -> tensor<i64> {
  %y = dlc.extent (#dlc.dim<"n", 1, 4>) : tensor<i64>
  return %y : tensor<i64>
}

// -----

// expected-error@+1 {{the dimension 'n' has two ranges}}
func.func @main(%x: tensor<?xf32, #dlc.extents<#dlc.dim<"n", 1, 8>>>) -> tensor<i64> {
  %y = dlc.extent (#dlc.dim<"n", 1, 4>) : tensor<i64>
  return %y : tensor<i64>
}

// -----

func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  // expected-error@+1 {{has 2 alternatives, which n is not proven to stay within}}
  %y = dlc.choose #dlc.dim<"n", 0, 2> of %x, %x : tensor<2xf32>
  return %y : tensor<2xf32>
}
