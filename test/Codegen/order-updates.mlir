// RUN: dlc-opt %s --dlc-pin --dlc-form-nests --dlc-fuse-nests --dlc-order-updates -o %t
// RUN: FileCheck %s < %t
// RUN: dlc-opt %t --dlc-plan-memory | FileCheck %s --check-prefix=PLAN

!t = tensor<512x512xf32>

// The product reads the old weight, so both writers wait for it.
// CHECK:      dlck.nest terms(
// CHECK:      %[[V:.*]] = dlck.nest inputs({{.*}}dlck.merges
// CHECK:      %[[W:.*]] = dlck.nest inputs({{.*}}%[[V]]
// CHECK:      return %[[V]], %[[W]],

// PLAN:       dlck.nest terms(
// PLAN:       dlck.nest inputs({{.*}}side_writes = 1
// PLAN-NOT:   dlck.nest
func.func @main(%v: !t {dlc.name = "v"}, %w: !t {dlc.name = "w"}, %g: !t)
    -> (!t {dlc.updates = "v"}, !t {dlc.updates = "w"}, !t) {
  %faster = dlc.add %v, %g : (!t, !t) -> !t
  %moved = dlc.sub %w, %faster : (!t, !t) -> !t
  %y = dlc.gemm %g, %w : (!t, !t) -> !t
  return %faster, %moved, %y : !t, !t, !t
}
