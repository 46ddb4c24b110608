// How the pinned ops join two values.
#ifndef DLC_COMBINER_TD
#define DLC_COMBINER_TD

include "dlc/Dialect/Dialect.td"
include "mlir/IR/EnumAttr.td"

def Dlc_Combiner : I32EnumAttr<"Combiner", "how two values are joined", [
    I32EnumAttrCase<"Add", 0, "add">, I32EnumAttrCase<"Mul", 1, "mul">,
    I32EnumAttrCase<"Max", 2, "max">, I32EnumAttrCase<"Min", 3, "min">]> {
  let cppNamespace = "::dlc";
}

// Narrow floats and bools are widened before they are combined.
def Dlc_CombinableTensor
    : Dlc_TensorOf<[F32, F64, I8, I16, I32, I64, UI8, UI16, UI32, UI64]>;

#endif // DLC_COMBINER_TD
