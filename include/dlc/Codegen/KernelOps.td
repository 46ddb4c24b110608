// What code generation works on. This dialect is not a stored format: it may
// change in any release.
#ifndef DLC_KERNEL_OPS_TD
#define DLC_KERNEL_OPS_TD

include "dlc/Codegen/KernelEnums.td"
include "dlc/Dialect/PinnedOps.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/IR/SymbolInterfaces.td"

def Dlck_Dialect : Dialect {
  let name = "dlck";
  let cppNamespace = "::dlc::kernel";
  let summary = "Loop nests on their way to machine code";
  let dependentDialects = ["::dlc::DlcDialect"];
  let useDefaultAttributePrinterParser = 1;
  let hasOperationAttrVerify = 1;
}

class Dlck_Op<string mnemonic, list<Trait> traits = []>
    : Op<Dlck_Dialect, mnemonic, traits>;

def Dlck_ExtentParameter : AttrOrTypeParameter<"::dlc::Extent", "an extent"> {
  let parser = [{[&]() -> ::mlir::FailureOr<::dlc::Extent> {
    ::dlc::Extent extent;
    if (::dlc::parseExpression($_parser, extent))
      return ::mlir::failure();
    return extent;
  }()}];
  let printer = "::dlc::printExpression($_printer, $_self)";
}

def Dlck_TilesAttr : AttrDef<Dlck_Dialect, "Tiles"> {
  let mnemonic = "tiles";
  let summary = "How a CPU runs a nest";
  let description = [{
    The vector loop gives the columns, and the `row_loops` innermost of the
    loops that can share a load give the rows. A register tile has `rows` rows
    of `vectors` vectors. A unit is `row_block` rows by `column_block` columns
    at one point of the other loops, and a task is `task_units` units. The
    innermost loop of a chain is unrolled `unroll` times.

    `sweep` is the order of the work:
    - `rows` finishes one row of tiles before the next.
    - `panels` applies a box of terms to a whole column of tiles, which keeps
      that part of a packed panel in L1.
    - `decoded` is `panels`, but first decodes that part into scratch memory.
    - `slabs` applies `unroll` terms at a time to a whole row of tiles, which
      reads a matrix that is used once in the order of its memory.
    - `bands` is `rows`, but visits a block of rows at every point of the other
      loops before the next block, for a copy whose source runs along those.
    - `strips` is `rows`, but finishes a block of columns before the next, so
      that threads share out the columns.
  }];
  let parameters = (ins "int64_t":$rows, "int64_t":$vectors,
                        "int64_t":$row_loops, Dlck_ExtentParameter:$row_block,
                        Dlck_ExtentParameter:$column_block,
                        Dlck_ExtentParameter:$task_units,
                        EnumParameter<Dlck_Sweep>:$sweep, "int64_t":$unroll);
  let assemblyFormat = "`<` struct(params) `>`";
}

