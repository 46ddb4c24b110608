#include "dlc/Reference/Interpreter.h"
#include "dlc/Dialect/Constants.h"
#include "dlc/Dialect/Program.h"
#include "dlc/Dialect/Sizes.h"
#include "dlc/Support/Error.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::reference;
using llvm::Error;

static auto sizeIn(const Sizes &sizes) {
  return [&](DimAttr dim) {
    return sizes.contains(dim) ? Extent(sizes.at(dim)) : dim;
  };
}

DenseSet<Operation *> reference::opsNotChosen(Block &body, const Sizes &sizes) {
  DenseSet<Operation *> skipped;
  auto isIdle = [&](OpOperand &use) {
    auto choose = dyn_cast<ChooseOp>(use.getOwner());
    return skipped.contains(use.getOwner()) ||
           (choose &&
            surely::unequal(choose.getWhich().substitute(sizeIn(sizes)),
                            use.getOperandNumber()));
  };
  for (Operation &op : llvm::reverse(body))
    if (!op.use_empty() && !isProgramOp(&op) &&
        llvm::all_of(op.getUses(), isIdle))
      skipped.insert(&op);
  return skipped;
}

namespace {

struct Bytes {
  ArrayRef<char> bytes;
  /// Null for an input or a weight.
  std::shared_ptr<llvm::WritableMemoryBuffer> storage;
};
using Tensors = SmallVector<Bytes, 2>;

class Interpreter {
public:
  Interpreter(const RunArguments &arguments, Observer observer, Sizes sizes)
      : arguments(arguments), observer(observer), sizes(std::move(sizes)) {}

  /// Replaces `values`, the block's arguments, with what it ends with.
  Error run(Block &block, Tensors &values) {
    for (auto [argument, value] : llvm::zip_equal(block.getArguments(), values))
      live[argument] = std::move(value);
    // What an earlier iteration measured says nothing about this one.
    for (Operation &op : block)
      for (DimAttr dim : dimsGivenBy(&op))
        sizes.erase(dim);
    bool hasChoices = !block.getOps<ChooseOp>().empty();
    DenseSet<Operation *> skipped = opsNotChosen(block, sizes);
    for (Operation &op : block.without_terminator()) {
      if (Error error = skipped.contains(&op) ? Error::success() : step(&op))
        return error;
      if (hasChoices && isProgramOp(&op))
        skipped = opsNotChosen(block, sizes);
      for (Value dead : lastUsedBy(&op))
        live.erase(dead);
    }
    values = lookUp(block.getTerminator()->getOperands());
    return Error::success();
  }

  RankedTensorType fixedType(Type type) const {
    Shape shape = shapeOf(type);
    for (Extent &extent : shape)
      extent = valueOf(extent);
    return withShape(type, shape);
  }

private:
  int64_t valueOf(Extent extent) const {
    return extent.substitute(sizeIn(sizes)).fixed();
  }

  Tensors lookUp(ValueRange values) const {
    return llvm::map_to_vector<2>(
        values, [&](Value value) { return live.lookup(value); });
  }

  /// The tensors of its own block that nothing after `op` reads.
  ArrayRef<Value> lastUsedBy(Operation *op) {
    Block *block = op->getBlock();
    auto add = [&](Value value, Operation *last) {
      for (Operation *user : value.getUsers())
        if (user = block->findAncestorOpInBlock(*user);
            last->isBeforeInBlock(user))
          last = user;
      dying[last].push_back(value);
    };
    if (!dying.contains(op))
      for (Operation &each : *block) {
        dying[&each];
        for (Value result : each.getResults())
          add(result, &each);
      }
    return dying[op];
  }

  Error step(Operation *op) {
    if (!isPinned(op))
      return userError("the graph is not pinned: it holds {0}", op->getName());
    return llvm::TypeSwitch<Operation *, Error>(op)
        .Case<MeasureOp, RequireOp, SwitchOp, LoopOp>(
            [&](auto typed) { return steer(typed); })
        .Default([&](Operation *) { return compute(op); });
  }

  static Error passed(Operation *op, int64_t needed) {
    return llvm::make_error<Refused>(refusalOf(op), boundOf(op), needed);
  }

  Error steer(MeasureOp op) {
    int64_t size = valueOf(op.getValue().value_or(0));
    if (op.getCount())
      std::memcpy(&size, live[op.getCount()].bytes.data(), sizeof size);
    if (size < op.getDim().getLowest())
      return llvm::make_error<Refused>(refusalOf(op));
    if (size > std::min(valueOf(op.getAtMost()), op.getDim().getHighest()))
      return passed(op, size);
    sizes[op.getDim()] = size;
    return Error::success();
  }

  Error steer(RequireOp op) const {
    return valueOf(op.getNotNegative()) < 0
               ? llvm::make_error<Refused>(op.getMessage().str())
               : Error::success();
  }

