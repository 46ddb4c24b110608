#include "dlc/Reference/Interpreter.h"

#include "Ops.h"

#include "dlc/Dialect/Constants.h"
#include "dlc/Dialect/Sizes.h"
#include "dlc/Support/Error.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/MemoryBuffer.h"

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
      .Case<MapOp, ContractOp, AccumulateOp, ScatterRowsOp>(
          [&](auto typed) { run(typed, operands, result); });
}

DenseSet<Operation *> reference::opsNotChosen(Block &body) {
  DenseSet<Operation *> skipped;
  auto isIdle = [&](OpOperand &use) {
    auto choose = dyn_cast<ChooseOp>(use.getOwner());
    return skipped.contains(use.getOwner()) ||
           (choose && choose.getWhich() != use.getOperandNumber());
  };
  for (Operation &op : llvm::reverse(body))
    if (!op.use_empty() && llvm::all_of(op.getUses(), isIdle))
      skipped.insert(&op);
  return skipped;
}

namespace {

/// A tensor's bytes, kept until its last use.
struct LiveTensor {
  const char *bytes = nullptr;
  size_t usesLeft = 0;
  std::unique_ptr<llvm::WritableMemoryBuffer> storage;
};

class Interpreter {
public:
  Interpreter(const RunArguments &arguments, Observer observer)
      : arguments(arguments), observer(observer) {}

  llvm::Error run(Block &body, ArrayRef<const void *> inputs,
                  ArrayRef<void *> outputs) {
    for (auto [argument, input] : llvm::zip_equal(body.getArguments(), inputs))
      live[argument] = {static_cast<const char *>(input),
                        argument.getNumUses()};
    DenseSet<Operation *> skipped = opsNotChosen(body);
    for (Operation &op : body.without_terminator()) {
      if (skipped.contains(&op))
        release(&op);
      else if (llvm::Error error = step(&op))
        return error;
    }
    for (auto [value, output] :
         llvm::zip_equal(body.getTerminator()->getOperands(), outputs))
      std::copy_n(live[value].bytes, bytesOf(value),
                  static_cast<char *>(output));
    return llvm::Error::success();
  }

private:
  llvm::Error step(Operation *op) {
    if (!isPinned(op))
      return userError("the graph is not pinned: it holds {0}", op->getName());
    Value value = op->getResult(0);
    auto constant = dyn_cast<ConstantOp>(op);
    if (constant && isa<DenseResourceElementsAttr>(constant.getValue())) {
      live[value] = {
          cast<DenseResourceElementsAttr>(constant.getValue()).getData().data(),
          value.getNumUses()};
      return llvm::Error::success();
    }

    size_t size = bytesOf(value);
    auto storage = llvm::WritableMemoryBuffer::getNewUninitMemBuffer(size);
    if (!storage)
      return userError("not enough memory for the {0} bytes of a {1}", size,
                       value.getType());
    char *result = storage->getBufferStart();
    auto operands = llvm::map_to_vector(
        op->getOperands(), [&](Value operand) { return live[operand].bytes; });
    evaluate(op, operands, result, arguments);
    if (observer && !constant)
      observer(op, {result, size});

    release(op);
    if (!value.use_empty())
      live[value] = {result, value.getNumUses(), std::move(storage)};
    return llvm::Error::success();
  }

  void release(Operation *op) {
    for (Value operand : op->getOperands())
      if (--live[operand].usesLeft == 0)
        live.erase(operand);
  }

  const RunArguments &arguments;
  Observer observer;
  DenseMap<Value, LiveTensor> live;
};

} // namespace

llvm::Error reference::interpret(ModuleOp graph, ArrayRef<const void *> inputs,
                                 ArrayRef<void *> outputs,
                                 const RunArguments &arguments,
                                 Observer observer) {
  auto main = graph.lookupSymbol<func::FuncOp>("main");
  if (!main || !main.getBody().hasOneBlock())
    return userError("the graph has no @main of one block");
  if (!dimsOf(main).empty())
    return userError("the graph's dimensions have no sizes yet");
  return Interpreter(arguments, observer).run(main.front(), inputs, outputs);
}
