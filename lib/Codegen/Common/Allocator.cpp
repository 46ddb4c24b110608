#include "Common/Allocator.h"

#include "Common/Nest.h"

using namespace llvm;
using namespace dlc::kernel;

/// For each buffer, the others whose lifetime meets its own.
static std::vector<SmallVector<size_t>>
findConflicts(ArrayRef<Allocation> allocations) {
  auto byStart = to_vector(seq(allocations.size()));
  sort(byStart, [&](size_t a, size_t b) {
    return std::pair(allocations[a].first, a) <
           std::pair(allocations[b].first, b);
  });
  std::vector<SmallVector<size_t>> conflicts(allocations.size());
  SmallVector<size_t> live;
  for (size_t next : byStart) {
    erase_if(live, [&](size_t earlier) {
      return allocations[earlier].last < allocations[next].first;
    });
    for (size_t earlier : live) {
      conflicts[earlier].push_back(next);
      conflicts[next].push_back(earlier);
    }
    live.push_back(next);
  }
  return conflicts;
}

/// Largest first, each at the lowest offset that is free for its lifetime.
int64_t dlc::kernel::assignOffsets(MutableArrayRef<Allocation> allocations) {
  std::vector<SmallVector<size_t>> conflicts = findConflicts(allocations);
  auto bySize = to_vector(seq(allocations.size()));
  sort(bySize, [&](size_t a, size_t b) {
    return std::pair(-allocations[a].bytes, a) <
           std::pair(-allocations[b].bytes, b);
  });
  std::vector<bool> isPlaced(allocations.size());
  int64_t total = 0;
  for (size_t next : bySize) {
    SmallVector<std::pair<int64_t, int64_t>> taken;
    for (size_t other : conflicts[next])
      if (isPlaced[other])
        taken.emplace_back(allocations[other].offset, allocations[other].bytes);
    sort(taken);
    Allocation &allocation = allocations[next];
    allocation.offset = 0;
    for (auto [offset, bytes] : taken) {
      if (allocation.offset + allocation.bytes <= offset)
        break;
      allocation.offset = std::max(allocation.offset,
                                   roundUp(offset + bytes, kBufferAlignment));
    }
    isPlaced[next] = true;
    total = std::max(total, allocation.offset + allocation.bytes);
  }
  return roundUp(total, kBufferAlignment);
}
