// A contraction seen as a batch of matrix products, and its tiles.
#ifndef DLC_CODEGEN_GPU_TILING_H
#define DLC_CODEGEN_GPU_TILING_H

#include "Common/LoopModel.h"

namespace dlc::kernel {

/// The widest access of a thread, in bytes and in elements of f32.
constexpr int64_t kWideBytes = 16, kWide = 4;

/// With fewer rows or columns, most of the smallest tile would be padding.
constexpr int64_t kMinTileSide = 8;
/// A thread has 255 registers, and its operands and addresses need the rest.
/// The smallest tile has room for so many levels of open sums.
constexpr int64_t kMaxSumRegisters = 128,
                  kMaxTreeLevels = kMaxSumRegisters / (kWide * kWide) - 1;

/// The columns are the vector loop. For a convolution, the rows are the pixels
/// of the whole batch.
struct MatrixProduct {
  struct Factor {
    bool dependsOn(size_t loop) const;
    /// Never for one that is decoded.
    bool isWideAlong(const LoopModel &model, size_t loop) const;

    /// In the term region, and what it is computed from.
    mlir::Value value;
    llvm::SmallVector<const Stream *, 1> streams;
  };

  /// Nothing unless `op` sums 32-bit products, in chains without lanes, of
  /// one operand that varies with the column and one that does not.
  static std::optional<MatrixProduct> of(NestOp op, const LoopModel &model);

  Factor left, right;
  /// Whether `right` is the first factor of the term.
  bool isSwapped = false;
  llvm::SmallVector<size_t> rowLoops, batchLoops;
};

struct GpuTile {
  /// The results of one block, and of one of its threads.
  int64_t rows, columns, threadRows, threadColumns;
  /// The terms that one buffer of shared memory holds.
  int64_t depth;

  int64_t threads() const {
    return rows / threadRows * (columns / threadColumns);
  }
};

/// Whether the `kWide` elements of `stream` from each multiple of `kWide` along
/// `loop` can be one access.
bool isWideAlong(const Stream &stream, const LoopModel &model, size_t loop);

} // namespace dlc::kernel

#endif // DLC_CODEGEN_GPU_TILING_H
