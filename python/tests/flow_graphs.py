"""Graphs with loops, switches and measured sizes, and what NumPy makes of them."""

import numpy as np

#: y[frames, width] is x plus each row's number, where the input `count` gives `frames`. `sums`
#: adds up the rows of y squared, and `step` is the run's.
REPEAT = """
#width = #dlc.dim<"width", 1, 4096>
#most = #dlc.dim<"repeat", 0, 1099511627776>
#frames = #dlc.dim<"frames", 0, 1099511627776>
!x = tensor<?xi32, #dlc.extents<#width>>
!y = tensor<?x?xi32, #dlc.extents<#frames, #width>>
!rows = tensor<?x1xi64, #dlc.extents<#frames, 1>>
!numbers = tensor<?x1xi32, #dlc.extents<#frames, 1>>
module attributes {dlc.version = 3} {
  func.func @main(%x: !x {dlc.name = "x"}, %count: tensor<i64> {dlc.name = "count"})
      -> (!y {dlc.name = "y"}, !x {dlc.name = "sums"}, tensor<i64> {dlc.name = "step"})
      attributes {dlc.bounds = #dlc.extents<#most>} {
    %step = dlc.run_argument step : tensor<i64> loc("step")
    dlc.measure #frames of %count : tensor<i64> at_most #most loc("repeat")
    %rows = dlc.iota axis 0 : !rows loc("rows")
    %numbers = dlc.cast %rows : !rows -> !numbers loc("rows")
    %y = dlc.add %x, %numbers : (!x, !numbers) -> !y loc("add")
    %squares = dlc.mul %y, %y : (!y, !y) -> !y loc("square")
    %sums = dlc.reduce sum %squares [0] : !y -> !x loc("sum")
    return %y, %sums, %step : !y, !x, tensor<i64>
  }
}
"""


def repeat_feeds(count, width=3):
    return {"x": np.arange(width, dtype=np.int32) * 7 - 5, "count": np.int64(count)}


def repeat_outputs(x, count):
    y = x + np.arange(count, dtype=np.int32)[:, None]
    return {"y": y, "sums": (y * y).sum(0, np.int32)}


#: Follows Collatz's sequence from `start` down to 1, which `trail` collects as rows and `kept` by
#: growing. Two carried sizes step through Fibonacci's numbers modulo 7, and set how often an inner
#: loop turns `state`.
COLLATZ = """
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
"""


def collatz_feeds(start):
    return {"start": np.int64(start), "x": np.float32([0.5, -0.75, 0.3, 0.9, -1])}


def collatz_outputs(start, x):
    value, state, trail, a, b = int(start), x, [], 0, 1
    while not trail or value != 1:
        for j in range(6 - b if value % 2 else a):
            state = state * x + np.float32(len(trail) + j * a)
        value = 3 * value + 1 if value % 2 else value // 2
        trail.append(value)
        a, b = b, (a + b) % 7
    grid = np.broadcast_to(np.arange(a + b), (a, a + b))
    return {"trail": np.int64(trail), "kept": np.int64(trail), "state": state, "grid": grid}


#: Each row of y[length, 8] is half the row before it, plus that of x. Nothing is measured.
RECURRENT = """
#length = #dlc.dim<"length", 0, 100000>
#t = #dlc.dim<"t", 0, 100000>
!x = tensor<?x8xf32, #dlc.extents<#length, 8>>
!row = tensor<1x8xf32>
module attributes {dlc.version = 3} {
  func.func @main(%x: !x {dlc.name = "x"}) -> (!x {dlc.name = "y"}) {
    %zeros = dlc.constant dense<0.0> : !row
    %half = dlc.constant dense<0.5> : tensor<f32>
    %last, %y = dlc.loop #t below #length (%zeros : !row) {
    ^body(%state: !row):
      %row = dlc.slice %x starts [#t, 0] sizes [1, 8] steps [1, 1] : !x -> !row
      %halved = dlc.mul %state, %half : (!row, tensor<f32>) -> !row loc("halve")
      %next = dlc.add %halved, %row : (!row, !row) -> !row loc("add")
      dlc.yield %next, %next : !row, !row
    } -> !row, !x loc("steps")
    return %y : !x
  }
}
"""


def recurrent_output(x):
    y = x.copy()
    for t in range(1, len(x)):
        y[t] += y[t - 1] / 2
    return y


#: Counts to `total` and launches nothing on the way. A negative total is refused.
IDLE = """
#total = #dlc.dim<"total", 0, 1099511627776>
#i = #dlc.dim<"i", 0, 1099511627776>
module attributes {dlc.version = 3} {
  func.func @main(%total: tensor<i64> {dlc.name = "total"}) -> (tensor<i64> {dlc.name = "y"}) {
    dlc.measure #total of %total : tensor<i64> at_most 1099511627776 loc("total")
    dlc.loop #i below #total {
      dlc.yield
    } loc("idle")
    %y = dlc.extent #i : tensor<i64>
    return %y : tensor<i64>
  }
}
"""
