// RUN: dlc-opt %s --dlc-lower-maps --mlir-print-local-scope --mlir-print-debuginfo | FileCheck %s

// CHECK-LABEL: func @broadcast_is_an_index_map(
// CHECK:         dlc.map(%arg0, %arg1) loops [2, 3] reads [{{.*}} -> (d0, 0)>, {{.*}} -> (d1)>]
// CHECK:           arith.addf {{.*}} loc("the_node")
func.func @broadcast_is_an_index_map(%a: tensor<2x1xf32>, %b: tensor<3xf32>) -> tensor<2x3xf32> {
  %y = dlc.add %a, %b : (tensor<2x1xf32>, tensor<3xf32>) -> tensor<2x3xf32> loc("the_node")
  return %y : tensor<2x3xf32>
}

// CHECK-LABEL: func @ops_are_not_fused(
// CHECK:         dlc.map
// CHECK:           arith.negf
// CHECK:         dlc.map
// CHECK:           arith.maximumf
func.func @ops_are_not_fused(%x: tensor<4xf32>) -> tensor<4xf32> {
  %negated = dlc.neg %x : tensor<4xf32>
  %y = dlc.relu %negated : tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: func @zero_padding_only_reads_out_of_bounds(
// CHECK:         dlc.map(%arg0) loops [7] reads [affine_map<(d0) -> (d0 - 1)>]
// CHECK-NEXT:    ^bb0
// CHECK-NEXT:      dlc.yield
func.func @zero_padding_only_reads_out_of_bounds(%x: tensor<4xf32>) -> tensor<7xf32> {
  %zero = dlc.constant dense<0.0> : tensor<f32>
  %y = dlc.pad %x, %zero before [1] after [2] : (tensor<4xf32>, tensor<f32>) -> tensor<7xf32>
  return %y : tensor<7xf32>
}

// CHECK-LABEL: func @integer_division_guards_its_divisor(
// CHECK:         %[[SAFE:.+]] = arith.select
// CHECK:         arith.divsi %{{.+}}, %[[SAFE]]
func.func @integer_division_guards_its_divisor(%a: tensor<4xi32>, %b: tensor<4xi32>) -> tensor<4xi32> {
  %y = dlc.div %a, %b : (tensor<4xi32>, tensor<4xi32>) -> tensor<4xi32>
  return %y : tensor<4xi32>
}
