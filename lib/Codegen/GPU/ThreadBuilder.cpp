#include "GPU/ThreadBuilder.h"

#include "Common/Layout.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

/// NVPTX's address spaces.
constexpr unsigned kGlobal = 1, kShared = 3;

static SmallVector<Type> parametersFor(func::FuncOp source) {
  MLIRContext *context = source.getContext();
  SmallVector<Type> types(argumentCount(source) - source.getNumArguments(),
                          IntegerType::get(context, 64));
  types.append(source.getNumArguments(),
               LLVM::LLVMPointerType::get(context, kGlobal));
  return types;
}

ThreadBuilder::ThreadBuilder(Operation *op, unsigned indexBits)
    : IndexBuilder(op->getParentOfType<func::FuncOp>(),
                   parametersFor(op->getParentOfType<func::FuncOp>()),
                   indexBits) {
  bindArguments(entry->getArguments());
  thread = pure<arith::IndexCastUIOp>(indexType,
                                      pure<gpu::ThreadIdOp>(gpu::Dimension::x));
  block = pure<arith::IndexCastUIOp>(indexType,
                                     pure<gpu::BlockIdOp>(gpu::Dimension::x));
}

Grid ThreadBuilder::forEachThread(Extent count,
                                  function_ref<void(const Index &)> body) {
  constexpr int64_t kWarp = 32, kMaxThreads = 128;
  int64_t threads =
      std::clamp(roundUp(count.highest(), kWarp), kWarp, kMaxThreads);
  Index number = block * threads + thread;
  onlyIf(surely::multipleOf(count, threads) ? Value() : isBelow(number, count),
         [&] { body(number); });
  return {ceilDiv(count, threads), threads};
}

void ThreadBuilder::barrier() { gpu::BarrierOp::create(*this); }

Value ThreadBuilder::sharedArray(int64_t count) {
  OpBuilder outside(entry->getParentOp());
  auto array = LLVM::GlobalOp::create(
      outside, getLoc(), LLVM::LLVMArrayType::get(getF32Type(), count),
      /*isConstant=*/false, LLVM::Linkage::Internal, "tiles", Attribute(),
      kWideBytes, kShared);
  return LLVM::AddressOfOp::create(*this, array);
}

Value ThreadBuilder::isBelow(const Index &index, Extent size) {
  return compare(arith::CmpIPredicate::ult, index, size);
}

Value ThreadBuilder::loadAt(Value address, TypedAttr fill, Value mask) {
  auto load = [&]() -> Values {
    Type type = fill.getType();
    if (!type.isInteger(1))
      return {LLVM::LoadOp::create(*this, type, address,
                                   isa<VectorType>(type) ? kWideBytes : 0)};
    Value byte = LLVM::LoadOp::create(*this, getI8Type(), address);
    return {arith::CmpIOp::create(*this, arith::CmpIPredicate::ne, byte,
                                  constant(getI8IntegerAttr(0)))};
  };
  if (!mask)
    return load().front();
  return choose(mask, load, [&] { return Values{constant(fill)}; }).front();
}

void ThreadBuilder::storeAt(Value address, Value value, Value mask) {
  if (value.getType().isInteger(1))
    value = arith::ExtUIOp::create(*this, getI8Type(), value);
  onlyIf(mask, [&] {
    LLVM::StoreOp::create(*this, value, address,
                          isa<VectorType>(value.getType()) ? kWideBytes : 0);
  });
}

Values ThreadBuilder::loadWideAt(Value address, Value mask) {
  Value wide =
      loadAt(address, getZeroAttr(VectorType::get(kWide, getF32Type())), mask);
  return llvm::map_to_vector<6>(llvm::seq(kWide), [&](int64_t lane) -> Value {
    return LLVM::ExtractElementOp::create(*this, wide, value(lane));
  });
}

void ThreadBuilder::storeWideAt(Value address, ValueRange values, Value mask) {
  Value wide = constant(getZeroAttr(VectorType::get(kWide, getF32Type())));
  for (auto [lane, element] : llvm::enumerate(values))
    wide = LLVM::InsertElementOp::create(*this, wide, element,
                                         value(int64_t(lane)));
  storeAt(address, wide, mask);
}

/// The indices are the model's own, so they keep their 64 bits.
Value ThreadBuilder::lookUp(Value table, ValueRange indices) {
  ShapedType type = shapedType(table);
  Value mask, offset = wideValue(0);
  for (auto [index, size, stride] :
       llvm::zip_equal(indices, shapeOf(type), stridesOf(table))) {
    mask = both(mask, pure<arith::CmpIOp>(arith::CmpIPredicate::ult, index,
                                          wideValue(size)));
    offset = pure<arith::AddIOp>(offset,
                                 pure<arith::MulIOp>(index, wideValue(stride)));
  }
  Type element = scalarType(type.getElementType());
  return loadAt(advance(addressOf(table), element, offset),
                getZeroAttr(element), mask);
}

Values ThreadBuilder::evaluate(Region &region, ValueRange arguments) {
  IRMapping copies;
  copies.map(region.getArguments(), arguments);
  auto copiesOf = [&](ValueRange values) {
    return llvm::map_to_vector<6>(
        values, [&](Value value) { return copies.lookup(value); });
  };
  for (Operation &op : region.front().without_terminator()) {
    if (auto read = dyn_cast<ReadOp>(op))
      copies.map(read.getResult(), lookUp(copies.lookup(read->getOperand(0)),
                                          copiesOf(read.getIndices())));
    else
      clone(op, copies);
  }
  return copiesOf(region.front().getTerminator()->getOperands());
}

Values ThreadBuilder::evaluate(const TermSlice &slice, ValueRange wanted,
                               IRMapping &values) {
  for (Operation *op : slice.ops)
    clone(*op, values);
  return llvm::map_to_vector<6>(
      wanted, [&](Value value) { return values.lookup(value); });
}
