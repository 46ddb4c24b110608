// Network ops that stand for a formula in simpler ones.
#ifndef DLC_COMPOSITE_OPS_TD
#define DLC_COMPOSITE_OPS_TD

include "dlc/Dialect/Dialect.td"
include "mlir/Interfaces/InferTypeOpInterface.td"

def Dlc_Floats : Dlc_TensorOf<[F32, F64]>;

class Dlc_CompositeOp<string mnemonic, list<Trait> traits = []>
    : Dlc_Op<mnemonic, !listconcat([Pure, InferTypeOpAdaptor], traits)>;

class Dlc_NormOp<string mnemonic> : Dlc_CompositeOp<mnemonic> {
  let arguments = (ins Dlc_Floats:$input, I64Attr:$axis, F64Attr:$epsilon);
  let assemblyFormat = [{
    $input `axis` $axis `epsilon` $epsilon attr-dict
    `:` functional-type(operands, results)
  }];
}

def Dlc_LayerNormOp : Dlc_NormOp<"layer_norm"> {
  let summary = "Zero mean and unit variance over the last axes";
  let description = [{
    Over the axes from `axis` on, `inverse_deviation` is
    `1 / sqrt(variance + epsilon)`, and `result` is `(input - mean)` times that.
    The variance is that of the centred values, so a large mean does not cancel
    it. The statistics keep those axes, with extent 1. A scale and a shift are a
    `dlc.mul` and a `dlc.add`, so this op also serves instance and group norms.

    ```mlir
    %y, %mean, %inverse = dlc.layer_norm %x axis 1 epsilon 1.0e-5
        : (tensor<8x64xf32>) -> (tensor<8x64xf32>, tensor<8x1xf32>, tensor<8x1xf32>)
    ```
  }];
  let results = (outs Dlc_Floats:$result, Dlc_Floats:$mean,
                      Dlc_Floats:$inverse_deviation);
}

def Dlc_RmsNormOp : Dlc_NormOp<"rms_norm"> {
  let summary = "Unit mean square over the last axes";
  let description = [{
    `input * (1 / sqrt(m + epsilon))`, where `m` is the mean of the squares over
    the axes from `axis` on.
  }];
  let results = (outs Dlc_Floats:$result);
}

def Dlc_AttentionOp : Dlc_CompositeOp<"attention", [AttrSizedOperandSegments]> {
  let summary = "Scaled dot-product attention";
  let description = [{
    `query` is `[B, H, Q, D]`, `key` is `[B, G, K, D]`, `value` is `[B, G', K, E]`
    and `result` is `[B, H, Q, E]`. `G` and `G'` are `H` or fixed divisors of it:
    each of their heads serves a run of the query's.

    The scores are `[B, H, Q, K]`. They pass four stages, and `scores` is the one
    that `stage` names:

    0. Each query times each key, times `scale`.
    1. With a positive `softcap`, `tanh(scores / softcap) * softcap`.
    2. Plus `bias`, and minus infinity where `allowed` is false. Both broadcast
       to the scores.
    3. Their softmax over the keys, in f64 with `wide_softmax`.

    `result` is the last stage times `value`. A query from which `bias` and
    `allowed` hide every key gives NaN, or zeros with `zero_hidden_rows`.

    ```mlir
    %y, %scores = dlc.attention %q, %k, %v allowed %causal : tensor<9x9xi1> scale 0.125
        : tensor<1x4x9x64xf32>, tensor<1x2x9x64xf32>, tensor<1x2x9x64xf32>
        -> tensor<1x4x9x64xf32>, tensor<1x4x9x9xf32>
    ```
  }];
  let arguments = (ins Dlc_Floats:$query, Dlc_Floats:$key, Dlc_Floats:$value,
                       Optional<Dlc_Floats>:$bias,
                       Optional<Dlc_TensorOf<[I1]>>:$allowed, F64Attr:$scale,
                       DefaultValuedAttr<F64Attr, "0.0">:$softcap,
                       DefaultValuedAttr<I64Attr, "0">:$stage,
                       UnitAttr:$wide_softmax, UnitAttr:$zero_hidden_rows);
  let results = (outs Dlc_Floats:$result, Dlc_Floats:$scores);
  let assemblyFormat = [{
    $query `,` $key `,` $value (`bias` $bias^ `:` type($bias))?
    (`allowed` $allowed^ `:` type($allowed))? `scale` $scale attr-dict
    `:` type($query) `,` type($key) `,` type($value)
    `->` type($result) `,` type($scores)
  }];
}

def Dlc_RotaryEmbeddingOp : Dlc_CompositeOp<"rotary_embedding"> {
  let summary = "Pairs of elements, each turned by an angle";
  let description = [{
    `input` has four axes. `cosine` and `sine` have `R` angles on their last axis,
    and broadcast to the input on the other three. Pair `i` is elements `i` and
    `R + i` of the last axis, or `2 * i` and `2 * i + 1` with `interleaved`. A pair
    `(a, b)` becomes `(cosine * a - sine * b, sine * a + cosine * b)`. The
    elements from `2 * R` on stay as they are.
  }];
  let arguments = (ins Dlc_Floats:$input, Dlc_Floats:$cosine, Dlc_Floats:$sine,
                       UnitAttr:$interleaved);
  let results = (outs Dlc_Floats:$result);
  let assemblyFormat =
      "operands attr-dict `:` functional-type(operands, $result)";
}

#endif // DLC_COMPOSITE_OPS_TD
