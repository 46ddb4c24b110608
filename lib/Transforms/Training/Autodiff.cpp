#include "Autodiff.h"

#include "BatchStatistics.h"
#include "Entry.h"

#include "../Order.h"

#include "dlc/Transforms/Passes.h"

namespace dlc {
#define GEN_PASS_DEF_AUTODIFFPASS
#include "dlc/Transforms/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;

void Backward::give(unsigned operand, Tensor gradient) const {
  if (!needs(operand))
    return;
  assert(gradient.type() == op->getOperand(operand).getType());
  Value &sum = gradients[op->getOperand(operand)];
  sum = sum ? gradient + tensor(sum) : gradient;
}

std::optional<BatchAxis> Backward::sharedOver(Value operand) const {
  return batchAxisOf(operand) ? std::nullopt : batchAxisOf(y);
}

/// Unlike that of `dlc.reduce`, the order does not depend on which other axes
/// are summed: an extent that happens to be 1 changes that set.
static Tensor sumAlong(Tensor terms, int64_t axis) {
  // Images lie with their channels innermost, so lanes would not pay.
  constexpr int64_t kImageRank = 4;
  int64_t rank = terms.rank();
  Shape shape = terms.shape();
  Extent count = std::exchange(shape[axis], 1);
  SmallVector<int64_t> loops = axesBetween(0, rank);
  loops[axis] = rank;
  MLIRContext *context = terms.builder().getContext();
  return terms.builder().tensor(AccumulateOp::create(
      terms.builder(), withShape(terms.type(), shape), Combiner::Add, terms,
      Extents(count), pickLoops(rank + 1, loops).toAttr(context),
      reductionOrder(context, count, axis == rank - 1 && rank < kImageRank)));
}

/// Sums within each sample first, so that only the last sum sees the batch.
Tensor Backward::sumTo(Tensor terms, Extents shape,
                       std::optional<BatchAxis> batch) const {
  Shape aligned = joined(Shape(terms.rank() - shape.size(), 1), shape);
  for (int64_t axis = terms.rank(); axis-- > 0;)
    if (aligned[axis] != terms.dim(axis) && !(batch && batch->axis == axis))
      terms = sumAlong(terms, axis);
  if (batch)
    terms = sumOverBatch(terms, *batch, options.sampleGroup);
  return terms.reshape(shape);
}

void Backward::giveBroadcast(unsigned operand, Tensor gradient) const {
  if (needs(operand))
    give(operand, sumTo(gradient, x(operand).shape(), sharedOver(x(operand))));
}

Tensor Backward::sumPerChannel(Tensor terms) const {
  Shape shape(terms.rank(), 1);
  shape[1] = terms.dim(1);
  return sumTo(terms, shape, batchAxisOf(y)).reshape(shape[1]);
}

static bool isFloatTensor(Value value) {
  return tensorType(value).getElementType().isFloat();
}

static DenseSet<Value> dependentValues(Block &block, ValueRange sources) {
  DenseSet<Value> active(sources.begin(), sources.end());
  for (Operation &op : block)
    if (llvm::any_of(op.getOperands(),
                     [&](Value operand) { return active.contains(operand); }))
      active.insert_range(
          llvm::make_filter_range(op.getResults(), isFloatTensor));
  return active;
}

static LogicalResult applyRule(const Backward &at) {
  if (auto norm = dyn_cast<BatchNormTrainingOp>(at.op)) {
    std::optional<BatchStatistics> statistics =
        BatchStatistics::expand(norm, at.options);
    if (!statistics)
      return failure();
    for (auto [operand, gradient] :
         llvm::enumerate(statistics->gradients(at.dy)))
      at.give(operand, gradient);
    return success();
  }
  if (differentiateElementwise(at) || differentiateMovement(at) ||
      differentiateContraction(at) || differentiateReduction(at))
    return success();
  return emitError(at.op->getLoc())
         << at.op->getName()
         << " has no gradient here; freeze the parameters that come before it";
}

std::optional<SmallVector<Value>>
dlc::differentiate(Block &block, Value output, Value seed, ValueRange sources,
                   const BatchOptions &options) {
  DenseSet<Value> active = dependentValues(block, sources);
  DenseMap<Value, Value> gradients;
  if (active.contains(output))
    gradients[output] = seed;
  auto forward =
      llvm::to_vector(llvm::make_pointer_range(block.without_terminator()));
  for (Operation *op : llvm::reverse(forward)) {
    Value gradient = gradients.lookup(op->getResult(0));
    if (llvm::any_of(op->getResults().drop_front(),
                     [&](Value other) { return gradients.contains(other); })) {
      emitError(op->getLoc(), "running statistics have no gradient");
      return std::nullopt;
    }
    TensorBuilder builder(op->getLoc(), block.getTerminator());
    if (gradient && failed(applyRule({op,
                                      {builder, op->getResult(0)},
                                      {builder, gradient},
                                      options,
                                      active,
                                      gradients})))
      return std::nullopt;
  }
  if (failed(expandBatchStatistics(block, options)))
    return std::nullopt;
  return llvm::map_to_vector(
      sources, [&](Value source) { return gradients.lookup(source); });
}

namespace {
struct Autodiff : dlc::impl::AutodiffPassBase<Autodiff> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp main = entryOf(getOperation());
    if (!main || failed(addGradients(main)))
      signalPassFailure();
  }

  LogicalResult addGradients(func::FuncOp main) {
    Operation *exit = main.front().getTerminator();
    if (exit->getNumOperands() == 0 || !isFloatTensor(exit->getOperand(0)))
      return emitError(main.getLoc(), "the first result must hold floats");
    SmallVector<unsigned> positions(inputs.begin(), inputs.end());
    for (BlockArgument input : main.getArguments())
      if (inputs.empty() && isFloatTensor(input))
        positions.push_back(input.getArgNumber());
    SmallVector<Value> sources;
    for (unsigned position : positions) {
      if (position >= main.getNumArguments() ||
          !isFloatTensor(main.getArgument(position)))
        return emitError(main.getLoc(), "there is no float input ") << position;
      sources.push_back(main.getArgument(position));
    }

    NamedValue output = outputsOf(main).front();
    Value seed = addInput(main, "grad." + output.name, output.value.getType());
    std::optional<SmallVector<Value>> gradients =
        differentiate(main.front(), output.value, seed, sources, {});
    if (!gradients)
      return failure();
    SmallVector<NamedValue> outputs = outputsOf(main);
    TensorBuilder builder(main.getLoc(), exit);
    // Adding 0 hides whether a -0 went through a sum over an extent of 1.
    for (auto [position, source, gradient] :
         llvm::zip_equal(positions, sources, *gradients))
      outputs.push_back({"grad." + inputName(main, position),
                         gradient ? Value(builder.tensor(gradient) + 0)
                                  : splat(builder, tensorType(source), 0)});
    setOutputs(main, outputs);
    return success();
  }
};
} // namespace
