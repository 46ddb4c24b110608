#include "Common/Factors.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

InnerSumOp kernel::innerSumOf(NestOp op) {
  auto sums = op.getTerm().getOps<InnerSumOp>();
  return sums.empty() ? nullptr : *sums.begin();
}

Operation *kernel::productsOf(NestOp op) {
  InnerSumOp inner = innerSumOf(op);
  return inner ? inner : op.getTerm().front().getTerminator();
}

TermSlice::TermSlice(ValueRange values) {
  llvm::SetVector<Value> needed(values.begin(), values.end());
  for (size_t next = 0; next < needed.size(); ++next) {
    Operation *op = needed[next].getDefiningOp();
    if (!op) {
      terms.push_back(cast<BlockArgument>(needed[next]).getArgNumber());
    } else if (!isa<InnerSumOp>(op)) {
      ops.push_back(op);
      needed.insert_range(op->getOperands());
    }
  }
  llvm::sort(terms);
  llvm::sort(ops,
             [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  ops.erase(llvm::unique(ops), ops.end());
}

int64_t kernel::productsInStep(NestOp op) {
  int64_t pairs = productsOf(op)->getNumOperands() / 2;
  return pairs * (!op.getDot() ? 1 : op.getDot() == Dot::Pairs ? 2 : 4);
}

int64_t kernel::opsInStep(NestOp op) {
  return op.isContraction() ? productsOf(op)->getNumOperands() / 2
                            : countArithmetic(op.getTerm()) + 1;
}

Value kernel::extend(OpBuilder &builder, Value value, Type type,
                     bool isUnsigned) {
  if (isUnsigned)
    return arith::ExtUIOp::create(builder, value.getLoc(), type, value);
  return arith::ExtSIOp::create(builder, value.getLoc(), type, value);
}

Value kernel::onBytes(OpBuilder &builder, Value word,
                      function_ref<Value(Value)> function) {
  Value result = function(LLVM::BitcastOp::create(
      builder, word.getLoc(),
      VectorType::get(elementBytes(word.getType()), builder.getI8Type()),
      word));
  auto parts = cast<VectorType>(result.getType());
  return LLVM::BitcastOp::create(
      builder, word.getLoc(),
      builder.getIntegerType(parts.getNumElements() *
                             parts.getElementTypeBitWidth()),
      result);
}
