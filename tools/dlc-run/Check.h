// Comparisons of bits: between thread counts, targets and machines.
#ifndef DLC_RUN_CHECK_H
#define DLC_RUN_CHECK_H

#include "Job.h"

namespace dlc {

/// Runs the model at several thread counts, in checked mode, and compares each
/// op with the reference. A shared object is compared with its own first run.
llvm::Error checkBits(JobOptions options);

/// Compares two files that `--record` wrote.
llvm::Error diffRecords(llvm::StringRef firstPath, llvm::StringRef secondPath);

} // namespace dlc

#endif // DLC_RUN_CHECK_H
