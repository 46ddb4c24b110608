#include "Common/Operands.h"
#include "Common/Policy.h"
#include "Common/Routines.h"
#include "GPU/Generators.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

namespace {

/// Global memory is read in sectors, and cached in lines of four.
constexpr int64_t kSectorBytes = 32, kSectorsOfLine = 4;

/// A launch ahead of `op`, with the same attributes.
RoutineOp addStage(RoutineOp op, Routine kind, ValueRange inputs,
                   Extents shape) {
  auto stage = cast<RoutineOp>(OpBuilder(op).clone(*op));
  stage->removeAttr(kPinnedOpAttr);
  stage.setKind(kind);
  stage.getInputsMutable().assign(inputs);
  stage.getResult().setType(withShape(op.getResult().getType(), shape));
  return stage;
}

void stageMerges(RoutineOp op) {
  Value keys = op.getInputs().front();
  Shape shape = shapeOf(op.getResult());
  Extent length = shapeOf(keys).back(), count = shape.back();
  op.setKind(Routine::Merge);
  for (int64_t span = kMergedRuns;
       span < std::min(length.highest(), kMaxSortedLength);
       span *= kMergedRuns) {
    shape.back() = ceilDiv(length, span) * min(span, count);
    Value runs =
        addStage(op, Routine::Merge, op.getInputs(), shape).getResult();
    op.getInputsMutable().assign({keys, runs});
    op.setSpan(span);
  }
}

void stageChunks(RoutineOp op) {
  Value input = op.getInputs().front();
  Shape shape = shapeOf(input);
  Extent &length = shape[op.getAxis()];
  if (length.highest() <= kPrefixChunk)
    return;
  length = ceilDiv(length, kPrefixChunk);
  Value totals = addStage(op, Routine::Totals, input, shape).getResult();
  op.getInputsMutable().append(
      addStage(op, Routine::Bases, totals, shape).getResult());
}

/// For how many results the less used of a product's factors serves.
int64_t usesOfFactor(NestOp op) {
  Nest nest = Nest::of(op);
  int64_t fewest = kMaxElements;
  for (Value factor : productsOf(op)->getOperands()) {
    TermSlice slice(factor);
    Extent uses = 1;
    for (auto [loop, extent] : llvm::enumerate(nest.loops))
      if ((loop != 0 || !op.getPartBlocks()) &&
          llvm::none_of(slice.terms, [&](unsigned term) {
            return nest.terms[term].dependsOn(loop);
          }))
        uses *= extent;
    fewest = std::min(fewest, uses.typical());
  }
  return fewest;
}

/// No timing has tuned these choices. They aim at work for every
/// multiprocessor.
class GpuPolicy : public Policy {
public:
  explicit GpuPolicy(int multiprocessors) : multiprocessors(multiprocessors) {}

  int64_t boxesOfPart(NestOp op, const Boxes &boxes) const override {
    if (!op.isContraction() || op.getPerLane() ||
        !op.getBody().getArgument(0).getType().isFloat())
      return boxes.ofPartIfFewResults();
    if (usesOfFactor(op) >= kMinTileSide && !innerSumOf(op))
      return boxesOfTiledPart(boxes);
    constexpr int64_t kThreadsOfMultiprocessor = 1024;
    return boxes.results.typical() < multiprocessors * kThreadsOfMultiprocessor
               ? boxes.ofPart(Boxes::kMostParts, 0)
               : 0;
  }

  /// It and what is made of it lie in the L2 of an A100 or an H100.
  int64_t largeBytes() const override { return 16 << 20; }

  /// A tile takes whole sectors along the columns or along the terms.
  bool readsInPlace(NestOp op, const Nest &nest,
                    const Access &term) const override {
    return !term.source.getDefiningOp<ConstantOp>() && term.group == 1 &&
           (strideAlong(term, op.getVectorLoopAttr().getInt()) == 1 ||
            (strideAlong(term, term.map.loopCount - 1) == 1 &&
             !innerSumOf(op) && usesOfFactor(op) >= kMinTileSide));
  }

  void stage(RoutineOp op) const override {
    if (op.getKind() == Routine::Sort)
      stageMerges(op);
    else if (op.getKind() == Routine::Prefix)
      stageChunks(op);
    else if (op.getKind() == Routine::Suppress)
      addScratch(op, max(elementCount(op.getInputs()[1]), 1));
  }

  int64_t lanes(NestOp op) const override {
    return kSectorBytes / laneBytes(op);
  }

  int64_t panelWidth(NestOp op, int64_t columns) const override {
    int64_t sectors = ceilDiv(columns, lanes(op));
    return (sectors > kSectorsOfLine + 1 ? kSectorsOfLine : sectors) *
           lanes(op);
  }

private:
  int64_t boxesOfTiledPart(const Boxes &boxes) const {
    // With fewer, the launch that joins the parts costs more than they gain.
    constexpr int64_t kLeastBoxes = 4, kResultsOfTile = 32 * 32, kWaves = 16;
    int64_t tiles =
        std::max<int64_t>(boxes.results.typical() / kResultsOfTile, 1);
    int64_t ofPart =
        tiles < multiprocessors && boxes.expected >= kLeastBoxes
            ? boxes.ofPart(
                  std::min(kWaves * multiprocessors / tiles, Boxes::kMostParts),
                  0)
            : 0;
    // The open sums of a deeper tree would not fit a thread's registers.
    int64_t most = 1;
    for (int64_t level = 0;
         level < kMaxTreeLevels && most < kMaxElements / boxes.fanIn; ++level)
      most *= boxes.fanIn;
    if (ofPart != 0)
      return std::min(ofPart, most);
    return boxes.count.highest() > most ? most : 0;
  }

  int64_t multiprocessors;
};

} // namespace

std::unique_ptr<Policy> Policy::ofGpu(const Target &target) {
  return std::make_unique<GpuPolicy>(target.multiprocessors);
}
