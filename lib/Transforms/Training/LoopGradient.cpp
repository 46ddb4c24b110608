// The gradient of a loop is a loop that runs backwards. It takes what each
// iteration began with, and its costly results, from rows that the forward loop
// collects, and computes the rest again. So time and memory are linear in the
// number of iterations.
#include "Regions.h"

#include "dlc/Dialect/Program.h"
#include "dlc/Dialect/Sizes.h"
#include "dlc/Dialect/SortOps.h"

using namespace mlir;
using namespace dlc;

using Dims = llvm::SetVector<DimAttr>;

static bool holdAny(Extents extents, const Dims &dims) {
  Dims own;
  for (Extent extent : extents)
    extent.collectDims(own);
  return llvm::any_of(own, [&](DimAttr dim) { return dims.contains(dim); });
}

static bool usesAny(Operation *op, const Dims &dims) {
  return llvm::any_of(dimsOf(op),
                      [&](DimAttr dim) { return dims.contains(dim); });
}

static bool isInside(Value value, Operation *op) {
  return op->isAncestor(value.getParentBlock()->getParentOp());
}

void dlc::hoistInvariants(Block &block) {
  block.walk([](LoopOp loop) {
    Dims changing = dimsGivenWithin(loop);
    for (Operation &op :
         llvm::make_early_inc_range(loop.getBody()->without_terminator()))
      if (!isProgramOp(&op) && !isa<GradientSeedOp>(op) &&
          !usesAny(&op, changing) &&
          llvm::none_of(op.getOperands(),
                        [&](Value each) { return isInside(each, loop); }))
        op.moveBefore(loop);
  });
}

/// Replaces `loop` by one with a further result, which collects `row`.
static Value collectRows(LoopOp &loop, Value row) {
  Operation *end = loop.getBody()->getTerminator();
  TensorBuilder builder(loop.getLoc(), end);
  end->insertOperands(end->getNumOperands(),
                      Value(builder.tensor(row).unsqueeze(0)));
  SmallVector<Type> types(loop.getResultTypes());
  types.push_back(
      withShape(row.getType(), joined(loop.getRowCount(), shapeOf(row))));
  LoopOp longer = withResultTypes(loop, types);
  loop->replaceAllUsesWith(longer.getResults().drop_back());
  std::exchange(loop, longer).erase();
  return loop.getResults().back();
}

static Tensor reversed(Tensor rows) {
  return rows.slice(0, rows.dim(0) - 1, rows.dim(0), -1);
}

/// What is worth keeping. A sum that alone follows a product, such as with a
/// bias, is kept in its place: its gradient needs neither operand.
static llvm::SetVector<Value> costlyValues(LoopOp loop) {
  llvm::SetVector<Value> values;
  Dims changing = dimsGivenWithin(loop);
  for (Operation &op : loop.getBody()->without_terminator()) {
    if (!isa<GemmOp, ConvOp, ConvTransposeOp, ReduceOp, MaxPoolOp,
             AveragePoolOp, ScatterRowsOp>(op) &&
        !isRowOp(&op))
      continue;
    Value value = op.getResult(0);
    while (value.hasOneUse() && isa<AddOp>(*value.user_begin()) &&
           value.user_begin()->getBlock() == loop.getBody() &&
           value.user_begin()->getResult(0).getType() == value.getType())
      value = value.user_begin()->getResult(0);
    if (!holdAny(shapeOf(value), changing))
      values.insert(value);
  }
  return values;
}

namespace {

/// A slice of a tensor from outside a loop that takes the next position of
/// `axis` in each iteration, counting from `first` by `step`, which is 1 or -1.
struct Scan {
  SliceOp slice;
  int64_t axis;
  Extent first;
  int64_t step;
};

class LoopGradient {
public:
  LoopGradient(LoopOp loop, TensorBuilder &outside, Tape &tape,
               Gradients &outer)
      : loop(loop), outside(outside), tape(tape), outer(outer),
        inside(loop.getLoc(), loop.getContext()), count(loop.getRowCount()),
        back(tape.newDim(0, loop.getIndex().getHighest())),
        time(count - 1 - back) {}

