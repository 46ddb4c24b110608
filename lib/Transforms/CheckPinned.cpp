#include "dlc/Dialect/PinnedOps.h"
#include "dlc/Dialect/Sizes.h"
#include "dlc/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace dlc {
#define GEN_PASS_DEF_CHECKPINNEDPASS
#include "dlc/Transforms/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;

static bool isSupportedTensor(Type type) {
  if (!isWithinLimits(type))
    return false;
  Type element = cast<RankedTensorType>(type).getElementType();
  if (auto integer = dyn_cast<IntegerType>(element))
    return integer.isSignlessInteger(1) ||
           (!integer.isSigned() &&
            llvm::is_contained({8U, 16U, 32U, 64U}, integer.getWidth()));
  return isa<Float32Type, Float64Type, Float16Type, BFloat16Type>(element);
}

/// A run must be able to read each size off the shape of an input.
static LogicalResult checkDims(func::FuncOp main) {
  DenseMap<StringAttr, DimAttr> given;
  for (DimAttr dim : inputDims(main))
    given.try_emplace(dim.getName(), dim);
  for (DimAttr dim : dimsOf(main))
    if (dim.getHighest() > kMaxElements)
      return emitError(main.getLoc(), "the range of the dimension '")
             << dim.getName().getValue() << "' passes the limit of 2^40";
    else if (DimAttr known = given.lookup(dim.getName()); known != dim)
      return emitError(main.getLoc(), "the dimension '")
             << dim.getName().getValue()
             << (known ? "' has two ranges"
                       : "' is the extent of no input's axis");
  return success();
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
  for (Operation &op : main.front())
    if (!isPinned(&op) && !isa<func::ReturnOp>(op))
      return emitError(op.getLoc())
             << op.getName() << " cannot be part of a pinned graph";
  return checkDims(main);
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
