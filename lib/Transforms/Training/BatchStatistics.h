// Batch-norm by the statistics of its input, forward and backward.
#ifndef DLC_LIB_TRANSFORMS_TRAINING_BATCHSTATISTICS_H
#define DLC_LIB_TRANSFORMS_TRAINING_BATCHSTATISTICS_H

#include "Batch.h"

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
  void normalize(BatchNormTrainingOp norm, Extent wholeBatch);
  /// The sum over the groups of a value for each group and channel.
  Tensor total(Tensor perGroup) const;

  Shape inputShape;
  IntList summedAxes;
  /// The values that one mean is taken over.
  Extent count;
  std::optional<BatchAxis> batch;
  Extent groups = 1;
  /// With several groups, these have leading axes for the group.
  mlir::Value input, mean, inverseDeviation, factor;
};

/// Expands each `dlc.batch_norm_training` of `block`.
mlir::LogicalResult expandBatchStatistics(mlir::Block &block,
                                          const BatchOptions &options);

} // namespace dlc

#endif // DLC_LIB_TRANSFORMS_TRAINING_BATCHSTATISTICS_H
