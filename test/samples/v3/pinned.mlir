#a = #dlc.dim<"a", 0, 6>
#again = #dlc.dim<"again", 0, 1>
#b = #dlc.dim<"b", 0, 6>
#c = #dlc.dim<"c", 0, 6>
#go = #dlc.dim<"go", 0, 1>
#grown = #dlc.dim<"grown", 0, 1000000>
#held = #dlc.dim<"held", 0, 1000000>
#i = #dlc.dim<"i", 0, 1000000>
#j = #dlc.dim<"j", 0, 6>
#keep = #dlc.dim<"keep", 0, 1000000>
#loc2 = loc("graph.mlir":22:19)
#loc3 = loc("graph.mlir":22:52)
#loc9 = loc("graph.mlir":33:11)
#loc10 = loc("graph.mlir":33:23)
#loc11 = loc("graph.mlir":33:36)
#loc12 = loc("graph.mlir":34:14)
#loc15 = loc("graph.mlir":37:17)
#loc18 = loc("graph.mlir":41:19)
#loc19 = loc("graph.mlir":42:17)
#loc23 = loc("graph.mlir":47:13)
#loc25 = loc("graph.mlir":49:19)
#loc26 = loc("graph.mlir":50:19)
#loc27 = loc("graph.mlir":51:16)
#loc34 = loc("graph.mlir":58:18)
#loc35 = loc("graph.mlir":59:16)
#map = affine_map<() -> ()>
#map1 = affine_map<(d0) -> (d0)>
#map2 = affine_map<(d0) -> ()>
#map3 = affine_map<(d0, d1) -> (d0, d1)>
#odd = #dlc.dim<"odd", 0, 1>
#rounds = #dlc.dim<"rounds", 0, 1000000>
#turns = #dlc.dim<"turns", 0, 6>
module attributes {dlc.version = 3 : i64} {
  func.func @main(%arg0: tensor<i64> {dlc.name = "start"} loc("graph.mlir":22:19), %arg1: tensor<5xf32> {dlc.name = "x"} loc("graph.mlir":22:52)) -> (tensor<?xi64, #dlc.extents<#i>> {dlc.name = "trail"}, tensor<?xi64, #dlc.extents<#held>> {dlc.name = "kept"}, tensor<5xf32> {dlc.name = "state"}, tensor<?x?xi64, #dlc.extents<#a, #a + #b>> {dlc.name = "grid"}) attributes {dlc.bounds = #dlc.extents<#rounds, #keep>} {
    %0 = dlc.constant dense<1> : tensor<i64> loc(#loc4)
    %1 = dlc.constant dense<2> : tensor<i64> loc(#loc5)
    %2 = dlc.constant dense<3> : tensor<i64> loc(#loc6)
    %3 = dlc.constant dense<> : tensor<0xi64> loc(#loc7)
    %4:4 = dlc.loop #i below 1000000 while (#go) room (#rounds) sizes [#go, #a, #b, #held] from [1, 0, 1, 0] to [#again, #b, #c, #grown] (%arg0, %arg1, %3 : tensor<i64>, tensor<5xf32>, tensor<0xi64>) {
    ^bb0(%arg2: tensor<i64> loc("graph.mlir":33:11), %arg3: tensor<5xf32> loc("graph.mlir":33:23), %arg4: tensor<?xi64, #dlc.extents<#held>> loc("graph.mlir":33:36)):
      %6 = dlc.map(%arg2, %0) loops [] reads [#map, #map] writes #map {
      ^bb0(%arg5: i64 loc("graph.mlir":34:14), %arg6: i64 loc("graph.mlir":34:14)):
        %14 = arith.andi %arg5, %arg6 : i64 loc(#loc12)
        dlc.yield %14 : i64 loc(#loc12)
      } : (tensor<i64>, tensor<i64>) -> tensor<i64> loc(#loc12)
      dlc.measure #odd of %6 : tensor<i64> at_most 1 loc(#loc13)
      %7 = dlc.switch on (#odd) {
        %14 = dlc.map(%arg2, %1) loops [] reads [#map, #map] writes #map {
        ^bb0(%arg5: i64 loc("graph.mlir":37:17), %arg6: i64 loc("graph.mlir":37:17)):
          %c1_i64 = arith.constant 1 : i64 loc(#loc15)
          %15 = arith.addi %arg6, %c1_i64 : i64 loc(#loc15)
          %c1_i64_0 = arith.constant 1 : i64 loc(#loc15)
          %16 = arith.cmpi ule, %15, %c1_i64_0 : i64 loc(#loc15)
          %17 = arith.muli %arg5, %arg6 : i64 loc(#loc15)
          %c1_i64_1 = arith.constant 1 : i64 loc(#loc15)
          %18 = arith.select %16, %c1_i64_1, %arg6 : i64 loc(#loc15)
          %19 = arith.divsi %arg5, %18 : i64 loc(#loc15)
          %20 = arith.select %16, %17, %19 : i64 loc(#loc15)
          dlc.yield %20 : i64 loc(#loc15)
        } : (tensor<i64>, tensor<i64>) -> tensor<i64> loc(#loc15)
        dlc.measure #turns = (#a) at_most 6 loc(#loc16)
        dlc.yield %14 : tensor<i64> loc(#loc17)
      }, {
        %14 = dlc.map(%arg2, %2) loops [] reads [#map, #map] writes #map {
        ^bb0(%arg5: i64 loc("graph.mlir":41:19), %arg6: i64 loc("graph.mlir":41:19)):
          %16 = arith.muli %arg5, %arg6 : i64 loc(#loc18)
          dlc.yield %16 : i64 loc(#loc18)
        } : (tensor<i64>, tensor<i64>) -> tensor<i64> loc(#loc18)
        %15 = dlc.map(%14, %0) loops [] reads [#map, #map] writes #map {
        ^bb0(%arg5: i64 loc("graph.mlir":42:17), %arg6: i64 loc("graph.mlir":42:17)):
          %16 = arith.addi %arg5, %arg6 : i64 loc(#loc19)
          dlc.yield %16 : i64 loc(#loc19)
        } : (tensor<i64>, tensor<i64>) -> tensor<i64> loc(#loc19)
        dlc.measure #turns = (-1 * #b + 6) at_most 6 loc(#loc20)
        dlc.yield %15 : tensor<i64> loc(#loc21)
      } -> tensor<i64> loc(#loc14)
      %8 = dlc.loop #j below (#turns) (%arg3 : tensor<5xf32>) {
      ^bb0(%arg5: tensor<5xf32> loc("graph.mlir":47:13)):
        %14 = dlc.extent (#a * #j + #i) : tensor<i64> loc(#loc24)
        %15 = dlc.map(%14) loops [] reads [#map] writes #map {
        ^bb0(%arg6: i64 loc("graph.mlir":49:19)):
          %18 = arith.sitofp %arg6 : i64 to f32 loc(#loc25)
          dlc.yield %18 : f32 loc(#loc25)
        } : (tensor<i64>) -> tensor<f32> loc(#loc25)
        %16 = dlc.map(%arg5, %arg1) loops [5] reads [#map1, #map1] writes #map1 {
        ^bb0(%arg6: f32 loc("graph.mlir":50:19), %arg7: f32 loc("graph.mlir":50:19)):
          %18 = arith.mulf %arg6, %arg7 : f32 loc(#loc26)
          dlc.yield %18 : f32 loc(#loc26)
        } : (tensor<5xf32>, tensor<5xf32>) -> tensor<5xf32> loc(#loc26)
        %17 = dlc.map(%16, %15) loops [5] reads [#map1, #map2] writes #map1 {
        ^bb0(%arg6: f32 loc("graph.mlir":51:16), %arg7: f32 loc("graph.mlir":51:16)):
          %18 = arith.addf %arg6, %arg7 : f32 loc(#loc27)
          dlc.yield %18 : f32 loc(#loc27)
        } : (tensor<5xf32>, tensor<f32>) -> tensor<5xf32> loc(#loc27)
        dlc.yield %17 : tensor<5xf32> loc(#loc28)
      } -> tensor<5xf32> loc(#loc22)
      %9 = dlc.reshape %7 : tensor<i64> -> tensor<1xi64> loc(#loc29)
      %10 = dlc.concat %arg4, %9 axis 0 : (tensor<?xi64, #dlc.extents<#held>>, tensor<1xi64>) -> tensor<?xi64, #dlc.extents<#held + 1>> loc(#loc30)
      dlc.measure #grown = (#held + 1) at_most (#keep) loc(#loc31)
      dlc.require (-1 * #grown + #held + 1), "node 'line 57' cannot reshape [held + 1] to [grown]" loc(#loc32)
      dlc.require (#grown - #held - 1), "node 'line 57' cannot reshape [held + 1] to [grown]" loc(#loc32)
      %11 = dlc.reshape %10 : tensor<?xi64, #dlc.extents<#held + 1>> -> tensor<?xi64, #dlc.extents<#grown>> loc(#loc33)
      %12 = dlc.map(%7, %0) loops [] reads [#map, #map] writes #map {
      ^bb0(%arg5: i64 loc("graph.mlir":58:18), %arg6: i64 loc("graph.mlir":58:18)):
        %14 = arith.cmpi ne, %arg5, %arg6 : i64 loc(#loc34)
        dlc.yield %14 : i1 loc(#loc34)
      } : (tensor<i64>, tensor<i64>) -> tensor<i1> loc(#loc34)
      %13 = dlc.map(%12) loops [] reads [#map] writes #map {
      ^bb0(%arg5: i1 loc("graph.mlir":59:16)):
        %14 = arith.extui %arg5 : i1 to i64 loc(#loc35)
        dlc.yield %14 : i64 loc(#loc35)
      } : (tensor<i1>) -> tensor<i64> loc(#loc35)
      dlc.measure #again of %13 : tensor<i64> at_most 1 loc(#loc36)
      dlc.measure #c = (#a + #b - 7 * floordiv(#a + #b, 7)) at_most 6 loc(#loc37)
      dlc.yield %7, %8, %11, %9 : tensor<i64>, tensor<5xf32>, tensor<?xi64, #dlc.extents<#grown>>, tensor<1xi64> loc(#loc38)
    } -> tensor<i64>, tensor<5xf32>, tensor<?xi64, #dlc.extents<#held>>, tensor<?xi64, #dlc.extents<#i>> loc(#loc8)
    %5 = dlc.map() loops [#a, #a + #b] reads [] writes #map3 {
      %6 = dlc.index 1 loc(#loc39)
      dlc.yield %6 : i64 loc(#loc39)
    } : () -> tensor<?x?xi64, #dlc.extents<#a, #a + #b>> loc(#loc39)
    return %4#3, %4#2, %4#1, %5 : tensor<?xi64, #dlc.extents<#i>>, tensor<?xi64, #dlc.extents<#held>>, tensor<5xf32>, tensor<?x?xi64, #dlc.extents<#a, #a + #b>> loc(#loc40)
  } loc(#loc1)
} loc(#loc)
#loc = loc("graph.mlir":21:1)
#loc1 = loc("graph.mlir":22:3)
#loc4 = loc("graph.mlir":26:12)
#loc5 = loc("graph.mlir":27:12)
#loc6 = loc("graph.mlir":28:14)
#loc7 = loc("graph.mlir":29:13)
#loc8 = loc("rounds")
#loc13 = loc("graph.mlir":35:7)
#loc14 = loc("graph.mlir":36:15)
#loc16 = loc("graph.mlir":38:9)
#loc17 = loc("graph.mlir":39:9)
#loc20 = loc("graph.mlir":43:9)
#loc21 = loc("graph.mlir":44:9)
#loc22 = loc("graph.mlir":46:16)
#loc24 = loc("graph.mlir":48:18)
#loc28 = loc("graph.mlir":52:9)
#loc29 = loc("graph.mlir":54:14)
#loc30 = loc("graph.mlir":55:17)
#loc31 = loc("keep")
#loc32 = loc(unknown)
#loc33 = loc("graph.mlir":57:16)
#loc36 = loc("graph.mlir":60:7)
#loc37 = loc("graph.mlir":61:7)
#loc38 = loc("graph.mlir":62:7)
#loc39 = loc("graph.mlir":64:13)
#loc40 = loc("graph.mlir":65:5)
