#include "Batch.h"

#include "../Order.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;
using namespace dlc;

constexpr StringLiteral kBatchAttr = "dlc.batch";

static func::FuncOp functionOf(BlockArgument argument) {
  return cast<func::FuncOp>(argument.getOwner()->getParentOp());
}

std::optional<BatchAxis> dlc::batchAxisOf(Value value) {
  DenseI64ArrayAttr note;
  if (auto argument = dyn_cast<BlockArgument>(value))
    note = functionOf(argument).getArgAttrOfType<DenseI64ArrayAttr>(
        argument.getArgNumber(), kBatchAttr);
  else if (cast<OpResult>(value).getResultNumber() == 0)
    note = value.getDefiningOp()->getAttrOfType<DenseI64ArrayAttr>(kBatchAttr);
  if (!note || note.size() != 4)
    return std::nullopt;
  return BatchAxis{note[0], note[1], note[2], note[3]};
}

void dlc::setBatchAxis(Value value, const BatchAxis &batch) {
  auto note =
      DenseI64ArrayAttr::get(value.getContext(), {batch.axis, batch.outer,
                                                  batch.samples, batch.inner});
  if (auto argument = dyn_cast<BlockArgument>(value))
    functionOf(argument).setArgAttr(argument.getArgNumber(), kBatchAttr, note);
  else
    value.getDefiningOp()->setAttr(kBatchAttr, note);
}

SummedLoops::SummedLoops(size_t otherLoops, std::optional<BatchAxis> batch,
                         ArrayRef<int64_t> otherExtents)
    : overBatch(batch.has_value()) {
  SmallVector<int64_t> steps(otherLoops, 0);
  auto addLoop = [&](int64_t extent, int64_t step) {
    over.push_back(extent);
    steps.push_back(step);
  };
  if (batch)
    addLoop(batch->samples, batch->inner);
  if (batch && batch->outer != 1)
    addLoop(batch->outer, batch->samples * batch->inner);
  if (batch && batch->inner != 1)
    addLoop(batch->inner, 1);
  firstOther = steps.size();
  for (int64_t extent : otherExtents)
    addLoop(extent, 0);
  loopCount = steps.size();
  alongBatch.steps.assign(steps.begin(), steps.end());
}

LinearIndex SummedLoops::otherIndex(size_t other) const {
  return LinearIndex::loop(loopCount, firstOther + other);
}

OrderAttr SummedLoops::order(MLIRContext *context, int64_t sampleGroup) const {
  if (!overBatch)
    return contractionOrder(context, over);
  SmallVector<int64_t> leaf{sampleGroup};
  for (int64_t extent : llvm::drop_begin(over))
    leaf.push_back(std::max<int64_t>(extent, 1));
  return OrderAttr::get(context, DenseI64ArrayAttr::get(context, leaf),
                        /*fan_in=*/2, /*lanes=*/1);
}

Value SummedLoops::contract(Emitter &builder, const Contraction &sum,
                            RankedTensorType type, Value lhs, Value rhs,
                            int64_t sampleGroup) const {
  Value result = sum.build(builder, type, lhs, rhs,
                           order(builder.getContext(), sampleGroup));
  return overBatch ? BatchTotalOp::create(builder, result) : result;
}

Value dlc::sumOverBatch(Emitter &builder, Value terms, const BatchAxis &batch,
                        int64_t sampleGroup) {
  SmallVector<int64_t> shape(shapeOf(terms));
  shape[batch.axis] = 1;
  SummedLoops loops(shape.size(), batch, {});
  LinearMap read = LinearMap::identity(shape.size() + loops.extents().size());
  read.axes.truncate(shape.size());
  read.axes[batch.axis] = loops.batchIndex();
  MLIRContext *context = builder.getContext();
  return BatchTotalOp::create(
      builder, AccumulateOp::create(builder, tensorType(terms).clone(shape),
                                    Combiner::Add, terms, loops.extents(),
                                    read.toAffine(context),
                                    loops.order(context, sampleGroup)));
}
