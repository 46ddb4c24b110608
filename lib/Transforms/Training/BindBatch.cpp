#include "BatchTracker.h"
#include "Entry.h"
#include "Probe.h"

#include "dlc/Dialect/Program.h"
#include "dlc/Transforms/Passes.h"

namespace dlc {
#define GEN_PASS_DEF_BINDBATCHPASS
#include "dlc/Transforms/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;

template <typename Op> static SmallVector<Op> opsOf(func::FuncOp main) {
  SmallVector<Op> ops;
  main.walk([&](Op op) { ops.push_back(op); });
  return ops;
}

/// Draws with the samples outermost, so that each has positions of its own.
static void drawPerSample(RandomOp random) {
  std::optional<BatchAxis> batch = batchAxisOf(random);
  random.setPerSample(batch.has_value());
  if (!batch || (batch->axis == 0 && batch->extent() == batch->samples))
    return;
  RankedTensorType type = random.getType();
  Shape shape = shapeOf(type);
  Extent samples = batch->samples;
  Extent before = product(shape.take_front(batch->axis)) * batch->outer;
  Extent after = batch->inner * product(shape.drop_front(batch->axis + 1));
  Emitter builder(random.getLoc(), random);
  Value drawn = builder.clone(*random)->getResult(0);
  drawn.setType(withShape(type, {samples, before, after}));
  setBatchAxis(drawn, BatchAxis{0, 1, samples, 1});
  Value moved = TransposeOp::create(builder, drawn, Ints{1, 0, 2});
  setBatchAxis(moved, BatchAxis{1, 1, samples, 1});
  Value result = ReshapeOp::create(builder, type, moved);
  setBatchAxis(result, batch);
  random.replaceAllUsesWith(result);
  random.erase();
}

/// A position along the batch axis is the one in the whole batch.
static void countFromFirstSample(IotaOp iota) {
  std::optional<BatchAxis> batch = batchAxisOf(iota);
  if (!batch || batch->axis != iota.getAxisAttr().getInt())
    return;
  TensorBuilder builder(iota.getLoc(), iota);
  Tensor first = builder.make<RunArgumentOp>(withShape(iota.getType(), {}),
                                             RunArgument::FirstSample);
  Extent round = batch->samples * batch->inner;
  // As a number, `round` will count the whole batch.
  Tensor places = builder.iota(batch->outer, 1) * round + builder.iota(round) +
                  first * batch->inner;
  Value result = places.along(batch->axis, iota.getType().getRank())
                     .broadcast(shapeOf(iota));
  setBatchAxis(result, batch);
  iota.replaceAllUsesWith(result);
  iota.erase();
}

/// Sums within each sample first, so that only the last sum sees the batch.
static void sumBySample(ReduceOp reduce) {
  TensorBuilder builder(reduce.getLoc(), reduce);
  Tensor terms = builder.tensor(reduce.getInput());
  BatchAxis batch = batchAxisOf(terms).value_or(BatchAxis{});
  Extent count = 1;
  IntList others;
  for (int64_t axis : reduce.getAxes()) {
    count *= terms.dim(axis);
    if (axis != batch.axis)
      others.push_back(axis);
  }
  if (!others.empty())
    setBatchAxis(terms = terms.sum(others), batch);
  Tensor total = totalOverBatch(terms, batch).reshape(shapeOf(reduce));
  reduce.replaceAllUsesWith(
      Value(reduce.getKind() == Reduction::Mean ? total / count : total));
  reduce.erase();
}

/// As a number, the batch size is that of the whole batch, however few of its
/// samples are at hand. So it is in what the model requires.
static void countWholeBatch(func::FuncOp main, DimAttr dim) {
  auto toWhole = [&](Extent extent) {
    return extent.substitute([&](DimAttr each) {
      return each == dim ? wholeBatchDim(main.getContext()) : each;
    });
  };
  for (ExtentOp number : opsOf<ExtentOp>(main))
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

static LogicalResult followBatch(func::FuncOp main, DimAttr dim) {
  FailureOr<SmallVector<ReduceOp>> sums = trackBatch(main, dim);
  if (failed(sums))
    return failure();
  llvm::for_each(*sums, sumBySample);
  llvm::for_each(opsOf<RandomOp>(main), drawPerSample);
  llvm::for_each(opsOf<IotaOp>(main), countFromFirstSample);
  countWholeBatch(main, dim);
  return success();
}

namespace {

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
    if (!batch || failed(followBatch(main, batch)))
      return failure();
    // The probe's multiples are only right where the samples stay apart.
    if (StringRef reason = wholeBatchReason(main);
        dim.empty() && !reason.empty())
      return emitError(main.getLoc(), "the batch axis is lost, since ")
             << reason;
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
