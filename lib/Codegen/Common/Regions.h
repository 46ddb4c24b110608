// The loops and switches around an op.
#ifndef DLC_CODEGEN_COMMON_REGIONS_H
#define DLC_CODEGEN_COMMON_REGIONS_H

#include "dlc/Codegen/KernelOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace dlc::kernel {

/// The innermost first.
llvm::SmallVector<ForSlicesOp> loopsAround(mlir::Operation *op);

/// 1 at the sizes where each switch around `op` takes its case, and otherwise
/// 0.
Extent oneIfRun(mlir::Operation *op);

/// The ops of a block that lead to one alternative of a `dlc.choose` and to
/// nothing else, each with the use of that alternative.
llvm::DenseMap<mlir::Operation *, mlir::OpOperand *>
opsOfAlternatives(mlir::Block &block);

/// How the name of a place in the workspace begins.
constexpr llvm::StringLiteral kOffsetStem = "offset";

/// Gives long extents short names, by `dlck.define` ops at the start of a
/// block.
class Definitions {
public:
  Definitions(mlir::func::FuncOp function, mlir::Block &block);

  /// `value` is not negative. One that only a run can tell stays as it is.
  Extent name(llvm::StringRef stem, Extent value);
  /// The same as `extent.typical()` would be without the names.
  int64_t typical(Extent extent) const;

private:
  void record(DefineOp define);

  mlir::func::FuncOp function;
  mlir::Block &block;
  DefineOp last;
  llvm::DenseMap<Extent, DimAttr> names;
  llvm::DenseMap<DimAttr, int64_t> typicalValues;
};

/// A dimension whose name, which begins with `stem`, no input of `function`
/// uses.
DimAttr newDim(mlir::func::FuncOp function, const llvm::Twine &stem,
               int64_t lowest, int64_t highest);

} // namespace dlc::kernel

#endif // DLC_CODEGEN_COMMON_REGIONS_H
