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
  /// Each `--dim` with its sizes, in the order given.
  std::vector<std::pair<std::string, llvm::SmallVector<int64_t>>> dimLists;
  std::string target = "host";
  uint64_t threads = 0;
  uint64_t memoryLimit = 0;

  void addTo(Flags &flags);
  /// Moves `dimLists` into `graph`, for a use that allows one size each.
  llvm::Error bindSingleDims(llvm::StringRef use);
};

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
                                       llvm::StringRef target, Storage storage);

} // namespace dlc

#endif // DLC_TOOLS_TOOL_H