def Dlck_ExtentsLayoutAttr
    : AttrDef<Dlck_Dialect, "ExtentsLayout", [
        DeclareAttrInterfaceMethods<MemRefLayoutAttrInterface>]> {
  let mnemonic = "extents";
  let summary = "The shape and strides of a buffer, not all of them numbers";
  let description = [{ Other buffers have MLIR's `strided` layout. }];
  let parameters = (ins "::dlc::ExtentsAttr":$shape,
                        "::dlc::ExtentsAttr":$strides);
  let assemblyFormat = "`<` $shape `by` $strides `>`";
}

def Dlck_NestOp : Dlck_Op<"nest", [
    IsolatedFromAbove, AttrSizedOperandSegments,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "A map, a reduction or a contraction, with what is fused to it";
  let description = [{
    Without `over` loops this is `dlc.map`. With them, the `term` region turns
    one element of each of `terms` into a value for `combiner`, or into pairs
    of factors whose products are added, in the given `order`. The result is the
    first argument of the body, ahead of the `inputs`.

    With `dot`, each integer factor is a word of two or four numbers, and a
    product is the sum of theirs. A region's argument that is wider than the
    elements of its operand is such a word, from that element on.

    `reads` has an entry for each term and then each input: an index map, or
    `unit` for a table. A term out of bounds reads the combiner's identity. With
    `terms_inside`, the checks ahead of the nest have ruled that out.

    With `in_groups`, the vector loop runs through groups as long as the last loop
    of the sum. At step `c` of that, every position of a group takes the first
    term of the group's position `c`.

    Two attributes make a nest stop short of the whole sum. With `per_lane`, its
    last loop picks a lane of the order. With `part_blocks`, its first loop
    picks a run of that many boxes.

    A nest that `continues` shares a launch with the next nest. Each of them has
    `row_loops`, which count the same rows, and a row needs no other row of an
    earlier one.

    On tensors it has a result. On buffers it writes to `dest`. There, the last
    `side_writes` inputs are not read, but get the body's further values.
  }];
  let arguments = (ins
      Variadic<AnyShaped>:$terms, Variadic<AnyShaped>:$inputs,
      Optional<AnyMemRef>:$dest, Dlc_Extents:$loops,
      DefaultValuedAttr<DenseI64ArrayAttr, "{}">:$tile,
      DefaultValuedAttr<Dlc_Extents, "{}">:$over,
      ArrayAttr:$reads, Dlc_IndexMap:$writes,
      DefaultValuedAttr<Dlc_Combiner, "::dlc::Combiner::Add">:$combiner,
      UnitAttr:$is_unsigned, OptionalAttr<Dlc_OrderAttr>:$order,
      OptionalAttr<Dlck_Dot>:$dot, UnitAttr:$terms_inside, UnitAttr:$in_groups,
      UnitAttr:$per_lane, OptionalAttr<I64Attr>:$part_blocks,
      OptionalAttr<DenseI64ArrayAttr>:$row_loops, UnitAttr:$continues,
      DefaultValuedAttr<I64Attr, "0">:$side_writes,
      OptionalAttr<I64Attr>:$vector_loop, OptionalAttr<Dlck_TilesAttr>:$tiles);
  let results = (outs Optional<AnyRankedTensor>:$result);
  let regions = (region MaxSizedRegion<1>:$term, SizedRegion<1>:$body);
  let assemblyFormat = [{
    (`terms` `(` $terms^ `:` type($terms) `)`)?
    (`inputs` `(` $inputs^ `:` type($inputs) `)`)?
    (`dest` `(` $dest^ `:` type($dest) `)`)?
    `loops` custom<Extents>($loops) (`tile` $tile^)?
    (`over` custom<Extents>($over)^)?
    `reads` $reads `writes` $writes attr-dict-with-keyword
    (`term` $term^)? `body` $body (`->` type($result)^)?
  }];
  let extraClassDeclaration = [{
    bool isReduction() { return !getOver().empty(); }
    bool isContraction() {
      return isReduction() && getTerm().front().back().getNumOperands() >= 2;
    }
    /// The tensor or buffer that the nest fills.
    ::mlir::Value getOutput() {
      return getDest() ? ::mlir::Value(getDest()) : getResult();
    }
  }];
  let hasVerifier = 1;
}

def Dlck_InnerSumOp : Dlck_Op<"inner_sum", [Pure, HasParent<"NestOp">]> {
  let summary = "Inside a term, an exact sum over the nest's last loop";
  let description = [{
    It adds up the products of the pairs in `factors`. The rest of the term does
    not depend on that loop, and is computed once for all of its steps. This is
    how a block of quantized weights gets its scale.
  }];
  let arguments = (ins Variadic<I32>:$factors);
  let results = (outs I32:$result);
  let assemblyFormat = "$factors attr-dict";
}

def Dlck_IotaOp : Dlck_Op<"iota", [Pure]> {
  let summary = "A vector whose elements are their own indices";
  let description = [{
    It is never stored. Reading it is how a body learns its position, so that
    fusion treats positions like any other input.
  }];
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
}

def Dlck_EmptyOp : Dlck_Op<"empty", [Pure]> {
  let summary = "A tensor without elements";
  let description = [{ Nothing computes it, and it takes no memory. }];
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
}

def Dlck_ForSlicesOp : Dlck_Op<"for_slices", [
    SingleBlock, RecursiveMemoryEffects]> {
  let summary = "Runs its body once for each slice of `total` positions";
  let description = [{
    The slices are `size` long and begin `step` apart, so they may overlap. The
    last one is the first that reaches `total`. The loop gives the dimension
    `start` its value for each slice. If the last slice can be short, it does so
    for `length` too, and the body uses that in the place of `size`.

    It also gives each dimension in `cuts` its entry of `cut_values`, which never
    passes that of `cut_limits`. These are the lengths of parts that reach beyond
    a slice, and are cut off where their tensor ends.

    On tensors, the body yields a part of each result. It begins at its entry of
    `firsts`, or else at `start`, along its entry of `axes`, and is computed in
    its place there.

    Slices that are `side_by_side` may run at the same time. On buffers, the
    tensors of the body then lie in `room`, of which a run may make copies.

    ```mlir
    %y = dlck.for_slices of #batch by 4 size 4 at #start length #length {
      %part = dlck.slice %x axis 0 : ...
      ...
      dlc.yield %sums : tensor<?x8xf32, #dlc.extents<#length, 8>>
    } axes [0] -> tensor<?x8xf32, #dlc.extents<#batch, 8>>
    ```
  }];
  let arguments = (ins Dlc_Extent:$total, Dlc_Extent:$step, Dlc_Extent:$size,
                       Dlc_DimAttr:$start, OptionalAttr<Dlc_DimAttr>:$length,
                       DefaultValuedAttr<DenseI64ArrayAttr, "{}">:$axes,
                       DefaultValuedAttr<Dlc_Extents, "{}">:$firsts,
                       DefaultValuedAttr<Dlc_Extents, "{}">:$cuts,
                       DefaultValuedAttr<Dlc_Extents, "{}">:$cut_values,
                       DefaultValuedAttr<Dlc_Extents, "{}">:$cut_limits,
                       UnitAttr:$side_by_side, Optional<AnyMemRef>:$room);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    `of` custom<OneExtent>($total) `by` custom<OneExtent>($step)
    `size` custom<OneExtent>($size) `at` qualified($start)
    (`length` qualified($length)^)? (`side_by_side` $side_by_side^)?
    (`in` $room^ `:` type($room))? attr-dict-with-keyword $region
    (`axes` $axes^)? (`->` type($results)^)?
  }];
  let extraClassDeclaration = [{
    /// The extent that the body sees.
    Extent getSliceExtent() {
      return getLengthAttr() ? Extent(getLengthAttr()) : getSize();
    }
    Extent getSliceCount() {
      return ceilDiv(max(getTotal() - getSize(), 0), getStep()) + 1;
    }
    Extent getFirst(unsigned result) {
      return getFirsts().empty() ? getStart() : getFirsts()[result];
    }
  }];
  let hasVerifier = 1;
}

