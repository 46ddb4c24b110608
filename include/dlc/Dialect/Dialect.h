// The dlc dialect, its limits and its element types.
#ifndef DLC_DIALECT_DIALECT_H
#define DLC_DIALECT_DIALECT_H

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"

#include "dlc/Dialect/Dialect.h.inc"

namespace dlc {

constexpr int64_t kMaxRank = 16;
constexpr int64_t kMaxElements = int64_t{1} << 40;

/// Whether a tensor or loop nest of these extents is one that dlc handles.
/// Within the limits, no index or byte offset overflows.
bool isWithinLimits(llvm::ArrayRef<int64_t> extents,
                    int64_t maxRank = kMaxRank);
bool isWithinLimits(mlir::Type tensor);

inline mlir::RankedTensorType tensorType(mlir::Value value) {
  return llvm::cast<mlir::RankedTensorType>(value.getType());
}

inline llvm::ArrayRef<int64_t> shapeOf(mlir::Value value) {
  return llvm::cast<mlir::ShapedType>(value.getType()).getShape();
}

/// "[2, 3]", for messages.
std::string listText(llvm::ArrayRef<int64_t> values);

/// The type as which a scalar body sees an element: see `dlc.map`.
mlir::Type scalarType(mlir::Type element);

/// A bool takes one byte, 0 or 1.
int64_t elementBytes(mlir::Type element);

int64_t tensorBytes(mlir::ShapedType type);

/// Erases the ops of a graph's body that no result depends on.
void eraseUnusedOps(mlir::Block &block);

} // namespace dlc

#endif // DLC_DIALECT_DIALECT_H
