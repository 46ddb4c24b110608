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

struct GpuPolicy : Policy {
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
};

} // namespace

std::unique_ptr<Policy> Policy::ofGpu() {
  return std::make_unique<GpuPolicy>();
}
