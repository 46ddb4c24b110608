#include "ShapeRules.h"

#include "llvm/ADT/Sequence.h"

using namespace mlir;
using namespace dlc;

static LogicalResult checkOnePerAxis(MaybeLoc loc, StringRef name,
                                     Extents values, Value input) {
  if (values.size() != shapeOf(input).size())
    return emitOptionalError(loc, name, " has ", values.size(),
                             " entries but the input has ",
                             shapeOf(input).size(), " axes");
  if (!llvm::all_of(values, [](Extent value) {
        return value.highest() >= -kMaxElements &&
               value.lowest() <= kMaxElements;
      }))
    return emitOptionalError(loc, name, " ", listText(values),
                             " is past the limit of 2^40");
  return success();
}

LogicalResult TransposeOp::inferReturnTypes(MLIRContext *, MaybeLoc loc,
                                            Adaptor op,
                                            SmallVectorImpl<Type> &types) {
  Shape input = shapeOf(op.getInput());
  SmallVector<int64_t> sorted(op.getPermutation());
  llvm::sort(sorted);
  if (!llvm::equal(sorted, llvm::seq(std::ssize(input))))
    return emitOptionalError(loc, listText(op.getPermutation()),
                             " is not a permutation of ", input.size(),
                             " axes");
  Shape shape;
  for (int64_t axis : op.getPermutation())
    shape.push_back(input[axis]);
  return inferAs(loc, shape, op.getInput(), types);
}

OpFoldResult TransposeOp::fold(FoldAdaptor) {
  if (llvm::is_sorted(getPermutation()))
    return getInput();
  auto inner = getInput().getDefiningOp<TransposeOp>();
  if (!inner)
    return {};
  SmallVector<int64_t> composed;
  for (int64_t axis : getPermutation())
    composed.push_back(inner.getPermutation()[axis]);
  if (llvm::is_sorted(composed))
    return inner.getInput();
  setPermutation(composed);
  getInputMutable().assign(inner.getInput());
  return getResult();
}

LogicalResult BroadcastOp::verify() {
  if (broadcastShapes(shapeOf(getInput()), shapeOf(getType())) !=
      shapeOf(getType()))
    return emitError("shape ")
           << listText(shapeOf(getInput())) << " does not broadcast to "
           << listText(shapeOf(getType()));
  return success();
}

OpFoldResult BroadcastOp::fold(FoldAdaptor) {
  if (getInput().getType() == getType())
    return getInput();
  auto inner = getInput().getDefiningOp<BroadcastOp>();
  if (!inner)
    return {};
  getInputMutable().assign(inner.getInput());
  return getResult();
}

LogicalResult SliceOp::inferReturnTypes(MLIRContext *, MaybeLoc loc, Adaptor op,
                                        SmallVectorImpl<Type> &types) {
  Value input = op.getInput();
  if (failed(checkOnePerAxis(loc, "starts", op.getStarts(), input)) ||
      failed(checkOnePerAxis(loc, "sizes", op.getSizes(), input)) ||
      failed(checkOnePerAxis(loc, "steps", Shape(op.getSteps()), input)))
    return failure();
  for (auto [axis, extent, start, size, step] : llvm::enumerate(
           shapeOf(input), op.getStarts(), op.getSizes(), op.getSteps())) {
    if (step == 0)
      return emitOptionalError(loc, "the step on axis ", axis, " is zero");
    Extent room = step > 0 ? extent - 1 - start : start;
    if (size.lowest() > 0 &&
        (start.highest() < 0 || surely::atLeast(start, extent) ||
         surely::below(floorDiv(room, std::abs(step)), size - 1)))
      return emitOptionalError(loc, size, " elements from ", start,
                               " in steps of ", step, " leave axis ", axis,
                               ", which has ", extent);
  }
  return inferAs(loc, op.getSizes(), input, types);
}

OpFoldResult SliceOp::fold(FoldAdaptor) {
  bool forward =
      llvm::all_of(getSteps(), [](int64_t step) { return step > 0; });
  bool unmoved = llvm::count(getStarts(), 0) == getType().getRank();
  return forward && unmoved && getInput().getType() == getType() ? getInput()
                                                                 : Value();
}

LogicalResult PadOp::inferReturnTypes(MLIRContext *, MaybeLoc loc, Adaptor op,
                                      SmallVectorImpl<Type> &types) {
  Value input = op.getInput();
  if (failed(checkOnePerAxis(loc, "before", op.getBefore(), input)) ||
      failed(checkOnePerAxis(loc, "after", op.getAfter(), input)) ||
      failed(checkOneElementType(loc, op.getOperands())))
    return failure();
  if (op.getValue() && !shapeOf(op.getValue()).empty())
    return emitOptionalError(loc, "the padding value has shape ",
                             listText(shapeOf(op.getValue())),
                             " but must be a scalar");
  Shape shape;
  for (auto [extent, before, after] :
       llvm::zip_equal(shapeOf(input), op.getBefore(), op.getAfter()))
    shape.push_back(before + extent + after);
  return inferAs(loc, shape, input, types);
}

OpFoldResult PadOp::fold(FoldAdaptor) {
  bool unmoved = llvm::count(getBefore(), 0) == getType().getRank();
  return unmoved && getInput().getType() == getType() ? getInput() : Value();
}

LogicalResult GatherOp::inferReturnTypes(MLIRContext *, MaybeLoc loc,
                                         Adaptor op,
                                         SmallVectorImpl<Type> &types) {
  int64_t axis = op.getAxisAttr().getInt();
  if (failed(checkAxis(loc, axis, op.getInput())))
    return failure();
  Shape others = shapeOf(op.getInput());
  others[axis] = 1;
  Shape indices = shapeOf(op.getIndices());
  auto shape = broadcastShapes(others, indices);
  if (!shape || others.size() != indices.size())
    return emitOptionalError(
        loc, "indices of shape ", listText(indices), " do not fit axis ", axis,
        " of an input of shape ", listText(shapeOf(op.getInput())));
  return inferAs(loc, *shape, op.getInput(), types);
}

LogicalResult IotaOp::verify() {
  return checkAxis(getLoc(), getAxisAttr().getInt(), getResult());
}
