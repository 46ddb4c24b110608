// RUN: dlc-opt %s --dlc-check-pinned --split-input-file --verify-diagnostics

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error@+1 {{dlc.relu cannot be part of a pinned graph}}
  %y = dlc.relu %x : tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

// expected-error@+1 {{input 0 is a 'tensor<?xf32>', not a tensor with known extents}}
func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
  return %x : tensor<?xf32>
}

// -----

// expected-error@+1 {{the graph has no @main of one block}}
module {}
