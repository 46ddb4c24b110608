// How long a model takes, as a whole and kernel by kernel.
#ifndef DLC_RUN_TIMING_H
#define DLC_RUN_TIMING_H

#include "Job.h"
#include "dlc/Support/OutputSet.h"

namespace dlc {

/// Prints the median time of as many runs as fit in about a second.
llvm::Error benchmark(Job &job);

/// Prints each launch's median time and speed. Unless `tracePath` is empty, it
/// also writes the runs there in the Trace Event format, which Perfetto opens.
llvm::Error profile(Job &job, OutputSet &outputs, llvm::StringRef tracePath);

} // namespace dlc

#endif // DLC_RUN_TIMING_H
