// What the routines of all targets compute alike. Values are scalars or
// vectors.
#ifndef DLC_CODEGEN_COMMON_ROUTINES_H
#define DLC_CODEGEN_COMMON_ROUTINES_H

#include "Common/IndexBuilder.h"
#include "dlc/Dialect/SortOps.h"

namespace dlc::kernel {

inline mlir::Type elementOf(mlir::Value shaped) {
  return shapedType(shaped).getElementType();
}

/// The signed integer by which an element of this type is sorted.
mlir::IntegerType sortKeyType(mlir::Type element);
/// Keys whose ascending order is the one in which `op` wants `elements`.
mlir::Value sortKeys(IndexBuilder &b, RoutineOp op, mlir::Value elements);

/// The shape of a prefix's input as `[outer, length, width]`.
Shape aroundAxis(mlir::Value input, size_t axis);

/// Walks some columns of a prefix side by side, in the order of `dlc.prefix`.
struct PrefixWalk {
  using Store = llvm::function_ref<void(const Index &, const Values &)>;

  /// The value that changes nothing, not even a zero's sign.
  static mlir::TypedAttr identity(RoutineOp op);

  /// The value of the group of `span` positions that starts at `first`. `base`
  /// joins the chains of the groups around it.
  Values group(int64_t span, const Index &first, const Values &base) const;
  /// Walks the whole axis.
  void all() const;

  IndexBuilder &b;
  RoutineOp op;
  Extent length;
  /// `identity` for each column.
  Values nothing;
  llvm::function_ref<Values(const Index &)> load;
  Store store;
  /// Whether a position is stored before it joins the chain, as if it were a
  /// group.
  bool storesBases = false;
};

/// The ends of a box, as `dlc.suppress` lists them.
using Box = std::array<mlir::Value, 4>;

/// Whether each box starts before the other ends. No other pair can overlap.
mlir::Value mayOverlap(IndexBuilder &b, const Box &one, const Box &other);
mlir::Value overlaps(IndexBuilder &b, const Box &one, const Box &other,
                     mlir::Value threshold);

void addScratch(RoutineOp op, Extent bytes);

} // namespace dlc::kernel

#endif // DLC_CODEGEN_COMMON_ROUTINES_H
