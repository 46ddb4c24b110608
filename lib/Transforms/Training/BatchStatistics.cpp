#include "BatchStatistics.h"

#include "dlc/Dialect/Program.h"
#include "dlc/Dialect/Sizes.h"
#include "dlc/Transforms/Passes.h"

namespace dlc {
#define GEN_PASS_DEF_EXPANDBATCHSTATISTICSPASS
#include "dlc/Transforms/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;

/// Fails if `value` is surely below `least`. Where that depends on the sizes,
/// it becomes a requirement of the run.
static LogicalResult require(Operation *op, Extent value, Extent least,
                             const Twine &reason) {
  if (surely::below(value, least))
    return emitError(op->getLoc(), "batch-norm ") << reason;
  if (auto function = op->getParentOfType<func::FuncOp>()) {
    Requirements requirements(function);
    size_t listed = requirements.list().size();
    requirements.atLeast(value, least, op->getLoc(), reason);
    requirements.storeIn(*op->getBlock(), listed);
  }
  return success();
}

std::optional<BatchStatistics>
BatchStatistics::expand(BatchNormTrainingOp norm, const BatchOptions &options) {
  BatchStatistics result;
  Shape grouped = result.inputShape = shapeOf(norm.getInput());
  result.batch = batchAxisOf(norm.getResult());
  if (StringRef reason = wholeBatchReason(norm);
      !result.batch && options.statisticsGroup > 0 && !reason.empty()) {
    emitError(norm.getLoc(), "batch-norm cannot find its groups, since ")
        << reason;
    return std::nullopt;
  }
  if (int64_t size = options.statisticsGroup; result.batch && size > 0) {
    auto [axis, outer, samples, inner] = *result.batch;
    Extent groupSize = min(samples, size);
    result.groups = ceilDiv(samples, size);
    grouped.front() = groupSize * inner;
    if (failed(require(norm, samples, outer * result.groups * groupSize,
                       "needs whole groups of " + Twine(size) +
                           " adjacent samples")))
      return std::nullopt;
  }
  result.count = grouped.front() * product(grouped.drop_front(2));
  if (norm.getUnbiased() &&
      failed(require(norm, result.count, 2,
                     "needs more than one value for each channel; use a larger "
                     "batch or group")))
    return std::nullopt;

  // A reduction takes a tensor for an image if it has four axes and keeps axis
  // 1. The groups must not change that, since the order follows from it.
  Shape leading;
  if (result.groups != 1)
    leading =
        grouped.size() < 4 ? Shape{result.groups} : Shape{result.groups, 1};
  int64_t first = std::ssize(leading);
  result.summedAxes = axesBetween(first + 2, first + std::ssize(grouped));
  result.summedAxes.push_back(first);
  Emitter builder(norm.getLoc(), norm);
  result.input = reshape(builder, norm.getInput(), joined(leading, grouped));
  result.normalize(norm, options.wholeBatch);
  return result;
}

void BatchStatistics::normalize(BatchNormTrainingOp norm, Extent wholeBatch) {
  TensorBuilder builder(norm.getLoc(), norm);
  Tensor x = builder.tensor(input);
  auto perChannel = [&](Value vector) {
    return builder.tensor(vector).along(0, std::ssize(inputShape) - 1);
  };
  Tensor average = x.reduce(Reduction::Mean, summedAxes);
  // Each use subtracts afresh, which costs less than keeping the differences.
  Tensor distance = x - average;
  Tensor variance = (distance * distance).sum(summedAxes) / count;
  Tensor deviation = sqrt(variance + norm.getEpsilon().convertToDouble());
  Tensor scale = perChannel(norm.getScale()) / deviation;
  mean = average;
  inverseDeviation = 1 / deviation;
  factor = scale;
  Value result =
      fma(x - average, scale, perChannel(norm.getShift())).reshape(inputShape);
  if (batch)
    setBatchAxis(result, *batch);

  // In f64, and rounded once. A group counts as much as it has samples.
  auto ratio = [&](Extent a, Extent b) {
    return builder.integer(a).to(builder.getF64Type()) / b;
  };
  Tensor share = batch && wholeBatch != 0
                     ? ratio(floorDiv(batch->samples, groups), wholeBatch)
                     : ratio(1, groups);
  double momentum = norm.getMomentum().convertToDouble();
  auto blend = [&](Value running, Tensor perGroup, Tensor weight) -> Value {
    return builder.tensor(running) * momentum +
           total(perGroup * weight.to(x.element())) * (1 - momentum);
  };
  Value newMean = blend(norm.getMean(), average, share);
  Value newVariance =
      blend(norm.getVariance(), variance,
            norm.getUnbiased() ? share * ratio(count, count - 1) : share);
  norm->replaceAllUsesWith(ValueRange{result, newMean, newVariance});
}

Tensor BatchStatistics::total(Tensor perGroup) const {
  Extent channels = inputShape[1];
  if (batch)
    perGroup = sumOverBatch(perGroup.reshape({groups, channels}),
                            {0, 1, groups, 1}, /*sampleGroup=*/1);
  return perGroup.reshape(channels);
}

std::array<Tensor, 3> BatchStatistics::gradients(Tensor resultGradient) const {
  TensorBuilder &builder = resultGradient.builder();
  Tensor x = builder.tensor(input), average = builder.tensor(mean);
  Tensor inverse = builder.tensor(inverseDeviation);
  Tensor dy = resultGradient.reshape(x.shape());
  Tensor dShift = dy.sum(summedAxes);
  Tensor dScale = (dy * (x - average)).sum(summedAxes) * inverse;
  Tensor slope = dScale * inverse / -count;
  Tensor dx =
      fma(x - average, slope, dy - dShift / count) * builder.tensor(factor);
  return {dx.reshape(inputShape), total(dScale), total(dShift)};
}

LogicalResult dlc::expandBatchStatistics(Block &block,
                                         const BatchOptions &options) {
  for (auto norm : llvm::to_vector(block.getOps<BatchNormTrainingOp>())) {
    if (!norm->use_empty() && !BatchStatistics::expand(norm, options))
      return failure();
    norm.erase();
  }
  return success();
}

namespace {
struct ExpandBatchStatistics
    : dlc::impl::ExpandBatchStatisticsPassBase<ExpandBatchStatistics> {
  void runOnOperation() override {
    for (Block *block : tensorBlocks(getOperation()))
      if (failed(expandBatchStatistics(*block, {})))
        signalPassFailure();
  }
};
} // namespace
