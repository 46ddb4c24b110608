#include "BatchTracker.h"

#include "Entry.h"

#include "../FoldConstants.h"

#include "dlc/Dialect/Program.h"
#include "dlc/Dialect/SortOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace dlc;

/// Whether `op` makes one sample's result from another's values or position.
static bool mixesSamples(Operation *op, int64_t axis) {
  auto isAlongBatch = [&](auto typed) {
    return typed.getAxisAttr().getInt() == axis;
  };
  return llvm::TypeSwitch<Operation *, bool>(op)
      .Case<SoftmaxOp, LogSoftmaxOp, ConcatOp, PrefixOp>(isAlongBatch)
      .Case(
          [&](ArgsortOp sort) { return axis == sort.getType().getRank() - 1; })
      .Case([&](GatherOp gather) {
        std::optional<BatchAxis> table = batchAxisOf(gather.getInput());
        return table && isAlongBatch(gather);
      })
      .Case([&](SliceOp slice) {
        std::optional<BatchAxis> input = batchAxisOf(slice.getInput());
        return !input || input->axis != axis || slice.getSteps()[axis] != 1 ||
               slice.getStarts()[axis] != 0;
      })
      .Case([&](PadOp pad) { return pad.getBefore()[axis] != 0; })
      .Case([](ReshapeOp reshape) { return !batchAxisOf(reshape.getInput()); })
      .Case([&](GemmOp gemm) {
        auto sumsOverBatch = [](Value operand, bool sumsOverRows) {
          std::optional<BatchAxis> batch = batchAxisOf(operand);
          return batch && batch->axis == tensorType(operand).getRank() -
                                             (sumsOverRows ? 2 : 1);
        };
        return sumsOverBatch(gemm.getLhs(), gemm.getTransposeLhs()) ||
               sumsOverBatch(gemm.getRhs(), !gemm.getTransposeRhs());
      })
      .Case<ConvOp, ConvTransposeOp, MaxPoolOp, AveragePoolOp, BatchNormOp,
            BatchNormTrainingOp, SuppressOp>([&](auto) { return axis != 0; })
      .Case([&](ScatterRowsOp scatter) {
        return axis == 1 || (axis == 2 && batchAxisOf(scatter.getRows()));
      })
      // Their loops say nothing of samples.
      .Case<MapOp, ContractOp, AccumulateOp, ConstantOp>(
          [](auto) { return true; })
      .Default(false);
}

/// Those that its results are computed from.
static ValueRange operandsOf(Operation *op) {
  auto custom = dyn_cast<CustomGradientOp>(op);
  return custom ? custom.getValues() : op->getOperands();
}

static SmallVector<Value> batchedOperands(Operation *op) {
  return llvm::filter_to_vector(operandsOf(op), [](Value operand) {
    return batchAxisOf(operand).has_value();
  });
}

/// The same along its batch axis, wherever the samples lie on that.
static bool isFill(Value value) {
  auto broadcast = value.getDefiningOp<BroadcastOp>();
  return broadcast && constantValue(broadcast.getInput());
}

namespace {

class BatchTracker {
public:
  explicit BatchTracker(DimAttr dim) : dim(dim), samples(dim) {}

  FailureOr<SmallVector<ReduceOp>> run(func::FuncOp main) {
    Block &body = main.front();
    for (BlockArgument input : body.getArguments()) {
      Shape shape = shapeOf(input);
      if (!holdBatch(shape))
        continue;
      if (shape.front() != samples || holdBatch(shape.drop_front()))
        return emitError(main.getLoc(), "the batch must be axis 0 of input '")
               << inputName(main, input.getArgNumber())
               << "' and no other, but its shape is " << listText(shape);
      setBatchAxis(input, BatchAxis{0, 1, samples, 1});
    }
    track(body);
    return sums;
  }

private:
  bool holdBatch(Extents extents) const {
    llvm::SetVector<DimAttr> dims;
    for (Extent extent : extents)
      extent.collectDims(dims);
    return dims.contains(dim);
  }

  /// Whether the size of the batch says which elements `op` reads.
  bool isPlacedByBatch(Operation *op) const {
    return llvm::TypeSwitch<Operation *, bool>(op)
        .Case([&](SliceOp slice) { return holdBatch(slice.getStarts()); })
        .Case([&](PadOp pad) {
          return holdBatch(joined(pad.getBefore(), pad.getAfter()));
        })
        .Case<ConvOp, ConvTransposeOp, MaxPoolOp, AveragePoolOp>(
            [&](auto window) { return holdBatch(window.getPads()); })
        .Case([&](ChooseOp choose) { return holdBatch(choose.getWhich()); })
        .Case<MapOp, ContractOp, AccumulateOp>(
            [&](auto) { return dimsOf(op).contains(dim); })
        .Default(false);
  }

