#include "dlc/Dialect/SortOps.h"

#include "ShapeRules.h"
#include "mlir/IR/Builders.h"

using namespace mlir;
using namespace dlc;

#define GET_OP_CLASSES
#include "dlc/Dialect/SortOps.cpp.inc"

LogicalResult ArgsortOp::verify() {
  Shape keys = shapeOf(getKeys()), result = shapeOf(getType());
  if (keys.empty() || result.empty() ||
      keys.drop_back() != result.drop_back() ||
      surely::below(keys.back(), result.back()))
    return emitOpError("cannot take ")
           << listText(result) << " positions from keys of shape "
           << listText(keys);
  if (keys.back().lowest() > kMaxSortedLength)
    return emitOpError("sorts rows of ")
           << keys.back() << " keys; the limit is 2^31 - 1";
  return success();
}

LogicalResult PrefixOp::verify() {
  return checkAxis(getLoc(), getAxisAttr().getInt(), getInput());
}

LogicalResult SuppressOp::verify() {
  Shape boxes = shapeOf(getBoxes()), candidates = shapeOf(getCandidates());
  Shape result = shapeOf(getType());
  if (boxes.size() != 3 || candidates.size() != 3 || result.size() != 3 ||
      boxes[2] != 4 || boxes[0] != candidates[0] ||
      candidates.drop_back() != result.drop_back())
    return emitOpError("needs shapes [B, N, 4], [B, C, M] and [B, C, K]");
  return success();
}
