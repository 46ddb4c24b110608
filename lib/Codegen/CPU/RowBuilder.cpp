#include "CPU/RowBuilder.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

/// Each task has scratch of its own, so there are not many.
constexpr int64_t kMaxTasks = 32;
/// Fewer take less time than waking a thread.
constexpr int64_t kElementsOfTask = 4096;

static Extent rowCount(RoutineOp op) {
  return product(shapeOf(op.getOutput()).drop_back());
}

RowBuilder::RowBuilder(RoutineOp op, const Target &target)
    : KernelBuilder(op->getParentOfType<func::FuncOp>(), target,
                    VectorLanes(target, elementOf(op.getInputs().front()))),
      op(op) {}

Extent RowBuilder::scratchBytes(RoutineOp op, Extent bytesOfTask) {
  return min(rowCount(op), kMaxTasks) * bytesOfTask;
}

Extent RowBuilder::forEachRow(Extent length,
                              function_ref<void(const Index &)> body) {
  Extent rows = rowCount(op), hasResult = min(shapeOf(op.getDest()).back(), 1);
  if (rows == 1) {
    body(0);
    return hasResult;
  }
  Extent tasks =
      min(min(rows, kMaxTasks), floorDiv(rows * length, kElementsOfTask) + 1);
  Index first = quotient(task() * rows, max(tasks, 1));
  Index end = quotient((task() + 1) * rows, max(tasks, 1));
  loop(end - first, 1, [&](const Index &row) { body(first + row); });
  return tasks * hasResult;
}

Array RowBuilder::arrayOf(Value buffer, const Index &first) {
  Type element = scalarType(elementOf(buffer));
  if (element.isInteger(1))
    element = getI8Type();
  return {advance(addressOf(buffer), element, first), element};
}

Array RowBuilder::scratchArray(Type element, int64_t number, int64_t arrays,
                               Extent bytes) {
  return {arrayOf(op.getScratch(), (task() * arrays + number) * bytes).address,
          element};
}

Value RowBuilder::load(const Array &array, const Index &at) {
  return LLVM::LoadOp::create(*this, array.element,
                              advance(array.address, array.element, at));
}

Index RowBuilder::loadIndex(const Array &array, const Index &at) {
  Value stored = load(array, at);
  return array.element == indexType ? stored
                                    : pure<arith::ExtUIOp>(indexType, stored);
}

void RowBuilder::store(const Array &array, const Index &at, Value value) {
  LLVM::StoreOp::create(*this, value, advance(array.address, array.element, at),
                        elementBytes(array.element));
}

void RowBuilder::storeIndex(const Array &array, const Index &at,
                            const Index &index) {
  store(array, at,
        array.element == indexType
            ? value(index)
            : pure<arith::TruncIOp>(array.element, value(index)));
}

Value RowBuilder::loadVector(const Array &array, const Index &at) {
  return LLVM::LoadOp::create(*this, VectorType::get(kRowLanes, array.element),
                              advance(array.address, array.element, at),
                              elementBytes(array.element));
}

Value RowBuilder::loadVectorBefore(const Array &array, const Index &at,
                                   Extent end) {
  if (surely::multipleOf(end, kRowLanes))
    return loadVector(array, at);
  auto type = VectorType::get(kRowLanes, array.element);
  Index left = Index(end) - at;
  return choose(
             compare(arith::CmpIPredicate::sge, left, kRowLanes),
             [&] { return Values{loadVector(array, at)}; },
             [&]() -> Values {
               Value address = advance(array.address, array.element, at);
               Value mask = firstLanes(left);
               return {LLVM::MaskedLoadOp::create(
                   *this, type, address, mask, constant(getZeroAttr(type)),
                   uint32_t(elementBytes(array.element)))};
             })
      .front();
}

Value RowBuilder::broadcast(Value scalar) {
  return pure<vector::BroadcastOp>(VectorType::get(kRowLanes, scalar.getType()),
                                   scalar);
}

Value RowBuilder::countingVector() {
  return constant(getI32VectorAttr(
      llvm::to_vector(llvm::seq(static_cast<int32_t>(kRowLanes)))));
}

Value RowBuilder::firstLanes(const Index &count) {
  Value end =
      pure<arith::TruncIOp>(getI32Type(), value(minimum(count, kRowLanes)));
  return pure<arith::CmpIOp>(arith::CmpIPredicate::slt, countingVector(),
                             broadcast(end));
}

Value RowBuilder::bitsOf(Value mask) {
  return pure<arith::ExtUIOp>(
      indexType, pure<LLVM::BitcastOp>(getIntegerType(kRowLanes), mask));
}

Index RowBuilder::bitCount(Value bits) { return pure<math::CtPopOp>(bits); }

Values RowBuilder::forEachBit(Value bits, const Index &count,
                              ValueRange carried,
                              function_ref<Values(Index, Values)> body) {
  Values first(carried);
  first.push_back(bits);
  Values last = loop(count, 1, first, [&](const Index &, Values state) {
    Value left = state.pop_back_val();
    state = body(pure<math::CountTrailingZerosOp>(left), state);
    state.push_back(pure<arith::AndIOp>(left, value(Index(left) - 1)));
    return state;
  });
  last.pop_back();
  return last;
}
