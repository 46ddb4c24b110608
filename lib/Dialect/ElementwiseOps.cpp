#include "ShapeRules.h"

using namespace mlir;
using namespace dlc;

/// The broadcast shape of `operands`, with the elements of the last.
static LogicalResult inferBroadcastType(MaybeLoc loc, ValueRange operands,
                                        SmallVectorImpl<Type> &types) {
  Shape shape;
  for (Value operand : operands) {
    auto joined = broadcastShapes(shape, shapeOf(operand));
    if (!joined)
      return emitOptionalError(loc, "shapes ", listText(shape), " and ",
                               listText(shapeOf(operand)), " do not broadcast");
    shape = std::move(*joined);
  }
  return inferAs(loc, shape, operands.back(), types);
}

LogicalResult dlc::inferPointwiseType(MaybeLoc loc, ValueRange operands,
                                      SmallVectorImpl<Type> &types) {
  if (failed(checkOneElementType(loc, operands)))
    return failure();
  return inferBroadcastType(loc, operands, types);
}

LogicalResult CompareOp::inferReturnTypes(MLIRContext *context, MaybeLoc loc,
                                          Adaptor op,
                                          SmallVectorImpl<Type> &types) {
  if (failed(inferPointwiseType(loc, op.getOperands(), types)))
    return failure();
  types.back() = withElement(types.back(), IntegerType::get(context, 1));
  return success();
}

LogicalResult SelectOp::inferReturnTypes(MLIRContext *, MaybeLoc loc,
                                         Adaptor op,
                                         SmallVectorImpl<Type> &types) {
  if (failed(checkOneElementType(loc, op.getOperands().drop_front())))
    return failure();
  return inferBroadcastType(loc, op.getOperands(), types);
}

LogicalResult QuantizeOp::inferReturnTypes(MLIRContext *, MaybeLoc loc,
                                           Adaptor op,
                                           SmallVectorImpl<Type> &types) {
  return inferBroadcastType(loc, op.getOperands(), types);
}

LogicalResult DequantizeOp::inferReturnTypes(MLIRContext *, MaybeLoc loc,
                                             Adaptor op,
                                             SmallVectorImpl<Type> &types) {
  if (failed(checkOneElementType(loc, {op.getInput(), op.getZero()})))
    return failure();
  return inferBroadcastType(loc, {op.getInput(), op.getZero(), op.getScale()},
                            types);
}

OpFoldResult SelectOp::fold(FoldAdaptor known) {
  Value chosen = getOnTrue() == getOnFalse() ? getOnTrue() : Value();
  if (auto splat = dyn_cast_if_present<SplatElementsAttr>(known.getCondition()))
    chosen = splat.getSplatValue<bool>() ? getOnTrue() : getOnFalse();
  return chosen && chosen.getType() == getType() ? chosen : Value();
}

OpFoldResult CastOp::fold(FoldAdaptor) {
  return getInput().getType() == getType() ? getInput() : Value();
}

OpFoldResult BitcastOp::fold(FoldAdaptor) {
  return getInput().getType() == getType() ? getInput() : Value();
}

LogicalResult BitcastOp::verify() {
  unsigned from = tensorType(getInput()).getElementTypeBitWidth();
  unsigned to = getType().getElementTypeBitWidth();
  if (from != to)
    return emitError("cannot read elements of ")
           << from << " bits as elements of " << to << " bits";
  return success();
}
