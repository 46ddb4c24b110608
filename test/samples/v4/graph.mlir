!t = tensor<1x3x5xf32>
!i = tensor<1x2xi64>

module attributes {dlc.version = 4 : i64} {
  func.func @main(%total: !t {dlc.name = "total"}, %x: !t {dlc.name = "x"})
      -> (!t {dlc.name = "next", dlc.updates = "total"}) {
    %rounded = dlc.round %x : !t
    %seed = dlc.gradient_seed %rounded : !t
    %y = dlc.custom_gradient %rounded seeds(%seed : !t) gives(%seed : !t) to(%x : !t) : !t -> !t
    %to = dlc.constant dense<[[1, 0]]> : !i
    %from = dlc.constant dense<[[2, 1]]> : !i
    %sums = dlc.scatter_rows add %y[%to], %from : (!t, !i, !i) -> !t
    %next = dlc.add %total, %sums : (!t, !t) -> !t
    return %next : !t
  }
}
