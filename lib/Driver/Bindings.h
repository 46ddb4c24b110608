// Sizes and ranges for the dimensions of a graph that was read as MLIR.
#ifndef DLC_DRIVER_BINDINGS_H
#define DLC_DRIVER_BINDINGS_H

#include "dlc/Driver/Compiler.h"

namespace dlc {

/// Fixes or narrows the dimensions that `options` names. Others keep their
/// ranges, and fixed extents can only be confirmed.
llvm::Error bindDims(mlir::ModuleOp graph, const GraphOptions &options);

/// Fails if `options` names a bound that `graph` lacks.
llvm::Error checkBoundNames(mlir::ModuleOp graph, const GraphOptions &options);

} // namespace dlc

#endif // DLC_DRIVER_BINDINGS_H
