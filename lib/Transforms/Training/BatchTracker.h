// Follows the samples of a batch through a graph.
#ifndef DLC_LIB_TRANSFORMS_TRAINING_BATCHTRACKER_H
#define DLC_LIB_TRANSFORMS_TRAINING_BATCHTRACKER_H

#include "Batch.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace dlc {

/// Sorts the values of `main` into three kinds:
/// - those with a part for each sample, which get a note of their batch axis;
/// - those that all samples share, such as weights and sums over the batch;
/// - those that come after an op that joins samples in any other way. They have
///   no note either, and the function then needs its whole batch.
///
/// Returns the reductions that are sums over the batch.
mlir::FailureOr<llvm::SmallVector<ReduceOp>> trackBatch(mlir::func::FuncOp main,
                                                        DimAttr dim);

} // namespace dlc

#endif // DLC_LIB_TRANSFORMS_TRAINING_BATCHTRACKER_H