  void track(Block &block) {
    for (Operation &op : block.without_terminator()) {
      if (readsAny(&op, afterSums))
        afterSums.insert_range(op.getResults());
      llvm::TypeSwitch<Operation *>(&op)
          .Case<MeasureOp, LoopOp, SwitchOp, CustomGradientOp>(
              [&](auto typed) { track(typed); })
          .Case([](RequireOp) {})
          .Default([&](Operation *) {
            if (readsAny(&op, joinedValues))
              markJoined(op.getResults());
            else if (StringRef reason = follow(&op); !reason.empty())
              join(&op, reason);
          });
    }
  }

  static bool readsAny(Operation *op, const DenseSet<Value> &values) {
    return op
        ->walk([&](Operation *inner) {
          return llvm::any_of(operandsOf(inner),
                              [&](Value each) { return values.contains(each); })
                     ? WalkResult::interrupt()
                     : WalkResult::advance();
        })
        .wasInterrupted();
  }

  void markJoined(ValueRange values) {
    for (Value value : values) {
      setBatchAxis(value, std::nullopt);
      guessed.erase(value);
      joinedValues.insert(value);
    }
  }

  void join(Operation *op, StringRef reason) {
    requireWholeBatch(op, reason);
    markJoined(op->getResults());
  }

  /// Gives `to` the kind of `from`.
  void passOn(Value from, Value to) {
    if (joinedValues.contains(from))
      return markJoined(to);
    std::optional<BatchAxis> batch = batchAxisOf(from);
    if (batch)
      decide(from, batch->inner);
    setBatchAxis(to, batch);
  }

  /// Whether `value` can be taken for one of the kind of `model`.
  bool isLike(Value value, Value model) {
    std::optional<BatchAxis> own = batchAxisOf(value),
                             batch = batchAxisOf(model);
    return joinedValues.contains(model) ||
           (!joinedValues.contains(value) && !own == !batch &&
            (!own ||
             (own->axis == batch->axis && decide(value, batch->inner))));
  }

  void track(MeasureOp measure) {
    if (readsAny(measure, afterSums) ||
        holdBatch(measure.getValue().value_or(0)))
      join(measure, "takes a size from the whole batch");
  }

  void track(CustomGradientOp custom) {
    for (auto [value, result] :
         llvm::zip_equal(custom.getValues(), custom.getResults()))
      passOn(value, result);
  }

  void track(SwitchOp branch) {
    for (Region &region : branch.getCases())
      track(region.front());
    for (OpResult result : branch.getResults()) {
      auto yieldedBy = [&](Region &region) {
        return region.front().back().getOperand(result.getResultNumber());
      };
      passOn(yieldedBy(branch.getCases().front()), result);
      if (!llvm::all_of(branch.getCases(), [&](Region &region) {
            return isLike(yieldedBy(region), result);
          }))
        join(branch, "has branches that place the samples differently");
    }
    if (holdBatch(branch.getWhich()))
      join(branch, "branches on the batch size");
  }

  void track(LoopOp loop) {
    Block &body = *loop.getBody();
    for (auto [first, carried] :
         llvm::zip_equal(loop.getInitial(), body.getArguments()))
      passOn(first, carried);
    if (readsAny(loop, afterSums))
      afterSums.insert_range(body.getArguments());
    track(body);
    ValueRange yielded = body.back().getOperands();
    bool isSteady = llvm::all_of(body.getArguments(), [&](BlockArgument each) {
      return isLike(yielded[each.getArgNumber()], each);
    });
    if (!isSteady ||
        holdBatch(joined({loop.getTotal(), loop.getCondition().value_or(0)},
                         joined(loop.getFirsts(), loop.getNexts())))) {
      join(loop, "loops over the samples, or moves them between iterations");
      markJoined(body.getArguments());
      return track(body);
    }
    for (auto [value, result] : llvm::zip_equal(yielded, loop.getResults()))
      if (!loop.isCarried(result.getResultNumber()))
        passOn(value, result);
      else if (joinedValues.contains(
                   body.getArgument(result.getResultNumber())))
        markJoined(result);
  }

  bool isSumOverBatch(Operation *op) const {
    auto reduce = dyn_cast<ReduceOp>(op);
    std::optional<BatchAxis> batch =
        reduce ? batchAxisOf(reduce.getInput()) : std::nullopt;
    return batch && llvm::is_contained(reduce.getAxes(), batch->axis) &&
           isa<func::FuncOp>(op->getParentOp()) &&
           (reduce.getKind() == Reduction::Sum ||
            (reduce.getKind() == Reduction::Mean &&
             reduce.getType().getElementType().isFloat()));
  }

