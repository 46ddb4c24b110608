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
  Attribute note;
  if (auto argument = dyn_cast<BlockArgument>(value))
    note = functionOf(argument).getArgAttr(argument.getArgNumber(), kBatchAttr);
  else if (cast<OpResult>(value).getResultNumber() == 0)
    note = value.getDefiningOp()->getAttr(kBatchAttr);
  if (!isa_and_present<DenseI64ArrayAttr, ExtentsAttr>(note))
    return std::nullopt;
  Shape fields = extentsIn(note);
  if (fields.size() != 4 || !fields[0].isFixed())
    return std::nullopt;
  return BatchAxis{fields[0].fixed(), fields[1], fields[2], fields[3]};
}

void dlc::setBatchAxis(Value value, const BatchAxis &batch) {
  Attribute note =
      extentsAttr(value.getContext(),
                  {batch.axis, batch.outer, batch.samples, batch.inner});
  if (auto argument = dyn_cast<BlockArgument>(value))
    functionOf(argument).setArgAttr(argument.getArgNumber(), kBatchAttr, note);
  else
    value.getDefiningOp()->setAttr(kBatchAttr, note);
}

LogicalResult dlc::refuseLostBatch(Operation *op, const Twine &reason) {
  return emitError(op->getLoc())
         << "the batch axis is lost at " << op->getName() << ", which "
         << reason
         << ". Training needs every sample computed on its own, with the batch "
            "as axis 0 of the inputs and the output: rewrite this node so that "
            "it leaves that axis whole";
}

DimAttr dlc::wholeBatchDim(MLIRContext *context) {
  return DimAttr::get(context, StringAttr::get(context, "dlc.whole_batch"), 1,
                      kMaxElements);
}

SummedLoops::SummedLoops(size_t otherLoops, std::optional<BatchAxis> batch,
                         Extents otherExtents)
    : overBatch(batch.has_value()) {
  Shape &steps = alongBatch.steps;
  steps.resize(otherLoops);
  auto addLoop = [&](Extent extent, Extent step) {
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
  for (Extent extent : otherExtents)
    addLoop(extent, 0);
  loopCount = steps.size();
}

LinearIndex SummedLoops::otherIndex(size_t other) const {
  return LinearIndex::loop(loopCount, firstOther + other);
}

OrderAttr SummedLoops::order(MLIRContext *context, int64_t sampleGroup) const {
  SmallVector<int64_t> block(over.size(), 1);
  int64_t fanIn = 2;
  if (overBatch) {
    // A leaf holds all terms of its samples.
    for (auto [size, extent] : llvm::zip_equal(block, over))
      size = extent.isFixed() ? std::max<int64_t>(extent.fixed(), 1)
                              : kMaxElements;
    block.front() = sampleGroup;
  } else {
    OrderAttr ofRow = contractionOrder(context, over.back());
    block.back() = ofRow.getBlock()[0];
    fanIn = ofRow.getFanIn();
  }
  return OrderAttr::get(context, DenseI64ArrayAttr::get(context, block), fanIn,
                        /*lanes=*/1);
}

Value SummedLoops::contract(Emitter &builder, const Contraction &sum,
                            RankedTensorType type, Value lhs, Value rhs,
                            int64_t sampleGroup) const {
  Value result = sum.build(builder, type, lhs, rhs,
                           order(builder.getContext(), sampleGroup));
  return overBatch ? BatchTotalOp::create(builder, result) : result;
}

Tensor dlc::sumOverBatch(Tensor terms, const BatchAxis &batch,
                         int64_t sampleGroup) {
  Shape shape = terms.shape();
  shape[batch.axis] = 1;
  SummedLoops loops(shape.size(), batch, {});
  LinearMap read = LinearMap::identity(shape.size() + loops.extents().size());
  read.axes.truncate(shape.size());
  read.axes[batch.axis] = loops.batchIndex();
  TensorBuilder &builder = terms.builder();
  MLIRContext *context = builder.getContext();
  Value sum = AccumulateOp::create(
      builder, withShape(terms.type(), shape), Combiner::Add, terms,
      loops.extents(), read.toAttr(context), loops.order(context, sampleGroup));
  return builder.tensor(BatchTotalOp::create(builder, sum));
}
