// The kernel launches of a compiled model, as its manifest lists them.
#ifndef DLC_DRIVER_MANIFEST_H
#define DLC_DRIVER_MANIFEST_H

#include "dlc/Execution/Executable.h"
#include "llvm/Support/Error.h"

namespace dlc {

struct Launch {
  /// What it writes, under the name of its source node.
  TensorDescription result;
  /// In elements.
  std::vector<int64_t> strides;
  std::string kernel;
  int64_t flops = 0, tasks = 0;
  /// The position in `@main` of the pinned op that it completes, or -1.
  int64_t op = -1;
  /// It runs this many times, and `result` is one slice along `sampleAxis`.
  int64_t slices = 1, sampleAxis = 0;
};

llvm::Expected<std::vector<Launch>> readLaunches(llvm::StringRef manifest,
                                                 size_t variant);

/// The manifest of a model with one variant.
std::string writeManifest(llvm::ArrayRef<Launch> launches);

} // namespace dlc

#endif // DLC_DRIVER_MANIFEST_H
