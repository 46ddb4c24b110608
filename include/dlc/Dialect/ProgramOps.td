// The pinned ops that steer a run. Included by PinnedOps.td.
//
// A type may use a dimension without naming the op that gives its size. So the
// order of a block counts: no pass moves an op up across one of these.

def Dlc_MeasureOp : Dlc_Op<"measure"> {
  let summary = "Gives a dimension a size that depends on data";
  let description = [{
    The size is the scalar `count`, or else the extent `value`. The ops that
    follow may use `dim` like any other dimension. If each case of a
    `dlc.switch` measures it, so may the ops after the switch.

    Memory is planned for `at_most`, which the range of `dim` holds. A larger
    size, or one below that range, ends the run with an error. Where the graph
    implies no bound, `at_most` is one of the dimensions that `@main` lists as
    `dlc.bounds`, whose sizes the caller gives.

    ```mlir
    dlc.measure #frames of %total : tensor<i64> at_most #most_frames
    dlc.measure #rows = #top + #bottom at_most #top + #bottom
    ```
  }];
  let arguments = (ins Dlc_DimAttr:$dim, Optional<AnyShaped>:$count,
                       OptionalAttr<Dlc_Extent>:$value, Dlc_Extent:$at_most);
  let assemblyFormat = [{
    qualified($dim) (`of` $count^ `:` type($count))?
    (`=` custom<OneExtent>($value)^)? `at_most` custom<OneExtent>($at_most)
    attr-dict
  }];
  let hasVerifier = 1;
}

def Dlc_RequireOp : Dlc_Op<"require"> {
  let summary = "Ends the run with `message` if `not_negative` is negative";
  let description = [{
    It is for what `dlc.requires` cannot check before the run: a condition on a
    measured size, or one that counts only if its region is entered.
  }];
  let arguments = (ins Dlc_Extent:$not_negative, StrAttr:$message);
  let assemblyFormat = "custom<OneExtent>($not_negative) `,` $message attr-dict";
}

def Dlc_SwitchOp : Dlc_Op<"switch", [SingleBlock, RecursiveMemoryEffects]> {
  let summary = "Runs case number `which`, and no other";
  let description = [{
    Each case yields the results. To branch on data, measure the condition as a
    dimension from 0 to 1.

    ```mlir
    %y = dlc.switch on #holds { dlc.yield %a : tensor<4xf32> },
                              { dlc.yield %b : tensor<4xf32> } -> tensor<4xf32>
    ```
  }];
  let arguments = (ins Dlc_Extent:$which);
  let results = (outs Variadic<Dlc_Tensor>:$results);
  let regions = (region VariadicRegion<SizedRegion<1>>:$cases);
  let assemblyFormat = [{
    `on` custom<OneExtent>($which) attr-dict-with-keyword $cases
    (`->` type($results)^)?
  }];
  let hasVerifier = 1;
}

def Dlc_LoopOp : Dlc_Op<"loop", [SingleBlock, RecursiveMemoryEffects]> {
  let summary = "Runs its body again and again, each time on what it yielded";
  let description = [{
    `index` counts the iterations from 0, and is their number after the loop. An
    iteration begins while `index` is below `total` and `condition`, if there is
    one, is positive. If `index` is then not below `room`, the run ends as when
    a `dlc.measure` passes its bound.

    The body takes `initial` the first time, and later the first values that it
    yielded. The last of those are the first results. Each further value that it
    yields has a first axis of 1, and is a row of a further result. That has
    `total` rows, or `index` rows if there is a condition or a room.

    The dimensions `sizes` are carried in the same way. They begin as `firsts`,
    all become `nexts` after each iteration, and keep their sizes after the
    loop. A condition reads them, and so does a carried tensor that grows.

    ```mlir
    %last, %all = dlc.loop #i below #length (%zeros : tensor<8xf32>) {
    ^body(%state: tensor<8xf32>):
      ...
      dlc.yield %next, %row : tensor<8xf32>, tensor<1x8xf32>
    } -> tensor<8xf32>, tensor<?x8xf32, #dlc.extents<#length, 8>>
    ```
  }];
  let arguments = (ins Variadic<Dlc_Tensor>:$initial, Dlc_DimAttr:$index,
                       Dlc_Extent:$total, OptionalAttr<Dlc_Extent>:$condition,
                       OptionalAttr<Dlc_Extent>:$room,
                       DefaultValuedAttr<Dlc_Extents, "{}">:$sizes,
                       DefaultValuedAttr<Dlc_Extents, "{}">:$firsts,
                       DefaultValuedAttr<Dlc_Extents, "{}">:$nexts);
  let results = (outs Variadic<Dlc_Tensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    qualified($index) `below` custom<OneExtent>($total)
    (`while` custom<OneExtent>($condition)^)? (`room` custom<OneExtent>($room)^)?
    (`sizes` custom<Extents>($sizes)^ `from` custom<Extents>($firsts)
     `to` custom<Extents>($nexts))?
    (` ` `(` $initial^ `:` type($initial) `)`)? attr-dict-with-keyword $region
    (`->` type($results)^)?
  }];
  let extraClassDeclaration = [{
    /// The extent of the first axis of the results that collect rows.
    Extent getRowCount() {
      return getCondition() || getRoom() ? Extent(getIndex()) : getTotal();
    }
    bool isCarried(unsigned result) { return result < getInitial().size(); }
  }];
  let hasVerifier = 1;
}
