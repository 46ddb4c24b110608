#include "Common/Tables.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

Value LookUp::read(ValueRange at) {
  return ReadOp::create(builder, scalarType(shapedType(table).getElementType()),
                        table, at);
}

Value LookUp::number(int64_t value) {
  return arith::ConstantIntOp::create(builder, value, /*width=*/64);
}

Value LookUp::quotient(Value index, int64_t divisor) {
  return builder.createOrFold<arith::DivUIOp>(index, number(divisor));
}

Value LookUp::remainder(Value index, int64_t divisor) {
  return builder.createOrFold<arith::RemUIOp>(index, number(divisor));
}

/// The argument through which a nest's body looks `use` up, or null.
static BlockArgument tableOf(OpOperand &use) {
  auto op = dyn_cast<NestOp>(use.getOwner());
  size_t number = use.getOperandNumber();
  if (!op || !isa<UnitAttr>(op.getReads()[number]))
    return {};
  return op.getBody().getArgument(number - op.getTerms().size() +
                                  op.isReduction());
}

static void redirect(ReadOp read, Value table, ArrayRef<int64_t> shape,
                     function_ref<Value(LookUp &)> findElement) {
  LookUp lookUp(read, table);
  ImplicitLocOpBuilder &builder = lookUp.builder;
  Value element = findElement(lookUp);
  Value zero =
      arith::ConstantOp::create(builder, builder.getZeroAttr(read.getType()));
  for (auto [index, size] : llvm::zip_equal(read.getIndices(), shape))
    element = arith::SelectOp::create(
        builder,
        arith::CmpIOp::create(builder, arith::CmpIPredicate::ult, index,
                              lookUp.number(size)),
        element, zero);
  read.replaceAllUsesWith(element);
  read.erase();
}

void kernel::retire(ConstantOp constant, Value derived,
                    function_ref<Value(LookUp &)> findElement) {
  if (!llvm::all_of(constant->getUses(), tableOf))
    return;
  if (!constant->use_empty())
    derived.getDefiningOp()->moveAfter(constant);
  for (OpOperand &use : llvm::make_early_inc_range(constant->getUses())) {
    BlockArgument table = tableOf(use);
    use.set(derived);
    table.setType(derived.getType());
    for (Operation *read : llvm::to_vector(table.getUsers()))
      redirect(cast<ReadOp>(read), table, constant.getType().getShape(),
               findElement);
  }
  constant.erase();
}
