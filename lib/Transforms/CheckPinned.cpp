#include "dlc/Dialect/PinnedOps.h"
#include "dlc/Dialect/Program.h"
#include "dlc/Dialect/Sizes.h"
#include "dlc/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/Support/Error.h"

namespace dlc {
#define GEN_PASS_DEF_CHECKPINNEDPASS
#include "dlc/Transforms/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;

static bool isSupportedTensor(Type type) {
  return isWithinLimits(type) &&
         elementCode(cast<RankedTensorType>(type).getElementType()) != 0;
}

static LogicalResult checkPinned(ModuleOp graph) {
  auto main = graph.lookupSymbol<func::FuncOp>("main");
  if (!main || !main.getBody().hasOneBlock())
    return emitError(graph.getLoc(), "the graph has no @main of one block");
  for (BlockArgument input : main.getArguments())
    if (!isSupportedTensor(input.getType()))
      return emitError(main.getLoc(), "input ")
             << input.getArgNumber() << " is a " << input.getType()
             << ", not a tensor with known extents that dlc handles";
  for (Block *block : tensorBlocks(main))
    for (Operation &op : *block)
      if (!isPinned(&op) && !isa<func::ReturnOp, YieldOp>(op))
        return emitError(op.getLoc())
               << op.getName() << " cannot be part of a pinned graph";
  if (llvm::Error error = checkDims(main))
    return emitError(main.getLoc(), toString(std::move(error)));
  return success();
}

namespace {
struct CheckPinned : dlc::impl::CheckPinnedPassBase<CheckPinned> {
  void runOnOperation() override {
    if (failed(checkPinned(getOperation())))
      signalPassFailure();
    markAllAnalysesPreserved();
  }
};
} // namespace
