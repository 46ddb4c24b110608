#include "Autodiff.h"
#include "Optimizer.h"

namespace dlc {
#define GEN_PASS_DEF_BUILDSTEPPASS
#include "dlc/Transforms/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;

/// The terms of the loss, in the prediction's shape. Adds the `labels` input.
static Tensor lossTerms(func::FuncOp main, Tensor prediction, Loss loss) {
  TensorBuilder &builder = prediction.builder();
  auto labelsOf = [&](Type type) {
    return builder.tensor(addInput(main, "labels", type));
  };
  if (loss == Loss::SquaredError) {
    Tensor error = prediction - labelsOf(prediction.type());
    return error * error;
  }
  Tensor surprise =
      -builder.tensor(LogSoftmaxOp::create(builder, prediction, 1));
  if (loss == Loss::SoftCrossEntropy)
    return surprise * labelsOf(prediction.type());

  Shape shape = prediction.shape();
  shape.erase(shape.begin() + 1);
  Tensor labels = labelsOf(tensorOf(shape, builder.getI64Type())).unsqueeze(1);
  Tensor classes = builder.tensor(IotaOp::create(
      builder, withElement(prediction.type(), labels.element()), 1));
  return where(equal(labels, classes), surprise, 0);
}

static LogicalResult checkPrediction(func::FuncOp main, Loss loss) {
  if (main.getNumResults() == 0)
    return emitError(main.getLoc(), "the model has no output to train");
  Value prediction = outputsOf(main).front().value;
  std::optional<BatchAxis> batch = batchAxisOf(prediction);
  RankedTensorType type = tensorType(prediction);
  if (!batch || batch->axis != 0 || batch->extent() != batch->samples)
    return emitError(prediction.getLoc(),
                     "the batch must be axis 0 of the model's first output; "
                     "transpose or reshape it so");
  if (!type.getElementType().isF32() && !type.getElementType().isF64())
    return emitError(prediction.getLoc(), "a loss needs f32 or f64, not ")
           << type.getElementType();
  if (loss != Loss::SquaredError && type.getRank() < 2)
    return emitError(prediction.getLoc(),
                     "cross-entropy needs the classes on axis 1, but the "
                     "model's first output is a ")
           << type;
  return success();
}

static LogicalResult buildStep(func::FuncOp main,
                               const BuildStepPassOptions &options) {
  if (failed(checkPrediction(main, options.loss)))
    return failure();
  if (options.sampleGroup < 1)
    return emitError(main.getLoc(), "sample-group must be 1 or more");
  Block &body = main.front();
  for (auto norm : body.getOps<BatchNormTrainingOp>())
    norm.setUnbiased(options.unbiased);
  SmallVector<Value> sources;
  for (BlockArgument input : main.getArguments())
    if (StringRef(inputName(main, input.getArgNumber()))
            .starts_with("trained."))
      sources.push_back(input);
  if (!llvm::all_of(sources,
                    [](Value each) { return areFixed(shapeOf(each)); }))
    return emitError(main.getLoc(), "a trained input needs a fixed shape");

  DimAttr whole = wholeBatchDim(main.getContext());
  Extent wholeBatch =
      options.wholeBatch < 0 ? Extent(whole) : options.wholeBatch;
  Extent samples = shapeOf(outputsOf(main).front().value).front();
  if (failed(replaceDim(main, whole, wholeBatch == 0 ? samples : wholeBatch)))
    return failure();

  TensorBuilder builder(
      NameLoc::get(StringAttr::get(main.getContext(), "loss")),
      body.getTerminator());
  Tensor prediction = builder.tensor(outputsOf(main).front().value);
  Tensor terms = lossTerms(main, prediction, options.loss);
  Tensor count =
      builder.tensor(addInput(main, "count", withShape(terms.type(), {})));
  Tensor sum = sumOverBatch(terms.sum(axesBetween(1, terms.rank())),
                            {0, 1, samples, 1}, options.sampleGroup);
  body.getTerminator()->setOperand(0, sum.reshape({}) / count);

  std::optional<SmallVector<Value>> gradients =
      differentiate(body, terms, (1 / count).broadcast(terms.shape()), sources,
                    {options.sampleGroup, options.statisticsGroup, wholeBatch});
  if (!gradients)
    return failure();
  SmallVector<Parameter, 0> parameters;
  for (auto [source, gradient] : llvm::zip_equal(sources, *gradients))
    if (gradient)
      parameters.push_back(
          {inputName(main, cast<BlockArgument>(source).getArgNumber()),
           builder.tensor(source), builder.tensor(gradient)});
  if (parameters.empty())
    return emitError(main.getLoc(), "the loss depends on no trained parameter");

  SmallVector<NamedValue> outputs = outputsOf(main);
  outputs.front().name = "loss";
  if (options.describe)
    outputs.push_back({"prediction", count.scalar(0).broadcast(joined(
                                         terms.shape().drop_front(), {0}))});
  builder.setLoc(NameLoc::get(builder.getStringAttr("optimizer")));
  outputs.append(updateParameters(builder, main, parameters, options));
  setOutputs(main, outputs);
  updateSizeInputs(main);
  return success();
}

namespace {
struct BuildStep : dlc::impl::BuildStepPassBase<BuildStep> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp main = entryOf(getOperation());
    if (!main || failed(buildStep(main, {.loss = loss,
                                         .sampleGroup = sampleGroup,
                                         .statisticsGroup = statisticsGroup,
                                         .wholeBatch = wholeBatch,
                                         .unbiased = unbiased,
                                         .adamw = adamw,
                                         .momentum = momentum,
                                         .secondMomentum = secondMomentum,
                                         .epsilon = epsilon,
                                         .nesterov = nesterov,
                                         .weightDecay = weightDecay,
                                         .clipNorm = clipNorm,
                                         .describe = describe})))
      signalPassFailure();
  }
};
} // namespace