  Error steer(SwitchOp op) {
    Tensors values;
    if (Error error =
            run(op.getCases()[valueOf(op.getWhich())].front(), values))
      return error;
    for (auto [result, value] : llvm::zip_equal(op.getResults(), values))
      live[result] = value;
    return Error::success();
  }

  void carrySizes(LoopOp op, Extents values) {
    auto numbers = llvm::map_to_vector(
        values, [&](Extent value) { return valueOf(value); });
    for (auto [size, number] : llvm::zip_equal(op.getSizes(), numbers))
      sizes[size.asDim()] = number;
  }

  Error steer(LoopOp op) {
    Tensors carried = lookUp(op.getInitial());
    size_t count = carried.size();
    SmallVector<Tensors> rows(op.getNumResults() - count);
    carrySizes(op, op.getFirsts());
    for (int64_t index = 0;; ++index) {
      sizes[op.getIndex()] = index;
      if (index >= valueOf(op.getTotal()) ||
          valueOf(op.getCondition().value_or(1)) <= 0)
        break;
      if (index >= valueOf(op.getRoom().value_or(kUnbounded)))
        return passed(op, index + 1);
      if (Error error = run(*op.getBody(), carried))
        return error;
      for (auto [all, row] :
           llvm::zip_equal(rows, llvm::drop_begin(carried, count)))
        all.push_back(row);
      carried.truncate(count);
      carrySizes(op, op.getNexts());
    }
    for (auto [result, value] : llvm::zip(op.getResults(), carried))
      live[result] = value;
    for (auto [result, all] :
         llvm::zip_equal(op.getResults().drop_front(count), rows)) {
      if (Error error = allocate(result))
        return error;
      char *next = live[result].storage->getBufferStart();
      for (const Bytes &row : all)
        next = llvm::copy(row.bytes, next);
    }
    return Error::success();
  }

  Error allocate(Value value) {
    RankedTensorType type = fixedType(value.getType());
    size_t size = tensorBytes(type).fixed();
    std::shared_ptr storage =
        llvm::WritableMemoryBuffer::getNewUninitMemBuffer(size);
    if (!storage)
      return userError("not enough memory for the {0} bytes of a {1}", size,
                       type);
    live[value] = {{storage->getBufferStart(), size}, storage};
    return Error::success();
  }

  /// `op`, or else a copy in `scratch` that has the present sizes.
  Operation *withFixedSizes(Operation *op, Block &scratch) const {
    if (sizes.empty() || dimsOf(op).empty())
      return op;
    IRMapping operands;
    for (Value operand : op->getOperands())
      operands.map(operand, scratch.addArgument(fixedType(operand.getType()),
                                                op->getLoc()));
    scratch.push_back(op->clone(operands));
    substituteDims(&scratch.front(), sizeIn(sizes));
    return &scratch.front();
  }

  Error compute(Operation *op) {
    Value value = op->getResult(0);
    auto constant = dyn_cast<ConstantOp>(op);
    if (constant && isa<DenseResourceElementsAttr>(constant.getValue())) {
      live[value] = {
          cast<DenseResourceElementsAttr>(constant.getValue()).getData()};
      return Error::success();
    }
    if (Error error = allocate(value))
      return error;
    auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
      return live.lookup(operand).bytes.data();
    });
    Block scratch;
    evaluate(withFixedSizes(op, scratch), operands,
             live[value].storage->getBufferStart(), arguments);
    if (observer && !constant && isa<func::FuncOp>(op->getParentOp()))
      observer(op, live[value].bytes);
    return Error::success();
  }

  const RunArguments &arguments;
  Observer observer;
  Sizes sizes;
  DenseMap<Value, Bytes> live;
  DenseMap<Operation *, SmallVector<Value>> dying;
};

} // namespace

llvm::Expected<OutputShapes>
reference::interpret(ModuleOp graph, ArrayRef<const void *> inputs,
                     ArrayRef<void *> outputs, const RunArguments &arguments,
                     Observer observer, const Sizes &sizes) {
  auto main = graph.lookupSymbol<func::FuncOp>("main");
  if (!main || !main.getBody().hasOneBlock())
    return userError("the graph has no @main of one block");
  for (DimAttr dim : inputDims(main))
    if (!sizes.contains(dim))
      return userError("the dimension '{0}' has no size",
                       dim.getName().getValue());
  if (Error error = checkDims(main))
    return error;
  Interpreter interpreter(arguments, observer, sizes);
  Tensors values;
  for (auto [type, input] : llvm::zip_equal(main.getArgumentTypes(), inputs))
    values.push_back(
        {{static_cast<const char *>(input),
          size_t(tensorBytes(interpreter.fixedType(type)).fixed())}});
  if (Error error = interpreter.run(main.front(), values))
    return error;
  OutputShapes shapes;
  for (auto [type, value, output] :
       llvm::zip_equal(main.getResultTypes(), values, outputs)) {
    llvm::copy(value.bytes, static_cast<char *>(output));
    shapes.emplace_back(interpreter.fixedType(type).getShape());
  }
  return shapes;
}
