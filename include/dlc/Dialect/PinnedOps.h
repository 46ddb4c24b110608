// The primitives of a pinned graph.
#ifndef DLC_DIALECT_PINNEDOPS_H
#define DLC_DIALECT_PINNEDOPS_H

#include "dlc/Dialect/Dialect.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "dlc/Dialect/PinnedEnums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "dlc/Dialect/PinnedAttrs.h.inc"
#define GET_OP_CLASSES
#include "dlc/Dialect/PinnedOps.h.inc"

namespace dlc {

/// Whether `op` is one of the tensor ops that a pinned graph may hold.
bool isPinned(mlir::Operation *op);

} // namespace dlc

#endif // DLC_DIALECT_PINNEDOPS_H
