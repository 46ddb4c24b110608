#loc1 = loc("x")
#loc2 = loc("all")
#loc3 = loc("length:past")
#map = affine_map<(d0) -> (d0)>
#map1 = affine_map<(d0) -> ()>
#map2 = affine_map<(d0, d1) -> (d0, d1)>
#map3 = affine_map<(d0, d1, d2) -> (d2, d1)>
#n = #dlc.dim<"n", 1, 8>
#past = #dlc.dim<"past", 0, 20>
module attributes {dlc.version = 4 : i64} {
  func.func @main(%arg0: tensor<?x3xf32, #dlc.extents<#n, 3>> {dlc.dim_names = ["n", ""], dlc.name = "x"} loc("x"), %arg1: tensor<1x20x3xf32> {dlc.name = "state:seen"} loc("all"), %arg2: tensor<i64> {dlc.name = "state:length:past"} loc("length:past")) -> (tensor<3xf32> {dlc.name = "total"}, tensor<1x20x3xf32> {dlc.name = "next:seen", dlc.updates = "state:seen"}, tensor<i64> {dlc.name = "next:length:past", dlc.updates = "state:length:past"}) {
    dlc.measure #past of %arg2 : tensor<i64> at_most 20 loc(#loc3)
    dlc.require (-1 * #n - #past + 20), "node 'all' would be longer than 20, the highest size of the dimension 'past'" loc(#loc)
    dlc.require (max(-1 * #n - #past, min(0, -1 * #n - #past + 20))), "node 'all' needs n + past elements of an axis that has 20" loc(#loc)
    %0 = dlc.map() loops [#n] reads [] writes #map {
      %11 = dlc.index 0 loc(#loc2)
      dlc.yield %11 : i64 loc(#loc2)
    } : () -> tensor<?xi64, #dlc.extents<#n>> loc(#loc2)
    %1 = dlc.extent (#past) : tensor<i64> loc(#loc2)
    %2 = dlc.map(%0, %1) loops [#n] reads [#map, #map1] writes #map {
    ^bb0(%arg3: i64 loc("all"), %arg4: i64 loc("all")):
      %11 = arith.addi %arg3, %arg4 : i64 loc(#loc2)
      dlc.yield %11 : i64 loc(#loc2)
    } : (tensor<?xi64, #dlc.extents<#n>>, tensor<i64>) -> tensor<?xi64, #dlc.extents<#n>> loc(#loc2)
    %3 = dlc.reshape %2 : tensor<?xi64, #dlc.extents<#n>> -> tensor<1x?xi64, #dlc.extents<1, #n>> loc(#loc2)
    %4 = dlc.reshape %arg0 : tensor<?x3xf32, #dlc.extents<#n, 3>> -> tensor<1x?x3xf32, #dlc.extents<1, #n, 3>> loc(#loc2)
    %5 = dlc.scatter_rows %arg1[%3], %4 : (tensor<1x20x3xf32>, tensor<1x?xi64, #dlc.extents<1, #n>>, tensor<1x?x3xf32, #dlc.extents<1, #n, 3>>) -> tensor<1x20x3xf32> loc(#loc2)
    %6 = dlc.reshape %5 : tensor<1x20x3xf32> -> tensor<20x3xf32> loc(#loc2)
    %7 = dlc.map(%6) loops [#n + #past, 3] reads [#map2] writes #map2 {
    ^bb0(%arg3: f32 loc("all")):
      dlc.yield %arg3 : f32 loc(#loc2)
    } : (tensor<20x3xf32>) -> tensor<?x3xf32, #dlc.extents<#n + #past, 3>> loc(#loc2)
    %8 = dlc.accumulate add %7 over [#n + #past] read #map3 order <block = [64], fan_in = 16> : tensor<?x3xf32, #dlc.extents<#n + #past, 3>> -> tensor<1x3xf32> loc(#loc4)
    %9 = dlc.reshape %8 : tensor<1x3xf32> -> tensor<3xf32> loc(#loc4)
    %10 = dlc.extent (#n + #past) : tensor<i64> loc(#loc3)
    return %9, %5, %10 : tensor<3xf32>, tensor<1x20x3xf32>, tensor<i64> loc(#loc)
  } loc(#loc)
} loc(#loc)
#loc = loc(unknown)
#loc4 = loc("total")
