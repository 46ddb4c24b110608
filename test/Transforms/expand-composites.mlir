// RUN: dlc-opt %s --dlc-expand-composites | FileCheck %s

#width = #dlc.dim<"width", 1, 64>
!row = tensor<2x?xf32, #dlc.extents<2, #width>>

// CHECK-LABEL: func @variance_is_of_the_centred_values(
// CHECK:      %[[MEAN:.+]] = dlc.reduce mean %[[X:.+]] [1]
// CHECK-NEXT: %[[CENTRED:.+]] = dlc.sub %[[X]], %[[MEAN]]
// CHECK-NEXT: dlc.mul %[[CENTRED]], %[[CENTRED]]
// CHECK:      dlc.sqrt
// CHECK:      %[[INVERSE:.+]] = dlc.div
// CHECK-NEXT: %[[Y:.+]] = dlc.mul %[[CENTRED]], %[[INVERSE]]
// CHECK-NEXT: return %[[Y]], %[[MEAN]], %[[INVERSE]]
func.func @variance_is_of_the_centred_values(%x: tensor<2x8xf32>)
    -> (tensor<2x8xf32>, tensor<2x1xf32>, tensor<2x1xf32>) {
  %y, %mean, %inverse = dlc.layer_norm %x axis 1 epsilon 1.0e-5
      : (tensor<2x8xf32>) -> (tensor<2x8xf32>, tensor<2x1xf32>, tensor<2x1xf32>)
  return %y, %mean, %inverse : tensor<2x8xf32>, tensor<2x1xf32>, tensor<2x1xf32>
}

// CHECK-LABEL: func @the_count_follows_the_run(
// CHECK-NOT:  dlc.sub
// CHECK:      %[[SUM:.+]] = dlc.reduce sum
// CHECK-NEXT: %[[WIDTH:.+]] = dlc.extent (#width)
// CHECK-NEXT: %[[COUNT:.+]] = dlc.cast %[[WIDTH]]
// CHECK-NEXT: dlc.div %[[SUM]], %[[COUNT]]
func.func @the_count_follows_the_run(%x: !row) -> !row {
  %y = dlc.rms_norm %x axis 1 epsilon 1.0e-5 : (!row) -> !row
  return %y : !row
}

!q = tensor<1x4x3x8xf32>
!k = tensor<1x2x5x8xf32>
!scores = tensor<1x4x3x5xf32>

// CHECK-LABEL: func @shared_keys_are_not_copied(
// CHECK-NOT: dlc.select
// CHECK:     dlc.gemm {{.*}} {transpose_rhs} : (tensor<1x2x2x3x8xf32>, tensor<1x2x1x5x8xf32>)
// CHECK-NOT: dlc.select
// CHECK:     dlc.softmax {{.*}} axis 3 : tensor<1x4x3x5xf32>
// CHECK:     dlc.gemm {{.*}} : (tensor<1x2x2x3x5xf32>, tensor<1x2x1x5x8xf32>)
// CHECK-NOT: dlc.select
func.func @shared_keys_are_not_copied(%q: !q, %k: !k) -> !q {
  %y, %scores = dlc.attention %q, %k, %k scale 0.5 : !q, !k, !k -> !q, !scores
  return %y : !q
}

// CHECK-LABEL: func @hidden_rows_are_zeroed_on_both_sides(
// CHECK:     dlc.tanh
// CHECK:     %[[MASKED:.+]] = dlc.select
// CHECK:     %[[OPEN:.+]] = dlc.compare ne
// CHECK:     dlc.select %[[OPEN]], %[[MASKED]]
// CHECK:     dlc.softmax {{.*}} : tensor<1x4x3x5xf64>
// CHECK:     %[[Y:.+]] = dlc.select %[[OPEN]]
// CHECK:     return %[[Y]], %[[MASKED]]
func.func @hidden_rows_are_zeroed_on_both_sides(%q: !q, %k: !k, %mask: tensor<3x5xi1>) -> (!q, !scores) {
  %y, %scores = dlc.attention %q, %k, %k allowed %mask : tensor<3x5xi1> scale 0.5
      {softcap = 2.0, stage = 2, wide_softmax, zero_hidden_rows} : !q, !k, !k -> !q, !scores
  return %y, %scores : !q, !scores
}

// CHECK-LABEL: func @only_the_first_pairs_turn(
// CHECK: dlc.reshape {{.*}} -> tensor<1x4x3x3x2xf32>
// CHECK: dlc.sub
// CHECK: dlc.add
// CHECK: dlc.slice {{.*}} starts [0, 0, 0, 6] sizes [1, 4, 3, 2]
func.func @only_the_first_pairs_turn(%x: !q, %angles: tensor<1x1x3x3xf32>) -> !q {
  %y = dlc.rotary_embedding %x, %angles, %angles {interleaved}
      : (!q, tensor<1x1x3x3xf32>, tensor<1x1x3x3xf32>) -> !q
  return %y : !q
}

// CHECK-LABEL: func @other_ops_stay(
// CHECK-NEXT: dlc.softmax
// CHECK-NEXT: return
func.func @other_ops_stay(%x: !q) -> !q {
  %y = dlc.softmax %x axis 3 : !q
  return %y : !q
}
