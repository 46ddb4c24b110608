// Rewrites that make a graph show what happens inside it.
#ifndef DLC_DRIVER_PROBES_H
#define DLC_DRIVER_PROBES_H

#include "dlc/Driver/Compiler.h"

namespace dlc {

/// Makes an unpinned graph compute in float64 what it did in float32. The
/// arguments keep their types.
llvm::Error widenToFloat64(mlir::ModuleOp graph);

/// Adds to a pinned graph the results that `options` asks to see. Since the
/// arithmetic is already fixed, that changes no bit.
llvm::Error exposeNodes(mlir::ModuleOp graph, const GraphOptions &options);

} // namespace dlc

#endif // DLC_DRIVER_PROBES_H
