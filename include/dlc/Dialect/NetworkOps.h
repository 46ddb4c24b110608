// The ops that say what a network computes, and leave the order to `--dlc-pin`.
#ifndef DLC_DIALECT_NETWORKOPS_H
#define DLC_DIALECT_NETWORKOPS_H

#include "dlc/Dialect/PinnedOps.h"

namespace dlc {

/// Marks an op that computes each element from its operands' elements at the
/// same position, after NumPy's broadcasting.
template <typename Op>
class Pointwise : public mlir::OpTrait::TraitBase<Op, Pointwise> {};

/// How a convolution or pooling window moves along one spatial axis.
struct WindowAxis {
  int64_t size;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t padBefore = 0;
  int64_t padAfter = 0;

  /// The distance from the first tap to just past the last.
  int64_t span() const { return (size - 1) * dilation + 1; }
};

/// The shape to which NumPy broadcasts `a` and `b`, if there is one.
std::optional<llvm::SmallVector<int64_t>>
broadcastShapes(llvm::ArrayRef<int64_t> a, llvm::ArrayRef<int64_t> b);

} // namespace dlc

#include "dlc/Dialect/NetworkEnums.h.inc"
#define GET_OP_CLASSES
#include "dlc/Dialect/NetworkOps.h.inc"

#endif // DLC_DIALECT_NETWORKOPS_H
