// The files that give a model's inputs their values.
#ifndef DLC_RUN_FEEDS_H
#define DLC_RUN_FEEDS_H

#include "Job.h"
#include "dlc/Support/OutputSet.h"

namespace dlc {

struct FeedFiles {
  /// Each `NAME=FILE.npy`, as it was typed.
  std::vector<std::string> bindings;
  std::vector<std::string> archives;

  /// Fills `options.feeds`, and protects the files from `outputs`.
  llvm::Error read(JobOptions &options, OutputSet &outputs) const;
};

} // namespace dlc

#endif // DLC_RUN_FEEDS_H
