// A norm or a softmax is several passes over each row. As one launch, a warp
// does them all for its row, which stays in the L1 cache meanwhile.
#include "Common/Layout.h"
#include "Common/Slices.h"
#include "Common/State.h"
#include "GPU/Passes.h"
#include "dlc/Dialect/Program.h"

namespace dlc {
#define GEN_PASS_DEF_JOINROWS
#include "dlc/Codegen/GpuPasses.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

namespace {

/// A warp would take too long over more, while others idle.
constexpr int64_t kLongestRow = 1 << 14;
/// Of a sum that one thread does, such as the join of parts.
constexpr int64_t kMostTermsOfThread = 64;
/// These bound the search, and the arguments of a kernel.
constexpr int kMaxSpan = 64;
constexpr size_t kMaxOperands = 256;

/// A reduction along rows, and its neighbours that take the same rows.
class Rows {
public:
  Rows(NestOp seed, const DenseSet<Operation *> &writers) : writers(writers) {
    Member first{seed};
    for (auto [loop, extent] : llvm::enumerate(seed.getLoops().drop_back()))
      if (extent != 1) {
        std::optional<Sliceable> axis = Sliceable::along(seed, loop);
        if (!axis)
          return;
        first.axes.push_back(*axis);
      }
    axes.resize(first.axes.size());
    length = seed.getOver().back().typical();
    if (length > kLongestRow || !add(first))
      return;
    Operation *op = seed->getNextNode();
    for (int span = 0; span < kMaxSpan && !isBarrier(op) && takeReader(op);
         ++span)
      op = op->getNextNode();
    while (!isa<NestOp>(members.back().op))
      results.erase(members.pop_back_val().op->getResult(0));
    last = members.back().op;
    op = seed;
    for (int span = 0;
         span < kMaxSpan && (op = op->getPrevNode()) && !isBarrier(op); ++span)
      takeProducer(op);
  }

  void join() {
    if (members.size() < 2)
      return;
    llvm::sort(members, [](const Member &a, const Member &b) {
      return a.op->isBeforeInBlock(b.op);
    });
    for (const Member &member : members) {
      if (member.op != last)
        member.op->moveBefore(last);
      auto nest = dyn_cast<NestOp>(member.op);
      if (!nest)
        continue;
      nest.setRowLoops(
          llvm::map_to_vector(member.axes, [](const Sliceable &axis) {
            return int64_t(axis.loop);
          }));
      nest.setContinues(nest != last);
    }
  }

private:
  struct Member {
    Operation *op;
    /// One for each axis that counts rows.
    SmallVector<Sliceable, 0> axes;
  };
  using OperandAxes = SmallVector<std::optional<size_t>>;

  /// Members move down, which they cannot past an op that overwrites an input.
  bool isBarrier(Operation *op) const {
    auto nest = dyn_cast<NestOp>(op);
    return !op->getNextNode() || isProgramOp(op) ||
           isa<ForSlicesOp, ScatterRowsOp>(op) || writers.contains(op) ||
           op->hasAttr(kKeepsAttr) || (nest && nest.getRowLoops());
  }

  bool suits(const Member &member) const {
    auto nest = dyn_cast<NestOp>(member.op);
    if (!nest)
      return isa<ReshapeOp>(member.op);
    Shape within = nest.getLoops();
    for (const Sliceable &axis : member.axes)
      within[axis.loop] = 1;
    Extent terms = product(nest.getOver());
    return !nest.isContraction() && !nest.getPartBlocks() &&
           operands + nest->getNumOperands() <= kMaxOperands &&
           product(within).typical() <= 2 * length + kMostTermsOfThread &&
           (nest.getPerLane()
                ? (product(within.drop_back()) * terms).typical() <= length
                : terms.highest() <= kMostTermsOfThread);
  }

  /// A member may overwrite a tensor that dies in it. The others must then have
  /// read the same rows of that.
  bool readsLikeOthers(const Member &member) {
    auto known = outside;
    for (OpOperand &use : member.op->getOpOperands()) {
      std::pair<Value, OperandAxes> read(use.get(), {});
      for (const Sliceable &axis : member.axes)
        read.second.push_back(axis.operandAxes[use.getOperandNumber()]);
      if (!results.contains(use.get()) &&
          known.try_emplace(beforeReshapes(use.get()), read).first->second !=
              read)
        return false;
    }
    outside = std::move(known);
    return true;
  }

  bool add(const Member &member) {
    if (!suits(member) || !readsLikeOthers(member))
      return false;
    members.push_back(member);
    operands += member.op->getNumOperands() + 1;
    results.insert(member.op->getResult(0));
    for (auto [known, axis] : llvm::zip_equal(axes, member.axes))
      known[member.op->getResult(0)] = axis.axis;
    return true;
  }

  /// False if the launch must end before `op`.
  bool takeReader(Operation *op) {
    if (llvm::none_of(op->getOperands(),
                      [&](Value each) { return results.contains(each); }))
      return true;
    Member member{op};
    for (const DenseMap<Value, size_t> &known : axes) {
      std::optional<Sliceable> axis =
          Sliceable::following(op, slicedOperandAxes(op, known));
      if (!axis)
        return false;
      member.axes.push_back(*axis);
    }
    return add(member);
  }

  void takeProducer(Operation *op) {
    auto nest = dyn_cast<NestOp>(op);
    if (!nest)
      return;
    Value result = nest.getResult();
    auto read = outside.find(result);
    if (read == outside.end() || read->second.first != result ||
        !llvm::all_of(op->getUsers(), [&](Operation *user) {
          Operation *step = op->getBlock()->findAncestorOpInBlock(*user);
          return last->isBeforeInBlock(step) ||
                 (step->getNumResults() == 1 &&
                  results.contains(step->getResult(0)));
        }))
      return;
    Member member{op};
    for (std::optional<size_t> wanted : read->second.second)
      for (size_t loop : llvm::seq(nest.getLoops().size()))
        if (auto axis = Sliceable::along(nest, loop);
            axis && axis->axis == wanted)
          member.axes.push_back(*axis);
    if (member.axes.size() == axes.size())
      add(member);
  }

  const DenseSet<Operation *> &writers;
  int64_t length = 0;
  size_t operands = 0;
  SmallVector<Member, 0> members;
  Operation *last = nullptr;
  DenseSet<Value> results;
  /// For each axis that counts rows: where it is in each result.
  std::vector<DenseMap<Value, size_t>> axes;
  /// By buffer, how the members read what was not a result when they joined.
  DenseMap<Value, std::pair<Value, OperandAxes>> outside;
};

struct JoinRows : dlc::impl::JoinRowsBase<JoinRows> {
  void runOnOperation() override {
    DenseSet<Operation *> writers = writersOfUpdates(getOperation());
    for (NestOp seed : nestsOf(getOperation()))
      if (seed.getPerLane() && !seed.getRowLoops() && !writers.contains(seed))
        Rows(seed, writers).join();
  }
};

} // namespace
