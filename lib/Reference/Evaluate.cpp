// One op whose extents are fixed.
#include "dlc/Reference/Interpreter.h"

#include "Ops.h"

#include "dlc/Dialect/Constants.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::reference;

static int64_t bytesOf(Value tensor) {
  return tensorBytes(tensor.getType()).fixed();
}

static void concatenate(ConcatOp op, Operands operands, char *result) {
  int64_t rows = ShapedType::getNumElements(
      op.getType().getShape().take_front(op.getAxis()));
  for (int64_t row = 0; row < rows; ++row)
    for (auto [input, bytes] : llvm::zip_equal(op.getInputs(), operands)) {
      int64_t rowBytes = bytesOf(input) / rows;
      result = std::copy_n(bytes + row * rowBytes, rowBytes, result);
    }
}

static uint64_t lookUp(RunArgument which, const RunArguments &arguments) {
  if (which == RunArgument::FirstSample)
    return arguments.firstSample;
  return which == RunArgument::Seed ? arguments.seed : arguments.step;
}

void reference::evaluate(Operation *op, Operands operands, char *result,
                         const RunArguments &arguments) {
  assert(isPinned(op));
  int64_t bytes = bytesOf(op->getResult(0));
  if (bytes == 0)
    return;
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](ConstantOp constant) {
        SmallVector<char, 0> storage;
        llvm::copy(constantBytes(constant.getValue(), storage), result);
      })
      .Case([&](RunArgumentOp argument) {
        uint64_t value = lookUp(argument.getWhich(), arguments);
        std::memcpy(result, &value, sizeof value);
      })
      .Case([&](ExtentOp extent) {
        int64_t value = extent.getValue().fixed();
        std::memcpy(result, &value, sizeof value);
      })
      .Case([&](ChooseOp choose) {
        std::copy_n(operands[choose.getWhich().fixed()], bytes, result);
      })
      .Case([&](ReshapeOp) { std::copy_n(operands[0], bytes, result); })
      .Case([&](ConcatOp concat) { concatenate(concat, operands, result); })
      .Case<MapOp, ContractOp, AccumulateOp, ScatterRowsOp, ArgsortOp, PrefixOp,
            SuppressOp>([&](auto typed) { run(typed, operands, result); });
}
