// Network ops that compute each element from the operands' elements at its
// position. Included by NetworkOps.td.

def Dlc_Pointwise : NativeOpTrait<"Pointwise"> { let cppNamespace = "::dlc"; }

class Dlc_UnaryOp<string mnemonic, Type tensor, string brief, string text>
    : Dlc_Op<mnemonic, [Pure, Dlc_Pointwise,
                        AllTypesMatch<["input", "result"]>]> {
  let summary = brief;
  let description = text;
  let arguments = (ins tensor:$input);
  let results = (outs tensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($input)";
}

// Operands and a result of one element type.
class Dlc_UniformOp<string mnemonic>
    : Dlc_Op<mnemonic, [Pure, Dlc_Pointwise,
                        DeclareOpInterfaceMethods<InferTypeOpInterface>]> {
  let assemblyFormat =
      "operands attr-dict `:` functional-type(operands, $result)";
  let extraClassDefinition = [{
    ::llvm::LogicalResult $cppClass::inferReturnTypes(
        ::mlir::MLIRContext *, std::optional<::mlir::Location> loc,
        ::mlir::ValueRange operands, ::mlir::DictionaryAttr,
        ::mlir::OpaqueProperties, ::mlir::RegionRange,
        ::llvm::SmallVectorImpl<::mlir::Type> &types) {
      return inferPointwiseType(loc, operands, types);
    }
  }];
}

class Dlc_BinaryOp<string mnemonic, Type tensor, string brief, string text>
    : Dlc_UniformOp<mnemonic> {
  let summary = brief;
  let description = text # " The operands broadcast as in NumPy.";
  let arguments = (ins tensor:$lhs, tensor:$rhs);
  let results = (outs tensor:$result);
}

def Dlc_AddOp : Dlc_BinaryOp<"add", Dlc_NumberTensor, "Sum",
    "`lhs + rhs`. Integers wrap around.">;
def Dlc_SubOp : Dlc_BinaryOp<"sub", Dlc_NumberTensor, "Difference",
    "`lhs - rhs`. Integers wrap around.">;
def Dlc_MulOp : Dlc_BinaryOp<"mul", Dlc_NumberTensor, "Product",
    "`lhs * rhs`. Integers wrap around.">;
def Dlc_DivOp : Dlc_BinaryOp<"div", Dlc_NumberTensor, "Quotient", [{
    `lhs / rhs`. An integer quotient rounds toward zero and wraps around, and is
    0 if `rhs` is.}]>;
def Dlc_RemainderOp : Dlc_BinaryOp<"remainder", Dlc_NumberTensor, "Remainder", [{
    The exact remainder with the sign of `lhs`, as C's `%` and `fmod` give it.
    If `rhs` is zero, it is 0 for integers and NaN for floats.}]>;
def Dlc_MaxOp : Dlc_BinaryOp<"max", Dlc_NumberTensor, "The larger value",
    "NaN if either operand is. -0 is below +0.">;
def Dlc_MinOp : Dlc_BinaryOp<"min", Dlc_NumberTensor, "The smaller value",
    "NaN if either operand is. -0 is below +0.">;
def Dlc_PowOp : Dlc_BinaryOp<"pow", Dlc_FloatTensor, "Power",
    "`lhs` to the power `rhs`, with the special cases of C's `pow`.">;

def Dlc_AndOp : Dlc_BinaryOp<"and", Dlc_BitsTensor, "Logical or bitwise and",
    "A bit is set where both operands have it.">;
def Dlc_OrOp : Dlc_BinaryOp<"or", Dlc_BitsTensor, "Logical or bitwise or",
    "A bit is set where either operand has it.">;
def Dlc_XorOp : Dlc_BinaryOp<"xor", Dlc_BitsTensor, "Logical or bitwise xor",
    "A bit is set where the operands differ.">;
def Dlc_ShiftLeftOp : Dlc_BinaryOp<"shift_left", Dlc_IntegerTensor,
    "Shift toward the high bits",
    "`rhs` is read as unsigned. A shift by the width or more gives 0.">;
def Dlc_ShiftRightOp : Dlc_BinaryOp<"shift_right", Dlc_IntegerTensor,
    "Shift toward the low bits", [{
    Zeros enter from above, whatever the sign. `rhs` is read as unsigned. A
    shift by the width or more gives 0.}]>;

def Dlc_NotOp : Dlc_UnaryOp<"not", Dlc_BitsTensor, "Logical or bitwise not",
    "Every bit is inverted.">;
def Dlc_NegOp : Dlc_UnaryOp<"neg", Dlc_NumberTensor, "Negation",
    "A float's sign is flipped, even zero's. Integers wrap around.">;
def Dlc_AbsOp : Dlc_UnaryOp<"abs", Dlc_NumberTensor, "Magnitude",
    "The lowest signed integer stays as it is.">;
def Dlc_ReluOp : Dlc_UnaryOp<"relu", Dlc_NumberTensor, "Rectifier",
    "`dlc.max` of the input and +0, so NaN stays NaN.">;
def Dlc_FloorOp : Dlc_UnaryOp<"floor", Dlc_FloatTensor, "Rounding down",
    "The largest whole number that is not above the input.">;
def Dlc_CeilOp : Dlc_UnaryOp<"ceil", Dlc_FloatTensor, "Rounding up",
    "The smallest whole number that is not below the input.">;
def Dlc_RoundOp : Dlc_UnaryOp<"round", Dlc_FloatTensor, "Rounding to nearest",
    "The nearest whole number; a tie goes to the even one.">;
def Dlc_SqrtOp : Dlc_UnaryOp<"sqrt", Dlc_FloatTensor, "Square root",
    "Correctly rounded. NaN below zero.">;

class Dlc_MathOp<string mnemonic, string brief, string text>
    : Dlc_UnaryOp<mnemonic, Dlc_FloatTensor, brief,
                  text # " `--dlc-pin` expands it to IEEE arithmetic.">;

def Dlc_ExpOp : Dlc_MathOp<"exp", "Exponential", "`e` to the power `x`.">;
def Dlc_Expm1Op : Dlc_MathOp<"expm1", "Exponential less one",
    "`exp(x) - 1`, accurate near zero too.">;
def Dlc_LogOp : Dlc_MathOp<"log", "Natural logarithm",
    "Minus infinity at zero and NaN below it.">;
def Dlc_Log1pOp : Dlc_MathOp<"log1p", "Logarithm of one more",
    "`log(1 + x)`, accurate near zero too.">;
def Dlc_TanhOp : Dlc_MathOp<"tanh", "Hyperbolic tangent",
    "`(exp(2x) - 1) / (exp(2x) + 1)`.">;
def Dlc_SigmoidOp : Dlc_MathOp<"sigmoid", "Logistic function",
    "`1 / (1 + exp(-x))`.">;
def Dlc_ErfOp : Dlc_MathOp<"erf", "Error function",
    "The integral of `2 / sqrt(pi) * exp(-t * t)` from 0 to `x`.">;
def Dlc_SinOp : Dlc_MathOp<"sin", "Sine", "`x` is in radians.">;
def Dlc_CosOp : Dlc_MathOp<"cos", "Cosine", "`x` is in radians.">;
def Dlc_AtanOp : Dlc_MathOp<"atan", "Inverse tangent",
    "In radians, between `-pi / 2` and `pi / 2`.">;

def Dlc_FmaOp : Dlc_UniformOp<"fma"> {
  let summary = "Fused multiply-add";
  let description = [{
    `lhs * rhs + addend`, rounded once. The operands broadcast as in NumPy.
  }];
  let arguments = (ins Dlc_FloatTensor:$lhs, Dlc_FloatTensor:$rhs,
                       Dlc_FloatTensor:$addend);
  let results = (outs Dlc_FloatTensor:$result);
}

def Dlc_Comparison : I32EnumAttr<"Comparison", "a relation", [
    I32EnumAttrCase<"Eq", 0, "eq">, I32EnumAttrCase<"Ne", 1, "ne">,
    I32EnumAttrCase<"Lt", 2, "lt">, I32EnumAttrCase<"Le", 3, "le">,
    I32EnumAttrCase<"Gt", 4, "gt">, I32EnumAttrCase<"Ge", 5, "ge">]> {
  let cppNamespace = "::dlc";
}

def Dlc_CompareOp : Dlc_InferredOp<"compare", [Dlc_Pointwise]> {
  let summary = "Whether a relation holds";
  let description = [{
    With a NaN, only `ne` holds. -0 equals +0. The operands broadcast as in
    NumPy.
  }];
  let arguments = (ins Dlc_Comparison:$predicate, Dlc_NumberTensor:$lhs,
                       Dlc_NumberTensor:$rhs);
  let results = (outs Dlc_BoolTensor:$result);
  let assemblyFormat =
      "$predicate operands attr-dict `:` functional-type(operands, $result)";
}

def Dlc_SelectOp : Dlc_InferredOp<"select", [Dlc_Pointwise]> {
  let summary = "One of two values";
  let description = [{
    `on_true` where `condition` holds and `on_false` elsewhere. The operands
    broadcast as in NumPy.
  }];
  let arguments = (ins Dlc_BoolTensor:$condition, Dlc_Tensor:$on_true,
                       Dlc_Tensor:$on_false);
  let results = (outs Dlc_Tensor:$result);
  let assemblyFormat =
      "operands attr-dict `:` functional-type(operands, $result)";
  let hasFolder = 1;
}

def Dlc_SameExtents : PredOpTrait<"the input and the result have one shape",
    CPred<"::dlc::shapeOf($input.getType()) == ::dlc::shapeOf($result.getType())">>;

class Dlc_ConversionOp<string mnemonic>
    : Dlc_Op<mnemonic, [Pure, Dlc_Pointwise, Dlc_SameExtents]> {
  let arguments = (ins Dlc_Tensor:$input);
  let results = (outs Dlc_Tensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
  let hasFolder = 1;
}

def Dlc_CastOp : Dlc_ConversionOp<"cast"> {
  let summary = "The same values in another element type";
  let description = [{
    To a float, a value is rounded once, to nearest even. From a float to an
    integer it is rounded toward zero and saturates, and NaN gives 0. Between
    integers it wraps around. A bool is 0 or 1, and all but zero is true.

    A float without infinities overflows to NaN. One without NaN saturates, and
    takes NaN as zero. Nothing is cast to `f8E8M0FNU`, which has no zero.
  }];
}

def Dlc_BitcastOp : Dlc_ConversionOp<"bitcast"> {
  let summary = "The same bits in another element type";
  let description = [{ The two types have one width. }];
  let hasVerifier = 1;
}
