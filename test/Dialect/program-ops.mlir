// RUN: dlc-opt %s --split-input-file --verify-diagnostics --dlc-check-pinned | FileCheck %s

// CHECK: dlc.loop {{.*}} below 9 while {{.*}} room 4 sizes [{{.*}}] from [1] to [{{.*}}] (%{{.*}} : tensor<i64>)
// CHECK: dlc.measure {{.*}} of %{{.*}} : tensor<i64> at_most 1
#i = #dlc.dim<"i", 0, 9>
#go = #dlc.dim<"go", 0, 1>
#next = #dlc.dim<"next", 0, 1>
func.func @main(%x: tensor<i64>) -> tensor<i64> {
  %y = dlc.loop #i below 9 while #go room 4 sizes [#go] from [1] to [#next] (%x : tensor<i64>) {
  ^body(%state: tensor<i64>):
    dlc.measure #next of %state : tensor<i64> at_most 1
    dlc.yield %state : tensor<i64>
  } -> tensor<i64>
  return %y : tensor<i64>
}

// -----

func.func @count_is_a_list(%x: tensor<1xi64>) {
  // expected-error@+1 {{measures a scalar i64}}
  dlc.measure #dlc.dim<"n", 0, 9> of %x : tensor<1xi64> at_most 9
  return
}

// -----

func.func @no_source() {
  // expected-error@+1 {{needs either a count or a value}}
  dlc.measure #dlc.dim<"n", 0, 9> at_most 9
  return
}

// -----

func.func @bound_outside_the_range(%x: tensor<i64>) {
  // expected-error@+1 {{has the bound 10}}
  dlc.measure #dlc.dim<"n", 0, 9> of %x : tensor<i64> at_most 10
  return
}

// -----

func.func @index_too_small() {
  // expected-error@+1 {{needs an index that ranges from 0 to its total}}
  dlc.loop #dlc.dim<"i", 0, 8> below 9 { dlc.yield }
  return
}

// -----

#n = #dlc.dim<"n", 0, 9>
func.func @size_outgrows_its_range() {
  // expected-error@+1 {{carries n, which is no dimension that holds 0 and n + 1}}
  dlc.loop #dlc.dim<"i", 0, 9> below 9 sizes [#n] from [0] to [#n + 1] { dlc.yield }
  return
}

// -----

func.func @carried_value_changes(%x: tensor<2xf32>, %longer: tensor<3xf32>) {
  // expected-error@+1 {{which its first or its next value is not}}
  %y = dlc.loop #dlc.dim<"i", 0, 9> below 9 (%x : tensor<2xf32>) {
  ^body(%state: tensor<2xf32>):
    dlc.yield %longer : tensor<3xf32>
  } -> tensor<2xf32>
  return
}

// -----

func.func @too_few_rows(%row: tensor<1x2xf32>) {
  // expected-error@+1 {{which is no row of its result}}
  %y = dlc.loop #dlc.dim<"i", 0, 9> below 9 { dlc.yield %row : tensor<1x2xf32> } -> tensor<8x2xf32>
  return
}

// -----

#n = #dlc.dim<"n", 0, 9>
// expected-error@+1 {{'n' is the extent of no input's axis, and no earlier op gives it a size}}
func.func @main(%x: tensor<i64>) -> tensor<i64> {
  %early = dlc.extent #n : tensor<i64>
  dlc.measure #n of %x : tensor<i64> at_most 9
  return %early : tensor<i64>
}

// -----

#n = #dlc.dim<"n", 0, 9>
// expected-error@+1 {{'n' is given a size twice}}
func.func @main(%x: tensor<i64>) {
  dlc.measure #n of %x : tensor<i64> at_most 9
  dlc.measure #n = 3 at_most 9
  return
}

// -----

#n = #dlc.dim<"n", 0, 9>
#which = #dlc.dim<"which", 0, 1>
// expected-error@+1 {{'n' is used outside the region that measures it}}
func.func @main(%x: tensor<i64>) -> tensor<i64> {
  dlc.measure #which of %x : tensor<i64> at_most 1
  dlc.switch on #which {
    dlc.measure #n = 3 at_most 3
    dlc.yield
  }, { dlc.yield }
  %size = dlc.extent #n : tensor<i64>
  return %size : tensor<i64>
}
