// Packing buffers with known lifetimes into one block of memory.
#ifndef DLC_CODEGEN_COMMON_ALLOCATOR_H
#define DLC_CODEGEN_COMMON_ALLOCATOR_H

#include "llvm/ADT/ArrayRef.h"

namespace dlc::kernel {

struct Allocation {
  int64_t bytes = 0;
  /// The first and last step at which the buffer is in use.
  int64_t first = 0, last = 0;
  int64_t offset = 0;
};

/// Sets the offsets so that buffers in use at the same step are disjoint.
/// Returns the size of the block.
int64_t assignOffsets(llvm::MutableArrayRef<Allocation> allocations);

} // namespace dlc::kernel

#endif // DLC_CODEGEN_COMMON_ALLOCATOR_H
