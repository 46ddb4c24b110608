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

  /// Fills a box of `extents` that begins at `start`, from elements that lie
  /// `strides` apart.
  void fillBox(llvm::ArrayRef<int64_t> start, llvm::ArrayRef<int64_t> extents,
               const void *source, llvm::ArrayRef<int64_t> strides);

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
