// How large extents can get, from what is known before a run.
#ifndef DLC_DIALECT_CAPACITIES_H
#define DLC_DIALECT_CAPACITIES_H

#include "dlc/Dialect/Dialect.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace dlc {

/// Memory is planned for these, so no offset waits for a measured size.
class Capacities {
public:
  explicit Capacities(mlir::func::FuncOp function)
      : Capacities(function.front()) {}
  /// Takes the dimensions from outside `block` as known, but for `index`.
  explicit Capacities(mlir::Block &block, DimAttr index = {}, Extent total = 0);

  /// No less than `extent` in any run, and free of the dimensions that measures
  /// and loops give. An extent without those is its own capacity.
  Extent of(Extent extent);
  Shape of(Extents extents);

  bool isKnownBeforeRun(Extent extent) const;

private:
  struct Interval {
    Extent low, high;
  };
  Interval over(Extent extent);
  Interval overNode(Extent extent);
  Extent highestOf(DimAttr dim);

  /// For each such dimension, extents of which it never passes the largest.
  llvm::DenseMap<DimAttr, Shape> limits;
  llvm::DenseMap<Extent, Interval> known;
};

} // namespace dlc

#endif // DLC_DIALECT_CAPACITIES_H
