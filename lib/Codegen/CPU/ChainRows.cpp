// A norm or a softmax is several passes over each row, none of them long. In a
// loop whose slices run side by side, a thread does all the passes over a few
// rows, within its L1 cache and with no barrier between them.
#include "Common/Layout.h"
#include "Common/Policy.h"
#include "Common/Regions.h"
#include "Common/Slices.h"
#include "dlc/Codegen/Passes.h"
#include "dlc/Dialect/Capacities.h"
#include "dlc/Dialect/Program.h"

namespace dlc {
#define GEN_PASS_DEF_CHAINROWS
#include "dlc/Codegen/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

namespace {

/// The lanes of a sum are joined with vectors along the rows.
constexpr int64_t kVectorRows = 16;
/// Whole vectors, and whole register tiles of six rows.
constexpr int64_t kProductRows = 48;
/// Keeps the search linear in the length of the graph.
constexpr int kMaxSpan = 64;
/// The two halves of one sum need no loop.
constexpr size_t kLeastOps = 3;
/// Samples, heads and rows.
constexpr int kMaxDepth = 3;

/// Whether each sample or head has its own factors, as in attention. A layer
/// with weights would read them all again for each slice.
bool hasNoWeights(NestOp op) {
  Nest nest = Nest::of(op);
  return nest.over.size() == 1 &&
         llvm::none_of(op.getTerms(),
                       [](Value term) {
                         return isa_and_present<ConstantOp>(producerOf(term));
                       }) &&
         llvm::any_of(llvm::seq(nest.loops.size()), [&](size_t loop) {
           return llvm::all_of(nest.terms, [&](const Access &term) {
             return term.dependsOn(loop);
           });
         });
}

/// A reduction along rows, and its neighbours that take the same rows.
class Chain {
public:
  Chain(const Sliceable &seed, const DenseSet<Operation *> &reserved)
      : reserved(&reserved) {
    add(seed);
    Operation *op = seed.op->getNextNode();
    for (int span = 0; span < kMaxSpan && takeReader(op); ++span)
      op = op->getNextNode();
    // A view at the end would have to be copied.
    while (!isa<NestOp>(members.back().op))
      axes.erase(members.pop_back_val().op->getResult(0));
    op = members.back().op;
    for (int span = 0;
         span < 2 * kMaxSpan && (op = op->getPrevNode()) && !isProgramOp(op);
         ++span)
      takeProducer(op);
  }

  const Sliceable &seed() const { return members.front(); }
  ArrayRef<Sliceable> all() const { return members; }
  size_t size() const { return members.size(); }

  /// Whether each slice reads the whole of some factor.
  bool sharesFactor() const {
    return llvm::any_of(members, [](const Sliceable &member) {
      auto nest = dyn_cast<NestOp>(member.op);
      return nest && nest.isContraction() &&
             llvm::is_contained(ArrayRef(member.operandAxes)
                                    .take_front(nest.getTerms().size()),
                                std::nullopt);
    });
  }

  ForSlicesOp slice(SliceSize slices) {
    llvm::sort(members, [](const Sliceable &a, const Sliceable &b) {
      return a.op->isBeforeInBlock(b.op);
    });
    return sliceGroup(members, slices);
  }

private:
  void add(const Sliceable &member) {
    members.push_back(member);
    axes[member.op->getResult(0)] = member.axis;
  }

  bool suits(const Sliceable &member) const {
    auto nest = dyn_cast<NestOp>(member.op);
    if (!nest)
      return isa<ReshapeOp>(member.op);
    return !reserved->contains(nest) && nest.getOver().size() <= 1 &&
           (!nest.isContraction() || hasNoWeights(nest));
  }

  /// False if the chain must end before `op`.
  bool takeReader(Operation *op) {
    if (!op->getNextNode() || isProgramOp(op) || isa<ForSlicesOp>(op))
      return false;
    auto given = slicedOperandAxes(op, axes);
    if (given.empty())
      return true;
    std::optional<Sliceable> member = Sliceable::following(op, given);
    if (!member || !suits(*member))
      return false;
    add(*member);
    return true;
  }

  /// The axis along which all the readers of `tensor` take slices, if they all
  /// are members.
  std::optional<size_t> axisRead(Value tensor) const {
    SmallVector<std::optional<size_t>> read;
    for (OpOperand &use : tensor.getUses()) {
      const auto *reader = llvm::find_if(members, [&](const Sliceable &member) {
        return member.op == use.getOwner();
      });
      if (reader == members.end())
        return std::nullopt;
      read.push_back(reader->operandAxes[use.getOperandNumber()]);
    }
    return !read.empty() && llvm::all_equal(read) ? read.front() : std::nullopt;
  }

