// The shape rules of attention and the norms.
#include "dlc/Dialect/CompositeOps.h"

#include "ShapeRules.h"
#include "mlir/IR/Builders.h"

using namespace mlir;
using namespace dlc;

#define GET_OP_CLASSES
#include "dlc/Dialect/CompositeOps.cpp.inc"

/// The rank itself leaves no axis to normalize over.
static LogicalResult checkFirstAxis(MaybeLoc loc, int64_t axis, Value input) {
  return axis == tensorType(input).getRank() ? success()
                                             : checkAxis(loc, axis, input);
}

LogicalResult LayerNormOp::inferReturnTypes(MLIRContext *, MaybeLoc loc,
                                            Adaptor op,
                                            SmallVectorImpl<Type> &types) {
  int64_t axis = op.getAxisAttr().getInt();
  if (failed(checkFirstAxis(loc, axis, op.getInput())))
    return failure();
  Type input = op.getInput().getType();
  Shape shape = shapeOf(input);
  std::fill(shape.begin() + axis, shape.end(), 1);
  types.append({input, withShape(input, shape), withShape(input, shape)});
  return success();
}

LogicalResult RmsNormOp::inferReturnTypes(MLIRContext *, MaybeLoc loc,
                                          Adaptor op,
                                          SmallVectorImpl<Type> &types) {
  types.push_back(op.getInput().getType());
  return checkFirstAxis(loc, op.getAxisAttr().getInt(), op.getInput());
}

static LogicalResult checkFourAxes(MaybeLoc loc, ValueRange operands) {
  for (Value operand : operands)
    if (tensorType(operand).getRank() != 4)
      return emitOptionalError(loc, "an operand has shape ",
                               listText(shapeOf(operand)),
                               " but needs four axes");
  return checkOneElementType(loc, operands);
}

static LogicalResult checkBroadcast(MaybeLoc loc, StringRef name, Extents shape,
                                    const Shape &wanted) {
  if (broadcastShapes(shape, wanted) != wanted)
    return emitOptionalError(loc, name, " of shape ", listText(shape),
                             " do not broadcast to ", listText(wanted));
  return success();
}

LogicalResult AttentionOp::inferReturnTypes(MLIRContext *, MaybeLoc loc,
                                            Adaptor op,
                                            SmallVectorImpl<Type> &types) {
  if (failed(checkFourAxes(loc, {op.getQuery(), op.getKey(), op.getValue()})))
    return failure();
  Shape query = shapeOf(op.getQuery()), key = shapeOf(op.getKey());
  Shape value = shapeOf(op.getValue());
  if (key[0] != query[0] || value[0] != query[0] || key[3] != query[3] ||
      value[2] != key[2])
    return emitOptionalError(loc, "queries ", listText(query), ", keys ",
                             listText(key), " and values ", listText(value),
                             " do not fit each other");
  for (Extent groups : {key[1], value[1]})
    if (groups != query[1] && (!areFixed({groups, query[1]}) || groups == 0 ||
                               floorMod(query[1], groups) != 0))
      return emitOptionalError(loc, query[1], " query heads cannot share ",
                               groups, " key or value heads");
  if (!(op.getSoftcap().convertToDouble() >= 0))
    return emitOptionalError(loc, "softcap is ",
                             op.getSoftcap().convertToDouble(),
                             " but must be 0 or more");
  if (op.getStage() > 3)
    return emitOptionalError(loc, "the stage is ", int64_t(op.getStage()),
                             " but must be 0 to 3");

  Shape scores{query[0], query[1], query[2], key[2]};
  if (op.getBias() &&
      failed(checkOneElementType(loc, {op.getQuery(), op.getBias()})))
    return failure();
  for (Value mask : {Value(op.getBias()), Value(op.getAllowed())})
    if (mask && failed(checkBroadcast(loc, "masks", shapeOf(mask), scores)))
      return failure();
  query[3] = value[3];
  return success(succeeded(inferAs(loc, query, op.getQuery(), types)) &&
                 succeeded(inferAs(loc, scores, op.getQuery(), types)));
}

LogicalResult
RotaryEmbeddingOp::inferReturnTypes(MLIRContext *, MaybeLoc loc, Adaptor op,
                                    SmallVectorImpl<Type> &types) {
  if (failed(checkFourAxes(loc, op.getOperands())))
    return failure();
  Shape pairs = shapeOf(op.getInput());
  Extent width = std::exchange(pairs[3], shapeOf(op.getCosine())[3]);
  if (!surely::atMost(2 * pairs[3], width))
    return emitOptionalError(loc, "there are ", pairs[3], " angles for ", width,
                             " elements");
  types.push_back(op.getInput().getType());
  return success(
      succeeded(
          checkBroadcast(loc, "cosines", shapeOf(op.getCosine()), pairs)) &&
      succeeded(checkBroadcast(loc, "sines", shapeOf(op.getSine()), pairs)));
}
