// The primitives of a pinned graph. Their meaning is part of the stored format:
// no later release may change a bit of it.
#ifndef DLC_PINNED_OPS_TD
#define DLC_PINNED_OPS_TD

include "dlc/Dialect/Combiner.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/IR/EnumAttr.td"
include "mlir/Interfaces/InferTypeOpInterface.td"

def Dlc_RunArgument : I32EnumAttr<"RunArgument", "a value of the run options", [
    I32EnumAttrCase<"Seed", 0, "seed">, I32EnumAttrCase<"Step", 1, "step">,
    I32EnumAttrCase<"FirstSample", 2, "first_sample">]> {
  let cppNamespace = "::dlc";
}

def Dlc_ConstantOp : Dlc_Op<"constant", [
    ConstantLike, Pure, AllTypesMatch<["value", "result"]>]> {
  let summary = "A tensor known at compile time";
  let description = [{ `value` is a `dense` or `dense_resource` attribute. }];
  let arguments = (ins ElementsAttr:$value);
  let results = (outs Dlc_Tensor:$result);
  let assemblyFormat = "attr-dict $value";
  let hasFolder = 1;
  let hasVerifier = 1;
}

def Dlc_RunArgumentOp : Dlc_Op<"run_argument", [Pure]> {
  let summary = "The seed, the step or the first sample's index of this run";
  let description = [{ These are all the state that random ops depend on. }];
  let arguments = (ins Dlc_RunArgument:$which);
  let results = (outs 0DTensorOf<[I64]>:$result);
  let assemblyFormat = "$which attr-dict `:` type($result)";
}

def Dlc_ExtentOp : Dlc_Op<"extent", [Pure]> {
  let summary = "The value of an extent in this run";
  let description = [{
    ```mlir
    %count = dlc.extent #batch * #length : tensor<i64>
    ```
  }];
  let arguments = (ins Dlc_Extent:$value);
  let results = (outs 0DTensorOf<[I64]>:$result);
  let assemblyFormat = "custom<OneExtent>($value) attr-dict `:` type($result)";
}

def Dlc_ChooseOp : Dlc_Op<"choose", [Pure, SameOperandsAndResultType]> {
  let summary = "One of several tensors, chosen by the sizes of the run";
  let description = [{
    The result is alternative number `which`, counted from 0. What only the
    others need is not computed. This is how arithmetic that is picked by a
    shape, such as Winograd's, stays the same as when that shape is fixed.
  }];
  let arguments = (ins Dlc_Extent:$which, Variadic<Dlc_Tensor>:$alternatives);
  let results = (outs Dlc_Tensor:$result);
  let assemblyFormat = [{
    custom<OneExtent>($which) `of` $alternatives attr-dict `:` type($result)
  }];
  let hasVerifier = 1;
}