  /// A slice of what is computed outside is not dense, so a reshape joins only
  /// with the nest before it.
  void takeProducer(Operation *op) {
    if (!isa<NestOp, ReshapeOp>(op) || axes.contains(op->getResult(0)))
      return;
    std::optional<size_t> axis = axisRead(op->getResult(0));
    auto nest = isa<NestOp>(op) ? cast<NestOp>(op)
                                : op->getOperand(0).getDefiningOp<NestOp>();
    if (!axis || !nest ||
        (nest != op && (!nest->hasOneUse() || nest->getNextNode() != op)))
      return;
    for (size_t loop : llvm::seq(nest.getLoops().size())) {
      std::optional<Sliceable> member = Sliceable::along(nest, loop);
      if (!member || !suits(*member))
        continue;
      std::optional<Sliceable> view =
          nest == op ? member : Sliceable::following(op, {member->axis});
      if (!view || view->axis != axis)
        continue;
      if (nest != op)
        add(*view);
      return add(*member);
    }
  }

  const DenseSet<Operation *> *reserved;
  /// The seed comes first.
  SmallVector<Sliceable, 0> members;
  DenseMap<Value, size_t> axes;
};

class Chainer {
public:
  Chainer(func::FuncOp function, const Target &target)
      : target(target), capacities(function),
        reserved(writersOfUpdates(function)) {}

  void chain(Block &block, int depth = 0) {
    for (Operation &op : block)
      if (!isa<NestOp>(op))
        for (Region &region : op.getRegions())
          chain(region.front());
    for (NestOp seed : llvm::to_vector(block.getOps<NestOp>()))
      if (seed->getBlock() == &block && seed.getPerLane() &&
          !seed.isContraction() && !reserved.contains(seed))
        if (ForSlicesOp loop = chainFrom(seed); loop && depth + 1 < kMaxDepth)
          chain(*loop.getBody(), depth + 1);
  }

private:
  /// A slice and what is made of it fill an L1 cache, unless a few rows do. On
  /// Zen 5, MiniLM is within 1% of that with slices from a third to eight times
  /// as large.
  Extent rowsWanted(const Chain &chain) const {
    Extent bytes = max(chain.seed().bytesOfPosition(), 1);
    // The largest slice of the longest rows would be announced.
    if (!capacities.isKnownBeforeRun(bytes))
      bytes = bytes.typical();
    Extent least =
        chain.sharesFactor()
            ? kProductRows
            : max(min(floorDiv(target.l2Bytes / 16, bytes), kVectorRows), 1);
    return max(floorDiv(target.l1Bytes / 2 / kVectorRows, bytes) * kVectorRows,
               least);
  }

  /// Whether the outermost loop has slices of this axis side by side already.
  static bool isBatch(const Sliceable &seed) {
    SmallVector<ForSlicesOp> loops = loopsAround(seed.op);
    Attribute slicing = seed.op->getAttr(kSlicingAttr);
    return slicing && loops.back().getSideBySide() &&
           extentsIn(slicing).front() == seed.axis;
  }

  /// Takes the axis that makes the longest chain, and of those the outermost
  /// but for the batch.
  ForSlicesOp chainFrom(NestOp seed) {
    std::optional<Chain> best;
    for (auto [loop, extent] : llvm::enumerate(seed.getLoops())) {
      std::optional<Sliceable> first = Sliceable::along(seed, loop);
      if (!first || atFullSlices(extent, seed).highest() < 2 ||
          seed.getVectorLoop() == loop || slicedLoops.contains({seed, loop}))
        continue;
      if (Chain chain(*first, reserved);
          !best || chain.size() + isBatch(best->seed()) > best->size())
        best = std::move(chain);
    }
    if (!best || best->size() < kLeastOps)
      return {};
    Extent total = atFullSlices(seed.getLoops()[best->seed().loop], seed);
    Extent wanted = rowsWanted(*best);
    if (surely::atMost(total, wanted))
      return {};
    for (const Sliceable &member : best->all())
      slicedLoops.insert({member.op, member.loop});
    wanted = min(wanted, max(total, 1));
    return best->slice({wanted, wanted, /*isSideBySide=*/true});
  }

  const Target &target;
  Capacities capacities;
  DenseSet<Operation *> reserved;
  DenseSet<std::pair<Operation *, size_t>> slicedLoops;
};

struct ChainRows : dlc::impl::ChainRowsBase<ChainRows> {
  using Base::Base;
  void runOnOperation() override {
    std::optional<Target> target = findTarget(targetName, getOperation());
    if (!target)
      return signalPassFailure();

    Chainer(getOperation(), *target).chain(getOperation().front());
  }
};

} // namespace
