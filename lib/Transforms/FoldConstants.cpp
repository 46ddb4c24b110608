#include "FoldConstants.h"

#include "dlc/Dialect/Constants.h"
#include "dlc/Dialect/PinnedOps.h"
#include "dlc/Reference/Interpreter.h"
#include "dlc/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace dlc {
#define GEN_PASS_DEF_FOLDCONSTANTSPASS
#include "dlc/Transforms/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;

ElementsAttr dlc::constantValue(Value value) {
  auto constant = value.getDefiningOp<ConstantOp>();
  return constant ? constant.getValue() : nullptr;
}

ElementsAttr dlc::computeConstant(Operation *op,
                                  ArrayRef<ElementsAttr> operands) {
  RankedTensorType type = tensorType(op->getResult(0));
  if (auto constant = dyn_cast<ConstantOp>(op))
    return constant.getValue();
  if (isa<ReshapeOp>(op))
    return reshapeConstant(operands[0], type);
  SmallVector<SmallVector<char, 0>> storage(operands.size());
  SmallVector<const char *> bytes;
  for (auto [operand, scratch] : llvm::zip_equal(operands, storage))
    bytes.push_back(constantBytes(operand, scratch).data());
  return makeConstant(type, [&](MutableArrayRef<char> result) {
    reference::evaluate(op, bytes, result.data());
  });
}

/// Any op may fold into, or expand a splat to, this many elements.
constexpr int64_t kSmallConstant = 4096;
/// Enough for padding and for the filter transforms of fast convolutions.
constexpr int64_t kMaxGrowth = 4;

static bool isWorthFolding(Operation *op, ArrayRef<ElementsAttr> operands) {
  if (isa<ReshapeOp>(op))
    return true;
  int64_t stored = 0, largest = tensorType(op->getResult(0)).getNumElements();
  for (ElementsAttr operand : operands) {
    stored += isa<SplatElementsAttr>(operand) ? 1 : operand.getNumElements();
    largest = std::max(largest, operand.getNumElements());
  }
  // A broadcast is cheaper where it is used than as a constant.
  auto map = dyn_cast<MapOp>(op);
  bool onlyMoves = map && map.getBody()->without_terminator().empty();
  return largest <=
         std::max(kSmallConstant, (onlyMoves ? 1 : kMaxGrowth) * stored);
}

static void foldOp(Operation *op) {
  if (!isPinned(op) || isa<ConstantOp, RunArgumentOp>(op))
    return;
  auto operands = llvm::map_to_vector(op->getOperands(), constantValue);
  if (llvm::is_contained(operands, ElementsAttr()) ||
      !isWorthFolding(op, operands))
    return;
  OpBuilder builder(op);
  op->replaceAllUsesWith(
      ConstantOp::create(builder, op->getLoc(), computeConstant(op, operands)));
}

void dlc::eraseUnusedOps(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (isOpTriviallyDead(&op))
      op.erase();
}

namespace {
struct FoldConstants : dlc::impl::FoldConstantsPassBase<FoldConstants> {
  void runOnOperation() override {
    for (Block &block : getOperation()) {
      eraseUnusedOps(block);
      for (Operation &op : block)
        foldOp(&op);
      eraseUnusedOps(block);
    }
  }
};
} // namespace
