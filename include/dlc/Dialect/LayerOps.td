// Network ops that sum over many elements. Included by NetworkOps.td.

def Dlc_PerAxis : DefaultValuedAttr<DenseI64ArrayAttr, "{}">;

// An op that slides a window over the axes after `[N, C]`.
class Dlc_WindowOp<string mnemonic> : Dlc_InferredOp<mnemonic> {
  dag window = (ins Dlc_PerAxis:$strides, Dlc_PerAxis:$dilations,
                    DefaultValuedAttr<Dlc_Extents, "{}">:$pads);
  let extraClassDeclaration = [{
    /// One entry for each spatial axis, with the defaults filled in.
    ::llvm::SmallVector<WindowAxis> getWindow();
  }];
}

class Dlc_ConvolutionOp<string mnemonic, Type factor> : Dlc_WindowOp<mnemonic> {
  let arguments = !con(
      (ins factor:$input, factor:$weights,
           Optional<Dlc_FloatTensor>:$bias),
      window, (ins DefaultValuedAttr<I64Attr, "1">:$groups));
  let results = (outs Dlc_ProductTensor:$result);
  let assemblyFormat = [{
    $input `,` $weights (`,` $bias^)?
    oilist(`strides` $strides | `dilations` $dilations
           | `pads` custom<Extents>($pads) | `groups` $groups)
    attr-dict `:` functional-type(operands, $result)
  }];
}

def Dlc_ConvOp : Dlc_ConvolutionOp<"conv", Dlc_FactorTensor> {
  let summary = "Convolution over one to three spatial axes";
  let description = [{
    `input` is `[N, C, X...]`, `weights` is `[M, C / groups, K...]` and `bias`
    is `[M]`. With `g = m / (M / groups)`, `result[n, m, y...]` is `bias[m]`
    plus the sum over `c` and `k...` of `weights[m, c, k...]` times
    `input[n, g * C / groups + c, y * stride + k * dilation - pad_before...]`.

    `strides` and `dilations` default to 1 on each spatial axis. `pads` lists
    the zeros before each axis, then those after each, and defaults to none.
    Padding is multiplied like any value. An axis of the result has
    `(X + before + after - (K - 1) * dilation - 1) / stride + 1` elements.

    8-bit integers give their exact sums as i32, and take no bias.

    ```mlir
    %y = dlc.conv %x, %w strides [2, 2] pads [1, 1, 1, 1]
        : (tensor<1x3x8x8xf32>, tensor<4x3x3x3xf32>) -> tensor<1x4x4x4xf32>
    ```
  }];
}

def Dlc_ConvTransposeOp : Dlc_ConvolutionOp<"conv_transpose", Dlc_FloatTensor> {
  let summary = "The transpose of a convolution, which is its data gradient";
  let description = [{
    `input` is `[N, C, X...]`, `weights` is `[C, M / groups, K...]` and `bias`
    is `[M]`. With `g = c / (C / groups)`, each product
    `input[n, c, x...] * weights[c, m, k...]` is a term of
    `result[n, g * M / groups + m, x * stride + k * dilation - pad_before...]`,
    and `bias` is added to the sum.

    The attributes are those of `dlc.conv`, but padding crops the result, and
    negative padding extends it by elements that have no term. An axis has
    `(X - 1) * stride + (K - 1) * dilation + 1 - before - after` elements.
  }];
}

class Dlc_PoolOp<string mnemonic, Type tensor, dag flags = (ins)>
    : Dlc_WindowOp<mnemonic> {
  let arguments = !con((ins tensor:$input, DenseI64ArrayAttr:$kernel), window,
                       (ins UnitAttr:$ceil_mode), flags);
  let results = (outs tensor:$result);
  let assemblyFormat = [{
    $input `kernel` $kernel
    oilist(`strides` $strides | `dilations` $dilations
           | `pads` custom<Extents>($pads))
    attr-dict `:` type($input) `->` type($result)
  }];
}

def Dlc_MaxPoolOp : Dlc_PoolOp<"max_pool", Dlc_NumberTensor> {
  let summary = "The largest element of each window";
  let description = [{
    `input` is `[N, C, X...]`, and windows of extents `kernel` are placed as in
    `dlc.conv`. `ceil_mode` adds a last window that reaches past the padding,
    provided that it starts before the input's end. Padding never wins, a NaN
    always does, and a window of padding alone gives the type's lowest value.
  }];
}

