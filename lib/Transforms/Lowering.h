// How each network op is written in pinned ops. A `lower` function builds the
// op's replacement at the builder's position. It returns null for an op that
// is not of its kind, and failure after reporting one that it cannot lower.
#ifndef DLC_LIB_TRANSFORMS_LOWERING_H
#define DLC_LIB_TRANSFORMS_LOWERING_H

#include "MapBuilder.h"

#include "dlc/Dialect/NetworkOps.h"

namespace dlc {

using Lowered = mlir::FailureOr<mlir::Value>;

/// Convolutions and gemm.
Lowered lowerContraction(Emitter &builder, mlir::Operation *op);
/// Reductions, pooling and softmax.
Lowered lowerReduction(Emitter &builder, mlir::Operation *op);
Lowered lowerElementwise(Emitter &builder, mlir::Operation *op);
Lowered lowerMovement(Emitter &builder, mlir::Operation *op);
Lowered lowerRandom(Emitter &builder, mlir::Operation *op);

/// Writes attention and the norms in simpler network ops.
void expandComposites(mlir::Block &block);

/// Replaces each `dlc.custom_gradient` of `block` by its values.
void dropCustomGradients(mlir::Block &block);

/// Replaces every network op of `block`, as the lowering passes together do.
mlir::LogicalResult lowerNetworkOps(mlir::Block &block);

/// The loops and index maps of a `dlc.contract`.
struct Contraction {
  Shape loops, over;
  LinearMap lhs, rhs, result;

  LinearIndex loop(size_t index) const {
    return LinearIndex::loop(loops.size() + over.size(), index);
  }
  LinearIndex summed(size_t index) const { return loop(loops.size() + index); }

  mlir::Value build(Emitter &builder, mlir::RankedTensorType type,
                    mlir::Value lhsValue, mlir::Value rhsValue,
                    OrderAttr order) const;
};

/// Takes `leading` other axes, a window's position and a tap to an element.
LinearMap windowMap(llvm::ArrayRef<WindowAxis> window, size_t leading);

/// The number of taps that count in each window, without the `[N, C]` axes.
mlir::Value averagePoolDivisors(Emitter &builder, AveragePoolOp average);

/// `scale / sqrt(variance + epsilon)` for each channel of `norm`.
mlir::Value batchNormFactor(Emitter &builder, BatchNormOp norm);

} // namespace dlc

#endif // DLC_LIB_TRANSFORMS_LOWERING_H
