#ifndef DLC_DIALECT_TD
#define DLC_DIALECT_TD

include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Dlc_Dialect : Dialect {
  let name = "dlc";
  let cppNamespace = "::dlc";
  let summary = "Neural networks on statically shaped tensors";
  let description = [{
    A graph is a module whose entry is `@main`. A `dlc.name` attribute names an
    argument or a result, and `dlc.dim_names` keeps the names of an argument's
    symbolic dimensions. The module's `dlc.version` is the version of this
    format; a graph without one has version 1.

    Network ops say what to compute. `--dlc-pin` lowers them to the pinned ops,
    which also say in which order, and so fix every bit of the result.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::math::MathDialect"];
  let hasConstantMaterializer = 1;
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
  let useDefaultAttributePrinterParser = 1;
  let extraClassDeclaration = [{
    static constexpr int64_t kVersion = 1;
    static constexpr ::llvm::StringLiteral kVersionAttr = "dlc.version";
    static constexpr ::llvm::StringLiteral kNameAttr = "dlc.name";
    static constexpr ::llvm::StringLiteral kDimNamesAttr = "dlc.dim_names";

  private:
    void registerPinnedOps();
    void registerNetworkOps();

  public:
  }];
}

class Dlc_Op<string mnemonic, list<Trait> traits = []>
    : Op<Dlc_Dialect, mnemonic, traits>;

// Signless integers are signed, and `i1` is bool.
def Dlc_Element
    : AnyTypeOf<[F32, F64, F16, BF16, I1, I8, I16, I32, I64,
                 UI8, UI16, UI32, UI64]>;

def Dlc_WithinLimits : CPred<"::dlc::isWithinLimits($_self)">;

class Dlc_TensorOf<list<Type> elements>
    : ConfinedType<StaticShapeTensorOf<elements>, [Dlc_WithinLimits],
                   StaticShapeTensorOf<elements>.summary #
                       " with at most 16 axes and 2^40 elements",
                   "::mlir::RankedTensorType">;

def Dlc_Tensor : Dlc_TensorOf<[Dlc_Element]>;

#endif // DLC_DIALECT_TD
