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

/// What all of one differentiation shares.
class Tape {
public:
  Tape(mlir::Operation *function, const BatchOptions &options);

  const BatchOptions &options;
  /// The values that depend on a source.
  llvm::DenseSet<mlir::Value> active;

  /// Adds those that `op` computes from them.
  void spreadThrough(mlir::Operation *op);
  /// The active values from outside that the regions of `op` use.
  llvm::SetVector<mlir::Value> capturedBy(mlir::Operation *op) const;
  /// One that the function does not have yet.
  DimAttr newDim(int64_t lowest, int64_t highest);

private:
  mlir::MLIRContext *context;
  llvm::DenseSet<mlir::StringAttr> dimNames;
};

using Gradients = llvm::DenseMap<mlir::Value, mlir::Value>;

/// Adds `gradient` to that of `value`, if that is active.
void addGradient(const Tape &tape, Gradients &gradients, mlir::Value value,
                 Tensor gradient);

/// Takes `gradients` back through `ops`, with new ops before `end`.
mlir::LogicalResult sweepBack(llvm::ArrayRef<mlir::Operation *> ops,
                              mlir::Operation *end, Tape &tape,
                              Gradients &gradients);

/// Moves out of each loop the ops that are the same in all its iterations.
void hoistInvariants(mlir::Block &block);
/// These may replace their op.
mlir::LogicalResult differentiateLoop(LoopOp loop, TensorBuilder &builder,
                                      Tape &tape, Gradients &gradients);
mlir::LogicalResult differentiateSwitch(SwitchOp branch, TensorBuilder &builder,
                                        Tape &tape, Gradients &gradients);

/// What a rule sees of one op: `y` is its result and `dy` the gradient of that.
class Backward {
public:
  mlir::Operation *op;
  Tensor y, dy;
  Tape &tape;
  Gradients &gradients;
  const BatchOptions &options = tape.options;

  TensorBuilder &builder() const { return y.builder(); }
  Tensor tensor(mlir::Value value) const { return builder().tensor(value); }
  Tensor x(unsigned operand = 0) const {
    return tensor(op->getOperand(operand));
  }
  bool needs(unsigned operand) const {
    return operand < op->getNumOperands() &&
           tape.active.contains(op->getOperand(operand));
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

/// The `[count, width]` table in which each row is the sum of the `terms` that
/// `rows` sends there. `samples` says whose each term is, and the order is that
/// of `sumOverBatch`. A row of -1 drops its term.
Tensor sumIntoRows(Tensor terms, Tensor rows, Tensor samples, Extent count,
                   Extent sampleCount, Extent sampleGroup);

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
