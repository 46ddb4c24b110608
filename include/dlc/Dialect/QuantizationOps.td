// Network ops between floats and the integers that stand for them. Included by
// NetworkOps.td.

class Dlc_QuantizationOp<string mnemonic>
    : Dlc_InferredOp<mnemonic, [Dlc_Pointwise]> {
  let assemblyFormat =
      "operands attr-dict `:` functional-type(operands, $result)";
}

defvar Dlc_LevelTypes = [I<2>, I<4>, I8, I16, UI<2>, UI<4>, UI8, UI16];

def Dlc_QuantizeOp : Dlc_QuantizationOp<"quantize"> {
  let summary = "The nearest of evenly spaced levels";
  let description = [{
    `round(input / scale) + zero`, in the type of `zero`. The quotient is an f32,
    a tie goes to the even number, and the result saturates. NaN gives the lowest
    level. The operands broadcast as in NumPy.
  }];
  let arguments = (ins Dlc_TensorOf<[F32]>:$input, Dlc_TensorOf<[F32]>:$scale,
                       Dlc_TensorOf<Dlc_LevelTypes>:$zero);
  let results = (outs Dlc_TensorOf<Dlc_LevelTypes>:$result);
}

def Dlc_DequantizeOp : Dlc_QuantizationOp<"dequantize"> {
  let summary = "The value of a level";
  let description = [{
    `input - zero` as an i32, rounded to f32 and multiplied by `scale`. `zero` has
    the input's type. The operands broadcast as in NumPy.

    ```mlir
    %w = dlc.dequantize %levels, %scales, %zero
        : (tensor<8x64xi8>, tensor<8x1xf32>, tensor<i8>) -> tensor<8x64xf32>
    ```
  }];
  let arguments = (ins Dlc_TensorOf<!listconcat(Dlc_LevelTypes, [I32])>:$input,
                       Dlc_TensorOf<[F32]>:$scale,
                       Dlc_TensorOf<!listconcat(Dlc_LevelTypes, [I32])>:$zero);
  let results = (outs Dlc_TensorOf<[F32]>:$result);
}
