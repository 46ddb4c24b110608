// RUN: dlc-opt %s --dlc-pin --dlc-form-nests --dlc-fuse-nests --dlc-assign-layouts=target=x86-64-v3 --dlc-form-branches | FileCheck %s

// Each form of the convolution is computed in its own case, with the relu fused.
// CHECK-LABEL: func @main(
// CHECK-NOT:     dlck.nest
// CHECK:         %[[Y:.+]] = dlc.switch on
// CHECK:           over [3, 3, 32]
// CHECK:           arith.maximumf
// CHECK:         }, {
// CHECK:           tile [2, 2]
// CHECK:           arith.maximumf
// CHECK:         }, {
// CHECK:           tile [6, 6]
// CHECK:           arith.maximumf
// CHECK:         return %[[Y]]
#side = #dlc.dim<"side", 1, 64>
!map = tensor<1x32x?x?xf32, #dlc.extents<1, 32, #side, #side>>
func.func @main(%x: !map, %w: tensor<32x32x3x3xf32>) -> !map {
  %c = dlc.conv %x, %w pads [1, 1, 1, 1] : (!map, tensor<32x32x3x3xf32>) -> !map
  %y = dlc.relu %c : !map
  return %y : !map
}
