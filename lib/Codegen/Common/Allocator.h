// Packing buffers with known lifetimes into one block of memory.
#ifndef DLC_CODEGEN_COMMON_ALLOCATOR_H
#define DLC_CODEGEN_COMMON_ALLOCATOR_H

#include "dlc/Dialect/Extent.h"

namespace dlc::kernel {

struct Allocation {
  Extent bytes;
  /// The first and last step at which the buffer is in use.
  int64_t first = 0, last = 0;
  /// 1 at the sizes where a run uses the buffer, and 0 at the others.
  Extent isUsed = 1;
  int64_t typicalBytes = 0;
  Extent offset;
};

/// Sets the offsets so that buffers in use at the same step are disjoint, and
/// returns the size of the block.
///
/// Which buffer lies above which is decided once, at typical sizes. An offset
/// is then the highest end below it. That only grows with the buffers, so the
/// block's `highest` bounds it at all sizes, as a fresh first fit would not.
/// `name` gives a short extent that stands for a long one.
Extent assignOffsets(llvm::MutableArrayRef<Allocation> allocations,
                     llvm::function_ref<Extent(Extent)> name);

} // namespace dlc::kernel

#endif // DLC_CODEGEN_COMMON_ALLOCATOR_H