  /// Notes the batch axis of the result, or else says how `op` joins samples.
  StringRef follow(Operation *op) {
    SmallVector<Value> sources = batchedOperands(op);
    if (isSumOverBatch(op)) {
      decide(sources.front(), batchAxisOf(sources.front())->inner);
      sums.push_back(cast<ReduceOp>(op));
      afterSums.insert(op->getResult(0));
      return "";
    }
    Shape shape = shapeOf(op->getResult(0));
    auto holdsBatch = [&](Extent extent) { return holdBatch(extent); };
    int64_t axisCount = llvm::count_if(shape, holdsBatch);
    if (axisCount == 0 && sources.empty())
      return isPlacedByBatch(op) ? "picks elements by the batch size" : "";

    int64_t axis = llvm::find_if(shape, holdsBatch) - shape.begin();
    std::optional<Extent> perSample =
        axisCount == 0 ? std::nullopt : exactQuotient(shape[axis], samples);
    if (!perSample)
      return isa<ReshapeOp>(op)
                 ? "joins or drops samples (if it has a batch size built in, "
                   "write that as -1, or use dlc.from_torch)"
                 : "joins or drops samples";
    if (axisCount > 1 || holdBatch(*perSample))
      return "pairs samples with each other";
    std::optional<Extent> inner = innerExtent(op, sources, axis, *perSample);
    if (!inner || mixesSamples(op, axis) || isPlacedByBatch(op))
      return "depends on a sample's place in the batch";
    note(op->getResult(0), axis, *inner);
    return "";
  }

  void note(Value value, int64_t axis, Extent inner) const {
    Extent outer =
        exactQuotient(shapeOf(value)[axis], samples * inner).value_or(0);
    setBatchAxis(value, BatchAxis{axis, outer, samples, inner});
  }

  /// Fixes the guess for `value` and for what it is made of. False if it was
  /// fixed otherwise.
  bool decide(Value value, Extent inner) {
    for (SmallVector<Value> work{value}; !work.empty();) {
      Value next = work.pop_back_val();
      BatchAxis batch = batchAxisOf(next).value_or(BatchAxis{});
      if (guessed.erase(next)) {
        note(next, batch.axis, inner);
        work.append(batchedOperands(next.getDefiningOp()));
      } else if (batch.inner != inner && !isFill(next)) {
        return false;
      }
    }
    return true;
  }

  /// A reshape keeps the number of times that the samples follow each other in
  /// memory. Its elements need not be proven as many as its input's.
  std::optional<Extent> innerAfterReshape(Value input, const Shape &shape,
                                          int64_t axis, Extent perSample) {
    BatchAxis batch = batchAxisOf(input).value_or(BatchAxis{});
    Extent rounds =
        product(shapeOf(input).take_front(batch.axis)) * batch.outer;
    std::optional<Extent> outer =
        exactQuotient(rounds, product(shape.take_front(axis)));
    if (!decide(input, batch.inner) || !outer)
      return std::nullopt;
    return exactQuotient(perSample, *outer);
  }

  std::optional<Extent> innerExtent(Operation *op, ArrayRef<Value> sources,
                                    int64_t axis, Extent perSample) {
    Shape shape = shapeOf(op->getResult(0));
    if (isa<ReshapeOp>(op) && !sources.empty())
      return innerAfterReshape(sources.front(), shape, axis, perSample);
    std::optional<Extent> inner;
    for (Value source : sources) {
      BatchAxis batch = batchAxisOf(source).value_or(BatchAxis{});
      if (batch.extent() != shape[axis])
        return std::nullopt;
      if (!guessed.contains(source) && !(inner && isFill(source)))
        inner = batch.inner;
    }
    if (!inner) {
      guessed.insert(op->getResult(0));
      return perSample;
    }
    auto agrees = [&](Value source) { return decide(source, *inner); };
    return llvm::all_of(sources, agrees) ? inner : std::nullopt;
  }

  DimAttr dim;
  Extent samples;
  /// Values that come from no input, such as a dropout mask. Where the batch
  /// lies within their axis shows only when they meet one that does.
  DenseSet<Value> guessed;
  /// Values that follow from an op that joins samples, and from a sum over
  /// them.
  DenseSet<Value> joinedValues, afterSums;
  SmallVector<ReduceOp> sums;
};

} // namespace

FailureOr<SmallVector<ReduceOp>> dlc::trackBatch(func::FuncOp main,
                                                 DimAttr dim) {
  return BatchTracker(dim).run(main);
}
