// The losses that a step can add to a network.
#ifndef DLC_LIB_TRANSFORMS_TRAINING_LOSS_H
#define DLC_LIB_TRANSFORMS_TRAINING_LOSS_H

#include "Entry.h"

#include "dlc/Dialect/Tensor.h"
#include "dlc/Transforms/Passes.h"

namespace dlc {

struct MeanLoss {
  /// A scalar.
  Tensor mean;
  /// What the gradients start from, and its own gradient.
  Tensor terms, seed;
};

/// Adds the inputs that the loss needs. Nothing, after an error, if
/// `prediction` does not suit it.
std::optional<MeanLoss> addLoss(mlir::func::FuncOp main, Tensor prediction,
                                Extent samples, Extent wholeBatch,
                                const BuildStepPassOptions &options);

} // namespace dlc

#endif // DLC_LIB_TRANSFORMS_TRAINING_LOSS_H
