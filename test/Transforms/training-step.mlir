// RUN: dlc-opt %s --dlc-bind-batch=size=6 --dlc-build-step="momentum=0.9 sample-group=2" -o %t
// RUN: FileCheck %s < %t
// RUN: dlc-opt %t --dlc-split-step=part=sums | FileCheck %s --check-prefix=SUMS
// RUN: dlc-opt %t --dlc-split-step=part=merge | FileCheck %s --check-prefix=MERGE
// RUN: dlc-opt %t --dlc-split-step=part=update | FileCheck %s --check-prefix=UPDATE --implicit-check-not=dlc.gemm

// CHECK:      @main({{.*}}"labels"{{.*}}"count"{{.*}}"rate"{{.*}}"velocity.trained.w"
// CHECK-SAME:   -> ({{.*}}"loss"{{.*}}"new.velocity.trained.w"{{.*}}"new.trained.w"
// CHECK:      %[[SUM:.+]] = dlc.contract {{.*}} loops [5, 3] over [6] {{.*}} <block = [2], fan_in = 2>
// CHECK-NEXT: dlc.batch_total %[[SUM]]

// SUMS: @main({{.*}}) -> (tensor<1x1xf32> {dlc.name = "new.sum.0"}, tensor<5x3xf32> {dlc.name = "new.sum.1"})

// MERGE:      @main({{.*}}"sum.0"{{.*}}"more.sum.0"
// MERGE-NEXT: dlc.add
// MERGE-NEXT: dlc.add
// MERGE-NEXT: return

// The gradient of tanh is the same for every sample, so it follows the sum.
// UPDATE: @main({{.*}}"sum.1"
// UPDATE: dlc.tanh
func.func @main(%x: tensor<10007x5xf32>, %w: tensor<5x3xf32> {dlc.name = "trained.w"}) -> tensor<10007x3xf32> {
  %bounded = dlc.tanh %w : tensor<5x3xf32>
  %y = dlc.gemm %x, %bounded : (tensor<10007x5xf32>, tensor<5x3xf32>) -> tensor<10007x3xf32>
  return %y : tensor<10007x3xf32>
}