  LogicalResult run() {
    SmallVector<Value> captured(tape.capturedBy(loop).getArrayRef());
    SmallVector<Operation *> ops = buildBody();
    SmallVector<Scan> scans = takeScans(ops);
    if (failed(sweepBack(ops, end, tape, own)))
      return failure();
    for (auto [place, number] : llvm::enumerate(carried))
      end->setOperand(
          place, orZeros(own.lookup(starts[number]), starts[number], inside));
    for (auto [copy, read] : keptCopies)
      copy.replaceAllUsesWith(read);

    Terms summed, accumulated;
    for (Value value : captured)
      if (Value gradient = own.lookup(value))
        sortTerms(value, gradient, summed, accumulated);
    for (auto [value, term] : accumulated) {
      Tensor total = carry({}, term) + inside.tensor(term);
      end->setOperand(end->getNumOperands() - 1, total);
    }
    LoopOp carrying =
        withResultTypes(backward, backward.getBody()->getArgumentTypes());
    std::exchange(backward, carrying).erase();

    for (auto [value, sum] : summed)
      give(value, sumAfterLoop(sum.getDefiningOp()));
    for (Scan scan : scans)
      if (Value gradient = own.lookup(scan.slice))
        give(scan.slice.getInput(), spread(scan, collect(gradient)));
    ValueRange totals = backward.getResults();
    for (auto [number, total] : llvm::zip(carried, totals))
      give(loop.getInitial()[number], outside.tensor(total));
    for (auto [term, total] :
         llvm::zip(accumulated, totals.drop_front(carried.size())))
      give(term.first, outside.tensor(total));
    finishRegions(backward);
    return success();
  }

private:
  /// Values from outside, each with a part of its gradient in one iteration.
  using Terms = SmallVector<std::pair<Value, Value>>;

  void give(Value value, Tensor gradient) {
    addGradient(tape, outer, value, gradient.reshape(shapeOf(value)));
  }

  /// Returns the copy of the forward body, with the gradients of its results.
  SmallVector<Operation *> buildBody() {
    SmallVector<Value> arriving;
    for (Value result : loop.getResults()) {
      arriving.push_back(outer.lookup(result));
      outer.erase(result);
      tape.active.erase(result);
    }
    MLIRContext *context = loop.getContext();
    Attribute none = extentsAttr(context, {});
    backward = LoopOp::create(outside, TypeRange(), ValueRange(), back,
                              ExtentAttr::get(context, count), ExtentAttr(),
                              ExtentAttr(), none, none, none);
    inside.createBlock(&backward.getRegion());
    inside.setInsertionPoint(end = YieldOp::create(inside, ValueRange()));

    llvm::SetVector<Value> costly = costlyValues(loop);
    IRMapping copies;
    for (BlockArgument argument : loop.getBody()->getArguments()) {
      Value start = starts.emplace_back(readKept(argument));
      copies.map(argument, start);
      setBatchAxis(start, batchAxisOf(argument));
      tape.active.erase(start);
      if (tensorType(start).getElementType().isFloat()) {
        carried.push_back(argument.getArgNumber());
        tape.active.insert(start);
      }
    }
    SmallVector<Value> reads = llvm::map_to_vector(
        costly, [&](Value value) { return readKept(value); });
    SmallVector<Operation *> ops = copyOps(*loop.getBody(), inside, copies,
                                           tape, {{loop.getIndex(), time}});
    for (auto [value, read] : llvm::zip_equal(costly, reads))
      keptCopies.emplace_back(copies.lookup(value), read);
    for (Operation *op : ops)
      tape.spreadThrough(op);
    changing = dimsGivenWithin(backward);

    for (auto [number, gradient] : llvm::enumerate(arriving)) {
      Value yielded =
          copies.lookupOrDefault(loop.getBody()->back().getOperand(number));
      if (llvm::is_contained(carried, number))
        addGradient(tape, own, yielded, carry(gradient, starts[number]));
      else if (gradient)
        addGradient(tape, own, yielded,
                    inside.tensor(gradient).slice(0, time, 1));
    }
    return ops;
  }

