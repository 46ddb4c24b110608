#include "CPU/KernelBuilder.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

static SmallVector<Type> parametersOf(MLIRContext *context) {
  Type pointer = LLVM::LLVMPointerType::get(context);
  return {pointer, IntegerType::get(context, 64), pointer};
}

KernelBuilder::KernelBuilder(func::FuncOp source, const Target &target,
                             VectorLanes lanes)
    : IndexBuilder(source, parametersOf(source.getContext()), 64),
      target(target), lanes(lanes), task(entry->getArgument(1)),
      scratch(entry->getArgument(2)),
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

Index KernelBuilder::blockLength(const Index &first, Extent block,
                                 Extent total) {
  if (surely::atLeast(block, total))
    return total;
  return surely::multipleOf(total, block)
             ? Index(block)
             : minimum(block, Index(total) - first);
}

void KernelBuilder::forEachTile(const Index &first, Extent block, Extent total,
                                int64_t size,
                                function_ref<void(const Span &)> body) {
  Index length = blockLength(first, block, total);
  Index whole = quotient(length, size);
  loop(whole, 1, [&](Index tile) { body({std::move(tile), size}); });

  // Blocks are whole tiles, so only the last one has anything left.
  Extent rest = floorMod(total, size);
  if (rest == 0)
    return;
  Index left = length - whole * size;
  Value hasRest =
      left.isFixed() ? Value() : compare(arith::CmpIPredicate::ne, left, 0);
  onlyIf(hasRest, [&] {
    if (!rest.isFixed())
      return body({whole, size - 1, left});
    body({areFixed({block, total})
              ? Index((total.fixed() - 1) % block.fixed() / size)
              : whole,
          rest.fixed()});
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
    const Index &first, Extent block, Extent total, int64_t vectors,
    function_ref<void(ArrayRef<Columns>)> body) {
  if (!target.scalable) {
    int64_t width = vectors * lanes.least;
    return forEachTile(first, block, total, width, [&](const Span &tile) {
      Index start = first + tile.number * width;
      if (tile.used)
        return forEachVector(start, *tile.used, body);
      SmallVector<Columns> columns;
      for (int64_t done = 0; done < tile.size; done += lanes.least)
        columns.push_back(
            {start + done, std::min(lanes.least, tile.size - done)});
      body(columns);
    });
  }

  Index used = usedLanes();
  Index length = minimum(block, Index(total) - first);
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
