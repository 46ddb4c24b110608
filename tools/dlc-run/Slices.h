// The parts of a tensor that a launch writes, one each time that it runs.
#ifndef DLC_RUN_SLICES_H
#define DLC_RUN_SLICES_H

#include "HostTensor.h"
#include "dlc/Codegen/Manifest.h"

namespace dlc {

/// Puts together the value of the op that a launch completes.
class SlicedValue {
public:
  /// `launch` must outlive this.
  explicit SlicedValue(const Launch &launch);

  /// How much of the launch's result each slice takes up, in order.
  std::vector<uint64_t> sliceBytes() const;

  /// Takes the next slice, and returns the whole value with the last.
  std::optional<HostTensor> add(const void *result);

private:
  struct Box {
    std::vector<int64_t> start, extents;
  };
  void listSlices(const Box &box, llvm::ArrayRef<Slicing> loops);

  const Launch &launch;
  TensorDescription description;
  std::vector<Box> slices;
  size_t added = 0;
  std::optional<HostTensor> whole;
};

} // namespace dlc

#endif // DLC_RUN_SLICES_H
