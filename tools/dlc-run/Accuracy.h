// Comparisons of values: with a float64 run, or with another graph.
#ifndef DLC_RUN_ACCURACY_H
#define DLC_RUN_ACCURACY_H

#include "Job.h"

namespace dlc {

/// Prints each node's error against the same graph with float64 for float32.
llvm::Error printLayerErrors(JobOptions options);

/// Runs `otherModel` on the inputs of `job`, which has run, and prints how far
/// apart their outputs are.
llvm::Error compareOutputs(const Job &job, JobOptions options,
                           llvm::StringRef otherModel);

} // namespace dlc

#endif // DLC_RUN_ACCURACY_H
