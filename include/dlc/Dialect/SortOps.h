// The pinned ops in which an element of the result depends on its whole row.
#ifndef DLC_DIALECT_SORTOPS_H
#define DLC_DIALECT_SORTOPS_H

#include "dlc/Dialect/PinnedOps.h"

#define GET_OP_CLASSES
#include "dlc/Dialect/SortOps.h.inc"

namespace dlc {

/// A position in a sorted row fits 32 bits.
constexpr int64_t kMaxSortedLength = (int64_t{1} << 31) - 1;

inline bool isRowOp(mlir::Operation *op) {
  return llvm::isa<ArgsortOp, PrefixOp, SuppressOp>(op);
}

} // namespace dlc

#endif // DLC_DIALECT_SORTOPS_H
