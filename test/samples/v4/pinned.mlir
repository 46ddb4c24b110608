#loc2 = loc("graph.mlir":5:19)
#loc3 = loc("graph.mlir":5:52)
#loc4 = loc("graph.mlir":7:16)
#loc8 = loc("graph.mlir":13:13)
#map = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
module attributes {dlc.version = 4 : i64} {
  func.func @main(%arg0: tensor<1x3x5xf32> {dlc.name = "total"} loc("graph.mlir":5:19), %arg1: tensor<1x3x5xf32> {dlc.name = "x"} loc("graph.mlir":5:52)) -> (tensor<1x3x5xf32> {dlc.name = "next", dlc.updates = "total"}) {
    %0 = dlc.map(%arg1) loops [1, 3, 5] reads [#map] writes #map {
    ^bb0(%arg2: f32 loc("graph.mlir":7:16)):
      %5 = math.roundeven %arg2 : f32 loc(#loc4)
      dlc.yield %5 : f32 loc(#loc4)
    } : (tensor<1x3x5xf32>) -> tensor<1x3x5xf32> loc(#loc4)
    %1 = dlc.constant dense<[[1, 0]]> : tensor<1x2xi64> loc(#loc5)
    %2 = dlc.constant dense<[[2, 1]]> : tensor<1x2xi64> loc(#loc6)
    %3 = dlc.scatter_rows add %0[%1], %2 : (tensor<1x3x5xf32>, tensor<1x2xi64>, tensor<1x2xi64>) -> tensor<1x3x5xf32> loc(#loc7)
    %4 = dlc.map(%arg0, %3) loops [1, 3, 5] reads [#map, #map] writes #map {
    ^bb0(%arg2: f32 loc("graph.mlir":13:13), %arg3: f32 loc("graph.mlir":13:13)):
      %5 = arith.addf %arg2, %arg3 : f32 loc(#loc8)
      dlc.yield %5 : f32 loc(#loc8)
    } : (tensor<1x3x5xf32>, tensor<1x3x5xf32>) -> tensor<1x3x5xf32> loc(#loc8)
    return %4 : tensor<1x3x5xf32> loc(#loc9)
  } loc(#loc1)
} loc(#loc)
#loc = loc("graph.mlir":4:1)
#loc1 = loc("graph.mlir":5:3)
#loc5 = loc("graph.mlir":10:11)
#loc6 = loc("graph.mlir":11:13)
#loc7 = loc("graph.mlir":12:13)
#loc9 = loc("graph.mlir":14:5)
