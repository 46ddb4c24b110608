// RUN: dlc-opt %s --dlc-pin --dlc-form-nests --dlc-fuse-nests --dlc-drop-bounds | FileCheck %s

#room = #dlc.dim<"room", 1, 100>
#used = #dlc.dim<"used", 0, 100>
#other = #dlc.dim<"other", 0, 100>
!cache = tensor<1x?x8xf32, #dlc.extents<1, #room, 8>>
!used = tensor<1x?x8xf32, #dlc.extents<1, #used, 8>>
!other = tensor<1x?x8xf32, #dlc.extents<1, #other, 8>>
!sums = tensor<1x8x8xf32>

// Only `used` is measured against the room.
// CHECK:     dlck.nest {{.*}} over [#used] {{.*}}terms_inside
// CHECK:     dlck.nest {{.*}} over [#other]
// CHECK-NOT: terms_inside
func.func @main(%cache: !cache {dlc.name = "cache"}, %at: tensor<1x1xi64>, %row: tensor<1x1x8xf32>,
                %count: tensor<i64>) -> (!sums, !sums, !cache {dlc.updates = "cache"}) {
  dlc.measure #used of %count : tensor<i64> at_most (#room)
  dlc.measure #other of %count : tensor<i64> at_most 100
  %next = dlc.scatter_rows %cache[%at], %row : (!cache, tensor<1x1xi64>, tensor<1x1x8xf32>) -> !cache
  %a = dlc.slice %next starts [0, 0, 0] sizes [1, #used, 8] steps [1, 1, 1] : !cache -> !used
  %b = dlc.pad %next before [0, 0, 0] after [0, #other - #room, 0] : (!cache) -> !other
  %y = dlc.gemm %a, %a {transpose_lhs} : (!used, !used) -> !sums
  %z = dlc.gemm %b, %b {transpose_lhs} : (!other, !other) -> !sums
  return %y, %z, %next : !sums, !sums, !cache
}
