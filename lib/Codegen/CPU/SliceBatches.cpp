#include "Common/Layout.h"
#include "dlc/Codegen/Passes.h"
#include "mlir/IR/IRMapping.h"

namespace dlc {
#define GEN_PASS_DEF_SLICEBATCHES
#include "dlc/Codegen/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

namespace {

/// What one op may read and write of a slice: a part of a last-level cache.
constexpr int64_t kSliceBytes = int64_t{6} << 20;
/// An op that uses each weight fewer times for one sample, such as a dense
/// layer, waits for memory and so wants the whole batch at once.
constexpr int64_t kMinWeightUses = 8;
constexpr int64_t kCachedWeightBytes = int64_t{1} << 19;

/// An op that treats each sample alone.
struct PerSample {
  Operation *op;
  /// For a nest, the loop over the samples.
  size_t loop = 0;
  int64_t bytes = 0;
};

class Slicer {
public:
  explicit Slicer(func::FuncOp function) : function(function) {}

  void run() {
    for (Value input : function.getArguments()) {
      ArrayRef<int64_t> shape = shapeOf(input);
      if (batch == 0 && shape.size() > 1)
        batch = shape.front();
      if (shape.size() > 1 && shape.front() == batch)
        axes[input] = 0;
    }
    if (batch < 2)
      return;
    std::vector<PerSample> run;
    for (Operation *op :
         llvm::to_vector(llvm::make_pointer_range(function.front()))) {
      if (std::optional<PerSample> sample = analyze(op);
          sample && !wantsBatch(op)) {
        run.push_back(*sample);
      } else if (!run.empty() && isReadyBefore(op, run.front().op)) {
        bystanders.insert(op);
      } else {
        sliceRun(run);
        run.clear();
        bystanders.clear();
      }
    }
  }

private:
  bool isReadyBefore(Operation *op, Operation *first) const {
    return !isa<func::ReturnOp>(op) &&
           llvm::all_of(op->getOperands(), [&](Value operand) {
             Operation *producer = operand.getDefiningOp();
             return !producer || bystanders.contains(producer) ||
                    producer->isBeforeInBlock(first);
           });
  }

  /// The axis of `shape` that is `loop` and nothing else, if no other has it.
  std::optional<size_t> axisOf(const LinearMap &map, size_t loop,
                               ArrayRef<int64_t> shape) const {
    std::optional<size_t> axis = axisWalkedBy(map, loop);
    if (axis && shape[*axis] == batch &&
        map.axes[*axis] == LinearIndex::loop(map.loopCount, loop))
      return axis;
    return std::nullopt;
  }

  /// Where the samples of the result of `op` lie, if they run along `loop`.
  std::optional<size_t> resultAxis(NestOp op, const Nest &nest, size_t loop) {
    if (nest.loops[loop] != batch || op.getVectorLoop() == loop ||
        op.getPartBlocks() ||
        (op.getPerLane() && loop + 1 == nest.loops.size()))
      return std::nullopt;
    for (const Access &read :
         llvm::concat<const Access>(nest.terms, nest.inputs)) {
      auto known = axes.find(read.source);
      if (known == axes.end()
              ? read.dependsOn(loop)
              : axisOf(read.map, loop, shapeOf(read.source)) != known->second)
        return std::nullopt;
    }
    return axisOf(nest.writes, loop, shapeOf(op.getResult()));
  }

