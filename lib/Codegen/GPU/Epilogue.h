// Takes a thread's tile of sums through the body of the nest, and stores it.
#ifndef DLC_CODEGEN_GPU_EPILOGUE_H
#define DLC_CODEGEN_GPU_EPILOGUE_H

#include "GPU/NestBuilder.h"

namespace dlc::kernel {

/// A thread's `count` rows or columns, in runs of `kWide` that are `spacing`
/// apart. They count the points of `loops` in row-major order.
struct OwnedRuns {
  llvm::ArrayRef<size_t> loops;
  Index first;
  int64_t count, spacing;
  bool mayPassEnd;
};

/// `sums` is row-major. `origin` gives the other loops.
void emitEpilogue(NestBuilder &b, const Point &origin, const OwnedRuns &rows,
                  const OwnedRuns &columns, const Values &sums);

} // namespace dlc::kernel

#endif // DLC_CODEGEN_GPU_EPILOGUE_H
