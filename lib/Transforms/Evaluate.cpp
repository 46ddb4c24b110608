#include "dlc/Transforms/Evaluate.h"

#include "FoldConstants.h"
#include "Lowering.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace dlc;

ElementsAttr dlc::evaluateConstant(Value value) {
  if (ElementsAttr known = constantValue(value))
    return known;
  std::optional<SmallVector<Operation *>> slice = constantSlice(value);
  if (!slice)
    return nullptr;

  Block scratch;
  Emitter builder(value.getLoc(), value.getContext());
  builder.setInsertionPointToEnd(&scratch);
  IRMapping copies;
  for (Operation *op : *slice)
    builder.clone(*op, copies);
  // Lowering replaces values, and a user keeps track of the one that we want.
  auto wanted = YieldOp::create(builder, copies.lookup(value));
  if (failed(lowerNetworkOps(scratch)))
    return nullptr;
  for (Operation &op : scratch)
    foldOp(&op, /*atAnySize=*/true);
  return constantValue(wanted.getOperand(0));
}
