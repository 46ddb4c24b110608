#include "CPU/KernelBuilder.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

static SmallVector<Type> parametersOf(MLIRContext *context) {
  Type pointer = LLVM::LLVMPointerType::get(context);
  Type number = IntegerType::get(context, 64);
  return {pointer, number, number, pointer};
}

KernelBuilder::KernelBuilder(func::FuncOp source, const Target &target,
                             VectorLanes lanes)
    : IndexBuilder(source, parametersOf(source.getContext()), 64),
      target(target), lanes(lanes), firstPiece(entry->getArgument(1)),
      endPiece(entry->getArgument(2)), scratch(entry->getArgument(3)),
      kernelModule(source->getParentOfType<ModuleOp>()) {
  Type pointer = scratch.getType();
  size_t sizes = sizesOf(kernelModule).size();
  Values arguments;
  for (size_t i : llvm::seq(argumentCount(source)))
    arguments.push_back(
        LLVM::LoadOp::create(*this, i < sizes ? Type(indexType) : pointer,
                             advance(entry->getArgument(0), pointer, i)));
  bindArguments(arguments);
}

Value KernelBuilder::opaque(Value value) {
  return pure<LLVM::InlineAsmOp>(
      value.getType(), ValueRange{value}, "",
      isa<VectorType>(value.getType()) ? "=v,0" : "=r,0",
      /*has_side_effects=*/false,
      /*is_align_stack=*/false, LLVM::tailcallkind::TailCallKind::None,
      LLVM::AsmDialectAttr(), ArrayAttr());
}

VectorType KernelBuilder::vectorOf(Type scalar) const {
  if (auto parts = dyn_cast<VectorType>(scalar))
    return VectorType::get({lanes.least * parts.getNumElements()},
                           parts.getElementType(), {target.scalable});
  return VectorType::get({lanes.least}, scalar, {target.scalable});
}

Value KernelBuilder::splat(TypedAttr scalar) {
  VectorType type = vectorOf(scalar.getType());
  if (auto parts = dyn_cast<SplatElementsAttr>(scalar))
    return constant(parts.resizeSplat(type));
  return constant(DenseElementsAttr::get(type, ArrayRef<Attribute>(scalar)));
}

Value KernelBuilder::laneNumbers() {
  VectorType type = vectorOf(getI64Type());
  if (target.scalable)
    return pure<LLVM::StepVectorOp>(type);
  return constant(
      DenseIntElementsAttr::get(type, llvm::to_vector(llvm::seq(lanes.least))));
}

Value KernelBuilder::usedLanes() {
  Index scale = pure<LLVM::vscale>(getI64Type());
  return value(minimum(scale * lanes.least, lanes.most));
}

Stretch KernelBuilder::blockAt(const Index &number, Extent block,
                               Extent total) {
  Index first = number * block;
  if (surely::atLeast(block, total))
    return {first, total, total};
  return {first,
          surely::multipleOf(total, block)
              ? Index(block)
              : minimum(block, Index(total) - first),
          total};
}

void KernelBuilder::forEachTile(const Stretch &stretch, int64_t size,
                                function_ref<void(const Span &)> body) {
  const auto &[first, length, total] = stretch;
  Index whole = quotient(length, size);
  loop(whole, 1,
       [&](const Index &tile) { body({first + tile * size, tile, size}); });

  Extent rest = floorMod(total, size);
  if (rest == 0)
    return;
  Index left = length - whole * size;
  Value hasRest =
      left.isFixed() ? Value() : compare(arith::CmpIPredicate::ne, left, 0);
  onlyIf(hasRest, [&] {
    Index start = total.isFixed() ? total - rest : first + whole * size;
    body(rest.isFixed() ? Span{start, whole, rest.fixed()}
                        : Span{start, whole, size - 1, left});
  });
}

void KernelBuilder::forEachVector(const Index &first, const Index &count,
                                  function_ref<void(ArrayRef<Columns>)> body) {
  loop(count, lanes.least, [&](const Index &done) {
    VectorType words = vectorOf(getI32Type());
    Value left = pure<arith::TruncIOp>(getI32Type(), value(count - done));
    Value mask = pure<arith::CmpIOp>(
        arith::CmpIPredicate::slt, pure<arith::TruncIOp>(words, laneNumbers()),
        pure<vector::BroadcastOp>(words, left));
    body(Columns{first + done, 0, mask,
                 target.hasMasks ? Value()
                                 : compare(arith::CmpIPredicate::sge,
                                           count - done, lanes.least)});
  });
}

void KernelBuilder::forEachColumnTile(
    const Stretch &stretch, int64_t vectors,
    function_ref<void(ArrayRef<Columns>)> body) {
  if (!target.scalable) {
    int64_t width = vectors * lanes.least;
    return forEachTile(stretch, width, [&](const Span &tile) {
      if (tile.used)
        return forEachVector(tile.first, *tile.used, body);
      SmallVector<Columns> columns;
      for (int64_t done = 0; done < tile.size; done += lanes.least)
        columns.push_back(
            {tile.first + done, std::min(lanes.least, tile.size - done)});
      body(columns);
    });
  }

  Index used = usedLanes();
  const auto &[first, length, total] = stretch;
  loop(length, used * vectors, [&](const Index &tile) {
    SmallVector<Columns> columns;
    for (int64_t vector = 0; vector < vectors; ++vector) {
      Index start = tile + used * vector;
      Value from = value(start), to = value(minimum(length, start + used));
      columns.push_back(
          {first + start, 0,
           pure<LLVM::GetActiveLaneMaskOp>(vectorOf(getI1Type()), from, to)});
    }
    body(columns);
  });
}
