// Groups of neighbouring ops that run once for each slice of their tensors.
#ifndef DLC_CODEGEN_CPU_SLICES_H
#define DLC_CODEGEN_CPU_SLICES_H

#include "Common/Nest.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace dlc::kernel {

/// What one op may read and write of a slice: a part of a last-level cache.
constexpr int64_t kSliceBytes = int64_t{6} << 20;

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
  /// `operandAxes` must be those of a dense slice, if `op` is a reshape.
  static std::optional<Sliceable>
  ofView(mlir::Operation *op,
         llvm::ArrayRef<std::optional<size_t>> operandAxes);
};

/// What `axes` has for each operand of `op`. Empty if it has none of them.
llvm::SmallVector<std::optional<size_t>>
slicedOperandAxes(mlir::Operation *op,
                  const llvm::DenseMap<mlir::Value, size_t> &axes);

/// The extent of axis 0 of the first input that has several axes, or else 1.
int64_t batchOf(mlir::func::FuncOp function);

/// Makes the ops of `group`, which are in order, compute `count` slices. The
/// ops between them must not need their results, and move ahead of them. Where
/// `count` does not divide the axis, the slices overlap.
void sliceGroup(llvm::ArrayRef<Sliceable> group, int64_t count);

/// The extent of one of `count` slices that start `extent / count` apart.
inline int64_t sliceExtent(int64_t extent, int64_t count) {
  return extent / count + extent % count;
}

} // namespace dlc::kernel

#endif // DLC_CODEGEN_CPU_SLICES_H
