// RUN: dlc-opt %s --dlc-form-nests --dlc-stage-routines=target=x86-64-v3 | FileCheck %s --check-prefix=CPU
// RUN: dlc-opt %s --dlc-form-nests --dlc-stage-routines=target=sm_80 | FileCheck %s --check-prefix=GPU

// CPU-LABEL: func @top_300(
// CPU:         %[[SCRATCH:.+]] = dlck.scratch
// CPU-NEXT:    dlck.routine sort({{.*}}) scratch(%[[SCRATCH]]
// CPU-NEXT:    return
// GPU-LABEL: func @top_300(
// GPU-COUNT-5: dlck.routine merge
// GPU-NEXT:    return
func.func @top_300(%x: tensor<672000xf32>) -> tensor<300xi64> {
  %y = dlc.argsort descending %x : tensor<672000xf32> -> tensor<300xi64>
  return %y : tensor<300xi64>
}

// CPU-LABEL: func @long_prefix(
// CPU-NOT:     dlck.scratch
// CPU:         dlck.routine prefix
// CPU-NEXT:    return
// GPU-LABEL: func @long_prefix(
// GPU:         dlck.routine totals{{.*}} -> tensor<2xf32>
// GPU-NEXT:    dlck.routine bases
// GPU-NEXT:    dlck.routine prefix
func.func @long_prefix(%x: tensor<1025xf32>) -> tensor<1025xf32> {
  %y = dlc.prefix add %x axis 0 : tensor<1025xf32>
  return %y : tensor<1025xf32>
}
