// The loops and switches around an op.
#ifndef DLC_CODEGEN_COMMON_REGIONS_H
#define DLC_CODEGEN_COMMON_REGIONS_H

#include "dlc/Codegen/KernelOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace dlc::kernel {

/// The outermost first.
llvm::SmallVector<ForSlicesOp> loopsAround(mlir::Operation *op);

/// 1 at the sizes where each switch around `op` takes its case, and otherwise
/// 0.
Extent oneIfRun(mlir::Operation *op);

/// A dimension whose name, which begins with `stem`, no input of `function`
/// uses.
DimAttr newDim(mlir::func::FuncOp function, const llvm::Twine &stem,
               int64_t lowest, int64_t highest);

} // namespace dlc::kernel

#endif // DLC_CODEGEN_COMMON_REGIONS_H
