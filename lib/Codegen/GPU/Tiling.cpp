#include "GPU/Tiling.h"

#include "Common/Factors.h"
#include "GPU/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

bool MatrixProduct::Factor::dependsOn(size_t loop) const {
  return llvm::any_of(
      streams, [&](const Stream *stream) { return stream->dependsOn(loop); });
}

bool MatrixProduct::Factor::isWideAlong(const LoopModel &model,
                                        size_t loop) const {
  return isa<BlockArgument>(value) &&
         kernel::isWideAlong(*streams.front(), model, loop);
}

std::optional<MatrixProduct> MatrixProduct::of(NestOp op,
                                               const LoopModel &model) {
  if (!op.isContraction() || op.getPerLane() || model.hasInnerSum ||
      // The first step is fetched before any test.
      llvm::any_of(model.over(), [](Extent each) { return each.lowest() < 1; }))
    return std::nullopt;
  auto factorOf = [&](unsigned position) {
    Factor factor{productsOf(op)->getOperand(position)};
    for (unsigned term : TermSlice(factor.value).terms)
      factor.streams.push_back(&model.terms[term]);
    return factor;
  };
  MatrixProduct matrices{factorOf(0), factorOf(1)};
  matrices.isSwapped = matrices.left.dependsOn(model.vectorLoop);
  if (matrices.isSwapped)
    std::swap(matrices.left, matrices.right);
  if (elementBytes(matrices.left.value.getType()) != 4 ||
      matrices.left.dependsOn(model.vectorLoop) ||
      matrices.left.streams.empty() || matrices.right.streams.empty())
    return std::nullopt;
  for (size_t loop = 0; loop < model.parallelCount; ++loop)
    if (loop != model.vectorLoop)
      (matrices.right.dependsOn(loop) || (loop == 0 && model.partBlocks != 0)
           ? matrices.batchLoops
           : matrices.rowLoops)
          .push_back(loop);
  return matrices;
}

bool kernel::isWideAlong(const Stream &stream, const LoopModel &model,
                         size_t loop) {
  if (!stream.element.isF32() || stream.offset.steps[loop] != 1)
    return false;
  auto buffer = cast<BlockArgument>(stream.source);
  auto function = cast<func::FuncOp>(buffer.getOwner()->getParentOp());
  LinearIndex others = stream.offset;
  others.steps[loop] = 0;
  auto isMultiple = [](Extent count) {
    return surely::multipleOf(count, kWide);
  };
  // A panel is padded, so a run may pass the last column.
  bool isInPanel = stream.panel != 0 && loop == model.vectorLoop;
  bool staysInBox = loop < model.parallelCount ||
                    isMultiple(model.block[loop - model.parallelCount]);
  return function.getArgAttr(buffer.getArgNumber(), kAlignedAttr) &&
         isMultiple(others.offset) && llvm::all_of(others.steps, isMultiple) &&
         isMultiple(stream.panel) && staysInBox &&
         (isInPanel || isMultiple(model.extents[loop])) &&
         llvm::all_of(stream.bounds, [&](const Bound &bound) {
           return bound.index.steps[loop] == 0;
         });
}
