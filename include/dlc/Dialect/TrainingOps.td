// Network ops for training. Included by NetworkOps.td.

def Dlc_Distribution : I32EnumAttr<"Distribution", "a distribution", [
    I32EnumAttrCase<"Bits", 0, "bits">, I32EnumAttrCase<"Uniform", 1, "uniform">,
    I32EnumAttrCase<"Normal", 2, "normal">]> {
  let cppNamespace = "::dlc";
}

def Dlc_RandomOp : Dlc_Op<"random", [Pure]> {
  let summary = "Random bits, uniform numbers in [0, 1) or standard normals";
  let description = [{
    Each element is a function of the run's seed and step and of its position,
    by Philox4x32-10. The key is the seed xor `salt`. Counter words 2 and 3 are
    the step plus `number * 2^44`, so ops with different numbers are independent.
    Counter words 0 and 1 count blocks of four `ui32` or f32, or of two f64.

    The position is the row-major index. With `per_sample`, axis 0 is a part of
    a larger batch, which starts at the run's `first_sample`.

    `iterations` has the index of each loop around the op, the outermost first.
    From `h` = 0, each makes `h` into `(h + index + 1) * 0x9e3779b97f4a7c15`, and
    the key is also xored with `h`. So every iteration draws afresh.

    A Bernoulli draw or a dropout mask is a comparison with a uniform number.

    ```mlir
    %noise = dlc.random normal number 0 {per_sample} : tensor<8x100xf32>
    ```
  }];
  let arguments = (ins Dlc_Distribution:$distribution,
                       ConfinedAttr<I64Attr, [IntNonNegative,
                                              IntMaxValue<1048575>]>:$number,
                       DefaultValuedAttr<I64Attr, "0">:$salt,
                       UnitAttr:$per_sample,
                       OptionalAttr<Dlc_Extents>:$iterations);
  let results = (outs Dlc_TensorOf<[UI32, F32, F64]>:$result);
  let assemblyFormat =
      "$distribution `number` $number attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Dlc_BatchNormTrainingOp : Dlc_InferredOp<"batch_norm_training"> {
  let summary = "Normalization of each channel by its statistics in the batch";
  let description = [{
    `result` is `dlc.batch_norm` with each channel's own mean and biased
    variance. A running statistic becomes `momentum` times itself plus
    `1 - momentum` times the batch's. With `unbiased`, as in PyTorch, the batch's
    variance over `n` values is first multiplied by `n / (n - 1)`.
  }];
  let arguments = (ins Dlc_FloatTensor:$input, Dlc_FloatTensor:$scale,
                       Dlc_FloatTensor:$shift, Dlc_FloatTensor:$mean,
                       Dlc_FloatTensor:$variance, F64Attr:$epsilon,
                       F64Attr:$momentum, UnitAttr:$unbiased);
  let results = (outs Dlc_FloatTensor:$result, Dlc_FloatTensor:$new_mean,
                      Dlc_FloatTensor:$new_variance);
  let assemblyFormat = [{
    operands `epsilon` $epsilon `momentum` $momentum attr-dict
    `:` functional-type(operands, results)
  }];
}

def Dlc_BatchTotalOp : Dlc_Op<"batch_total", [
    Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "Marks a sum over the batch";
  let description = [{
    `input` is a sum over the samples at hand, and the result is that sum over
    the whole batch. They are equal unless `--dlc-split-step` cuts the graph here.
  }];
  let arguments = (ins Dlc_Tensor:$input);
  let results = (outs Dlc_Tensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($input)";
}

def Dlc_GradientSeedOp : Dlc_Op<"gradient_seed", [
    Pure, AllTypesMatch<["like", "result"]>]> {
  let summary = "Stands for the gradient that reaches a `dlc.custom_gradient`";
  let description = [{
    It has no value of its own, so only the `gradients` of such an op may depend
    on it.
  }];
  let arguments = (ins Dlc_FloatTensor:$like);
  let results = (outs Dlc_FloatTensor:$result);
  let assemblyFormat = "$like attr-dict `:` type($like)";
}

def Dlc_CustomGradientOp : Dlc_Op<"custom_gradient", [
    Pure, AttrSizedOperandSegments]> {
  let summary = "Values whose gradients the graph itself spells out";
  let description = [{
    The results are `values`, which get no gradient. Instead each of `inputs` gets
    its entry of `gradients`, computed with the gradient of each result in the
    place of its entry of `seeds`. Without inputs it stops the gradient, and
    needs no seeds.

    ```mlir
    %seed = dlc.gradient_seed %rounded : tensor<4xf32>
    %y = dlc.custom_gradient %rounded seeds(%seed : tensor<4xf32>)
        gives(%seed : tensor<4xf32>) to(%x : tensor<4xf32>)
        : tensor<4xf32> -> tensor<4xf32>
    ```
  }];
  let arguments = (ins Variadic<Dlc_FloatTensor>:$values,
                       Variadic<Dlc_FloatTensor>:$seeds,
                       Variadic<Dlc_FloatTensor>:$gradients,
                       Variadic<Dlc_FloatTensor>:$inputs);
  let results = (outs Variadic<Dlc_FloatTensor>:$results);
  let assemblyFormat = [{
    $values (`seeds` `(` $seeds^ `:` type($seeds) `)`
             `gives` `(` $gradients `:` type($gradients) `)`
             `to` `(` $inputs `:` type($inputs) `)`)?
    attr-dict `:` type($values) `->` type($results)
  }];
  let hasVerifier = 1;
}