  /// Also records the axis of the result.
  std::optional<PerSample> analyze(Operation *op) {
    auto isBatched = [&](Value tensor) { return axes.contains(tensor); };
    if (llvm::none_of(op->getOperands(), isBatched) || op->getNumResults() != 1)
      return std::nullopt;
    PerSample sample{op};
    std::optional<size_t> axis;
    size_t first = axes.lookup(op->getOperand(0));
    if (auto nest = dyn_cast<NestOp>(op)) {
      Nest loops = Nest::of(nest);
      for (size_t loop = 0; !axis && loop < loops.loops.size(); ++loop)
        axis = resultAxis(nest, loops, sample.loop = loop);
    } else if (auto reshape = dyn_cast<ReshapeOp>(op)) {
      ArrayRef<int64_t> shape = reshape.getType().getShape();
      if (first == 0 && !shape.empty() && shape.front() == batch)
        axis = 0;
    } else if (auto concat = dyn_cast<ConcatOp>(op)) {
      if (concat.getAxis() != first &&
          llvm::all_of(op->getOperands(), [&](Value part) {
            return isBatched(part) && axes.lookup(part) == first;
          }))
        axis = first;
    }
    if (!axis)
      return std::nullopt;
    axes[op->getResult(0)] = *axis;
    llvm::SmallDenseSet<Value> tensors(llvm::from_range, op->getOperands());
    tensors.insert(op->getResult(0));
    for (Value tensor : llvm::make_filter_range(tensors, isBatched))
      sample.bytes += tensorBytes(shapedType(tensor)) / batch;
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
  void sliceRun(MutableArrayRef<PerSample> run) {
    for (size_t i = run.size(); i-- > 1;)
      run[i - 1].bytes = std::max(run[i - 1].bytes, run[i].bytes);
    while (!run.empty()) {
      int64_t samples = samplesFor(run.front().bytes);
      // Slices far smaller than need be would cost more in launches.
      if (samples == batch || samples * run.front().bytes * 16 < kSliceBytes)
        return;
      ArrayRef<PerSample> group = run.take_while([&](const PerSample &next) {
        return next.bytes * 4 > run.front().bytes ||
               next.bytes * 4 * samples > kSliceBytes;
      });
      // A group that ended inside a view would have to copy it.
      while (group.size() < run.size() && !isa<NestOp>(run[group.size()].op))
        group = run.take_front(group.size() + 1);
      if (group.size() > 1)
        sliceGroup(group, samples);
      run = run.drop_front(group.size());
    }
  }

  RankedTensorType sliceType(Value tensor, int64_t samples) const {
    Extents shape(shapeOf(tensor));
    shape[axes.at(tensor)] = samples;
    return tensorType(tensor).clone(shape);
  }

  void sliceGroup(ArrayRef<PerSample> group, int64_t samples) {
    Operation *first = group.front().op;
    for (Operation &op : llvm::make_early_inc_range(llvm::make_range(
             first->getIterator(), group.back().op->getIterator())))
      if (bystanders.contains(&op))
        op.moveBefore(first);
    OpBuilder before(first), after(group.back().op->getNextNode());
    SlicesAttr slices =
        before.getAttr<SlicesAttr>(groupCount++, batch / samples);
    auto isInside = [&](Operation *op) {
      return op->getAttr(kSlicesAttr) == slices;
    };
    IRMapping sliced;
    for (const PerSample &sample : group)
      sample.op->setAttr(kSlicesAttr, slices);
    for (const PerSample &sample : group) {
      for (OpOperand &use : sample.op->getOpOperands()) {
        Value tensor = use.get();
        Operation *producer = tensor.getDefiningOp();
        if (!axes.contains(tensor) || (producer && isInside(producer)))
          continue;
        if (!sliced.contains(tensor)) {
          auto slice = SliceOp::create(before, tensor.getLoc(),
                                       sliceType(tensor, samples), tensor,
                                       axes.at(tensor));
          slice->setAttr(kSlicesAttr, slices);
          setLayout(slice, layoutOf(tensor));
          sliced.map(tensor, slice);
        }
        use.set(sliced.lookup(tensor));
      }
      shrink(sample, samples, after, isInside);
    }
  }

  /// Makes `sample` compute one slice. Users outside the group get them all.
  void shrink(const PerSample &sample, int64_t samples, OpBuilder &after,
              function_ref<bool(Operation *)> isInside) {
    Value result = sample.op->getResult(0);
    size_t axis = axes.at(result);
    if (!llvm::all_of(result.getUsers(), isInside)) {
      auto whole = JoinOp::create(after, result.getLoc(), result.getType(),
                                  result, axis);
      whole->setAttr(kSlicesAttr, sample.op->getAttr(kSlicesAttr));
      setLayout(whole, layoutOf(result));
      result.replaceUsesWithIf(
          whole, [&](OpOperand &use) { return !isInside(use.getOwner()); });
      axes[whole] = axis;
    }
    result.setType(sliceType(result, samples));
    if (auto nest = dyn_cast<NestOp>(sample.op)) {
      Extents loops(nest.getLoops());
      loops[sample.loop] = samples;
      nest.setLoops(loops);
    }
    sample.op->setAttr(kSampleAxisAttr, after.getI64IntegerAttr(int64_t(axis)));
  }

  func::FuncOp function;
  int64_t batch = 0, groupCount = 0;
  /// Of each tensor that holds samples, the axis that counts them.
  DenseMap<Value, size_t> axes;
  /// Ops amid the current run that need nothing from it.
  DenseSet<Operation *> bystanders;
};

struct SliceBatches : dlc::impl::SliceBatchesBase<SliceBatches> {
  void runOnOperation() override { Slicer(getOperation()).run(); }
};

} // namespace
