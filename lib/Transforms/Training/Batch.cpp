#include "Batch.h"

#include "../Order.h"

#include "dlc/Dialect/SourceName.h"
#include "dlc/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;
using namespace dlc;

constexpr StringLiteral kBatchAttr = "dlc.batch";

static func::FuncOp functionOf(Operation *op) {
  auto function = dyn_cast<func::FuncOp>(op);
  return function ? function : op->getParentOfType<func::FuncOp>();
}

/// The op that has the note of `value`, and the number of the result or input.
static std::pair<Operation *, unsigned> holderOf(Value value) {
  if (auto argument = dyn_cast<BlockArgument>(value))
    return {argument.getOwner()->getParentOp(), argument.getArgNumber()};
  return {value.getDefiningOp(), cast<OpResult>(value).getResultNumber()};
}

static std::string noteName(unsigned result) {
  return kBatchAttr.str() + (result == 0 ? "" : "." + std::to_string(result));
}

std::optional<BatchAxis> dlc::batchAxisOf(Value value) {
  auto [holder, number] = holderOf(value);
  auto function = dyn_cast<func::FuncOp>(holder);
  Attribute note = function ? function.getArgAttr(number, kBatchAttr)
                            : holder->getAttr(noteName(number));
  if (!isa_and_present<DenseI64ArrayAttr, ExtentsAttr>(note))
    return std::nullopt;
  Shape fields = extentsIn(note);
  if (fields.size() != 4 || !fields[0].isFixed())
    return std::nullopt;
  return BatchAxis{fields[0].fixed(), fields[1], fields[2], fields[3]};
}

void dlc::setBatchAxis(Value value, std::optional<BatchAxis> batch) {
  auto [holder, number] = holderOf(value);
  if (!batch) {
    holder->removeAttr(noteName(number));
    return;
  }
  Attribute note =
      extentsAttr(value.getContext(),
                  {batch->axis, batch->outer, batch->samples, batch->inner});
  if (auto function = dyn_cast<func::FuncOp>(holder))
    function.setArgAttr(number, kBatchAttr, note);
  else
    holder->setAttr(noteName(number), note);
}

StringRef dlc::wholeBatchReason(Operation *inFunction) {
  func::FuncOp function = functionOf(inFunction);
  auto reason =
      function ? function->getAttrOfType<StringAttr>(kWholeBatchAttr) : nullptr;
  return reason ? reason.getValue() : "";
}

void dlc::requireWholeBatch(Operation *op, const Twine &reason) {
  if (wholeBatchReason(op).empty())
    functionOf(op)->setAttr(
        kWholeBatchAttr,
        StringAttr::get(op->getContext(),
                        "node '" + sourceName(op->getLoc()) + "' " + reason));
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
      size = chainOver(extent);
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

Tensor dlc::totalOverBatch(Tensor terms, const BatchAxis &batch) {
  auto [axis, outer, samples, inner] = batch;
  auto noted = [&](Tensor x, int64_t at) {
    setBatchAxis(x, BatchAxis{at, 1, samples, 1});
    return x;
  };
  if (batch.extent() != samples) {
    terms = noted(terms.regroup(axis, 1, {outer, samples, inner}), axis + 1);
    terms = noted(terms.sum({axis, axis + 2}), axis + 1);
    terms = noted(terms.regroup(axis, 3, samples), axis);
  }
  Tensor sum = terms.sum(axis);
  return sum.builder().make<BatchTotalOp>(sum.type(), sum);
}

void dlc::orderTotals(Block &block, int64_t sampleGroup) {
  for (BatchTotalOp total : llvm::to_vector(block.getOps<BatchTotalOp>())) {
    auto sum = total.getInput().getDefiningOp<ReduceOp>();
    if (!sum)
      continue;
    TensorBuilder builder(total.getLoc(), total);
    Tensor terms = builder.tensor(sum.getInput());
    int64_t axis = sum.getAxes().front();
    total.replaceAllUsesWith(
        Value(sumOverBatch(terms, {axis, 1, terms.dim(axis), 1}, sampleGroup)));
    total.erase();
  }
}
