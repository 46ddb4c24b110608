// The dlc dialect and its limits.
#ifndef DLC_DIALECT_DIALECT_H
#define DLC_DIALECT_DIALECT_H

#include "dlc/Dialect/ElementTypes.h"
#include "dlc/Dialect/Extent.h"
#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"

#include "dlc/Dialect/Dialect.h.inc"
#define GET_ATTRDEF_CLASSES
#include "dlc/Dialect/Attrs.h.inc"

namespace dlc {

constexpr int64_t kMaxRank = 16;
constexpr int64_t kMaxElements = int64_t{1} << 40;

/// Whether a tensor or loop nest of these extents is one that dlc handles.
/// Within the limits, no index or byte offset overflows. Extents that vary need
/// only be able to fit: a run at sizes where they do not is refused.
bool isWithinLimits(Extents extents, int64_t maxRank = kMaxRank);
bool isWithinLimits(mlir::Type tensor);

inline mlir::RankedTensorType tensorType(mlir::Value value) {
  return llvm::cast<mlir::RankedTensorType>(value.getType());
}

/// Use these for a tensor's extents. MLIR's own accessors know none that vary.
Shape shapeOf(mlir::Type type);
inline Shape shapeOf(mlir::Value value) { return shapeOf(value.getType()); }
inline Extent elementCount(mlir::Value value) {
  return product(shapeOf(value));
}

mlir::RankedTensorType tensorOf(Extents shape, mlir::Type element);
inline mlir::RankedTensorType withShape(mlir::Type tensor, Extents shape) {
  return tensorOf(shape, llvm::cast<mlir::ShapedType>(tensor).getElementType());
}
inline mlir::RankedTensorType withElement(mlir::Type tensor,
                                          mlir::Type element) {
  return tensorOf(shapeOf(tensor), element);
}

/// A list of extents as an op holds it, and back.
mlir::Attribute extentsAttr(mlir::MLIRContext *context, Extents extents);
Shape extentsIn(mlir::Attribute list);

Extent tensorBytes(mlir::Type type);

} // namespace dlc

#endif // DLC_DIALECT_DIALECT_H
