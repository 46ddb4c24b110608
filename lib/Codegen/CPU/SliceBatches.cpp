#include "CPU/Caches.h"
#include "Common/Layout.h"
#include "Common/Regions.h"
#include "Common/Slices.h"
#include "dlc/Codegen/Passes.h"
#include "dlc/Dialect/Program.h"
#include "llvm/ADT/MapVector.h"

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
  Extent bytes;
  /// Of the factors that all samples share.
  int64_t weightBytes = 0;
  /// Whether a loop may end after it. One that ended among the alternatives of
  /// a choice would have to compute them all.
  bool mayEndLoop = true;
};

/// Neighbouring ops that treat each position of one axis of an input alone.
using Run = std::vector<PerSample>;

using Alternatives = DenseMap<Operation *, OpOperand *>;

/// Follows one axis of some inputs through the graph, to see if it is a batch.
class BatchFinder {
public:
  BatchFinder(ArrayRef<BlockArgument> inputs, size_t axis,
              const Alternatives &served, const DenseSet<Operation *> &reserved)
      : batch(shapeOf(inputs.front())[axis]), runs(1) {
    int64_t usesLeft = 0;
    for (BlockArgument input : inputs) {
      axes[input] = axis;
      usesLeft += input.getNumUses();
    }
    for (Operation &op : inputs.front().getOwner()->without_terminator()) {
      if (usesLeft == 0)
        break;
      SmallVector<std::optional<size_t>> given = slicedOperandAxes(&op, axes);
      usesLeft -= std::ssize(given) - llvm::count(given, std::nullopt);
      std::optional<PerSample> sample = analyze(&op, given);
      usesLeft += sample ? op.getResult(0).getNumUses() : 0;
      // A form of a layer that typical sizes do not use has no say.
      OpOperand *alternative = served.lookup(&op);
      bool isIdle =
          alternative &&
          cast<ChooseOp>(alternative->getOwner()).getWhich().typical() !=
              alternative->getOperandNumber();
      if (sample && isIdle)
        sample = PerSample{Sliceable(*sample)};
      if (sample && !reserved.contains(&op) &&
          (isIdle || !wantsBatch(*sample))) {
        runs.back().push_back(*sample);
        carriedBytes += double((sample->bytes * batch).typical());
      } else if (!runs.back().empty() &&
                 isReadyBefore(&op, runs.back().front().op)) {
        bystanders.insert(&op);
      } else if (!runs.back().empty()) {
        runs.emplace_back();
      }
    }
    for (Run &run : std::exchange(runs, {}))
      addWithWholeChoices(run, served);
  }

  /// Whether a run begins amid `group`, or leaves out a large tensor that the
  /// group reads, such as a mask for all samples.
  bool cuts(const LargeTensorGroup &group) const {
    Operation *seed = group.ops.front();
    auto beginsAmid = [&](const Run &run) {
      return run.size() > 1 && seed->isBeforeInBlock(run.front().op) &&
             llvm::any_of(run, [&](const PerSample &sample) {
               return llvm::is_contained(group.ops, sample.op);
             });
    };
    auto hasSamples = [&](Operation *op) {
      return llvm::is_contained(shapeOf(op->getResult(0)), batch);
    };
    return llvm::any_of(runs, beginsAmid) ||
           (axes.contains(seed->getResult(0)) &&
            !llvm::all_of(group.large, hasSamples));
  }

  Extent batch;
  /// Of each tensor that holds samples, the axis that counts them.
  DenseMap<Value, size_t> axes;
  std::vector<Run> runs;
  /// What all the ops of the runs read and write.
  double carriedBytes = 0;

private:
  /// Cuts `run` at each op of a choice that is not in it with all its ops.
  void addWithWholeChoices(const Run &run, const Alternatives &served) {
    auto choiceOf = [&](Operation *op) {
      OpOperand *alternative = served.lookup(op);
      return isa<ChooseOp>(op) ? op
             : alternative     ? alternative->getOwner()
                               : nullptr;
    };
    DenseSet<Operation *> members, broken, open;
    for (const PerSample &sample : run)
      members.insert(sample.op);
    for (auto [op, alternative] : served)
      if (!members.contains(alternative->getOwner()) ||
          (axes.contains(op->getResult(0)) && !members.contains(op)))
        broken.insert(alternative->getOwner());

    runs.emplace_back();
    for (PerSample sample : run) {
      Operation *choice = choiceOf(sample.op);
      if (broken.contains(choice)) {
        runs.emplace_back();
        continue;
      }
      if (choice == sample.op)
        open.erase(choice);
      else if (choice)
        open.insert(choice);
      sample.mayEndLoop = open.empty();
      runs.back().push_back(sample);
    }
  }

  bool isReadyBefore(Operation *op, Operation *first) const {
    return !isa<ForSlicesOp>(op) && !isProgramOp(op) &&
           llvm::all_of(op->getOperands(), [&](Value operand) {
             Operation *producer = operand.getDefiningOp();
             return !producer || bystanders.contains(producer) ||
                    producer->isBeforeInBlock(first);
           });
  }