  /// What `value` of the forward body was in this iteration.
  Value readKept(Value value) {
    Tensor row = inside.tensor(collectRows(loop, value)).slice(0, time, 1);
    Value read = ReshapeOp::create(inside, value.getType(), row);
    keptReads[read] = loop.getNumResults() - 1;
    return read;
  }

  /// Adds a value that the backward loop carries, and passes on unchanged.
  Tensor carry(Value first, Value like) {
    TensorBuilder before(loop.getLoc(), backward);
    backward.getInitialMutable().append(Value(orZeros(first, like, before)));
    Value argument =
        backward.getBody()->addArgument(like.getType(), loop.getLoc());
    end->insertOperands(end->getNumOperands(), argument);
    return inside.tensor(argument);
  }

  /// Their gradients are collected, since adding each to all of its tensor
  /// would take quadratic time.
  SmallVector<Scan> takeScans(SmallVector<Operation *> &ops) const {
    SmallVector<Scan> scans;
    llvm::erase_if(ops, [&](Operation *op) {
      std::optional<Scan> scan = asScan(dyn_cast<SliceOp>(op));
      if (scan)
        scans.push_back(*scan);
      return scan.has_value();
    });
    return scans;
  }

  std::optional<Scan> asScan(SliceOp slice) const {
    if (!slice || isInside(slice.getInput(), backward) ||
        llvm::any_of(slice.getSteps(), [](int64_t step) { return step != 1; }))
      return std::nullopt;
    Shape places = slice.getStarts();
    for (auto [axis, place] : llvm::enumerate(places))
      for (int64_t step : {1, -1}) {
        Shape one = shapeOf(slice.getInput()), zeros(one.size(), 0);
        one[axis] = 1;
        zeros[axis] = place;
        Extent first = place - step * time;
        if (!holdAny(first, changing) && slice.getSizes() == one &&
            places == zeros)
          return Scan{slice, int64_t(axis), first, step};
      }
    return std::nullopt;
  }

  Tensor spread(Scan scan, Tensor rows) const {
    rows = rows.squeeze(scan.axis + 1);
    IntList order = axesBetween(1, rows.rank());
    order.insert(order.begin() + scan.axis, 0);
    Extent before = scan.step == 1 ? scan.first : scan.first + 1 - count;
    Extent length = shapeOf(scan.slice.getInput())[scan.axis];
    return (scan.step == 1 ? rows : reversed(rows))
        .transpose(order)
        .pad(scan.axis, before, length - before - count, 0);
  }

  /// What `value` of the backward body is in each iteration, in forward order.
  Tensor collect(Value value) {
    if (auto reshape = value.getDefiningOp<ReshapeOp>();
        reshape && !keptReads.contains(value) &&
        !holdAny(shapeOf(reshape.getInput()), changing))
      return collect(reshape.getInput()).reshape(joined(count, shapeOf(value)));
    if (auto kept = keptReads.find(value); kept != keptReads.end())
      return outside.tensor(loop.getResult(kept->second));
    if (!collected.contains(value)) {
      Value rows = collectRows(backward, value);
      // An op of its own, which later replacements of the loop leave alone.
      collected[value] = ReshapeOp::create(outside, rows.getType(), rows);
    }
    return reversed(outside.tensor(collected[value]));
  }

  /// Takes a gradient apart into sums over the batch that `sumAfterLoop` can
  /// take, and terms that the loop must add up as it goes.
  void sortTerms(Value value, Value gradient, Terms &summed,
                 Terms &accumulated) const {
    Operation *op = gradient.getDefiningOp();
    if (isa_and_present<ReshapeOp, AddOp>(op) &&
        llvm::all_of(op->getOperandTypes(), [&](Type type) {
          return product(shapeOf(type)) == elementCount(gradient) &&
                 !holdAny(shapeOf(type), changing);
        })) {
      for (Value operand : op->getOperands())
        sortTerms(value, operand, summed, accumulated);
      return;
    }
    Operation *sum = isa_and_present<BatchTotalOp>(op)
                         ? op->getOperand(0).getDefiningOp()
                         : nullptr;
    if (isa_and_present<ContractOp, AccumulateOp>(sum) &&
        !usesAny(sum, changing))
      summed.emplace_back(value, sum->getResult(0));
    else
      accumulated.emplace_back(value, gradient);
  }

