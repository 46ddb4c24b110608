#include "Batch.h"
#include "Entry.h"

#include "../FoldConstants.h"

#include "dlc/Transforms/Passes.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

namespace dlc {
#define GEN_PASS_DEF_BINDBATCHPASS
#include "dlc/Transforms/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;

static LogicalResult refuse(Operation *op, const Twine &reason) {
  return emitError(op->getLoc())
         << "the batch axis is lost at " << op->getName() << ", which "
         << reason
         << ". Training needs every sample computed on its own, with the batch "
            "as axis 0 of the inputs and the output: rewrite this node so that "
            "it leaves that axis whole";
}

/// Whether `op` makes one sample's result from another's values or position.
static bool mixesSamples(Operation *op, int64_t axis) {
  auto isAlongBatch = [&](auto typed) {
    return typed.getAxisAttr().getInt() == axis;
  };
  return llvm::TypeSwitch<Operation *, bool>(op)
      .Case<SoftmaxOp, LogSoftmaxOp, ConcatOp, IotaOp>(isAlongBatch)
      .Case([&](GatherOp gather) {
        std::optional<BatchAxis> table = batchAxisOf(gather.getInput());
        return table && isAlongBatch(gather);
      })
      .Case([&](SliceOp slice) { return slice.getSteps()[axis] != 1; })
      .Case([&](PadOp pad) { return pad.getBefore()[axis] != 0; })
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
            BatchNormTrainingOp, ScatterRowsOp>([&](auto) { return axis != 0; })
      // Their loops say nothing of samples.
      .Case<MapOp, ContractOp, AccumulateOp>([](auto) { return true; })
      .Case([](ConstantOp constant) {
        return !isa<SplatElementsAttr>(constant.getValue());
      })
      .Default(false);
}

static SmallVector<Value> batchedOperands(Operation *op) {
  return llvm::filter_to_vector(op->getOperands(), [](Value operand) {
    return batchAxisOf(operand).has_value();
  });
}

namespace {

class BatchBinder {
public:
  BatchBinder(int64_t probe, int64_t size) : probe(probe), size(size) {}

  LogicalResult run(func::FuncOp main) {
    Block &body = main.front();
    eraseUnusedOps(body);
    for (BlockArgument input : body.getArguments())
      if (ArrayRef<int64_t> shape = shapeOf(input);
          !shape.empty() && shape.front() == probe)
        setBatchAxis(input, {0, 1, probe, 1});
    for (Operation &op : body.without_terminator())
      if (failed(track(&op)))
        return failure();
    for (RandomOp random : llvm::to_vector(body.getOps<RandomOp>()))
      drawPerSample(random);

    for (BlockArgument input : body.getArguments())
      resize(input);
    for (Operation &op : body.without_terminator())
      resize(op.getResult(0));
    updateSignature(main);
    return success();
  }

private:
  /// Splitting the batch would change such a number.
  bool holdsBatchSize(Operation *op) const {
    auto value =
        dyn_cast_if_present<SplatElementsAttr>(constantValue(op->getResult(0)));
    if (!value)
      return false;
    double number = value.getElementType().isFloat()
                        ? value.getSplatValue<APFloat>().convertToDouble()
                        : value.getSplatValue<APInt>().signedRoundToDouble();
    return number > 0 && number < 0x1p32 &&
           std::fmod(number, static_cast<double>(probe)) == 0;
  }

  LogicalResult track(Operation *op) {
    if (holdsBatchSize(op))
      return refuse(op, "holds the batch size as a number");
    SmallVector<Value> sources = batchedOperands(op);
    ArrayRef<int64_t> shape = shapeOf(op->getResult(0));
    auto holdsBatch = [&](int64_t n) { return n != 0 && n % probe == 0; };
    int64_t axisCount = llvm::count_if(shape, holdsBatch);
    if (axisCount == 0 && sources.empty())
      return success();
    if (axisCount != 1)
      return refuse(op, axisCount == 0 ? "joins or drops samples"
                                       : "pairs samples with each other");

    int64_t axis = llvm::find_if(shape, holdsBatch) - shape.begin();
    std::optional<int64_t> inner = innerExtent(op, sources, axis);
    if (!inner || mixesSamples(op, axis))
      return refuse(op, "depends on a sample's place in the batch");
    setBatchAxis(op->getResult(0),
                 {axis, shape[axis] / probe / *inner, probe, *inner});
    return success();
  }

