// Inputs that are tied to outputs, and so live from one call to the next.
#ifndef DLC_TRANSFORMS_STATE_H
#define DLC_TRANSFORMS_STATE_H

#include "dlc/Dialect/Tensor.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/Support/Error.h"

#include <map>

namespace dlc {

/// Replaces each input of `outputs`, and its output, by state as
/// dlc/Runtime/State.h names it. Zero bytes are the state before the first
/// call.
///
/// An axis *grows* if only state has its dimension, and the output's extent is
/// another formula of it. Such state has room for the dimension's highest size,
/// and the size is one more state. Any other dimension that only state has gets
/// the size that the graph needs, or else 1, unless `hasRange` says that the
/// caller gives it.
llvm::Error tieState(mlir::func::FuncOp function,
                     const std::map<std::string, std::string> &outputs,
                     llvm::function_ref<bool(DimAttr)> hasRange);

/// How many of the last inputs, and as many results, are state.
size_t stateCount(mlir::func::FuncOp function);

/// Whether the state holds the size of a dimension, so that no caller gives it.
bool growsWithState(mlir::ModuleOp graph, llvm::StringRef dim);

/// `base` with `updates` at `positions` of an axis, in the one form that
/// changes state where it lies. `positions` broadcasts to the axes of `updates`
/// up to that one.
Tensor scatterAlong(Tensor base, int64_t axis, Tensor positions,
                    Tensor updates);

} // namespace dlc

#endif // DLC_TRANSFORMS_STATE_H
