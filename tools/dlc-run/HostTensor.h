// A named, dense, row-major tensor in this process's memory.
#ifndef DLC_RUN_HOSTTENSOR_H
#define DLC_RUN_HOSTTENSOR_H

#include "dlc/Execution/Executable.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/MemoryBuffer.h"

namespace dlc {

struct HostTensor : TensorDescription {
  /// With unset contents.
  explicit HostTensor(TensorDescription description);
  /// A dense copy of elements that lie `strides` apart, counted in elements.
  HostTensor(TensorDescription description, const void *source,
             llvm::ArrayRef<int64_t> strides);

  /// `parts`, which have one shape, starting `step` apart along `axis`. With a
  /// step of 0, each starts where the last ends.
  static HostTensor join(llvm::ArrayRef<HostTensor> parts, size_t axis,
                         int64_t step);

  char *data() const { return storage->getBufferStart(); }
  size_t elementBytes() const { return runtime::elementType(type).bytes; }
  size_t size() const { return bytes() / elementBytes(); }

  /// Exact but for 64-bit integers.
  double at(size_t index) const;
  std::string format(size_t index) const;

  /// SHA-256 of the elements, each NaN taken as the positive quiet one.
  std::string digest() const;

  /// Floats uniform in [-1, 1), and integers that are 0 or 1, which suit both
  /// indices and masks. They depend on nothing but `seed` and the name.
  void fillRandomly(uint64_t seed);

private:
  std::shared_ptr<llvm::WritableMemoryBuffer> storage;
};

} // namespace dlc

#endif // DLC_RUN_HOSTTENSOR_H