def Dlck_SliceOp : Dlck_Op<"slice", [Pure, HasParent<"ForSlicesOp">]> {
  let summary = "The part of a tensor that its loop is working on";
  let description = [{
    It begins at `from`, or else at the loop's `start`, and copies nothing.
  }];
  let arguments = (ins AnyRankedTensor:$input, I64Attr:$axis,
                       OptionalAttr<Dlc_Extent>:$from);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    $input `axis` $axis attr-dict `:` type($input) `->` type($result)
  }];
  let extraClassDeclaration = [{
    Extent getFirst() { return getFrom().value_or(getParentOp().getStart()); }
  }];
  let hasVerifier = 1;
}

def Dlck_DefineOp : Dlck_Op<"define"> {
  let summary = "Gives a further dimension the value of an extent";
  let description = [{
    With a name for the size of a slice, and for the highest end among the buffers
    below another, no expression grows with the graph. The range of `dim` holds
    that of `value`, which is known before the run.
  }];
  let arguments = (ins Dlc_DimAttr:$dim, Dlc_Extent:$value);
  let assemblyFormat = "qualified($dim) `=` custom<OneExtent>($value) attr-dict";
  let hasVerifier = 1;
}

def Dlck_RoutineOp : Dlck_Op<"routine", [
    AttrSizedOperandSegments,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "A kernel that is no loop nest";
  let description = [{
    All its operands are row-major, and nothing is fused to it. On tensors it
    has a result. On buffers it writes to `dest`.

    - `scatter` is `dlc.scatter_rows` in place, from the rows and the updates.
    - `sort`, `prefix` and `suppress` are `dlc.argsort`, `dlc.prefix` and
      `dlc.suppress`. A sort in `reverse` is descending.
    - `merge` is a stage of a sort. It takes the keys and, unless `span` is
      1, the first positions of each sorted run of `span` keys. It gives
      those of longer runs.
    - `totals` gives the value of each chunk of a prefix's axis, and `bases`
      turns those into what comes before each chunk. A `prefix` may take that
      as a second input.
  }];
  let arguments = (ins Dlck_Routine:$kind, Variadic<AnyShaped>:$inputs,
                       Optional<AnyShaped>:$scratch, Optional<AnyMemRef>:$dest,
                       OptionalAttr<Dlc_Combiner>:$combiner, UnitAttr:$reverse,
                       DefaultValuedAttr<I64Attr, "0">:$axis,
                       DefaultValuedAttr<I64Attr, "1">:$span);
  let results = (outs Optional<AnyRankedTensor>:$result);
  let assemblyFormat = [{
    $kind `(` $inputs `:` type($inputs) `)`
    (`scratch` `(` $scratch^ `:` type($scratch) `)`)?
    (`dest` `(` $dest^ `:` type($dest) `)`)? attr-dict (`->` type($result)^)?
  }];
  let extraClassDeclaration = [{
    /// The tensor or buffer that the routine fills.
    ::mlir::Value getOutput() {
      return getDest() ? ::mlir::Value(getDest()) : getResult();
    }
  }];
  let hasVerifier = 1;
}

