// Index maps in a form that is easy to compute with.
#ifndef DLC_DIALECT_LINEARMAP_H
#define DLC_DIALECT_LINEARMAP_H

#include "dlc/Dialect/Extent.h"
#include "mlir/IR/AffineMap.h"

namespace dlc {

/// `offset` plus the sum of `steps[l]` times the position of loop `l`.
struct LinearIndex {
  Shape steps;
  Extent offset;

  static LinearIndex constant(size_t loopCount, Extent value);
  static LinearIndex loop(size_t loopCount, size_t loop);

  /// Adds `factor` times `other`.
  LinearIndex &add(const LinearIndex &other, Extent factor = 1);

  /// The extremes over a nest with no empty loop.
  Extent lowest(Extents extents) const;
  Extent highest(Extents extents) const;
  /// True only if that is proven for all sizes.
  bool staysBelow(Extent size, Extents extents) const {
    return surely::atLeast(lowest(extents), 0) &&
           surely::below(highest(extents), size);
  }

  bool operator==(const LinearIndex &) const = default;
};

/// One index for each axis of a tensor.
struct LinearMap {
  size_t loopCount = 0;
  llvm::SmallVector<LinearIndex, 4> axes;

  static LinearMap identity(size_t loopCount);
  /// Nothing if `map` has symbols, divisions or products of loops.
  static std::optional<LinearMap> tryFrom(mlir::Attribute map);
  /// For the maps of verified ops.
  static LinearMap from(mlir::Attribute map);
  /// An `affine_map` if all is fixed, and otherwise a `#dlc.index_map`.
  mlir::Attribute toAttr(mlir::MLIRContext *context) const;

  /// This map applied to the result of `inner`.
  LinearMap after(const LinearMap &inner) const;
  /// The position in memory, given the stride of each axis.
  LinearIndex flatten(Extents strides) const;

  bool staysInside(Extents shape, Extents extents) const;
  /// Whether a nest of `extents` reaches each element of `shape` exactly once,
  /// with every axis a mixed-radix number of loops that may run past its end.
  bool covers(Extents shape, Extents extents) const;

  bool operator==(const LinearMap &) const = default;
};

Shape rowMajorStrides(Extents shape);

} // namespace dlc

#endif // DLC_DIALECT_LINEARMAP_H
