#include "dlc/Transforms/Evaluate.h"

#include "FoldConstants.h"
#include "Lowering.h"

#include "dlc/Dialect/ConstantSweeper.h"
#include "dlc/Dialect/Constants.h"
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
  ConstantSweeper sweeper;
  for (Operation &op : scratch) {
    Operation *before = op.getPrevNode();
    foldOp(&op, /*atAnySize=*/true);
    if (op.getPrevNode() != before && !isa<ReshapeOp>(op))
      sweeper.own(cast<ConstantOp>(op.getPrevNode()).getValue());
  }
  ElementsAttr result = constantValue(wanted.getOperand(0));
  sweeper.sweep(ArrayRef<Attribute>{result});
  return result;
}

Tensor dlc::precomputed(Tensor x) {
  ElementsAttr known = evaluateConstant(x);
  if (!known)
    return x;
  // Unlike a resource, this kind of attribute knows whether it is a splat.
  SmallVector<char> storage;
  if (isa<DenseResourceElementsAttr>(known))
    known = DenseElementsAttr::getFromRawBuffer(x.type(),
                                                constantBytes(known, storage));
  return x.builder().constant(known);
}

std::optional<double> dlc::knownUniform(Tensor x) {
  return uniformValue(precomputed(x));
}