def Dlck_ScratchOp : Dlck_Op<"scratch", [Pure]> {
  let summary = "Bytes that one routine may use while it runs";
  let description = [{ They are planned like a tensor, and start with any value. }];
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
}

def Dlck_WeightsOp : Dlck_Op<"weights", [Pure]> {
  let summary = "A constant in the model's weights";
  let description = [{ Equal constants share their bytes. One that is `per_shape` may differ
    between the shapes of a model, as a slice of position embeddings does. A CPU
    keeps it with the code, so that all the shapes share one file of weights.
  }];
  let arguments = (ins ElementsAttr:$value, UnitAttr:$per_shape);
  let results = (outs AnyMemRef:$result);
  let assemblyFormat = "attr-dict $value `->` type($result)";
}

def Dlck_RunArgumentsOp : Dlck_Op<"run_arguments", [Pure]> {
  let summary = "The seed, the step and the first sample's index";
  let description = [{ They are three 64-bit integers in this order. }];
  let results = (outs AnyMemRef:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
}

def Dlck_ViewOp : Dlck_Op<"view", [Pure]> {
  let summary = "A tensor's place in a buffer";
  let description = [{
    The first element is `offset` bytes into `base`. `owner` may have the offset
    and the bytes of the buffer that the tensor is all or part of.
  }];
  let arguments = (ins AnyMemRef:$base, Dlc_Extent:$offset,
                       OptionalAttr<Dlc_Extents>:$owner);
  let results = (outs AnyMemRef:$result);
  let assemblyFormat = [{
    $base `at` custom<OneExtent>($offset) attr-dict
    `:` type($base) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Dlck_LaunchOp : Dlck_Op<"launch", [
    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Runs every task of a kernel and waits for them";
  let description = [{
    `kernel` names a module that holds one function. The last argument is its
    `dest`. `sizes` has a value for each dimension in the kernel's
    `dlck.sizes`, so kernels that differ only in which those are can be one.
  }];
  let arguments = (ins FlatSymbolRefAttr:$kernel, Variadic<AnyMemRef>:$args,
                       DefaultValuedAttr<Dlc_Extents, "{}">:$sizes);
  let assemblyFormat = [{
    $kernel `(` $args `)` (`sizes` custom<Extents>($sizes)^)? attr-dict
    `:` type($args)
  }];
}

#endif // DLC_KERNEL_OPS_TD
