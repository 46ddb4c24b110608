#include "Common/Layout.h"
#include "Common/Policy.h"
#include "Common/Regions.h"
#include "Common/Slices.h"
#include "Common/State.h"
#include "dlc/Codegen/Passes.h"
#include "dlc/Dialect/Program.h"

namespace dlc {
#define GEN_PASS_DEF_SLICELARGETENSORS
#include "dlc/Codegen/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

namespace {

/// Every slice reads anew the factor that its rows share.
constexpr int64_t kMinRows = 48;
/// Keeps the search linear in the length of the graph.
constexpr int kMaxSpan = 64;

/// The most that `extent` can be in a slice of one sample. Slices are for the
/// long end of a range: at the short end there is only one.
int64_t largest(Extent extent, Operation *op) {
  for (ForSlicesOp loop : loopsAround(op))
    extent = extent.substitute([&](DimAttr dim) {
      return dim == loop.getLengthAttr() ? Extent(1) : dim;
    });
  return std::min(extent.highest(), 8 * kMaxElements);
}

/// A contraction and the ops after it, up to the last that reads a tensor of
/// about the size of its result.
class Group {
public:
  static std::optional<Group> grow(NestOp seed, size_t loop,
                                   int64_t largeBytes) {
    std::optional<Sliceable> first = Sliceable::along(seed, loop);
    if (!first || largest(seed.getLoops()[loop], seed) < 2 ||
        seed.getVectorLoop() == loop)
      return std::nullopt;
    Group group(seed, *first, largeBytes);
    Operation *op = seed;
    for (int span = 0; group.openUses > 0; ++span) {
      op = op->getNextNode();
      if (span == kMaxSpan || isa<ForSlicesOp>(op) || isProgramOp(op) ||
          !op->getNextNode() || !group.take(op))
        return std::nullopt;
    }
    for (size_t next = 0; next < group.members.size(); ++next)
      group.takeProducers(group.members[next]);
    return group;
  }

  /// Of the tensors that enter and leave. Constants do not count, and nor do
  /// state and a fed mask, which cost no workspace.
  int64_t boundaryBytes() const {
    llvm::SmallDenseSet<Value> tensors{last};
    for (const Sliceable &member : members)
      for (Value operand : member.op->getOperands())
        if (!axes.contains(operand) && !isFedMask(member.op, operand) &&
            !isScatteredState(operand) &&
            !isa_and_present<ConstantOp, IotaOp>(operand.getDefiningOp()))
          tensors.insert(operand);
    int64_t bytes = 0;
    for (Value tensor : tensors)
      bytes += bytesOf(tensor);
    return bytes;
  }

  /// Slices of about the right size. Fixed ones overlap, so that their kernels
  /// stay fixed, with the least work done twice.
  SliceSize slicesFor(Extent total, Extent bytesOfPosition) const {
    Extent wanted = max(floorDiv(largeBytes, max(bytesOfPosition, 1)),
                        sharesFactor() ? kMinRows : 1);
    if (!areFixed({total, wanted}))
      return evenSlices(total, wanted);
    int64_t extent = total.fixed();
    int64_t fewest = ceilDiv(extent, wanted.fixed()), best = fewest;
    auto size = [&](int64_t count) { return extent / count + extent % count; };
    auto work = [&](int64_t count) {
      return count * (size(count) + sharesFactor());
    };
    for (int64_t count = fewest; count <= std::min(extent, 2 * fewest + 16);
         ++count)
      if (work(count) < work(best))
        best = count;
    return {extent / best, size(best)};
  }

  /// What is left of the seed's result at its largest.
  int64_t sliceBytes() const {
    int64_t extent = largest(total, seed), each = seedBytes / extent;
    return each * slicesFor(extent, each).size.fixed();
  }

  /// Lower is better: a slice that fits, and then one that reads nothing twice.
  std::pair<int64_t, bool> rank() const {
    return {std::max(sliceBytes(), largeBytes), sharesFactor()};
  }

  LargeTensorGroup summary() const {
    LargeTensorGroup group;
    int64_t limit = sliceBytes();
    for (const Sliceable &member : members) {
      group.ops.push_back(member.op);
      if (bytesOf(member.op->getResult(0)) > limit)
        group.large.push_back(member.op);
    }
    return group;
  }

  void slice() {
    Shape position = storageShape(seed.getResult());
    position[members.front().axis] = 1;
    SliceSize slices =
        slicesFor(atFullSlices(total, seed),
                  tensorBytes(withShape(seed.getResult().getType(), position)));
    llvm::sort(members, [](const Sliceable &a, const Sliceable &b) {
      return a.op->isBeforeInBlock(b.op);
    });
    sliceGroup(members, slices);
  }

private:
  Group(NestOp seed, const Sliceable &first, int64_t largeBytes)
      : seed(seed), largeBytes(largeBytes),
        seedBytes(bytesOf(seed.getResult())),
        total(seed.getLoops()[first.loop]) {
    add(first);
  }

