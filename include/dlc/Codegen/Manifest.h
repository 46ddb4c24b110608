// The kernel launches of a compiled model, as its manifest lists them.
#ifndef DLC_CODEGEN_MANIFEST_H
#define DLC_CODEGEN_MANIFEST_H

#include "llvm/Support/Error.h"

namespace dlc {

struct Launch {
  /// Its source node.
  std::string name;
  /// Of what it writes: a dlc_element_type, the shape, and strides in elements.
  uint64_t type = 0;
  std::vector<int64_t> shape, strides;
  std::string kernel;
  int64_t flops = 0, tasks = 0;
  /// The position in `@main` of the pinned op that it completes, or -1.
  int64_t op = -1;
  /// It runs this many times, and `shape` is that of one slice along
  /// `sliceAxis`.
  int64_t slices = 1, sliceAxis = 0;
  /// How far apart the slices start; 0 if each starts where the last ends.
  int64_t sliceStep = 0;
};

llvm::Expected<std::vector<Launch>> readLaunches(llvm::StringRef manifest,
                                                 size_t variant);

std::string writeManifest(llvm::ArrayRef<std::vector<Launch>> variants);

} // namespace dlc

#endif // DLC_CODEGEN_MANIFEST_H
