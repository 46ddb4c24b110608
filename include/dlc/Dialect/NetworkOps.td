// The ops that say what a network computes, and leave the order to `--dlc-pin`.
#ifndef DLC_NETWORK_OPS_TD
#define DLC_NETWORK_OPS_TD

include "dlc/Dialect/Dialect.td"
include "mlir/IR/EnumAttr.td"
include "mlir/Interfaces/InferTypeOpInterface.td"

// Narrower types are only stored and moved: `dlc.cast` widens them for arithmetic.
def Dlc_FloatTensor : Dlc_TensorOf<[F32, F64]>;
def Dlc_IntegerTensor
    : Dlc_TensorOf<[I8, I16, I32, I64, UI8, UI16, UI32, UI64]>;
def Dlc_NumberTensor
    : Dlc_TensorOf<[F32, F64, I8, I16, I32, I64, UI8, UI16, UI32, UI64]>;
def Dlc_BitsTensor
    : Dlc_TensorOf<[I1, I8, I16, I32, I64, UI8, UI16, UI32, UI64]>;
def Dlc_BoolTensor : Dlc_TensorOf<[I1]>;

// An op whose result type follows from its operands and attributes.
class Dlc_InferredOp<string mnemonic, list<Trait> traits = []>
    : Dlc_Op<mnemonic, !listconcat([Pure, InferTypeOpAdaptor], traits)>;

include "dlc/Dialect/LayerOps.td"
include "dlc/Dialect/MovementOps.td"
include "dlc/Dialect/ElementwiseOps.td"
include "dlc/Dialect/QuantizationOps.td"
include "dlc/Dialect/TrainingOps.td"

#endif // DLC_NETWORK_OPS_TD
