// RUN: dlc-opt %s --dlc-bind-batch=dim=n --split-input-file --verify-diagnostics | FileCheck %s
// RUN: dlc-opt %s --dlc-bind-batch="dim=n size=5" --split-input-file --verify-diagnostics | FileCheck %s --check-prefix=FIVE

#n = #dlc.dim<"n", 1, 64>
#l = #dlc.dim<"l", 1, 64>
!x = tensor<?x?xf32, #dlc.extents<#n, #l>>
!moved = tensor<?x?xf32, #dlc.extents<#l, #n>>
!flat = tensor<?xf32, #dlc.extents<#l * #n>>

// The length has the batch's range, and is still told from it.
// CHECK: dlc.transpose {{.*}} {dlc.batch = #dlc.extents<1, 1, #n, 1>}
// CHECK: dlc.reshape {{.*}} {dlc.batch = #dlc.extents<0, #l, #n, 1>}
// FIVE:  dlc.reshape {{.*}} {dlc.batch = #dlc.extents<0, #l, 5, 1>}
func.func @main(%x: !x) -> !flat {
  %moved = dlc.transpose %x [1, 0] : !x -> !moved
  %flat = dlc.reshape %moved : !moved -> !flat
  return %flat : !flat
}

// -----

#n = #dlc.dim<"n", 1, 64>
!x = tensor<?xi64, #dlc.extents<#n>>

// As a number it is the whole batch, whatever the size of the piece.
// FIVE: #[[WHOLE:.+]] = #dlc.dim<"dlc.whole_batch"
// FIVE: @main(%{{.+}}: tensor<5xi64> {{.*}} {dlc.name = "size.dlc.whole_batch"})
// FIVE: dlc.extent (#[[WHOLE]] - 1)
func.func @main(%x: !x) -> !x {
  %others = dlc.extent #n - 1 : tensor<i64>
  %y = dlc.mul %x, %others : (!x, tensor<i64>) -> !x
  return %y : !x
}

// -----

#n = #dlc.dim<"n", 1, 64>
!x = tensor<?xf32, #dlc.extents<#n>>

// CHECK: dlc.needs_whole_batch = "{{.*}} depends on a sample's place in the batch"
// CHECK-NOT: dlc.slice {{.*}} dlc.batch
func.func @main(%x: !x, %table: tensor<64xf32>) -> !x {
  %y = dlc.slice %table starts [0] sizes [#n] steps [1] : tensor<64xf32> -> !x
  return %y : !x
}

// -----

#n = #dlc.dim<"n", 1, 64>

// CHECK: dlc.needs_whole_batch = "{{.*}} picks elements by the batch size"
func.func @main(%x: tensor<?xf32, #dlc.extents<#n>>, %table: tensor<99xf32>) -> tensor<1xf32> {
  %y = dlc.slice %table starts [#n] sizes [1] steps [1] : tensor<99xf32> -> tensor<1xf32>
  return %y : tensor<1xf32>
}

// -----

#n = #dlc.dim<"n", 1, 64>
!x = tensor<2x?xf32, #dlc.extents<2, #n>>

// expected-error@+1 {{the batch must be axis 0 of input '0'}}
func.func @main(%x: !x) -> !x {
  return %x : !x
}

// -----

// expected-error@+1 {{no input has the dimension 'n'}}
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  return %x : tensor<2xf32>
}
