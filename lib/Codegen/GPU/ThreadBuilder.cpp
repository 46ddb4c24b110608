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
constexpr int kAllLanes = -1;

/// Left to LLVM, an i64 would count as aligned to four bytes, and take two
/// accesses.
static unsigned alignmentOf(Type type) {
  return isa<VectorType>(type) ? kWideBytes : elementBytes(type);
}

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
  int64_t threads =
      std::clamp(roundUp(count.highest(), kWarp), kWarp, kThreadsOfBlock);
  Index number = block * threads + thread;
  onlyIf(surely::multipleOf(count, threads) ? Value() : isBelow(number, count),
         [&] { body(number); });
  return {ceilDiv(count, threads), threads};
}

void ThreadBuilder::barrier() { gpu::BarrierOp::create(*this); }

Value ThreadBuilder::callNvvm(const Twine &name, TypeRange results,
                              ValueRange arguments) {
  return LLVM::CallIntrinsicOp::create(
             *this, results, getStringAttr("llvm.nvvm." + name), arguments,
             LLVM::FastmathFlagsAttr::get(getContext(),
                                          LLVM::FastmathFlags::none))
      .getResults();
}

void ThreadBuilder::warpBarrier() {
  callNvvm("bar.warp.sync", {}, constant(getI32IntegerAttr(kAllLanes)));
}

Value ThreadBuilder::fromLane(Value value, int64_t lane) {
  auto word = [&](int64_t number) {
    return constant(getI32IntegerAttr(int(number)));
  };
  return callNvvm(
      value.getType().isF32() ? "shfl.sync.idx.f32" : "shfl.sync.idx.i32",
      value.getType(), {word(kAllLanes), value, word(lane), word(kWarp - 1)});
}

void ThreadBuilder::copyAsync(Value to, Value from, int64_t bytes, Value mask) {
  // Only a wide copy can pass by the L1 cache.
  std::string name = bytes == kWideBytes ? "cp.async.cg.shared.global.16"
                                         : "cp.async.ca.shared.global.4";
  if (!mask) {
    callNvvm(name, {}, {to, from});
    return;
  }
  Value read =
      pure<arith::SelectOp>(mask, constant(getI32IntegerAttr(int(bytes))),
                            constant(getI32IntegerAttr(0)));
  callNvvm(name + ".s", {}, {to, from, read});
}

void ThreadBuilder::awaitCopies() { callNvvm("cp.async.wait.all", {}, {}); }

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
      return {LLVM::LoadOp::create(*this, type, address, alignmentOf(type))};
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
    LLVM::StoreOp::create(*this, value, address, alignmentOf(value.getType()));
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