  /// Also records the axis of the result.
  std::optional<PerSample> analyze(Operation *op,
                                   ArrayRef<std::optional<size_t>> given) {
    std::optional<Sliceable> sliceable =
        given.empty() ? std::nullopt : Sliceable::following(op, given);
    auto nest = dyn_cast<NestOp>(op);
    // Only a slice of the first axis is dense, as a reshape needs.
    if (!sliceable || (nest && nest.getVectorLoop() == sliceable->loop) ||
        (isa<ReshapeOp>(op) && given.front() != 0))
      return std::nullopt;
    PerSample sample{*sliceable, sliceable->bytesOfPosition()};
    axes[op->getResult(0)] = sample.axis;
    for (Value term : sharedTerms(sample))
      sample.weightBytes += tensorBytes(term.getType()).typical();
    return sample;
  }

  static SmallVector<Value> sharedTerms(const Sliceable &sample) {
    SmallVector<Value> shared;
    if (auto nest = dyn_cast<NestOp>(sample.op))
      for (auto [term, axis] :
           llvm::zip_first(nest.getTerms(), sample.operandAxes))
        if (!axis)
          shared.push_back(term);
    return shared;
  }

  static bool wantsBatch(const Sliceable &sample) {
    return llvm::any_of(sharedTerms(sample), [&](Value term) {
      Shape loops = Nest::of(cast<NestOp>(sample.op)).loopsAndOver();
      double uses = 1;
      for (auto [loop, extent] : llvm::enumerate(loops))
        uses *= loop == sample.loop ? 1 : double(extent.typical());
      return tensorBytes(term.getType()).typical() > kCachedWeightBytes &&
             uses <
                 double(kMinWeightUses) * double(elementCount(term).typical());
    });
  }

  /// Ops amid a run that need nothing from it.
  DenseSet<Operation *> bystanders;
};

/// As many samples as fit a slice. Far fewer would cost more in launches.
SliceSize slicesFor(Extent batch, Extent bytes) {
  SliceSize slices =
      dividingSlices(batch, floorDiv(kSliceBytes, max(bytes, 1)), /*slack=*/16);
  slices.isSideBySide = true;
  return slices;
}

/// Tensors shrink along a network, so later groups take more samples at once
/// and read their larger weights less often.
void sliceRun(MutableArrayRef<PerSample> run, Extent batch) {
  llvm::SetVector<Extent> sizes;
  for (Extent most; PerSample &sample : llvm::reverse(run)) {
    if (sizes.insert(sample.bytes))
      most = max(most, sample.bytes);
    sample.bytes = most;
  }
  auto samplesOf = [&](const PerSample &sample) {
    return slicesFor(batch.highest(), sample.bytes.typical()).size.fixed();
  };
  while (!run.empty()) {
    if (surely::atMost(batch * run.front().bytes, kSliceBytes))
      return;
    int64_t samples = samplesOf(run.front());
    ArrayRef<PerSample> group = run.take_while([&](const PerSample &next) {
      double bytes = double(next.bytes.typical());
      if (double(next.weightBytes) > 4 * double(samples) * bytes &&
          samplesOf(next) >= 2 * samples)
        return false;
      return 4 * bytes >= double(run.front().bytes.typical()) + 1 ||
             4 * bytes * double(samples) > kSliceBytes || &next == run.data();
    });
    // A group that ended inside a view would have to copy it.
    while (group.size() < run.size() &&
           (!group.back().mayEndLoop || !isa<NestOp>(run[group.size()].op)))
      group = run.take_front(group.size() + 1);
    if (group.size() > 1)
      sliceGroup(llvm::to_vector_of<Sliceable, 0>(group),
                 slicesFor(batch, run.front().bytes));
    run = run.drop_front(group.size());
  }
}

struct SliceBatches : dlc::impl::SliceBatchesBase<SliceBatches> {
  void runOnOperation() override {
    Alternatives served = opsOfAlternatives(getOperation().front());
    std::vector<LargeTensorGroup> groups;
    for (Operation &op : getOperation().front())
      if (std::optional<LargeTensorGroup> group =
              LargeTensorGroup::from(&op, kLargeBytes))
        groups.push_back(std::move(*group));
    DenseSet<Operation *> updates = writersOfUpdates(getOperation());
    std::optional<BatchFinder> best;
    auto consider = [&](ArrayRef<BlockArgument> inputs, size_t axis) {
      DenseSet<Operation *> reserved = updates;
      BatchFinder found(inputs, axis, served, reserved);
      // A loop over part of such a group would keep its large tensor whole.
      for (const LargeTensorGroup &group : groups)
        if (found.cuts(group))
          reserved.insert_range(group.ops);
      if (reserved.size() > updates.size())
        found = BatchFinder(inputs, axis, served, reserved);
      if (!best || found.carriedBytes > best->carriedBytes)
        best = std::move(found);
    };
    // Inputs that agree in an axis may share a batch, as tokens and their mask
    // do, or may agree by chance.
    llvm::MapVector<std::pair<size_t, Extent>, SmallVector<BlockArgument>>
        alike;
    for (BlockArgument input : getOperation().getArguments())
      for (auto [axis, extent] : llvm::enumerate(shapeOf(input)))
        if (extent.highest() >= 2) {
          consider(input, axis);
          alike[{axis, extent}].push_back(input);
        }
    for (const auto &[key, inputs] : alike)
      if (inputs.size() > 1)
        consider(inputs, key.first);
    if (best)
      for (Run &run : best->runs)
        sliceRun(run, best->batch);
  }
};

} // namespace
