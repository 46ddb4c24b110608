#include "CPU/KernelBuilder.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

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
  for (int64_t i = 0; i < source.getNumArguments(); ++i)
    addresses.push_back(LLVM::LoadOp::create(
        *this, pointer, advance(entry->getArgument(0), pointer, i)));
}

Value KernelBuilder::opaque(Value value) {
  return pure<LLVM::InlineAsmOp>(value.getType(), ValueRange{value}, "", "=r,0",
                                 /*has_side_effects=*/false,
                                 /*is_align_stack=*/false,
                                 LLVM::tailcallkind::TailCallKind::None,
                                 LLVM::AsmDialectAttr(), ArrayAttr());
}

VectorType KernelBuilder::vectorOf(Type scalar) const {
  return VectorType::get({lanes.least}, scalar, {target.scalable});
}

Value KernelBuilder::splat(TypedAttr scalar) {
  return constant(DenseElementsAttr::get(vectorOf(scalar.getType()),
                                         ArrayRef<Attribute>(scalar)));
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

void KernelBuilder::forEachTile(const Index &first, int64_t block,
                                int64_t total, int64_t size,
                                function_ref<void(Index, int64_t)> body) {
  bool isOnlyBlock = block >= total;
  Index length = isOnlyBlock          ? Index(total)
                 : total % block == 0 ? Index(block)
                                      : minimum(block, Index(total) - first);
  Index whole = quotient(length, size);
  loop(whole, 1, [&](Index tile) { body(std::move(tile), size); });
  if (total % size != 0)
    onlyIf(isOnlyBlock
               ? Value()
               : compare(arith::CmpIPredicate::sgt, first + block, total),
           [&] { body((total - 1) % block / size, total % size); });
}

void KernelBuilder::forEachColumnTile(
    const Index &first, int64_t block, int64_t total, int64_t vectors,
    function_ref<void(ArrayRef<Columns>)> body) {
  if (!target.scalable) {
    int64_t width = vectors * lanes.least;
    return forEachTile(
        first, block, total, width, [&](const Index &tile, int64_t size) {
          SmallVector<Columns> columns;
          for (int64_t done = 0; done < size; done += lanes.least)
            columns.push_back({first + tile * width + done,
                               std::min(lanes.least, size - done)});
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
