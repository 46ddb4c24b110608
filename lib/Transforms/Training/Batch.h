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

/// What `--dlc-bind-batch` noted; nothing if all samples share `value`.
std::optional<BatchAxis> batchAxisOf(mlir::Value value);
/// For a function's argument or an op's first result.
void setBatchAxis(mlir::Value value, const BatchAxis &batch);

/// Reports that training cannot follow the samples through `op`.
mlir::LogicalResult refuseLostBatch(mlir::Operation *op,
                                    const llvm::Twine &reason);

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

} // namespace dlc

#endif // DLC_LIB_TRANSFORMS_TRAINING_BATCH_H