def Dlc_AveragePoolOp : Dlc_PoolOp<"average_pool", Dlc_FloatTensor,
                                   (ins UnitAttr:$count_include_pad)> {
  let summary = "The mean of each window";
  let description = [{
    Windows are placed as in `dlc.max_pool`. The divisor is the number of a
    window's taps inside the input or, with `count_include_pad`, inside the
    padded input. What `ceil_mode` adds past the padding never counts.
  }];
}

def Dlc_BatchNormOp : Dlc_InferredOp<"batch_norm"> {
  let summary = "Normalization of each channel by given statistics";
  let description = [{
    `input` is `[N, C, ...]` and the other operands are `[C]`. The result is
    `(input - mean) * scale / sqrt(variance + epsilon) + shift`.
  }];
  let arguments = (ins Dlc_FloatTensor:$input, Dlc_FloatTensor:$scale,
                       Dlc_FloatTensor:$shift, Dlc_FloatTensor:$mean,
                       Dlc_FloatTensor:$variance, F64Attr:$epsilon);
  let results = (outs Dlc_FloatTensor:$result);
  let assemblyFormat = [{
    operands `epsilon` $epsilon attr-dict `:` functional-type(operands, $result)
  }];
}

def Dlc_GemmOp : Dlc_InferredOp<"gemm"> {
  let summary = "Products of matrices";
  let description = [{
    `result[b..., m, n]` is the sum over `k` of `lhs[b..., m, k]` times
    `rhs[b..., k, n]`. `transpose_lhs` and `transpose_rhs` swap the last two
    axes of that operand. The axes before them broadcast as in NumPy. An empty
    sum is zero. 8-bit integers give their exact sums as i32.
  }];
  let arguments = (ins Dlc_FactorTensor:$lhs, Dlc_FactorTensor:$rhs,
                       UnitAttr:$transpose_lhs, UnitAttr:$transpose_rhs);
  let results = (outs Dlc_ProductTensor:$result);
  let assemblyFormat =
      "operands attr-dict `:` functional-type(operands, $result)";
}

class Dlc_SoftmaxLikeOp<string mnemonic>
    : Dlc_Op<mnemonic, [Pure, AllTypesMatch<["input", "result"]>]> {
  let arguments = (ins Dlc_FloatTensor:$input, I64Attr:$axis);
  let results = (outs Dlc_FloatTensor:$result);
  let assemblyFormat = "$input `axis` $axis attr-dict `:` type($input)";
  let hasVerifier = 1;
}

def Dlc_SoftmaxOp : Dlc_SoftmaxLikeOp<"softmax"> {
  let summary = "Exponentials that sum to one along an axis";
  let description = [{
    With `d` the input less its maximum along `axis`, the result is
    `exp(d) / sum(exp(d))`. An input of minus infinity gives zero, unless its
    whole row is the same: that row is NaN.
  }];
}

def Dlc_LogSoftmaxOp : Dlc_SoftmaxLikeOp<"log_softmax"> {
  let summary = "The logarithm of a softmax";
  let description = [{
    With `d` as in `dlc.softmax`, the result is `d - log(sum(exp(d)))`.
  }];
}

def Dlc_Reduction : I32EnumAttr<"Reduction", "a kind of reduction", [
    I32EnumAttrCase<"Sum", 0, "sum">, I32EnumAttrCase<"Mean", 1, "mean">,
    I32EnumAttrCase<"Max", 2, "max">, I32EnumAttrCase<"Min", 3, "min">,
    I32EnumAttrCase<"Prod", 4, "prod">]> {
  let cppNamespace = "::dlc";
}

def Dlc_ReduceOp : Dlc_InferredOp<"reduce"> {
  let summary = "A sum, mean, extreme or product over some axes";
  let description = [{
    `axes` are increasing. They are dropped from the result or, with
    `keep_dims`, stay with extent 1. No axes leave the input as it is.

    Over no elements a sum is 0, a product 1, a mean NaN, and an extreme the
    type's lowest or highest value. `mean` takes floats only, and the mean of
    equal values is that value. `max` and `min` are those of `dlc.max`.

    ```mlir
    %m = dlc.reduce mean %x [1] {keep_dims} : tensor<2x5xf32> -> tensor<2x1xf32>
    ```
  }];
  let arguments = (ins Dlc_Reduction:$kind, Dlc_NumberTensor:$input,
                       DenseI64ArrayAttr:$axes, UnitAttr:$keep_dims);
  let results = (outs Dlc_NumberTensor:$result);
  let assemblyFormat =
      "$kind $input ` ` $axes attr-dict `:` type($input) `->` type($result)";
  let hasFolder = 1;
}
