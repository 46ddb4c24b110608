#include "Autodiff.h"

#include "BatchStatistics.h"
#include "Entry.h"

#include "../Order.h"

#include "dlc/Dialect/Program.h"
#include "dlc/Transforms/Passes.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

namespace dlc {
#define GEN_PASS_DEF_AUTODIFFPASS
#include "dlc/Transforms/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;

Tape::Tape(Operation *function, const BatchOptions &options)
    : options(options), context(function->getContext()) {
  for (DimAttr dim : dimsOf(function))
    dimNames.insert(dim.getName());
}

static bool isFloatTensor(Value value) {
  return tensorType(value).getElementType().isFloat();
}

void Tape::spreadThrough(Operation *op) {
  auto isActive = [&](Value value) { return active.contains(value); };
  auto custom = dyn_cast<CustomGradientOp>(op);
  if (llvm::any_of(custom ? custom.getInputs() : op->getOperands(), isActive) ||
      (isProgramOp(op) && !capturedBy(op).empty()))
    active.insert_range(
        llvm::make_filter_range(op->getResults(), isFloatTensor));
}

llvm::SetVector<Value> Tape::capturedBy(Operation *op) const {
  llvm::SetVector<Value> captured;
  getUsedValuesDefinedAbove(op->getRegions(), captured);
  captured.remove_if([&](Value value) { return !active.contains(value); });
  return captured;
}

DimAttr Tape::newDim(int64_t lowest, int64_t highest) {
  for (size_t number = dimNames.size();; ++number)
    if (auto name = StringAttr::get(context, "dlc.back#" + Twine(number));
        dimNames.insert(name).second)
      return DimAttr::get(context, name, lowest, highest);
}

void dlc::addGradient(const Tape &tape, Gradients &gradients, Value value,
                      Tensor gradient) {
  if (!tape.active.contains(value))
    return;
  assert(gradient.type() == value.getType());
  Value &sum = gradients[value];
  sum = sum ? gradient + gradient.builder().tensor(sum) : gradient;
}

void Backward::give(unsigned operand, Tensor gradient) const {
  if (needs(operand))
    addGradient(tape, gradients, op->getOperand(operand), gradient);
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

/// Copies the ops between the seeds and the gradients, with the real ones.
static void applyCustom(CustomGradientOp custom, TensorBuilder &builder,
                        Tape &tape, Gradients &gradients) {
  IRMapping copies;
  Operation *first = custom;
  for (auto [seed, result] :
       llvm::zip(custom.getSeeds(), custom.getResults())) {
    Value gradient = gradients.lookup(result);
    copies.map(seed, gradient ? gradient : splat(builder, tensorType(seed), 0));
    if (Operation *own = seed.getDefiningOp();
        own->getBlock() == first->getBlock() && own->isBeforeInBlock(first))
      first = own;
  }
  auto isCopied = [&](Value value) { return copies.contains(value); };
  for (Operation *op = first; op != custom; op = op->getNextNode()) {
    llvm::SetVector<Value> operands(op->operand_begin(), op->operand_end());
    getUsedValuesDefinedAbove(op->getRegions(), operands);
    if (llvm::any_of(operands, isCopied))
      builder.clone(*op, copies);
  }
  for (auto [input, gradient] :
       llvm::zip_equal(custom.getInputs(), custom.getGradients()))
    addGradient(tape, gradients, input,
                builder.tensor(copies.lookupOrDefault(gradient)));
}

static LogicalResult applyRule(const Backward &at) {
  if (isa<BatchTotalOp>(at.op)) {
    at.give(0, at.dy);
    return success();
  }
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

static LogicalResult sweepBack(Operation *op, TensorBuilder &builder,
                               Tape &tape, Gradients &gradients) {
  if (auto loop = dyn_cast<LoopOp>(op))
    return differentiateLoop(loop, builder, tape, gradients);
  if (auto branch = dyn_cast<SwitchOp>(op))
    return differentiateSwitch(branch, builder, tape, gradients);
  if (auto custom = dyn_cast<CustomGradientOp>(op)) {
    applyCustom(custom, builder, tape, gradients);
    return success();
  }
  if (llvm::any_of(op->getResults().drop_front(),
                   [&](Value other) { return gradients.contains(other); }))
    return emitError(op->getLoc(), "running statistics have no gradient");
  Value y = op->getResult(0);
  return applyRule({op, builder.tensor(y), builder.tensor(gradients.lookup(y)),
                    tape, gradients});
}

LogicalResult dlc::sweepBack(ArrayRef<Operation *> ops, Operation *end,
                             Tape &tape, Gradients &gradients) {
  for (Operation *op : llvm::reverse(ops)) {
    TensorBuilder builder(op->getLoc(), end);
    if (llvm::any_of(
            op->getResults(),
            [&](Value result) { return gradients.contains(result); }) &&
        failed(::sweepBack(op, builder, tape, gradients)))
      return failure();
  }
  return success();
}

/// The gradient of a transposed weight is then computed in the weight's own
/// layout. No bit changes.
static void absorbTransposes(Block &block) {
  block.walk([](GemmOp gemm) {
    auto transpose = gemm.getRhs().getDefiningOp<TransposeOp>();
    if (!transpose || batchAxisOf(transpose) ||
        transpose.getPermutation() != Ints({1, 0}))
      return;
    gemm.getRhsMutable().assign(transpose.getInput());
    gemm.setTransposeRhs(!gemm.getTransposeRhs());
  });
}

std::optional<SmallVector<Value>>
dlc::differentiate(Block &block, Value output, Value seed, ValueRange sources,
                   const BatchOptions &options) {
  absorbTransposes(block);
  hoistInvariants(block);
  Tape tape(block.getParentOp(), options);
  tape.active.insert_range(sources);
  for (Operation &op : block)
    tape.spreadThrough(&op);
  Gradients gradients;
  if (tape.active.contains(output))
    gradients[output] = seed;
  auto forward =
      llvm::to_vector(llvm::make_pointer_range(block.without_terminator()));
  if (failed(sweepBack(forward, block.getTerminator(), tape, gradients)) ||
      failed(expandBatchStatistics(block, options)))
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
    updateVersion(main);
    return success();
  }
};
} // namespace
