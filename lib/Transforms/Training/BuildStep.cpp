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
  RankedTensorType type = prediction.type();
  if (loss == Loss::SquaredError) {
    Tensor error = prediction - addInput(main, "labels", type);
    return error * error;
  }
  Emitter &builder = *prediction.builder;
  Tensor surprise =
      -prediction.with(LogSoftmaxOp::create(builder, prediction.value, 1));
  if (loss == Loss::SoftCrossEntropy)
    return surprise * addInput(main, "labels", type);

  SmallVector<int64_t> shape(type.getShape());
  shape.erase(shape.begin() + 1);
  RankedTensorType labelType = type.clone(shape, builder.getI64Type());
  shape.insert(shape.begin() + 1, 1);
  Tensor labels =
      prediction.with(addInput(main, "labels", labelType)).reshaped(shape);
  Value classes = IotaOp::create(builder, labelType.clone(type.getShape()), 1);
  return surprise.where(labels.is(Comparison::Eq, classes), 0);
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

  Emitter builder(NameLoc::get(StringAttr::get(main.getContext(), "loss")),
                  body.getTerminator());
  Tensor prediction{&builder, outputsOf(main).front().value};
  Tensor terms = lossTerms(main, prediction, options.loss);
  Tensor count = terms.with(addInput(main, "count", terms.with(0).type()));
  Value sum = sumOverBatch(builder, terms.sumFrom(1).value,
                           {0, 1, terms.shape()[0], 1}, options.sampleGroup);
  body.getTerminator()->setOperand(
      0, (terms.with(sum).reshaped({}) / count).value);

  std::optional<SmallVector<Value>> gradients = differentiate(
      body, terms.value, (1 / count).broadcast(terms.shape()).value, sources,
      {options.sampleGroup, options.statisticsGroup, options.wholeBatch});
  if (!gradients)
    return failure();
  SmallVector<Parameter, 0> parameters;
  for (auto [source, gradient] : llvm::zip_equal(sources, *gradients))
    if (gradient)
      parameters.push_back(
          {inputName(main, cast<BlockArgument>(source).getArgNumber()),
           terms.with(source), terms.with(gradient)});
  if (parameters.empty())
    return emitError(main.getLoc(), "the loss depends on no trained parameter");

  SmallVector<NamedValue> outputs = outputsOf(main);
  outputs.front().name = "loss";
  builder.setLoc(NameLoc::get(builder.getStringAttr("optimizer")));
  outputs.append(updateParameters(builder, main, parameters, options));
  setOutputs(main, outputs);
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
                                         .clipNorm = clipNorm})))
      signalPassFailure();
  }
};
} // namespace
