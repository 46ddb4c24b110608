// RUN: dlc-opt %s --dlc-autodiff --dlc-expand-composites --cse | FileCheck %s

!t = tensor<4xf32>

// The value is rounded, and its gradient passes straight through with its sign turned.
// CHECK:     func.func @main(%[[X:.*]]: tensor<4xf32>, %[[DY:[a-z0-9]*]]: tensor<4xf32>
// CHECK:     %[[Y:.*]] = dlc.round %[[X]]
// CHECK:     %[[DX:.*]] = dlc.neg %[[DY]]
// CHECK:     %[[G:.*]] = dlc.add %[[DX]]
// CHECK:     return %[[Y]], %[[G]]
func.func @main(%x: !t) -> !t {
  %rounded = dlc.round %x : !t
  %seed = dlc.gradient_seed %rounded : !t
  %turned = dlc.neg %seed : !t
  %y = dlc.custom_gradient %rounded seeds(%seed : !t) gives(%turned : !t) to(%x : !t) : !t -> !t
  return %y : !t
}
