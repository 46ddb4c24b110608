// RUN: dlc-opt %s --split-input-file --verify-diagnostics

func.func @layout(%x: tensor<2x3xf32>) {
  // expected-error@+1 {{needs a layout that lists each of its 2 axes once}}
  %y = dlc.concat %x, %x axis 0 {dlck.layout = array<i64: 1, 1>} : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<4x3xf32>
  return
}

// -----

func.func @layout_of_an_output(%x: tensor<2x3xf32>) -> tensor<4x3xf32> {
  // expected-error@+1 {{a user takes it as row-major}}
  %y = dlc.concat %x, %x axis 0 {dlck.layout = array<i64: 1, 0>} : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<4x3xf32>
  return %y : tensor<4x3xf32>
}

// -----

func.func @skew(%x: tensor<2xf32>) {
  // expected-error@+1 {{is skewed along an axis that it lacks}}
  %y = dlck.nest inputs(%x : tensor<2xf32>) loops [2] reads [affine_map<(i) -> (i)>] writes affine_map<(i) -> (i)>
      attributes {dlck.skew = 1} body {
  ^bb0(%v: f32):
    dlc.yield %v : f32
  } -> tensor<2xf32>
  return
}

// -----

func.func @short_slice() {
  // expected-error@+1 {{needs a length, since its last slice may be short}}
  dlck.for_slices of 7 by 2 size 2 at #dlc.dim<"start", 0, 6> { dlc.yield }
  return
}

// -----

func.func @gap() {
  // expected-error@+1 {{a size that leaves no gap}}
  dlck.for_slices of 7 by 3 size 1 at #dlc.dim<"start", 0, 6> { dlc.yield }
  return
}

// -----

func.func @other_slice(%x: tensor<8xf32>) {
  dlck.for_slices of 8 by 2 size 2 at #dlc.dim<"start", 0, 7> {
    // expected-error@+1 {{does not give the slice that its loop is at}}
    %part = dlck.slice %x axis 0 : tensor<8xf32> -> tensor<4xf32>
    dlc.yield
  }
  return
}

// -----

func.func @missing_case() {
  // expected-error@+1 {{needs a case for each value of n}}
  dlc.switch on #dlc.dim<"n", 0, 2> { dlc.yield }, { dlc.yield }
  return
}

// -----

func.func @narrow_definition() {
  // expected-error@+1 {{a value outside its range}}
  dlck.define #dlc.dim<"offset", 0, 64> = 128
  return
}

// -----

func.func @view(%workspace: memref<64xi8>) {
  // expected-error@+1 {{takes 40 bytes at 32, which lie outside its base}}
  %x = dlck.view %workspace at 32 : memref<64xi8> -> memref<10xf32>
  return
}

// -----

func.func @other_buffers(%x: memref<4xf32>) {
  // expected-error@+1 {{has other buffers than its kernel takes}}
  dlck.launch @k(%x) : memref<4xf32>
  return
}
module @k {
  func.func @kernel(%x: memref<5xf32>) { return }
}

// -----

func.func @no_size(%x: memref<4xf32>) {
  // expected-error@+1 {{has no size}}
  dlck.launch @k(%x) sizes [#dlc.dim<"n", 1, 4>] : memref<4xf32>
  return
}
module @k attributes {dlck.sizes = [#dlc.dim<"n", 1, 4>]} {
  func.func @kernel(%x: memref<4xf32>) { return }
}
