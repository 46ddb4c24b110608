// Groups of neighbouring ops that run once for each slice of their tensors.
#ifndef DLC_CODEGEN_COMMON_SLICES_H
#define DLC_CODEGEN_COMMON_SLICES_H

#include "Common/Nest.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace dlc::kernel {

/// An op that computes each position along one axis of its result from the same
/// position of its operands.
struct Sliceable {
  mlir::Operation *op = nullptr;
  size_t axis = 0;
  /// Nothing for an operand that every position reads whole.
  llvm::SmallVector<std::optional<size_t>> operandAxes;
  /// For a nest, the loop along the axis.
  size_t loop = 0;

  static std::optional<Sliceable> along(NestOp op, size_t loop);
  /// Along the axes that `operandAxes` has. It may slice further operands.
  static std::optional<Sliceable>
  following(mlir::Operation *op,
            llvm::ArrayRef<std::optional<size_t>> operandAxes);

  /// Of the result, and of the operands that are sliced, for one position.
  Extent bytesOfPosition() const;
};

/// What `axes` has for each operand of `op`. Empty if it has none of them.
llvm::SmallVector<std::optional<size_t>>
slicedOperandAxes(mlir::Operation *op,
                  const llvm::DenseMap<mlir::Value, size_t> &axes);

/// As in a `dlck.for_slices`.
struct SliceSize {
  Extent step, size;
  bool isSideBySide = false;
};

/// Slices of at most `wanted` positions, of which only the last may be shorter.
SliceSize evenSlices(Extent total, Extent wanted);

/// The same, but fixed sizes take a number that divides `total` if that is at
/// least `wanted / slack`, so that their kernels stay fixed.
SliceSize dividingSlices(Extent total, Extent wanted, int64_t slack);

/// A loop with an empty body, ahead of `place`.
ForSlicesOp createSliceLoop(mlir::Operation *place, Extent total,
                            SliceSize slices, mlir::TypeRange results,
                            llvm::ArrayRef<int64_t> axes);
/// Records that the slices of `loop` are `scale` times as long along `axis` of
/// the result of `op`, which has `total` positions there.
void noteSlicing(NestOp op, ForSlicesOp loop, size_t axis, int64_t scale,
                 Extent total);

/// The ops whose results update an input. A loop's result could not be written
/// in place.
llvm::DenseSet<mlir::Operation *> writersOfUpdates(mlir::func::FuncOp function);

/// Puts the ops of `group`, which are in order, in a loop over slices. The ops
/// between them must not need their results, and stay ahead of the loop.
ForSlicesOp sliceGroup(llvm::ArrayRef<Sliceable> group, SliceSize slices);

/// Ops that `dlc-slice-large-tensors` would put in one loop.
struct LargeTensorGroup {
  /// The product that it grew from comes first.
  llvm::SmallVector<mlir::Operation *> ops;
  /// Those whose whole result is larger than a slice of that product.
  llvm::SmallVector<mlir::Operation *> large;

  static std::optional<LargeTensorGroup> from(mlir::Operation *op,
                                              int64_t largeBytes);
};

} // namespace dlc::kernel

#endif // DLC_CODEGEN_COMMON_SLICES_H