  /// Fixes the guess for `value` and for what it is made of. False if it was
  /// fixed otherwise.
  bool decide(Value value, int64_t inner) {
    for (SmallVector<Value> work{value}; !work.empty();) {
      Value next = work.pop_back_val();
      BatchAxis batch = batchAxisOf(next).value_or(BatchAxis{});
      if (guessed.erase(next)) {
        setBatchAxis(
            next, {batch.axis, batch.extent() / probe / inner, probe, inner});
        work.append(batchedOperands(next.getDefiningOp()));
      } else if (batch.inner != inner && !constantValue(next)) {
        return false;
      }
    }
    return true;
  }

  /// A reshape keeps the distance between samples in memory.
  std::optional<int64_t> innerAfterReshape(Value input, ArrayRef<int64_t> shape,
                                           int64_t axis) {
    BatchAxis batch = batchAxisOf(input).value_or(BatchAxis{});
    int64_t distance =
        batch.inner * rowMajorStrides(shapeOf(input))[batch.axis];
    int64_t stride = rowMajorStrides(shape)[axis];
    if (!decide(input, batch.inner) || distance == 0 || stride == 0 ||
        distance % stride != 0 ||
        shape[axis] / probe % (distance / stride) != 0)
      return std::nullopt;
    return distance / stride;
  }

  std::optional<int64_t> innerExtent(Operation *op, ArrayRef<Value> sources,
                                     int64_t axis) {
    ArrayRef<int64_t> shape = shapeOf(op->getResult(0));
    if (isa<ReshapeOp>(op) && !sources.empty())
      return innerAfterReshape(sources.front(), shape, axis);
    std::optional<int64_t> inner;
    for (Value source : sources) {
      BatchAxis batch = batchAxisOf(source).value_or(BatchAxis{});
      if (batch.extent() != shape[axis])
        return std::nullopt;
      if (!guessed.contains(source) && !(inner && constantValue(source)))
        inner = batch.inner;
    }
    if (!inner) {
      guessed.insert(op->getResult(0));
      return shape[axis] / probe;
    }
    auto agrees = [&](Value source) { return decide(source, *inner); };
    return llvm::all_of(sources, agrees) ? inner : std::nullopt;
  }

  /// Draws with the samples outermost, so that each has positions of its own.
  void drawPerSample(RandomOp random) const {
    std::optional<BatchAxis> batch = batchAxisOf(random);
    random.setPerSample(batch.has_value());
    if (!batch || (batch->axis == 0 && batch->extent() == probe))
      return;
    RankedTensorType type = random.getType();
    int64_t after =
        batch->inner * rowMajorStrides(type.getShape())[batch->axis];
    int64_t before =
        type.getNumElements() / probe / std::max<int64_t>(after, 1);
    Emitter builder(random.getLoc(), random);
    Value drawn = builder.clone(*random)->getResult(0);
    drawn.setType(type.clone({probe, before, after}));
    setBatchAxis(drawn, {0, 1, probe, 1});
    Value moved =
        TransposeOp::create(builder, drawn, ArrayRef<int64_t>{1, 0, 2});
    setBatchAxis(moved, {1, 1, probe, 1});
    Value result = ReshapeOp::create(builder, type, moved);
    setBatchAxis(result, *batch);
    random.replaceAllUsesWith(result);
    random.erase();
  }

  void resize(Value value) const {
    std::optional<BatchAxis> batch = batchAxisOf(value);
    if (!batch)
      return;
    batch->samples = size;
    setBatchAxis(value, *batch);
    SmallVector<int64_t> shape(shapeOf(value));
    shape[batch->axis] = batch->extent();
    RankedTensorType type = tensorType(value).clone(shape);
    value.setType(type);
    if (auto slice = value.getDefiningOp<SliceOp>())
      slice.setSizes(shape);
    if (auto constant = value.getDefiningOp<ConstantOp>())
      constant.setValueAttr(
          cast<SplatElementsAttr>(constant.getValue()).resizeSplat(type));
  }

  int64_t probe, size;
  /// Values that come from no input, such as a dropout mask. Where the batch
  /// lies within their axis shows only when they meet one that does.
  DenseSet<Value> guessed;
};

struct BindBatch : dlc::impl::BindBatchPassBase<BindBatch> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp main = entryOf(getOperation());
    if (!main)
      return signalPassFailure();
    if (probe < 2 || size < 1 || size > kMaxElements) {
      emitError(main.getLoc(), "the probe must be 2 or more, and the batch "
                               "size between 1 and 2^40");
      return signalPassFailure();
    }
    if (failed(BatchBinder(probe, size).run(main)))
      signalPassFailure();
  }
};

} // namespace
