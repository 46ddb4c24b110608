#include "Autodiff.h"
#include "Loss.h"
#include "Optimizer.h"

#include "dlc/Dialect/Program.h"

namespace dlc {
#define GEN_PASS_DEF_BUILDSTEPPASS
#include "dlc/Transforms/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;

static std::optional<Extent> samplesAtHand(func::FuncOp main) {
  for (Value input : main.getArguments())
    if (std::optional<BatchAxis> batch = batchAxisOf(input))
      return batch->samples;
  return std::nullopt;
}

static LogicalResult checkOptions(func::FuncOp main, ValueRange trained,
                                  const BuildStepPassOptions &options) {
  if (main.getNumResults() == 0)
    return emitError(main.getLoc(), "the model has no output to train");
  if (options.sampleGroup < 1)
    return emitError(main.getLoc(), "sample-group must be 1 or more");
  if (!llvm::all_of(trained,
                    [](Value each) { return areFixed(shapeOf(each)); }))
    return emitError(main.getLoc(), "a trained input needs a fixed shape");
  if ((!options.groups.empty() && options.groups.size() != trained.size()) ||
      llvm::any_of(options.groups, [&](unsigned group) {
        return group > options.weightDecays.size();
      }))
    return emitError(main.getLoc(),
                     "each trained input needs a group, and each "
                     "group from 1 on a weight decay");
  return success();
}

/// The step is counted in the state, so that both change together or not at
/// all.
static void updateInPlace(func::FuncOp main, TensorBuilder &builder,
                          SmallVector<NamedValue> &outputs) {
  Value steps = addInput(main, "steps", tensorOf({}, builder.getI64Type()));
  outputs.push_back({"new.steps", builder.tensor(steps) + 1});
  for (NamedValue &output : outputs)
    if (StringRef input = output.name; input.consume_front("new."))
      output.updates = builder.getStringAttr(input);
}

static LogicalResult buildStep(func::FuncOp main,
                               const BuildStepPassOptions &options) {
  SmallVector<Value> sources;
  for (BlockArgument input : main.getArguments())
    if (StringRef(inputName(main, input.getArgNumber()))
            .starts_with("trained."))
      sources.push_back(input);
  if (failed(checkOptions(main, sources, options)))
    return failure();
  std::optional<Extent> samples = samplesAtHand(main);
  if (!samples)
    return emitError(main.getLoc(), "no input has the batch as its axis 0");
  Block &body = main.front();
  for (auto norm : body.getOps<BatchNormTrainingOp>())
    norm.setUnbiased(options.unbiased);

  DimAttr whole = wholeBatchDim(main.getContext());
  Extent wholeBatch =
      options.wholeBatch < 0 ? Extent(whole) : options.wholeBatch;
  Extent allSamples = wholeBatch == 0 ? *samples : wholeBatch;
  if (failed(replaceDim(main, whole, allSamples)))
    return failure();

  TensorBuilder builder(
      NameLoc::get(StringAttr::get(main.getContext(), "loss")),
      body.getTerminator());
  Tensor prediction = builder.tensor(outputsOf(main).front().value);
  Shape ofOneSample = options.loss == Loss::Given || prediction.rank() == 0
                          ? Shape()
                          : prediction.shape().drop_front();
  std::optional<MeanLoss> loss =
      addLoss(main, prediction, *samples, allSamples, options);
  if (!loss)
    return failure();
  body.getTerminator()->setOperand(0, loss->mean);

  std::optional<SmallVector<Value>> gradients =
      differentiate(body, loss->terms, loss->seed, sources,
                    {options.sampleGroup, options.statisticsGroup, wholeBatch});
  if (!gradients)
    return failure();
  SmallVector<Parameter, 0> parameters;
  for (auto [number, source, gradient] : llvm::enumerate(sources, *gradients))
    if (gradient)
      parameters.push_back(
          {inputName(main, cast<BlockArgument>(source).getArgNumber()),
           builder.tensor(source), builder.tensor(gradient),
           options.groups.empty() ? 0 : options.groups[number]});
  if (parameters.empty())
    return emitError(main.getLoc(), "the loss depends on no trained parameter");

  builder.setLoc(NameLoc::get(builder.getStringAttr("optimizer")));
  SmallVector<NamedValue> updated =
      updateParameters(builder, main, parameters, options);
  for (Block *block : tensorBlocks(main))
    dropCustomGradients(*block);
  orderTotals(body, options.sampleGroup);

  SmallVector<NamedValue> outputs = outputsOf(main);
  outputs.front().name = "loss";
  if (options.describe)
    outputs.push_back({"prediction", loss->mean.scalar(0).broadcast(
                                         joined(ofOneSample, {0}))});
  outputs.append(updated);
  if (options.inPlace)
    updateInPlace(main, builder, outputs);
  setOutputs(main, outputs);
  updateSizeInputs(main);
  return success();
}

namespace {
struct BuildStep : dlc::impl::BuildStepPassBase<BuildStep> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp main = entryOf(getOperation());
    if (!main ||
        failed(buildStep(main, {.loss = loss,
                                .labelSmoothing = labelSmoothing,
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
                                .groups = llvm::to_vector(groups),
                                .weightDecays = llvm::to_vector(weightDecays),
                                .inPlace = inPlace,
                                .clipNorm = clipNorm,
                                .describe = describe})))
      signalPassFailure();
  }
};
} // namespace
