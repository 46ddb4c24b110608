// Builds what one thread of a GPU kernel does.
#ifndef DLC_CODEGEN_GPU_THREADBUILDER_H
#define DLC_CODEGEN_GPU_THREADBUILDER_H

#include "Common/Factors.h"
#include "Common/IndexBuilder.h"
#include "GPU/Tiling.h"

namespace dlc::kernel {

constexpr int64_t kWarp = 32, kThreadsOfBlock = 128;

struct Grid {
  Extent blocks;
  int64_t threads;
};

/// A null mask is true. Where a mask or a bound fails, nothing is accessed.
class ThreadBuilder : public IndexBuilder {
public:
  /// Starts the kernel that replaces the function around `op`.
  ThreadBuilder(mlir::Operation *op, unsigned indexBits);

  /// The thread's number in its block, and the block's in the grid.
  Index thread, block;

  /// Gives each of `count` numbers to a thread of its own.
  Grid forEachThread(Extent count,
                     llvm::function_ref<void(const Index &)> body);

  /// Waits for the block's threads, and makes their stores visible.
  void barrier();
  /// The same for the threads of a warp.
  void warpBarrier();
  /// The 32-bit `value` of the warp's thread number `lane`. All must ask.
  mlir::Value fromLane(mlir::Value value, int64_t lane);
  /// Starts to copy 4 or 16 bytes from global to shared memory. What is masked
  /// becomes zero.
  void copyAsync(mlir::Value to, mlir::Value from, int64_t bytes,
                 mlir::Value mask);
  /// Waits for the thread's own copies.
  void awaitCopies();
  /// An array of f32 that the threads of a block share.
  mlir::Value sharedArray(int64_t count);

  mlir::Value isBelow(const Index &index, Extent size);

  mlir::Value loadAt(mlir::Value address, mlir::TypedAttr fill,
                     mlir::Value mask = {});
  void storeAt(mlir::Value address, mlir::Value value, mlir::Value mask = {});
  /// Both move `kWide` elements of f32. What is masked reads zero.
  Values loadWideAt(mlir::Value address, mlir::Value mask = {});
  void storeWideAt(mlir::Value address, mlir::ValueRange values,
                   mlir::Value mask = {});

  /// The values that `region` yields.
  Values evaluate(mlir::Region &region, mlir::ValueRange arguments);

  /// The values of `wanted`, which `slice` computes. `values` has those of its
  /// terms and of any inner sum.
  Values evaluate(const TermSlice &slice, mlir::ValueRange wanted,
                  mlir::IRMapping &values);

private:
  mlir::Value callNvvm(const llvm::Twine &name, mlir::TypeRange results,
                       mlir::ValueRange arguments);
  mlir::Value lookUp(mlir::Value table, mlir::ValueRange indices);
};

} // namespace dlc::kernel

#endif // DLC_CODEGEN_GPU_THREADBUILDER_H
