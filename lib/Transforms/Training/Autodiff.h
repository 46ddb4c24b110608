// Reverse-mode differentiation of network ops.
#ifndef DLC_LIB_TRANSFORMS_TRAINING_AUTODIFF_H
#define DLC_LIB_TRANSFORMS_TRAINING_AUTODIFF_H

#include "Batch.h"

namespace dlc {

/// Appends to `block` the gradient of each of `sources`, given the gradient
/// `seed` of `output`. One that `output` does not depend on is null. Nothing,
/// after an error, if an op on the way has no gradient.
///
/// Batch statistics are expanded on the way, which may replace `output`.
std::optional<llvm::SmallVector<mlir::Value>>
differentiate(mlir::Block &block, mlir::Value output, mlir::Value seed,
              mlir::ValueRange sources, const BatchOptions &options);

/// What a rule sees of one op: `y` is its result and `dy` the gradient of that.
class Backward {
public:
  mlir::Operation *op;
  Tensor y, dy;
  const BatchOptions &options;
  /// The values that depend on a source.
  const llvm::DenseSet<mlir::Value> &active;
  llvm::DenseMap<mlir::Value, mlir::Value> &gradients;

  TensorBuilder &builder() const { return y.builder(); }
  Tensor tensor(mlir::Value value) const { return builder().tensor(value); }
  Tensor x(unsigned operand = 0) const {
    return tensor(op->getOperand(operand));
  }
  bool needs(unsigned operand) const {
    return operand < op->getNumOperands() &&
           active.contains(op->getOperand(operand));
  }

  /// Adds `gradient`, which has the operand's shape, to the operand's.
  void give(unsigned operand, Tensor gradient) const;
  /// Likewise for a gradient in the result's shape, to which the operand was
  /// broadcast.
  void giveBroadcast(unsigned operand, Tensor gradient) const;
  /// Sums `terms`, in the result's shape, to a vector along axis 1.
  Tensor sumPerChannel(Tensor terms) const;
  /// The result's batch axis, if all samples share `operand`.
  std::optional<BatchAxis> sharedOver(mlir::Value operand) const;

private:
  Tensor sumTo(Tensor terms, Extents shape,
               std::optional<BatchAxis> batch) const;
};

/// A rule gives each operand its gradient; one that is not needed is dropped.
/// Each of these returns false if it has no rule for the op.
bool differentiateElementwise(const Backward &at);
bool differentiateMovement(const Backward &at);
bool differentiateContraction(const Backward &at);
bool differentiateReduction(const Backward &at);

/// Which taps meet an element must not depend on the run's sizes. So padding
/// that varies moves from `window` into the image, whose new shape is returned.
Shape absorbVaryingPadding(llvm::MutableArrayRef<WindowAxis> window,
                           Extents imageShape);
/// Drops the start of each axis that is longer than in `imageShape`.
Tensor withoutPadding(Tensor padded, Extents imageShape);

/// The transposed convolution that takes `responses` back to `imageShape`.
Tensor spreadOverWindows(Tensor responses, mlir::Value weights,
                         llvm::SmallVector<WindowAxis> window, uint64_t groups,
                         Extents imageShape);

} // namespace dlc

#endif // DLC_LIB_TRANSFORMS_TRAINING_AUTODIFF_H
