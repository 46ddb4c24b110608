#include "ShapeRules.h"

using namespace mlir;
using namespace dlc;

LogicalResult BatchNormOp::inferReturnTypes(MLIRContext *, MaybeLoc loc,
                                            Adaptor op,
                                            SmallVectorImpl<Type> &types) {
  if (failed(checkAxis(loc, 1, op.getInput())) ||
      failed(checkOneElementType(loc, op.getOperands())))
    return failure();
  Shape channels{shapeOf(op.getInput())[1]};
  for (Value statistic : op.getOperands().drop_front())
    if (shapeOf(statistic) != channels)
      return emitOptionalError(loc, "the input has ", channels[0],
                               " channels but another operand has shape ",
                               listText(shapeOf(statistic)));
  types.push_back(op.getInput().getType());
  return success();
}

LogicalResult GemmOp::inferReturnTypes(MLIRContext *, MaybeLoc loc, Adaptor op,
                                       SmallVectorImpl<Type> &types) {
  Shape lhs = shapeOf(op.getLhs());
  Shape rhs = shapeOf(op.getRhs());
  if (failed(checkFactors(loc, op.getOperands())))
    return failure();
  if (lhs.size() < 2 || rhs.size() < 2)
    return emitOptionalError(loc, "the operands have shapes ", listText(lhs),
                             " and ", listText(rhs),
                             " but need two axes or more");
  auto rowsAndColumns = [](Extents shape, bool transposed) {
    Extents last = shape.take_back(2);
    return std::pair(last[transposed], last[!transposed]);
  };
  auto [rows, lhsDepth] = rowsAndColumns(lhs, op.getTransposeLhs());
  auto [rhsDepth, columns] = rowsAndColumns(rhs, op.getTransposeRhs());
  if (lhsDepth != rhsDepth)
    return emitOptionalError(loc, "lhs has ", lhsDepth, " columns but rhs has ",
                             rhsDepth, " rows");
  auto shape = broadcastShapes(lhs.drop_back(2), rhs.drop_back(2));
  if (!shape)
    return emitOptionalError(loc, "the batch axes ", listText(lhs.drop_back(2)),
                             " and ", listText(rhs.drop_back(2)),
                             " do not broadcast");
  shape->append({rows, columns});
  return failed(inferAs(loc, *shape, op.getLhs(), types))
             ? failure()
             : asSums(op.getOperands(), types);
}

LogicalResult SoftmaxOp::verify() {
  return checkAxis(getLoc(), getAxisAttr().getInt(), getInput());
}

LogicalResult LogSoftmaxOp::verify() {
  return checkAxis(getLoc(), getAxisAttr().getInt(), getInput());
}

LogicalResult ReduceOp::inferReturnTypes(MLIRContext *, MaybeLoc loc,
                                         Adaptor op,
                                         SmallVectorImpl<Type> &types) {
  Value input = op.getInput();
  ArrayRef<int64_t> axes = op.getAxes();
  for (int64_t axis : axes)
    if (failed(checkAxis(loc, axis, input)))
      return failure();
  if (std::ranges::adjacent_find(axes, std::greater_equal()) != axes.end())
    return emitOptionalError(loc, "the axes ", listText(axes),
                             " are not increasing");
  Type element = tensorType(input).getElementType();
  if (op.getKind() == Reduction::Mean && !isa<FloatType>(element))
    return emitOptionalError(loc, "a mean takes floats, not ", element);
  Shape shape;
  for (auto [axis, extent] : llvm::enumerate(shapeOf(input))) {
    if (!llvm::is_contained(axes, static_cast<int64_t>(axis)))
      shape.push_back(extent);
    else if (op.getKeepDims())
      shape.push_back(1);
  }
  return inferAs(loc, shape, input, types);
}

OpFoldResult ReduceOp::fold(FoldAdaptor) {
  return getAxes().empty() ? getInput() : Value();
}
