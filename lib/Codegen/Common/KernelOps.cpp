#include "dlc/Codegen/KernelOps.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace dlc::kernel;

#include "dlc/Codegen/KernelDialect.cpp.inc"
#include "dlc/Codegen/KernelEnums.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "dlc/Codegen/KernelAttrs.cpp.inc"
#define GET_OP_CLASSES
#include "dlc/Codegen/KernelOps.cpp.inc"

void DlckDialect::initialize() {
  addAttributes<SlicesAttr, TilesAttr>();
  addOperations<
#define GET_OP_LIST
#include "dlc/Codegen/KernelOps.cpp.inc"
      >();
}

void NestOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  if (!getDest())
    return;
  effects.emplace_back(MemoryEffects::Read::get());
  effects.emplace_back(MemoryEffects::Write::get());
}

LogicalResult NestOp::verify() {
  if (!getDest() == !getResult())
    return emitOpError("needs either a result or a dest");
  if (getReads().size() != getTerms().size() + getInputs().size())
    return emitOpError("needs a read for each term and input");
  if (isReduction() == getTerm().empty() ||
      isReduction() != getOrder().has_value())
    return emitOpError("needs a term and an order exactly if it has a sum");
  if (getBody().getNumArguments() != getInputs().size() + isReduction() ||
      (isReduction() && getTerm().getNumArguments() != getTerms().size()))
    return emitOpError("needs a region argument for each operand");
  return success();
}