  int64_t bytesOf(Value tensor) const {
    return largest(tensorBytes(tensor.getType()), seed);
  }

  static bool isFedMask(Operation *reader, Value operand) {
    auto nest = dyn_cast<NestOp>(reader);
    return nest && isa<BlockArgument>(operand) &&
           !llvm::is_contained(nest.getTerms(), operand);
  }

  bool sharesFactor() const {
    return llvm::any_of(Nest::of(seed).terms, [&](const Access &term) {
      return !term.dependsOn(members.front().loop);
    });
  }

  bool isLarge(Value tensor) const { return 2 * bytesOf(tensor) > seedBytes; }

  void add(const Sliceable &member) {
    for (Value operand : member.op->getOperands())
      openUses -= axes.contains(operand) && isLarge(operand);
    Value result = member.op->getResult(0);
    openUses += isLarge(result) ? result.getNumUses() : 0;
    axes[result] = member.axis;
    members.push_back(member);
    last = result;
  }

  /// Takes in the maps, such as a causal mask, that `reader` alone reads.
  void takeProducers(Sliceable reader) {
    for (auto [operand, axis] :
         llvm::zip_equal(reader.op->getOperands(), reader.operandAxes)) {
      auto map = operand.getDefiningOp<NestOp>();
      if (!axis || !map || map.isReduction() || !operand.hasOneUse() ||
          axes.contains(operand) || map->getBlock() != seed->getBlock() ||
          bytesOf(operand) <= largeBytes / 4)
        continue;
      for (size_t loop : llvm::seq(map.getLoops().size()))
        if (auto found = Sliceable::along(map, loop);
            found && found->axis == axis &&
            axes.try_emplace(operand, found->axis).second)
          members.push_back(*found);
    }
  }

  /// False if `op` needs the whole of a tensor that the group computes.
  bool take(Operation *op) {
    auto given = slicedOperandAxes(op, axes);
    if (given.empty())
      return true;
    std::optional<Sliceable> member = Sliceable::following(op, given);
    if (member)
      add(*member);
    return member.has_value();
  }

  /// The seed comes first.
  std::vector<Sliceable> members;
  Value last;
  NestOp seed;
  int64_t largeBytes, seedBytes;
  Extent total;
  /// The reads of large tensors that no member has made yet.
  int64_t openUses = 0;
  DenseMap<Value, size_t> axes;
};

std::optional<Group> bestGroup(NestOp seed, int64_t largeBytes) {
  std::optional<Group> best;
  int64_t bytes = largest(tensorBytes(seed.getResult().getType()), seed);
  if (bytes <= largeBytes)
    return best;
  for (size_t loop : llvm::seq(seed.getLoops().size())) {
    std::optional<Group> group = Group::grow(seed, loop, largeBytes);
    if (group && group->boundaryBytes() < bytes &&
        group->sliceBytes() < bytes && (!best || group->rank() < best->rank()))
      best = std::move(group);
  }
  return best;
}

struct SliceLargeTensors : dlc::impl::SliceLargeTensorsBase<SliceLargeTensors> {
  using Base::Base;
  void runOnOperation() override {
    std::optional<Target> target = findTarget(targetName, getOperation());
    if (!target)
      return signalPassFailure();
    int64_t largeBytes = policyOf(*target)->largeBytes();
    // By an earlier group, or by a case that is yet to be formed.
    DenseSet<Operation *> taken;
    SmallVector<NestOp> products;
    getOperation().walk([&](NestOp op) {
      if (op.isContraction())
        products.push_back(op);
    });
    getOperation().walk([&](Block *block) {
      if (!isa<NestOp>(block->getParentOp()))
        taken.insert_range(opsOfAlternatives(*block).keys());
    });
    for (NestOp seed : products) {
      std::optional<Group> best =
          taken.contains(seed) ? std::nullopt : bestGroup(seed, largeBytes);
      if (!best)
        continue;
      best->slice();
      taken.insert_range(llvm::make_pointer_range(*seed->getBlock()));
    }
  }
};

} // namespace

std::optional<LargeTensorGroup> LargeTensorGroup::from(Operation *op,
                                                       int64_t largeBytes) {
  auto seed = dyn_cast<NestOp>(op);
  std::optional<Group> best =
      seed && seed.isContraction() ? bestGroup(seed, largeBytes) : std::nullopt;
  return best ? std::optional(best->summary()) : std::nullopt;
}
