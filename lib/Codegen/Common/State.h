// State that a scatter changes where it lies.
#ifndef DLC_CODEGEN_COMMON_STATE_H
#define DLC_CODEGEN_COMMON_STATE_H

#include "dlc/Dialect/Program.h"

namespace dlc::kernel {

/// Marks the copy of an input to the result that updates it. A caller that
/// gives both the same buffer is spared it.
constexpr llvm::StringLiteral kKeepsAttr = "dlck.keeps";

/// Whether `tensor` is an input with some rows replaced, and updates that
/// input. It is as large as weights, and like them is read where it lies.
inline bool isScatteredState(mlir::Value tensor) {
  auto scatter = tensor.getDefiningOp<ScatterRowsOp>();
  auto input =
      scatter
          ? llvm::dyn_cast<mlir::BlockArgument>(mlir::Value(scatter.getBase()))
          : nullptr;
  return input && llvm::any_of(tensor.getUses(), [&](mlir::OpOperand &use) {
           auto exit = llvm::dyn_cast<mlir::func::ReturnOp>(use.getOwner());
           return exit &&
                  updatedInput(exit.getParentOp(), use.getOperandNumber()) ==
                      input.getArgNumber();
         });
}

} // namespace dlc::kernel

#endif // DLC_CODEGEN_COMMON_STATE_H
