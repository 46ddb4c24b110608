// RUN: dlc-opt %s --dlc-bind-batch=dim=n --dlc-build-step="loss=squared-error describe=1" -o %t
// RUN: FileCheck %s < %t
// RUN: dlc-opt %t --dlc-split-step=part=merge | FileCheck %s --check-prefix=MERGE
// RUN: dlc-opt %t --dlc-split-step=part=update | FileCheck %s --check-prefix=UPDATE

#n = #dlc.dim<"n", 1, 64>
#l = #dlc.dim<"l", 1, 64>
!x = tensor<?x?x5xf32, #dlc.extents<#n, #l, 5>>
!y = tensor<?x?x3xf32, #dlc.extents<#n, #l, 3>>

// A leaf is a whole sample, at any length.
// CHECK: @main({{.*}}#dlc.extents<#l, 3, 0>> {dlc.name = "prediction"}
// CHECK: dlc.contract {{.*}} over [#n, #l] {{.*}} <block = [1, 1099511627776], fan_in = 2>

// MERGE-NOT: #dlc.dim
// MERGE:     @main

// UPDATE-NOT: #dlc.dim<"n"
// UPDATE:     @main({{.*}}#dlc.extents<#l, 0>> {dlc.name = "size.l"})
func.func @main(%x: !x, %w: tensor<5x3xf32> {dlc.name = "trained.w"}) -> !y {
  %y = dlc.gemm %x, %w : (!x, tensor<5x3xf32>) -> !y
  return %y : !y
}
