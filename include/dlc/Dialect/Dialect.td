#ifndef DLC_DIALECT_TD
#define DLC_DIALECT_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Dlc_Dialect : Dialect {
  let name = "dlc";
  let cppNamespace = "::dlc";
  let summary = "Neural networks on tensors of known extents";
  let description = [{
    A graph is a module whose entry is `@main`. A `dlc.name` attribute names an
    argument or a result, and `dlc.dim_names` keeps the names of an argument's
    symbolic dimensions. The module's `dlc.version` is the version of this
    format; a graph without one has version 1. Version 2 adds extents that are
    expressions of dimensions: see `#dlc.dim`. Version 3 adds loops, switches and
    sizes that depend on data: see `dlc.measure`. Version 5 adds narrow
    element types and products of integers.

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
    static constexpr int64_t kVersion = 5;
    static constexpr ::llvm::StringLiteral kBoundsAttr = "dlc.bounds";
    static constexpr ::llvm::StringLiteral kRequiresAttr = "dlc.requires";
    static constexpr ::llvm::StringLiteral kVersionAttr = "dlc.version";
    static constexpr ::llvm::StringLiteral kNameAttr = "dlc.name";
    static constexpr ::llvm::StringLiteral kUpdatesAttr = "dlc.updates";
    static constexpr ::llvm::StringLiteral kDimNamesAttr = "dlc.dim_names";

  private:
    void registerAttributes();
    void registerPinnedOps();
    void registerNetworkOps();

  public:
  }];
}

include "dlc/Dialect/ExtentAttrs.td"

def Dlc_OrderAttr : Dlc_Attr<"Order", "order"> {
  let summary = "The order in which the terms of a sum are joined";
  let description = [{
    The terms are indexed by the `over` loops of an op.

    1. The innermost loop is dealt out to `lanes` lanes: lane `l` takes its
       indices `l`, `l + lanes`, ..., and counts them from 0 again. Every lane
       has as many boxes as the longest; a box without terms is the identity.
    2. A lane's terms are cut into boxes of shape `block`, counted from index 0.
       A box is one chain: it starts from the identity and takes its terms in
       row-major order.
    3. The boxes, in row-major order, are joined from left to right in groups of
       `fan_in`. So are the results, until one value is left.
    4. The lanes are joined from left to right.

    A float sum ends by adding +0, so it is never -0. Together with the fixed
    sizes, this makes trailing zero terms change nothing.
  }];
  let parameters = (ins "::mlir::DenseI64ArrayAttr":$block, "int64_t":$fan_in,
                        DefaultValuedParameter<"int64_t", "1">:$lanes);
  let assemblyFormat = [{
    `<` `block` `=` $block `,` `fan_in` `=` $fan_in
    (`,` `lanes` `=` $lanes^)? `>`
  }];
  let genVerifyDecl = 1;
}

class Dlc_Op<string mnemonic, list<Trait> traits = []>
    : Op<Dlc_Dialect, mnemonic, traits>;

def Dlc_Element : Type<CPred<"::dlc::elementCode($_self) != 0">, "any element type">;

def Dlc_WithinLimits : CPred<"::dlc::isWithinLimits($_self)">;

class Dlc_TensorOf<list<Type> elements>
    : ConfinedType<RankedTensorOf<elements>, [Dlc_WithinLimits],
                   RankedTensorOf<elements>.summary #
                       " with known extents, at most 16 axes and 2^40 elements",
                   "::mlir::RankedTensorType">;

def Dlc_Tensor : Dlc_TensorOf<[Dlc_Element]>;
def Dlc_FactorTensor : Dlc_TensorOf<[F32, F64, I8, UI8]>;
def Dlc_ProductTensor : Dlc_TensorOf<[F32, F64, I32]>;

#endif // DLC_DIALECT_TD
