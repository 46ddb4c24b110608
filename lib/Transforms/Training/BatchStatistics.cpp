#include "BatchStatistics.h"

#include "dlc/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace dlc {
#define GEN_PASS_DEF_EXPANDBATCHSTATISTICSPASS
#include "dlc/Transforms/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;

std::optional<BatchStatistics>
BatchStatistics::expand(BatchNormTrainingOp norm, const BatchOptions &options) {
  BatchStatistics result;
  result.inputShape.assign(shapeOf(norm.getInput()));
  result.batch = batchAxisOf(norm.getResult());
  int64_t size = options.statisticsGroup;
  if (result.batch && size > 0 && size < result.batch->samples)
    result.groups = result.batch->samples / size;
  if (result.batch && size > 0 &&
      (result.batch->outer != 1 ||
       (size < result.batch->samples && result.batch->samples % size != 0))) {
    emitError(norm.getLoc(), "batch-norm's input is not whole groups of ")
        << size << " adjacent samples";
    return std::nullopt;
  }

  SmallVector<int64_t> grouped = result.inputShape;
  grouped.front() /= result.groups;
  result.count = grouped.front() *
                 ShapedType::getNumElements(ArrayRef(grouped).drop_front(2));
  if (norm.getUnbiased() && result.count < 2) {
    emitError(norm.getLoc(), "batch-norm needs more than one value for each "
                             "channel; use a larger batch or group");
    return std::nullopt;
  }
  int64_t first = result.groups > 1 ? 1 : 0;
  grouped.insert(grouped.begin(), first, result.groups);
  result.summedAxes.push_back(first);
  llvm::append_range(result.summedAxes,
                     llvm::seq<int64_t>(first + 2, std::ssize(grouped)));
  Emitter builder(norm.getLoc(), norm);
  result.input = reshape(builder, norm.getInput(), grouped);
  result.normalize(norm, options.wholeBatch);
  return result;
}

void BatchStatistics::normalize(BatchNormTrainingOp norm, int64_t wholeBatch) {
  Emitter builder(norm.getLoc(), norm);
  Tensor x{&builder, input};
  auto perChannel = [&](Value vector) {
    return x.with(vector).alongChannels(std::ssize(inputShape));
  };
  auto n = static_cast<double>(count);
  mean = x.reduce(Reduction::Mean, summedAxes).value;
  // Each use subtracts afresh, which costs less than keeping the differences.
  Tensor distance = x - mean;
  Tensor variance = (distance * distance).sum(summedAxes) / n;
  Tensor deviation =
      (variance + norm.getEpsilon().convertToDouble()).apply<SqrtOp>();
  inverseDeviation = (1 / deviation).value;
  factor = (perChannel(norm.getScale()) / deviation).value;
  Value result = (x - mean)
                     .apply<FmaOp>(factor, perChannel(norm.getShift()))
                     .reshaped(inputShape)
                     .value;
  if (batch)
    setBatchAxis(result, *batch);

  // A group counts as much as it has samples.
  double share = 1 / static_cast<double>(groups);
  if (batch && wholeBatch > 0) {
    int64_t groupSize = batch->samples / groups;
    share = static_cast<double>(groupSize) / static_cast<double>(wholeBatch);
  }
  double momentum = norm.getMomentum().convertToDouble();
  auto blend = [&](Value running, Tensor perGroup) {
    return (x.with(running) * momentum + total(perGroup) * (1 - momentum))
        .value;
  };
  double correction = norm.getUnbiased() ? n / (n - 1) : 1;
  Value newMean = blend(norm.getMean(), x.with(mean) * share);
  Value newVariance =
      blend(norm.getVariance(), variance * (share * correction));
  norm->replaceAllUsesWith(ValueRange{result, newMean, newVariance});
}

Tensor BatchStatistics::total(Tensor perGroup) const {
  int64_t channels = inputShape[1];
  if (batch)
    perGroup.value = sumOverBatch(*perGroup.builder,
                                  perGroup.reshaped({groups, channels}).value,
                                  {0, 1, groups, 1}, /*sampleGroup=*/1);
  return perGroup.reshaped(channels);
}

std::array<Tensor, 3> BatchStatistics::gradients(Tensor resultGradient) const {
  Tensor x = resultGradient.with(input);
  Tensor dy = resultGradient.reshaped(x.shape());
  auto n = static_cast<double>(count);
  Tensor dShift = dy.sum(summedAxes);
  Tensor dScale = (dy * (x - mean)).sum(summedAxes) * inverseDeviation;
  Tensor slope = dScale * inverseDeviation / -n;
  Tensor dx = (x - mean).apply<FmaOp>(slope, dy - dShift / n) * factor;
  return {dx.reshaped(inputShape), total(dScale), total(dShift)};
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
    for (Block &block : getOperation())
      if (failed(expandBatchStatistics(block, {})))
        signalPassFailure();
  }
};
} // namespace
