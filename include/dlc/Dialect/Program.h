// Walking graphs that hold loops, switches and measured dimensions.
#ifndef DLC_DIALECT_PROGRAM_H
#define DLC_DIALECT_PROGRAM_H

#include "dlc/Dialect/PinnedOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace dlc {

inline bool isProgramOp(mlir::Operation *op) {
  return llvm::isa<MeasureOp, RequireOp, SwitchOp, LoopOp>(op);
}

/// The blocks of `root` and of the loops and switches in it, the outer first.
llvm::SmallVector<mlir::Block *> tensorBlocks(mlir::Operation *root);

/// Those to which `op` gives a size that the ops after it may use.
llvm::SmallVector<DimAttr> dimsGivenBy(mlir::Operation *op);

/// The dimensions that `function` lists as `dlc.bounds`. Each begins at 0.
llvm::SmallVector<DimAttr> boundsOf(mlir::func::FuncOp function);

/// Of a measure or a loop: the one of `dlc.bounds` that limits it, or null.
DimAttr boundOf(mlir::Operation *op);

/// What a run says when the size of a measure or a loop is out of bounds.
std::string refusalOf(mlir::Operation *op);

/// The input whose next value `result` is, by its `dlc.updates`. A caller may
/// give both the same buffer.
std::optional<unsigned> updatedInput(mlir::func::FuncOp function,
                                     unsigned result);

/// The oldest version of the format that can hold `function`.
int64_t versionNeeded(mlir::func::FuncOp function);

/// A new loop before `loop`, which takes over its body and all but its results.
LoopOp withResultTypes(LoopOp loop, mlir::TypeRange types);

/// Erases the ops of a function's body that no result depends on.
void eraseUnusedOps(mlir::Block &body);

} // namespace dlc

#endif // DLC_DIALECT_PROGRAM_H