  /// One sum over the batch for all iterations, whose leaves also run over
  /// those. That is faster than one in each, and it can be split.
  Tensor sumAfterLoop(Operation *sum) {
    auto contract = dyn_cast<ContractOp>(sum);
    auto accumulate = dyn_cast<AccumulateOp>(sum);
    Shape over = contract ? contract.getOver() : accumulate.getOver();
    OrderAttr order = contract ? contract.getOrder() : accumulate.getOrder();
    size_t afterSamples = over.size() - 1;
    over.insert(over.begin() + 1, count);
    SmallVector<int64_t> block(order.getBlock().asArrayRef());
    block.insert(block.begin() + 1, chainOver(count));
    MLIRContext *context = outside.getContext();
    order = OrderAttr::get(context, DenseI64ArrayAttr::get(context, block),
                           order.getFanIn(), order.getLanes());

    auto overIterations = [&](Value operand, Attribute read) {
      LinearMap map = LinearMap::from(read);
      size_t iteration = map.loopCount++ - afterSamples;
      for (LinearIndex &axis : map.axes)
        axis.steps.insert(axis.steps.begin() + iteration, 0);
      if (!isInside(operand, backward))
        return std::pair(operand, map);
      map.axes.insert(map.axes.begin(),
                      LinearIndex::loop(map.loopCount, iteration));
      return std::pair(Value(collect(operand)), map);
    };
    RankedTensorType type = tensorType(sum->getResult(0));
    if (accumulate) {
      auto [terms, read] =
          overIterations(accumulate.getInput(), accumulate.getRead());
      return outside.make<BatchTotalOp>(
          type, AccumulateOp::create(outside, type, Combiner::Add, terms, over,
                                     read.toAttr(context), order));
    }
    auto [lhs, left] =
        overIterations(contract.getLhs(), contract.getReads()[0]);
    auto [rhs, right] =
        overIterations(contract.getRhs(), contract.getReads()[1]);
    Contraction products{contract.getLoops(), over, left, right,
                         LinearMap::from(contract.getWrites())};
    return outside.make<BatchTotalOp>(
        type, products.build(outside, type, lhs, rhs, order));
  }

  LoopOp loop, backward;
  TensorBuilder &outside;
  Tape &tape;
  Gradients &outer;
  TensorBuilder inside;
  Operation *end = nullptr;
  Extent count;
  DimAttr back;
  /// The forward loop's index, in the backward one.
  Extent time;
  Dims changing;
  Gradients own;
  /// What an iteration began with, and which of those have gradients.
  SmallVector<Value> starts;
  SmallVector<size_t> carried;
  /// The copies of costly values, each with the read that replaces it.
  SmallVector<std::pair<Value, Value>> keptCopies;
  /// By such a read: the result of the forward loop that it is a row of.
  DenseMap<Value, unsigned> keptReads;
  DenseMap<Value, Value> collected;
};

} // namespace

LogicalResult dlc::differentiateLoop(LoopOp loop, TensorBuilder &builder,
                                     Tape &tape, Gradients &gradients) {
  Dims sizes;
  for (Extent size : loop.getSizes())
    size.collectDims(sizes);
  if (llvm::any_of(*loop.getBody(),
                   [&](Operation &op) { return usesAny(&op, sizes); }))
    return emitError(loop.getLoc(), "a loop whose values change their shapes "
                                    "has no gradient");
  if (loop.getRowCount() != 0)
    return LoopGradient(loop, builder, tape, gradients).run();
  for (auto [first, result] : llvm::zip(loop.getInitial(), loop.getResults()))
    if (Value gradient = gradients.lookup(result))
      addGradient(tape, gradients, first, builder.tensor(gradient));
  return success();
}
