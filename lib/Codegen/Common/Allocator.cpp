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
static std::vector<int64_t> firstFit(ArrayRef<int64_t> sizes,
                                     ArrayRef<SmallVector<size_t>> conflicts) {
  auto bySize = to_vector(seq(sizes.size()));
  sort(bySize, [&](size_t a, size_t b) {
    return std::pair(-sizes[a], a) < std::pair(-sizes[b], b);
  });

  constexpr int64_t kUnplaced = -1;
  std::vector<int64_t> offsets(sizes.size(), kUnplaced);
  for (size_t next : bySize) {
    SmallVector<std::pair<int64_t, int64_t>> taken;
    for (size_t other : conflicts[next])
      if (offsets[other] != kUnplaced)
        taken.emplace_back(offsets[other], sizes[other]);
    sort(taken);

    int64_t &place = offsets[next] = 0;
    for (auto [offset, bytes] : taken) {
      if (place + sizes[next] <= offset)
        break;
      place = std::max(place, offset + bytes);
    }
  }
  return offsets;
}

dlc::Extent dlc::kernel::assignOffsets(MutableArrayRef<Allocation> allocations,
                                       function_ref<Extent(Extent)> name) {
  std::vector<SmallVector<size_t>> conflicts = findConflicts(allocations);
  auto sizes = map_to_vector(allocations, [](const Allocation &allocation) {
    return roundUp(
        std::clamp<int64_t>(allocation.typicalBytes, 1, 8 * kMaxElements),
        kBufferAlignment);
  });
  std::vector<int64_t> places = firstFit(sizes, conflicts);
  auto isLower = [&](size_t a, size_t b) {
    return std::pair(places[a], a) < std::pair(places[b], b);
  };
  std::vector<Extent> ends(allocations.size());

  // One that lives beside a higher one of `buffers` is below that already.
  auto highestEnd = [&](SmallVector<size_t> buffers) {
    sort(reverse(buffers), isLower);
    SmallVector<size_t> tops;
    Extent end;
    for (size_t next : buffers) {
      if (any_of(tops, [&](size_t top) {
            return allocations[top].first <= allocations[next].last &&
                   allocations[next].first <= allocations[top].last;
          }))
        continue;
      if (Extent higher = max(end, ends[next]); higher != end) {
        tops.push_back(next);
        end = higher == ends[next] ? higher : name(higher);
      }
    }
    return end;
  };

  auto upward = to_vector(seq(allocations.size()));
  sort(upward, isLower);
  for (size_t next : upward) {
    Allocation &allocation = allocations[next];
    allocation.offset = highestEnd(filter_to_vector(
        conflicts[next], [&](size_t other) { return isLower(other, next); }));
    ends[next] =
        allocation.offset +
        roundUp(allocation.bytes, kBufferAlignment) * allocation.isUsed;
  }
  return highestEnd(std::move(upward));
}
