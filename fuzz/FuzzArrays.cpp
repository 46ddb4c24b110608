// Any bytes are either refused, or read as .npy or .npz to whole tensors.
#include "Npy.h"
#include "ScratchFile.h"

using namespace dlc;

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  llvm::StringRef path = scratchFile(data, size);
  if (auto tensor = llvm::expectedToOptional(readNpy(path, "x")))
    tensor->digest();
  if (auto tensors = llvm::expectedToOptional(readNpz(path)))
    for (const HostTensor &tensor : *tensors)
      tensor.digest();
  return 0;
}
