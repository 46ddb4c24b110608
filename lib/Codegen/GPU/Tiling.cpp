#include "GPU/Tiling.h"

#include "GPU/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

std::optional<MatrixProduct> MatrixProduct::of(NestOp op,
                                               const LoopModel &model) {
  if (!op.isContraction() || op.getPerLane() || model.partBlocks != 0 ||
      model.terms.size() != 2 ||
      // The first step is fetched before any test.
      llvm::any_of(model.over(), [](Extent each) { return each.lowest() < 1; }))
    return std::nullopt;
  Block &term = op.getTerm().front();
  if (!std::ranges::is_permutation(
          llvm::to_vector(term.back().getOperands()),
          llvm::to_vector_of<Value>(term.getArguments())))
    return std::nullopt;
  MatrixProduct matrices{&model.terms.front(), &model.terms.back()};
  if (matrices.left->dependsOn(model.vectorLoop))
    std::swap(matrices.left, matrices.right);
  if (!matrices.left->element.isF32() ||
      matrices.left->dependsOn(model.vectorLoop))
    return std::nullopt;
  for (size_t loop = 0; loop < model.parallelCount; ++loop)
    if (loop != model.vectorLoop)
      (matrices.right->dependsOn(loop) ? matrices.batchLoops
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
