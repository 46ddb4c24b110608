// What dlc-compile and dlc-run have in common.
#ifndef DLC_TOOLS_TOOL_H
#define DLC_TOOLS_TOOL_H

#include "Flags.h"
#include "dlc/Driver/CachedSource.h"

namespace dlc {

/// A hash of the compiler's libraries, which the build computes.
extern const char kCompilerBuild[];

/// The flags that say what to compile, and for what.
struct ModelFlags {
  GraphOptions graph;
  /// Each `--dim` in the order given, with its sizes and ranges. The narrowest
  /// come first, since a run takes the first that fits.
  std::vector<std::pair<std::string, std::vector<SizeRange>>> dimLists;
  /// Sizes within those ranges, from `--at`.
  std::map<std::string, int64_t> chosenSizes;
  std::string target = "host";
  uint64_t threads = 0;
  uint64_t memoryLimit = 0;

  void addTo(Flags &flags);
  /// Moves `dimLists` into `graph`, for a use that allows one item each.
  llvm::Error bindSingleDims(llvm::StringRef use);
};

/// Gives a dimension of `graph` one size, or a range.
void bindDim(GraphOptions &graph, const std::string &name, SizeRange range);

struct Tool {
  llvm::StringRef name, usage, examples;
  Flags flags;

  /// Parses the command line and gives `body` what is not a flag. Returns the
  /// exit status, after printing any error.
  int main(int argc, char **argv,
           llvm::function_ref<llvm::Error(llvm::ArrayRef<std::string>)> body);
};

llvm::Expected<std::string> onlyModel(llvm::ArrayRef<std::string> arguments);

llvm::Expected<CachedSource> openSource(llvm::StringRef path);

/// `source.compile`, with progress and warnings on standard error.
llvm::Expected<Artifact> compileSource(const CachedSource &source,
                                       const GraphOptions &options,
                                       llvm::StringRef target, Storage storage,
                                       bool stopsAtBounds = false);

} // namespace dlc

#endif // DLC_TOOLS_TOOL_H
