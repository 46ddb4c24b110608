#include "Loss.h"

#include "Batch.h"

using namespace mlir;
using namespace dlc;

/// `log(1 + exp(x))`. Unlike `max` and `abs`, this has its slope at 0 too.
static Tensor softplus(Tensor x) {
  return where(x > 0, x, 0) + log1p(exp(where(x > 0, -x, x)));
}

/// The terms of the loss, in the prediction's shape. Adds the `labels` input.
static Tensor lossTerms(func::FuncOp main, Tensor prediction, Loss loss,
                        double smoothing) {
  TensorBuilder &builder = prediction.builder();
  auto labelsOf = [&](Type type) {
    return builder.tensor(addInput(main, "labels", type));
  };
  auto smoothed = [&](Tensor labels, Extent classes) {
    return smoothing == 0
               ? labels
               : labels * (1 - smoothing) + smoothing / labels.scalar(classes);
  };
  if (loss == Loss::SquaredError) {
    Tensor error = prediction - labelsOf(prediction.type());
    return error * error;
  }
  if (loss == Loss::BinaryCrossEntropy) {
    Tensor labels = smoothed(labelsOf(prediction.type()), 2);
    return labels * softplus(-prediction) + (1 - labels) * softplus(prediction);
  }
  Tensor surprise =
      -builder.tensor(LogSoftmaxOp::create(builder, prediction, 1));
  if (loss == Loss::SoftCrossEntropy)
    return surprise * smoothed(labelsOf(prediction.type()), prediction.dim(1));

  Shape shape = prediction.shape();
  shape.erase(shape.begin() + 1);
  Tensor labels = labelsOf(tensorOf(shape, builder.getI64Type())).unsqueeze(1);
  Tensor classes = builder.tensor(IotaOp::create(
      builder, withElement(prediction.type(), labels.element()), 1));
  Tensor isRight = equal(labels, classes);
  if (smoothing == 0)
    return where(isRight, surprise, 0);
  return where(labels >= 0,
               surprise *
                   smoothed(isRight.to(surprise.element()), prediction.dim(1)),
               0);
}

static bool hasSamplesFirst(Tensor prediction, Extent samples) {
  if (std::optional<BatchAxis> batch = batchAxisOf(prediction))
    return batch->axis == 0 && batch->extent() == samples;
  return !wholeBatchReason(prediction.builder().getBlock()->getParentOp())
              .empty() &&
         prediction.rank() > 0 && prediction.dim(0) == samples;
}

static LogicalResult checkPrediction(func::FuncOp main, Tensor prediction,
                                     Extent samples, Loss loss) {
  Location source = Value(prediction).getLoc();
  if (!prediction.element().isF32() && !prediction.element().isF64())
    return emitError(source, "a loss needs f32 or f64, not ")
           << prediction.element();
  if (loss == Loss::Given) {
    std::optional<BatchAxis> batch = batchAxisOf(prediction);
    if (prediction.size() == (batch ? samples : 1) ||
        (!batch && prediction.rank() == 1 && !wholeBatchReason(main).empty()))
      return success();
    return emitError(source,
                     "the model's first output is the loss, so it must "
                     "be a scalar or one value a sample, but its shape is ")
           << listText(prediction.shape());
  }
  if (!hasSamplesFirst(prediction, samples)) {
    InFlightDiagnostic error = emitError(
        source, "the batch must be axis 0 of the model's first output");
    if (StringRef reason = wholeBatchReason(main); !reason.empty())
      return error << ", but " << reason;
    return error
           << (prediction.rank() == 0
                   ? ", which is a scalar; if that is the loss, say loss=None"
                   : "; transpose or reshape it so");
  }
  if (loss != Loss::SquaredError && loss != Loss::BinaryCrossEntropy &&
      prediction.rank() < 2)
    return emitError(source, "cross-entropy needs the classes on axis 1, but "
                             "the model's first output is a ")
           << prediction.type();
  return success();
}

std::optional<MeanLoss> dlc::addLoss(func::FuncOp main, Tensor prediction,
                                     Extent samples, Extent wholeBatch,
                                     const BuildStepPassOptions &options) {
  if (failed(checkPrediction(main, prediction, samples, options.loss)))
    return std::nullopt;
  bool isGiven = options.loss == Loss::Given;
  // Always an op of its own, since the gradient of a loop replaces the loop.
  Tensor terms =
      isGiven
          ? prediction.builder().tensor(ReshapeOp::create(
                prediction.builder(),
                withShape(prediction.type(), prediction.size()), prediction))
          : lossTerms(main, prediction, options.loss, options.labelSmoothing);
  bool hasSamples = !isGiven || batchAxisOf(prediction);
  Tensor count = isGiven ? terms.scalar(hasSamples ? wholeBatch : terms.size())
                         : terms.builder().tensor(addInput(
                               main, "count", withShape(terms.type(), {})));
  Tensor sum = hasSamples
                   ? sumOverBatch(terms.sum(axesBetween(1, terms.rank())),
                                  {0, 1, samples, 1}, options.sampleGroup)
                   : terms.sum(0);
  return MeanLoss{sum.reshape({}) / count, terms,
                  (1 / count).broadcast(terms.shape())};
}