def Dlc_ReshapeOp : Dlc_Op<"reshape", [Pure, SameOperandsAndResultElementType]> {
  let summary = "The same elements, in row-major order, in another shape";
  let description = [{
    Both shapes have the same number of elements. Where that depends on the
    sizes, it is a requirement of the run.
  }];
  let arguments = (ins Dlc_Tensor:$input);
  let results = (outs Dlc_Tensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
  let hasFolder = 1;
  let hasVerifier = 1;
}

def Dlc_ConcatOp : Dlc_Op<"concat", [Pure, InferTypeOpAdaptor]> {
  let summary = "Tensors joined along one axis";
  let description = [{
    The inputs agree in element type and in every extent but that of `axis`.
  }];
  let arguments = (ins Variadic<Dlc_Tensor>:$inputs, I64Attr:$axis);
  let results = (outs Dlc_Tensor:$result);
  let assemblyFormat = [{
    $inputs `axis` $axis attr-dict `:` functional-type($inputs, $result)
  }];
  let hasFolder = 1;
}

def Dlc_MapOp : Dlc_Op<"map", [
    Pure, IsolatedFromAbove, SingleBlock, AttrSizedOperandSegments]> {
  let summary = "A scalar function applied at every point of a loop nest";
  let description = [{
    At each point of `loops`, the body receives one element of each input, at
    the index that its entry of `reads` gives, and then each of `tables` whole.
    Index maps are linear, and an index out of bounds reads zero. So transposes,
    broadcasts, slices and zero padding are all maps that yield their argument.

    The body yields one value for each point of `tile`, in row-major order: one
    value if there is no tile. `writes` takes the loops followed by the tile's
    and says where the value goes. It reaches each element of the result once;
    values that fall past the end are dropped.

    The body uses `dlc.index`, `dlc.read`, `math.fma`, `math.sqrt`, `math.absf`,
    `math.copysign`, `math.floor`, `math.ceil`, `math.roundeven`, `math.trunc`
    and the `arith` ops other than `remf`, `maxnumf`, `minnumf` and the rounding
    integer divisions, without flags, on f32, f64 and signless integers. It sees
    an unsigned element as signless, a narrow float as its bits, and a number of
    2 or 4 bits as a byte. An `arith.bitcast` may give an f16 to `arith.extf`.
    Whoever writes a body keeps it clear of what `arith` leaves undefined: division by
    zero or with overflow, an oversized shift, a float that fits no integer.
  }];
  let arguments = (ins Variadic<Dlc_Tensor>:$inputs,
                       Variadic<Dlc_Tensor>:$tables,
                       Dlc_Extents:$loops,
                       DefaultValuedAttr<DenseI64ArrayAttr, "{}">:$tile,
                       Dlc_IndexMaps:$reads, Dlc_IndexMap:$writes);
  let results = (outs Dlc_Tensor:$result);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let assemblyFormat = [{
    `(` $inputs `)` (`tables` `(` $tables^ `)`)?
    `loops` custom<Extents>($loops) (`tile` $tile^)?
    `reads` $reads `writes` $writes attr-dict-with-keyword $bodyRegion
    `:` functional-type(operands, $result)
  }];
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
}

def Dlc_IndexOp : Dlc_Op<"index", [Pure]> {
  let summary = "Inside a map, the position of one of its loops";
  let description = [{ The loops of the tile have no position. }];
  let arguments = (ins I64Attr:$loop);
  let results = (outs I64:$result);
  let assemblyFormat = "$loop attr-dict";
}

def Dlc_ReadOp : Dlc_Op<"read", [Pure]> {
  let summary = "Inside a map, an element of a table at a computed index";
  let description = [{ An index out of bounds reads zero. }];
  let arguments = (ins Dlc_Tensor:$table, Variadic<I64>:$indices);
  let results = (outs AnyType:$result);
  let assemblyFormat = [{
    $table `[` $indices `]` attr-dict `:` type($table) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Dlc_YieldOp : Dlc_Op<"yield", [Pure, Terminator]> {
  let summary = "Ends a region with its values";
  let description = [{
    In a map there is one for each point of the tile, and in a loop or a switch
    one for each result.
  }];
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

def Dlc_ContractOp : Dlc_Op<"contract", [Pure]> {
  let summary = "Sums of products: every matrix product and convolution";
  let description = [{
    For each point of `loops`, the sum over the points of `over` of
    `lhs[reads[0]] * rhs[reads[1]]` goes to `result[writes]`. `reads` take the
    `loops` followed by the `over` loops, and `writes` is as in `dlc.map`. Each
    step of a chain is one fused multiply-add, in the order that `order` gives.

    An index out of bounds reads zero, which is multiplied like any value: the
    padding under an infinite weight gives NaN. An empty sum is zero.

    Floats have the result's type. Two 8-bit integers, signed or not, give an
    i32. That sum is exact until it wraps around, so its order changes no bit.

    A factor that is stored narrow comes from a `dlc.map` that decodes it. Code
    generation runs such a map of constants inside the product's kernel.
  }];
  let arguments = (ins Dlc_FactorTensor:$lhs, Dlc_FactorTensor:$rhs,
                       Dlc_Extents:$loops, Dlc_Extents:$over,
                       Dlc_IndexMaps:$reads, Dlc_IndexMap:$writes,
                       Dlc_OrderAttr:$order);
  let results = (outs Dlc_ProductTensor:$result);
  let assemblyFormat = [{
    $lhs `,` $rhs `loops` custom<Extents>($loops) `over` custom<Extents>($over)
    `reads` $reads `writes` $writes `order` $order attr-dict
    `:` functional-type(operands, $result)
  }];
  let hasVerifier = 1;
}

def Dlc_AccumulateOp : Dlc_Op<"accumulate", [
    Pure, SameOperandsAndResultElementType]> {
  let summary = "Reductions and pooling";
  let description = [{
    Each element of the result joins `input[read]` over the points of `over`, in
    the order that `order` gives. `read` takes the result's axes followed by the
    `over` loops. An index out of bounds, like an empty range, gives the
    combiner's identity: 0, 1, or the type's lowest or highest value, which for
    floats are the infinities.

    `max` and `min` propagate NaN and order -0 below +0. Integers wrap around.
  }];
  let arguments = (ins Dlc_Combiner:$combiner, Dlc_CombinableTensor:$input,
                       Dlc_Extents:$over, Dlc_IndexMap:$read,
                       Dlc_OrderAttr:$order);
  let results = (outs Dlc_CombinableTensor:$result);
  let assemblyFormat = [{
    $combiner $input `over` custom<Extents>($over) `read` $read `order` $order
    attr-dict `:` type($input) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Dlc_ScatterRowsOp : Dlc_Op<"scatter_rows", [
    Pure, AllTypesMatch<["base", "result"]>]> {
  let summary = "Rows written at computed positions, in index order";
  let description = [{
    `base` is `[B, N, W]`, `rows` is `[B, U]` and `updates` is `[B, U, W]`. The
    result starts as `base`. Then, for `u` = 0, 1, ..., `updates[b, u, :]`
    replaces `result[b, rows[b, u], :]`, or with a `combiner` is joined to it.
    An update whose row is not in `[0, N)` is dropped.

    If `updates` is `[B, U]`, it holds row numbers too. The update is then that
    row of the result, as the earlier updates left it, and is dropped if there
    is none.
  }];
  let extraClassDeclaration = [{
    bool readsOwnRows() { return getUpdates().getType().getRank() == 2; }
  }];
  let arguments = (ins Dlc_Tensor:$base, Dlc_TensorOf<[I64]>:$rows,
                       Dlc_Tensor:$updates,
                       OptionalAttr<Dlc_Combiner>:$combiner);
  let results = (outs Dlc_Tensor:$result);
  let assemblyFormat = [{
    ($combiner^)? $base `[` $rows `]` `,` $updates attr-dict
    `:` functional-type(operands, $result)
  }];
  let hasVerifier = 1;
}

include "dlc/Dialect/ProgramOps.td"

#endif // DLC_PINNED_OPS_TD
