// Network ops that move elements and change none. Included by NetworkOps.td.
// `dlc.reshape`, `dlc.concat` and `dlc.scatter_rows` are pinned ops already.

def Dlc_TransposeOp : Dlc_InferredOp<"transpose"> {
  let summary = "The axes in another order";
  let description = [{
    Axis `i` of the result is axis `permutation[i]` of the input.
  }];
  let arguments = (ins Dlc_Tensor:$input, DenseI64ArrayAttr:$permutation);
  let results = (outs Dlc_Tensor:$result);
  let assemblyFormat =
      "$input ` ` $permutation attr-dict `:` type($input) `->` type($result)";
  let hasFolder = 1;
}

def Dlc_BroadcastOp
    : Dlc_Op<"broadcast", [Pure, SameOperandsAndResultElementType]> {
  let summary = "A tensor repeated to fill a larger shape";
  let description = [{
    As in NumPy, the input's axes line up with the result's last ones, and each
    has the result's extent or 1.
  }];
  let arguments = (ins Dlc_Tensor:$input);
  let results = (outs Dlc_Tensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
  let hasFolder = 1;
  let hasVerifier = 1;
}

def Dlc_SliceOp : Dlc_InferredOp<"slice"> {
  let summary = "Evenly spaced elements of each axis";
  let description = [{
    `result[i...]` is `input[start + i * step...]`, and the result's shape is
    `sizes`. A step may be negative but not zero. Every index is in bounds.
  }];
  let arguments = (ins Dlc_Tensor:$input, Dlc_Extents:$starts,
                       Dlc_Extents:$sizes, DenseI64ArrayAttr:$steps);
  let results = (outs Dlc_Tensor:$result);
  let assemblyFormat = [{
    $input `starts` custom<Extents>($starts) `sizes` custom<Extents>($sizes)
    `steps` $steps attr-dict `:` type($input) `->` type($result)
  }];
  let hasFolder = 1;
}

def Dlc_PadOp : Dlc_InferredOp<"pad"> {
  let summary = "A tensor with a border of one value";
  let description = [{
    `result[i...]` is `input[i - before...]` where that is in bounds, and
    elsewhere the scalar `value`, which defaults to zero. An axis grows by
    `before + after`; a negative amount crops it.
  }];
  let arguments = (ins Dlc_Tensor:$input, Optional<Dlc_Tensor>:$value,
                       Dlc_Extents:$before, Dlc_Extents:$after);
  let results = (outs Dlc_Tensor:$result);
  let assemblyFormat = [{
    $input (`,` $value^)? `before` custom<Extents>($before)
    `after` custom<Extents>($after) attr-dict `:` functional-type(operands, $result)
  }];
  let hasFolder = 1;
}

def Dlc_GatherOp : Dlc_InferredOp<"gather"> {
  let summary = "Elements picked along one axis by a tensor of indices";
  let description = [{
    For `axis` 1 of three, `result[a, u, w]` is `input[a, indices[a, u, w], w]`.
    The operands have one rank, and on the other axes they broadcast against
    each other, as in NumPy's `take_along_axis`. An index that is negative or
    past the end reads zero.

    ```mlir
    %embedded = dlc.gather %table[%tokens] axis 1
        : (tensor<1x1000x64xf32>, tensor<8x20x1xi64>) -> tensor<8x20x64xf32>
    ```
  }];
  let arguments = (ins Dlc_Tensor:$input, Dlc_TensorOf<[I64]>:$indices,
                       I64Attr:$axis);
  let results = (outs Dlc_Tensor:$result);
  let assemblyFormat = [{
    $input `[` $indices `]` `axis` $axis attr-dict
    `:` functional-type(operands, $result)
  }];
}

def Dlc_IotaOp : Dlc_Op<"iota", [Pure]> {
  let summary = "Each element's index along one axis";
  let description = [{ For `axis` 1 of three, `result[a, i, w]` is `i`. }];
  let arguments = (ins I64Attr:$axis);
  let results = (outs Dlc_TensorOf<[I64]>:$result);
  let assemblyFormat = "`axis` $axis attr-dict `:` type($result)";
  let hasVerifier = 1;
}
