// Index maps in a form that is easy to compute with.
#ifndef DLC_DIALECT_LINEARMAP_H
#define DLC_DIALECT_LINEARMAP_H

#include "mlir/IR/AffineMap.h"

namespace dlc {

/// `offset` plus the sum of `steps[l]` times the position of loop `l`.
struct LinearIndex {
  llvm::SmallVector<int64_t, 8> steps;
  int64_t offset = 0;

  static LinearIndex constant(size_t loopCount, int64_t value);
  static LinearIndex loop(size_t loopCount, size_t loop);

  /// Adds `factor` times `other`.
  LinearIndex &add(const LinearIndex &other, int64_t factor = 1);
  int64_t at(llvm::ArrayRef<int64_t> point) const;
  /// The extremes over a nest with no empty loop.
  int64_t lowest(llvm::ArrayRef<int64_t> extents) const;
  int64_t highest(llvm::ArrayRef<int64_t> extents) const;
  bool staysBelow(int64_t size, llvm::ArrayRef<int64_t> extents) const {
    return lowest(extents) >= 0 && highest(extents) < size;
  }
  bool operator==(const LinearIndex &) const = default;
};

/// One index for each axis of a tensor.
struct LinearMap {
  size_t loopCount = 0;
  llvm::SmallVector<LinearIndex, 4> axes;

  static LinearMap identity(size_t loopCount);
  /// Nothing if `map` has symbols, divisions or products of loops.
  static std::optional<LinearMap> tryFrom(mlir::AffineMap map);
  /// For the maps of verified ops.
  static LinearMap from(mlir::AffineMap map);
  static LinearMap from(mlir::Attribute map);

  mlir::AffineMap toAffine(mlir::MLIRContext *context) const;
  /// This map applied to the result of `inner`.
  LinearMap after(const LinearMap &inner) const;
  /// The position in memory, given the stride of each axis.
  LinearIndex flatten(llvm::ArrayRef<int64_t> strides) const;
  bool staysInside(llvm::ArrayRef<int64_t> shape,
                   llvm::ArrayRef<int64_t> extents) const;
  /// Whether a nest of `extents` reaches each element of `shape` exactly once,
  /// with every axis a mixed-radix number of loops that may run past its end.
  bool covers(llvm::ArrayRef<int64_t> shape,
              llvm::ArrayRef<int64_t> extents) const;
  bool operator==(const LinearMap &) const = default;
};

llvm::SmallVector<int64_t> rowMajorStrides(llvm::ArrayRef<int64_t> shape);

} // namespace dlc

#endif // DLC_DIALECT_LINEARMAP_H
