#include "Batch.h"
#include "Entry.h"
#include "Probe.h"

#include "../FoldConstants.h"

#include "dlc/Dialect/Program.h"
#include "dlc/Dialect/SortOps.h"
#include "dlc/Transforms/Passes.h"
#include "llvm/ADT/TypeSwitch.h"

namespace dlc {
#define GEN_PASS_DEF_BINDBATCHPASS
#include "dlc/Transforms/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;

/// Whether `op` makes one sample's result from another's values or position.
static bool mixesSamples(Operation *op, int64_t axis) {
  auto isAlongBatch = [&](auto typed) {
    return typed.getAxisAttr().getInt() == axis;
  };
  return llvm::TypeSwitch<Operation *, bool>(op)
      .Case<SoftmaxOp, LogSoftmaxOp, ConcatOp, IotaOp, PrefixOp>(isAlongBatch)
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
            BatchNormTrainingOp, ScatterRowsOp, SuppressOp>(
          [&](auto) { return axis != 0; })
      // Their loops say nothing of samples.
      .Case<MapOp, ContractOp, AccumulateOp, ConstantOp>(
          [](auto) { return true; })
      .Default(false);
}

static SmallVector<Value> batchedOperands(Operation *op) {
  return llvm::filter_to_vector(op->getOperands(), [](Value operand) {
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

  LogicalResult run(func::FuncOp main) {
    Block &body = main.front();
    for (BlockArgument input : body.getArguments()) {
      Shape shape = shapeOf(input);
      if (!holdBatch(shape))
        continue;
      if (shape.front() != samples || holdBatch(shape.drop_front()))
        return emitError(main.getLoc(), "the batch must be axis 0 of input '")
               << inputName(main, input.getArgNumber())
               << "' and no other, but its shape is " << listText(shape);
      setBatchAxis(input, {0, 1, samples, 1});
    }
    for (Operation &op : body.without_terminator())
      if (failed(track(&op)))
        return failure();
    for (RandomOp random : llvm::to_vector(body.getOps<RandomOp>()))
      drawPerSample(random);
    countWholeBatch(main);
    return success();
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

  LogicalResult track(Operation *op) {
    SmallVector<Value> sources = batchedOperands(op);
    Shape shape = shapeOf(op->getResult(0));
    auto holdsBatch = [&](Extent extent) { return holdBatch(extent); };
    int64_t axisCount = llvm::count_if(shape, holdsBatch);
    if (axisCount == 0 && sources.empty())
      return isPlacedByBatch(op)
                 ? refuseLostBatch(op, "picks elements by the batch size")
                 : success();

    int64_t axis = llvm::find_if(shape, holdsBatch) - shape.begin();
    std::optional<Extent> perSample =
        axisCount == 0 ? std::nullopt : exactQuotient(shape[axis], samples);
    if (!perSample)
      return refuseLostBatch(
          op, isa<ReshapeOp>(op)
                  ? "joins or drops samples (if it has a batch size built in, "
                    "write that as -1, or use dlc.from_torch)"
                  : "joins or drops samples");
    if (axisCount > 1 || holdBatch(*perSample))
      return refuseLostBatch(op, "pairs samples with each other");
    std::optional<Extent> inner = innerExtent(op, sources, axis, *perSample);
    if (!inner || mixesSamples(op, axis) || isPlacedByBatch(op))
      return refuseLostBatch(op, "depends on a sample's place in the batch");
    note(op->getResult(0), axis, *inner);
    return success();
  }

  void note(Value value, int64_t axis, Extent inner) const {
    Extent outer =
        exactQuotient(shapeOf(value)[axis], samples * inner).value_or(0);
    setBatchAxis(value, {axis, outer, samples, inner});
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

  /// Draws with the samples outermost, so that each has positions of its own.
  void drawPerSample(RandomOp random) const {
    std::optional<BatchAxis> batch = batchAxisOf(random);
    random.setPerSample(batch.has_value());
    if (!batch || (batch->axis == 0 && batch->extent() == samples))
      return;
    RankedTensorType type = random.getType();
    Shape shape = shapeOf(type);
    Extent before = product(shape.take_front(batch->axis)) * batch->outer;
    Extent after = batch->inner * product(shape.drop_front(batch->axis + 1));
    Emitter builder(random.getLoc(), random);
    Value drawn = builder.clone(*random)->getResult(0);
    drawn.setType(withShape(type, {samples, before, after}));
    setBatchAxis(drawn, {0, 1, samples, 1});
    Value moved = TransposeOp::create(builder, drawn, Ints{1, 0, 2});
    setBatchAxis(moved, {1, 1, samples, 1});
    Value result = ReshapeOp::create(builder, type, moved);
    setBatchAxis(result, *batch);
    random.replaceAllUsesWith(result);
    random.erase();
  }

  /// As a number, the batch size is that of the whole batch, however few of its
  /// samples are at hand. So it is in what the model requires.
  void countWholeBatch(func::FuncOp main) const {
    auto toWhole = [&](Extent extent) {
      return extent.substitute([&](DimAttr each) {
        return each == dim ? wholeBatchDim(main.getContext()) : each;
      });
    };
    for (ExtentOp number : main.getOps<ExtentOp>())
      number.setValue(toWhole(number.getValue()));
    Requirements requirements(main);
    if (requirements.list().empty())
      return;
    auto ofWhole = [&](RequirementAttr each) -> Attribute {
      return RequirementAttr::get(main.getContext(), toWhole(each.getValue()),
                                  each.getMessage());
    };
    main->setAttr(
        DlcDialect::kRequiresAttr,
        ArrayAttr::get(main.getContext(),
                       llvm::map_to_vector(requirements.list(), ofWhole)));
  }

  DimAttr dim;
  Extent samples;
  /// Values that come from no input, such as a dropout mask. Where the batch
  /// lies within their axis shows only when they meet one that does.
  DenseSet<Value> guessed;
};

struct BindBatch : dlc::impl::BindBatchPassBase<BindBatch> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp main = entryOf(getOperation());
    if (!main || failed(bind(main)))
      signalPassFailure();
  }

  LogicalResult bind(func::FuncOp main) {
    if (probe < 2 || size < 0 || size > kMaxElements)
      return emitError(main.getLoc(), "the probe must be 2 or more, and the "
                                      "batch size between 1 and 2^40");
    eraseUnusedOps(main.front());
    DimAttr batch = dim.empty() ? replaceProbe(main, probe) : findDim(main);
    if (!batch || failed(BatchTracker(batch).run(main)))
      return failure();
    if (size != 0 || dim.empty()) {
      int64_t samples = std::max<int64_t>(size, 1);
      if (samples < batch.getLowest() || samples > batch.getHighest())
        return emitError(main.getLoc(), "a batch of ")
               << samples << " is outside the range of '" << dim << "'";
      if (failed(replaceDim(main, batch, samples)))
        return failure();
    }
    updateSizeInputs(main);
    return success();
  }

  DimAttr findDim(func::FuncOp main) const {
    for (DimAttr each : inputDims(main))
      if (each.getName() == dim)
        return each;
    emitError(main.getLoc(), "no input has the dimension '") << dim << "'";
    return nullptr;
  }
};

} // namespace
