#include "Slices.h"

using namespace llvm;

namespace dlc {

SlicedValue::SlicedValue(const Launch &launch)
    : launch(launch), description{launch.name, launch.type, launch.shape} {
  if (launch.op < 0 || launch.tasks == 0)
    return;
  for (const Slicing &loop : reverse(launch.slicing))
    description.shape[loop.axis] = loop.total;
  listSlices({std::vector<int64_t>(launch.shape.size()), description.shape},
             launch.slicing);
}

void SlicedValue::listSlices(const Box &box, ArrayRef<Slicing> loops) {
  if (loops.empty())
    return slices.push_back(box);
  const Slicing &loop = loops.front();
  Box slice = box;
  for (int64_t left = box.extents[loop.axis];; left -= loop.step) {
    slice.extents[loop.axis] = std::min(loop.size, left);
    listSlices(slice, loops.drop_front());
    if (loop.size >= left)
      return;
    slice.start[loop.axis] += loop.step;
  }
}

std::vector<uint64_t> SlicedValue::sliceBytes() const {
  std::vector<uint64_t> bytes;
  for (const Box &slice : slices) {
    uint64_t last = 0;
    for (auto [extent, stride] : zip_equal(slice.extents, launch.strides))
      last += (extent - 1) * stride;
    bytes.push_back(is_contained(slice.extents, 0)
                        ? 0
                        : (last + 1) * runtime::elementType(launch.type).bytes);
  }
  return bytes;
}

std::optional<HostTensor> SlicedValue::add(const void *result) {
  if (added == slices.size())
    return std::nullopt;
  if (added == 0)
    whole.emplace(description);
  const Box &slice = slices[added++];
  whole->fillBox(slice.start, slice.extents, result, launch.strides);
  return added == slices.size() ? std::exchange(whole, {}) : std::nullopt;
}

} // namespace dlc
