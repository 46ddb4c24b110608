#include "CPU/Slices.h"
#include "dlc/Codegen/Passes.h"

namespace dlc {
#define GEN_PASS_DEF_SLICELARGETENSORS
#include "dlc/Codegen/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

namespace {

/// An op reads one such tensor and writes another.
constexpr int64_t kLargeBytes = kSliceBytes / 2;
/// Every slice reads anew the factor that its rows share.
constexpr int64_t kMinRows = 48;
/// Keeps the search linear in the length of the graph.
constexpr int kMaxSpan = 64;

/// A contraction and the ops after it, up to the last that reads a tensor of
/// about the size of its result.
class Group {
public:
  static std::optional<Group> grow(NestOp seed, size_t loop) {
    std::optional<Sliceable> first = Sliceable::along(seed, loop);
    if (!first || seed.getLoops()[loop] == 1 || seed.getVectorLoop() == loop)
      return std::nullopt;
    Group group(seed, *first);
    Operation *op = seed;
    for (int span = 0; group.openUses > 0; ++span) {
      op = op->getNextNode();
      if (span == kMaxSpan || op->hasAttr(kSlicesAttr) || !group.take(op))
        return std::nullopt;
    }
    for (size_t next = 0; next < group.members.size(); ++next)
      group.takeProducers(group.members[next]);
    return group;
  }

  /// Of the tensors that enter and leave, constants aside.
  int64_t boundaryBytes() const {
    llvm::SmallDenseSet<Value> tensors{last};
    for (const Sliceable &member : members)
      for (Value operand : member.op->getOperands())
        if (!axes.contains(operand) &&
            !isa_and_present<ConstantOp, IotaOp>(operand.getDefiningOp()))
          tensors.insert(operand);
    int64_t bytes = 0;
    for (Value tensor : tensors)
      bytes += tensorBytes(shapedType(tensor));
    return bytes;
  }

  /// Slices of about the right size, with the least work done twice.
  int64_t sliceCount() const {
    int64_t wanted = std::max(kLargeBytes / (seedBytes / extent),
                              sharesFactor() ? kMinRows : 1);
    int64_t fewest = ceilDiv(extent, wanted), best = fewest;
    auto work = [&](int64_t count) {
      return count * (sliceExtent(extent, count) + sharesFactor());
    };
    for (int64_t count = fewest; count <= std::min(extent, 2 * fewest + 16);
         ++count)
      if (work(count) < work(best))
        best = count;
    return best;
  }

  /// Lower is better: a slice that fits, and then one that reads nothing twice.
  std::pair<int64_t, bool> rank() const {
    return {std::max(seedBytes / extent * sliceExtent(extent, sliceCount()),
                     kLargeBytes),
            sharesFactor()};
  }

  void slice() {
    int64_t count = sliceCount();
    Operation *seed = members.front().op;
    llvm::sort(members, [](const Sliceable &a, const Sliceable &b) {
      return a.op->isBeforeInBlock(b.op);
    });
    // Producers from far ahead must not draw what lies between into the group.
    for (const Sliceable &member : members)
      if (member.op->isBeforeInBlock(seed))
        member.op->moveBefore(seed);
    sliceGroup(members, count);
  }

private:
  Group(NestOp seed, const Sliceable &first)
      : seedBytes(tensorBytes(shapedType(seed.getResult()))),
        extent(seed.getLoops()[first.loop]), termCount(seed.getTerms().size()) {
    add(first);
  }

  bool sharesFactor() const {
    return llvm::is_contained(
        ArrayRef(members.front().operandAxes).take_front(termCount),
        std::nullopt);
  }

  bool isLarge(Value tensor) const {
    return 2 * tensorBytes(shapedType(tensor)) > seedBytes;
  }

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
          axes.contains(operand) ||
          tensorBytes(shapedType(operand)) <= kLargeBytes / 4)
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
    auto agrees = [](auto needed, auto known) {
      return !known || needed == known;
    };
    std::optional<Sliceable> member = Sliceable::ofView(op, given);
    auto nest = dyn_cast<NestOp>(op);
    for (size_t loop = 0; nest && !member && loop < nest.getLoops().size();
         ++loop)
      if (auto found = Sliceable::along(nest, loop);
          found && std::ranges::equal(found->operandAxes, given, agrees))
        member = found;
    if (member)
      add(*member);
    return member.has_value();
  }

  /// The seed comes first.
  std::vector<Sliceable> members;
  Value last;
  int64_t seedBytes, extent;
  size_t termCount;
  /// The reads of large tensors that no member has made yet.
  int64_t openUses = 0;
  DenseMap<Value, size_t> axes;
};

struct SliceLargeTensors : dlc::impl::SliceLargeTensorsBase<SliceLargeTensors> {
  void runOnOperation() override {
    int64_t batch = std::max<int64_t>(batchOf(getOperation()), 1);
    for (NestOp seed : llvm::to_vector(getOperation().getOps<NestOp>())) {
      int64_t sampleBytes = tensorBytes(shapedType(seed.getResult())) / batch;
      if (!seed.isContraction() || sampleBytes <= kLargeBytes)
        continue;
      std::optional<Group> best;
      for (size_t loop : llvm::seq(seed.getLoops().size())) {
        std::optional<Group> group = Group::grow(seed, loop);
        // Otherwise slices of the batch save more memory.
        if (group && group->boundaryBytes() < sampleBytes &&
            group->sliceCount() > 1 && (!best || group->rank() < best->rank()))
          best = std::move(group);
      }
      if (best)
        best->slice();
    }
  }
};

} // namespace
