#include "CPU/Slices.h"
#include "dlc/Codegen/Passes.h"

namespace dlc {
#define GEN_PASS_DEF_SLICEBATCHES
#include "dlc/Codegen/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

namespace {

/// An op that uses each weight fewer times for one sample, such as a dense
/// layer, waits for memory and so wants the whole batch at once.
constexpr int64_t kMinWeightUses = 8;
constexpr int64_t kCachedWeightBytes = int64_t{1} << 19;

/// An op that treats each sample alone, and the bytes it touches for one.
struct PerSample : Sliceable {
  int64_t bytes = 0;
  /// Of the factors that all samples share.
  int64_t weightBytes = 0;
};

class BatchSlicer {
public:
  explicit BatchSlicer(func::FuncOp function)
      : function(function), batch(batchOf(function)) {}

  void run() {
    if (batch < 2)
      return;
    for (Value input : function.getArguments())
      if (shapeOf(input).size() > 1 && shapeOf(input).front() == batch)
        axes[input] = 0;

    // Slicing replaces tensors, so all the runs are found first.
    std::vector<std::vector<PerSample>> runs(1);
    for (Operation &op : function.front().without_terminator()) {
      if (std::optional<PerSample> sample = analyze(&op);
          sample && !wantsBatch(&op)) {
        runs.back().push_back(*sample);
      } else if (!runs.back().empty() &&
                 isReadyBefore(&op, runs.back().front().op)) {
        bystanders.insert(&op);
      } else if (!runs.back().empty()) {
        runs.emplace_back();
      }
    }
    for (std::vector<PerSample> &run : runs)
      sliceRun(run);
  }

private:
  bool isReadyBefore(Operation *op, Operation *first) const {
    return !op->hasAttr(kSlicesAttr) &&
           llvm::all_of(op->getOperands(), [&](Value operand) {
             Operation *producer = operand.getDefiningOp();
             return !producer || bystanders.contains(producer) ||
                    producer->isBeforeInBlock(first);
           });
  }

  std::optional<Sliceable> alongBatch(Operation *op) const {
    auto given = slicedOperandAxes(op, axes);
    if (given.empty())
      return std::nullopt;
    auto nest = dyn_cast<NestOp>(op);
    if (!nest)
      return isa<ReshapeOp>(op) && given.front() != 0
                 ? std::nullopt
                 : Sliceable::ofView(op, given);
    for (auto [loop, extent] : llvm::enumerate(nest.getLoops()))
      if (auto found = extent == batch && nest.getVectorLoop() != loop
                           ? Sliceable::along(nest, loop)
                           : std::nullopt;
          found && found->operandAxes == given)
        return found;
    return std::nullopt;
  }

  /// Also records the axis of the result.
  std::optional<PerSample> analyze(Operation *op) {
    std::optional<Sliceable> sliceable = alongBatch(op);
    if (!sliceable)
      return std::nullopt;
    PerSample sample{*sliceable};
    axes[op->getResult(0)] = sample.axis;
    llvm::SmallDenseSet<Value> tensors(llvm::from_range, op->getOperands());
    tensors.insert(op->getResult(0));
    for (Value tensor : tensors)
      if (axes.contains(tensor))
        sample.bytes += tensorBytes(shapedType(tensor)) / batch;
    if (auto nest = dyn_cast<NestOp>(op))
      for (Value term : nest.getTerms())
        if (!axes.contains(term))
          sample.weightBytes += tensorBytes(shapedType(term));
    return sample;
  }

  bool wantsBatch(Operation *op) const {
    auto nest = dyn_cast<NestOp>(op);
    return nest && llvm::any_of(nest.getTerms(), [&](Value term) {
             ShapedType type = shapedType(term);
             double uses = double(product(nest.getLoops())) / double(batch) *
                           double(product(nest.getOver()));
             return !axes.contains(term) &&
                    tensorBytes(type) > kCachedWeightBytes &&
                    uses < double(kMinWeightUses * type.getNumElements());
           });
  }

  /// The most samples that divide the batch and fit a slice.
  int64_t samplesFor(int64_t bytes) const {
    int64_t samples = std::clamp<int64_t>(
        kSliceBytes / std::max<int64_t>(bytes, 1), 1, batch);
    while (batch % samples != 0)
      --samples;
    return samples;
  }

  /// Tensors shrink along a network, so later groups take more samples at once
  /// and read their larger weights less often.
  void sliceRun(MutableArrayRef<PerSample> run) const {
    for (size_t i = run.size(); i-- > 1;)
      run[i - 1].bytes = std::max(run[i - 1].bytes, run[i].bytes);
    while (!run.empty()) {
      int64_t samples = samplesFor(run.front().bytes);
      // Slices far smaller than need be would cost more in launches.
      if (samples == batch || samples * run.front().bytes * 16 < kSliceBytes)
        return;
      ArrayRef<PerSample> group = run.take_while([&](const PerSample &next) {
        if (next.weightBytes > 4 * samples * next.bytes &&
            samplesFor(next.bytes) >= 2 * samples)
          return false;
        return next.bytes * 4 > run.front().bytes ||
               next.bytes * 4 * samples > kSliceBytes;
      });
      // A group that ended inside a view would have to copy it.
      while (group.size() < run.size() && !isa<NestOp>(run[group.size()].op))
        group = run.take_front(group.size() + 1);
      if (group.size() > 1)
        sliceGroup(llvm::to_vector_of<Sliceable, 0>(group), batch / samples);
      run = run.drop_front(group.size());
    }
  }

  func::FuncOp function;
  int64_t batch;
  /// Of each tensor that holds samples, the axis that counts them.
  DenseMap<Value, size_t> axes;
  /// Ops amid a run that need nothing from it.
  DenseSet<Operation *> bystanders;
};

struct SliceBatches : dlc::impl::SliceBatchesBase<SliceBatches> {
  void runOnOperation() override { BatchSlicer(getOperation()).run(); }
};

} // namespace
