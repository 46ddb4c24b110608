#include "ShapeRules.h"

using namespace mlir;
using namespace dlc;

std::optional<Shape> dlc::broadcastShapes(Extents a, Extents b) {
  if (a.size() < b.size())
    std::swap(a, b);
  Shape shape(a);
  for (auto [extent, other] :
       llvm::zip(llvm::reverse(shape), llvm::reverse(b))) {
    if (extent == 1)
      extent = other;
    else if (other != 1 && other != extent)
      return std::nullopt;
  }
  return shape;
}

LogicalResult dlc::checkAxis(MaybeLoc loc, int64_t axis, Value tensor) {
  if (axis < 0 || axis >= tensorType(tensor).getRank())
    return emitOptionalError(loc, "there is no axis ", axis, " in shape ",
                             listText(shapeOf(tensor)));
  return success();
}

LogicalResult dlc::checkOneElementType(MaybeLoc loc, ValueRange values) {
  Type first = tensorType(values.front()).getElementType();
  for (Value value : values)
    if (Type other = tensorType(value).getElementType(); other != first)
      return emitOptionalError(loc, "the operands mix the element types ",
                               first, " and ", other);
  return success();
}

LogicalResult dlc::inferAs(MaybeLoc loc, Extents shape, Value like,
                           SmallVectorImpl<Type> &types) {
  if (!isWithinLimits(shape))
    return emitOptionalError(loc, "the result would have shape ",
                             listText(shape),
                             "; a tensor has at most 16 axes and 2^40 "
                             "elements, and no negative extent");
  types.push_back(withShape(like.getType(), shape));
  return success();
}

static Type sumTypeOf(ValueRange operands) {
  return sumType(tensorType(operands[0]).getElementType(),
                 tensorType(operands[1]).getElementType());
}

LogicalResult dlc::checkFactors(MaybeLoc loc, ValueRange operands) {
  if (operands.size() == 2 && sumTypeOf(operands))
    return success();
  if (failed(checkOneElementType(loc, operands)))
    return failure();
  if (!sumTypeOf(operands))
    return emitOptionalError(loc,
                             "the factors are floats or 8-bit integers, not ",
                             tensorType(operands[0]).getElementType());
  return success();
}

LogicalResult dlc::asSums(ValueRange operands, SmallVectorImpl<Type> &types) {
  types.back() = withElement(types.back(), sumTypeOf(operands));
  return success();
}
