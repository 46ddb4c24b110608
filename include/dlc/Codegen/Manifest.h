// The kernel launches of a compiled model, as its manifest lists them.
#ifndef DLC_CODEGEN_MANIFEST_H
#define DLC_CODEGEN_MANIFEST_H

#include "dlc/Dialect/Extent.h"
#include "llvm/Support/Error.h"

namespace dlc {

/// One loop around a launch. Its slices of `total` positions begin `step`
/// apart, and the last is the first that reaches `total`, where it is cut off.
template <typename Number> struct BasicSlicing {
  /// Of the launch's result.
  int64_t axis = 0;
  Number step = 0, size = 0, total = 0;
};

template <typename Number> struct BasicLaunch {
  /// Its source node.
  std::string name;
  /// Of what it writes: a dlc_element_type, the shape, and strides in elements.
  /// In a loop, the shape is that of a full slice.
  uint64_t type = 0;
  std::vector<Number> shape, strides;
  std::string kernel;
  /// The operations of all its slices, and the tasks of a full one. A launch
  /// that does not run at these sizes has no tasks.
  Number flops = 0, tasks = 0;
  /// The position in `@main` of the pinned op that it completes, or -1.
  int64_t op = -1;
  /// How often it runs.
  Number slices = 1;
  /// The outermost loop first. Empty unless it completes an op.
  std::vector<BasicSlicing<Number>> slicing;
  /// If not, the numbers above depend on data. They are then the most that the
  /// bounds allow, for one iteration of any loop that has a condition.
  bool isExact = true;
  /// If it is the first of a loop whose slices may run side by side, that
  /// loop's launches.
  int64_t sideBySide = 0;
  /// On a GPU: the threads of a block, and the percentage of its accesses that
  /// are coalesced, or -1 if that is not known.
  int64_t threads = 0, coalesced = -1;
};

using Slicing = BasicSlicing<int64_t>;
using Launch = BasicLaunch<int64_t>;

/// `dims` has a size for each of the model's dimensions, if it takes ranges.
llvm::Expected<std::vector<Launch>>
readLaunches(llvm::StringRef manifest, size_t variant,
             llvm::ArrayRef<int64_t> dims = {});

struct VariantLaunches {
  std::vector<BasicLaunch<Extent>> launches;
  /// The dimensions that no input has, each with what it stands for.
  llvm::DenseMap<Extent, Extent> definitions{0};
};

/// The extents may also use the dimensions of `dimNames`.
std::string writeManifest(llvm::ArrayRef<VariantLaunches> variants,
                          llvm::ArrayRef<std::string> dimNames);

} // namespace dlc

#endif // DLC_CODEGEN_MANIFEST_H
