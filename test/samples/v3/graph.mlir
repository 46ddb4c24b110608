#rounds = #dlc.dim<"rounds", 0, 1000000>
#keep = #dlc.dim<"keep", 0, 1000000>
#i = #dlc.dim<"i", 0, 1000000>
#j = #dlc.dim<"j", 0, 6>
#go = #dlc.dim<"go", 0, 1>
#again = #dlc.dim<"again", 0, 1>
#odd = #dlc.dim<"odd", 0, 1>
#a = #dlc.dim<"a", 0, 6>
#b = #dlc.dim<"b", 0, 6>
#c = #dlc.dim<"c", 0, 6>
#turns = #dlc.dim<"turns", 0, 6>
#held = #dlc.dim<"held", 0, 1000000>
#grown = #dlc.dim<"grown", 0, 1000000>
!n = tensor<i64>
!x = tensor<5xf32>
!trail = tensor<?xi64, #dlc.extents<#i>>
!held = tensor<?xi64, #dlc.extents<#held>>
!longer = tensor<?xi64, #dlc.extents<#held + 1>>
!grown = tensor<?xi64, #dlc.extents<#grown>>
!grid = tensor<?x?xi64, #dlc.extents<#a, #a + #b>>
module attributes {dlc.version = 3} {
  func.func @main(%start: !n {dlc.name = "start"}, %x: !x {dlc.name = "x"})
      -> (!trail {dlc.name = "trail"}, !held {dlc.name = "kept"}, !x {dlc.name = "state"},
          !grid {dlc.name = "grid"})
      attributes {dlc.bounds = #dlc.extents<#rounds, #keep>} {
    %one = dlc.constant dense<1> : !n
    %two = dlc.constant dense<2> : !n
    %three = dlc.constant dense<3> : !n
    %none = dlc.constant dense<> : tensor<0xi64>
    %last, %state, %kept, %trail = dlc.loop #i below 1000000 while #go room #rounds
        sizes [#go, #a, #b, #held] from [1, 0, 1, 0] to [#again, #b, #c, #grown]
        (%start, %x, %none : !n, !x, tensor<0xi64>) {
    ^body(%value: !n, %before: !x, %held: !held):
      %odd = dlc.and %value, %one : (!n, !n) -> !n
      dlc.measure #odd of %odd : !n at_most 1
      %next = dlc.switch on #odd {
        %half = dlc.div %value, %two : (!n, !n) -> !n
        dlc.measure #turns = #a at_most 6
        dlc.yield %half : !n
      }, {
        %triple = dlc.mul %value, %three : (!n, !n) -> !n
        %more = dlc.add %triple, %one : (!n, !n) -> !n
        dlc.measure #turns = 6 - #b at_most 6
        dlc.yield %more : !n
      } -> !n
      %after = dlc.loop #j below #turns (%before : !x) {
      ^body(%inner: !x):
        %where = dlc.extent #i + #j * #a : !n
        %offset = dlc.cast %where : !n -> tensor<f32>
        %scaled = dlc.mul %inner, %x : (!x, !x) -> !x
        %sum = dlc.add %scaled, %offset : (!x, tensor<f32>) -> !x
        dlc.yield %sum : !x
      } -> !x
      %row = dlc.reshape %next : !n -> tensor<1xi64>
      %longer = dlc.concat %held, %row axis 0 : (!held, tensor<1xi64>) -> !longer
      dlc.measure #grown = #held + 1 at_most #keep loc("keep")
      %grown = dlc.reshape %longer : !longer -> !grown
      %differs = dlc.compare ne %next, %one : (!n, !n) -> tensor<i1>
      %again = dlc.cast %differs : tensor<i1> -> !n
      dlc.measure #again of %again : !n at_most 1
      dlc.measure #c = #a + #b - 7 * floordiv(#a + #b, 7) at_most 6
      dlc.yield %next, %after, %grown, %row : !n, !x, !grown, tensor<1xi64>
    } -> !n, !x, !held, !trail loc("rounds")
    %grid = dlc.iota axis 1 : !grid
    return %trail, %kept, %state, %grid : !trail, !held, !x, !grid
  }
}
