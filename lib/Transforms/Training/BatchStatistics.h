// Batch-norm by the statistics of its input, forward and backward.
#ifndef DLC_LIB_TRANSFORMS_TRAINING_BATCHSTATISTICS_H
#define DLC_LIB_TRANSFORMS_TRAINING_BATCHSTATISTICS_H

#include "Batch.h"
#include "Tensor.h"

namespace dlc {

/// A `dlc.batch_norm_training` in simpler ops, and what its gradient needs.
class BatchStatistics {
public:
  /// Builds the ops before `norm` and gives them its users. Nothing, after an
  /// error, if its samples do not form groups.
  static std::optional<BatchStatistics> expand(BatchNormTrainingOp norm,
                                               const BatchOptions &options);

  /// The gradients of the input, the scale and the shift.
  std::array<Tensor, 3> gradients(Tensor resultGradient) const;

private:
  void normalize(BatchNormTrainingOp norm, int64_t wholeBatch);
  /// The sum over the groups of a value for each group and channel.
  Tensor total(Tensor perGroup) const;

  llvm::SmallVector<int64_t> inputShape, summedAxes;
  /// The values that one mean is taken over.
  int64_t count = 0;
  std::optional<BatchAxis> batch;
  int64_t groups = 1;
  /// With several groups, these have a leading axis for the group.
  mlir::Value input, mean, inverseDeviation, factor;
};

/// Expands each `dlc.batch_norm_training` of `block`.
mlir::LogicalResult expandBatchStatistics(mlir::Block &block,
                                          const BatchOptions &options);

} // namespace dlc

#endif // DLC_LIB_TRANSFORMS_TRAINING_BATCHSTATISTICS_H
