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
  Extent padBefore;
  Extent padAfter;

  /// The distance from the first tap to just past the last.
  int64_t span() const { return (size - 1) * dilation + 1; }
};

/// The shape to which NumPy broadcasts `a` and `b`, if each pair of extents is
/// equal or has a fixed 1.
std::optional<Shape> broadcastShapes(Extents a, Extents b);

} // namespace dlc

#include "dlc/Dialect/NetworkEnums.h.inc"
#define GET_OP_CLASSES
#include "dlc/Dialect/NetworkOps.h.inc"

#endif // DLC_DIALECT_NETWORKOPS_H
