// Where the batch lies in a tensor, and sums over it that no split can change.
#ifndef DLC_LIB_TRANSFORMS_TRAINING_BATCH_H
#define DLC_LIB_TRANSFORMS_TRAINING_BATCH_H

#include "../Lowering.h"

#include "dlc/Dialect/Tensor.h"

namespace dlc {

/// The index along `axis` is `(outer * samples + sample) * inner + i`, as it is
/// after a reshape has merged the batch with its neighbours.
struct BatchAxis {
  int64_t axis;
  Extent outer, samples, inner;

  Extent extent() const { return outer * samples * inner; }
};

/// What `--dlc-bind-batch` noted. Nothing if all samples share `value`, or if
/// it comes after an op that joins them.
std::optional<BatchAxis> batchAxisOf(mlir::Value value);
/// What a loop carries has one note, inside and after it.
void setBatchAxis(mlir::Value value, std::optional<BatchAxis> batch);

/// Why the step needs its whole batch at once, such as "node 'x' pairs samples
/// with each other". Empty if it does not.
llvm::StringRef wholeBatchReason(mlir::Operation *inFunction);
/// The first reason stays.
void requireWholeBatch(mlir::Operation *op, const llvm::Twine &reason);

/// The size of the whole batch, of which a graph may see only a piece.
DimAttr wholeBatchDim(mlir::MLIRContext *context);

/// How a step treats its batch.
struct BatchOptions {
  /// The samples of one leaf of the tree.
  int64_t sampleGroup = 1;
  /// The samples that share batch statistics; 0 for all those at hand.
  int64_t statisticsGroup = 0;
  /// The size of the whole batch; 0 if it is all at hand.
  Extent wholeBatch = 0;
};

/// The block of an order that takes a whole loop into one chain.
inline int64_t chainOver(Extent extent) {
  return extent.isFixed() ? std::max<int64_t>(extent.fixed(), 1) : kMaxElements;
}

/// The loops of a sum, which may run over the batch. They follow `loopCount`
/// other loops.
class SummedLoops {
public:
  SummedLoops(size_t loopCount, std::optional<BatchAxis> batch,
              Extents otherExtents);

  Extents extents() const { return over; }
  /// The index along the batch axis, and along each of the others.
  const LinearIndex &batchIndex() const { return alongBatch; }
  LinearIndex otherIndex(size_t other) const;

  /// Sums over the batch as a pairwise tree whose leaves are single chains.
  /// No block depends on an extent, so fixing one changes no bit.
  OrderAttr order(mlir::MLIRContext *context, int64_t sampleGroup) const;
  /// Builds `sum`, whose `over` are these loops, and marks a batch total.
  mlir::Value contract(Emitter &builder, const Contraction &sum,
                       mlir::RankedTensorType type, mlir::Value lhs,
                       mlir::Value rhs, int64_t sampleGroup) const;

private:
  size_t loopCount, firstOther;
  bool overBatch;
  Shape over;
  LinearIndex alongBatch;
};

/// The sum over the whole batch. The batch axis stays, with extent 1.
Tensor sumOverBatch(Tensor terms, const BatchAxis &batch, int64_t sampleGroup);

/// The same sum in network ops, which have gradients and no order yet.
Tensor totalOverBatch(Tensor terms, const BatchAxis &batch);
/// Gives each of those in `block` the order of `sumOverBatch`.
void orderTotals(mlir::Block &block, int64_t sampleGroup);

} // namespace dlc

#endif // DLC_LIB_TRANSFORMS_TRAINING_BATCH_H
