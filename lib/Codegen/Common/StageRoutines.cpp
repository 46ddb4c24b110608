#include "CPU/Generators.h"
#include "GPU/Generators.h"
#include "dlc/Codegen/Passes.h"

namespace dlc {
#define GEN_PASS_DEF_STAGEROUTINES
#include "dlc/Codegen/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

namespace {

void addScratch(RoutineOp op, Extent bytes) {
  OpBuilder builder(op);
  if (bytes != 0)
    op.getScratchMutable().assign(ScratchOp::create(
        builder, op.getLoc(), tensorOf(bytes, builder.getI8Type())));
}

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

void stageForGpu(RoutineOp op) {
  if (op.getKind() == Routine::Sort)
    stageMerges(op);
  else if (op.getKind() == Routine::Prefix)
    stageChunks(op);
  else if (op.getKind() == Routine::Suppress)
    addScratch(op, max(elementCount(op.getInputs()[1]), 1));
}

void stageForCpu(RoutineOp op) {
  if (op.getKind() == Routine::Sort)
    addScratch(op, sortScratchBytes(op));
  else if (op.getKind() == Routine::Suppress)
    addScratch(op, suppressScratchBytes(op));
}

struct StageRoutines : dlc::impl::StageRoutinesBase<StageRoutines> {
  using Base::Base;
  void runOnOperation() override {
    std::optional<Target> target = findTarget(targetName, getOperation());
    if (!target)
      return signalPassFailure();
    getOperation().walk(target->isGpu() ? stageForGpu : stageForCpu);
  }
};

} // namespace
