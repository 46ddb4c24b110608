// The verifiers of the ops that steer a run.
#include "dlc/Dialect/PinnedOps.h"

using namespace mlir;
using namespace dlc;

LogicalResult MeasureOp::verify() {
  if (!getCount() == !getValue())
    return emitOpError("needs either a count or a value");
  if (Value count = getCount())
    if (auto type = cast<ShapedType>(count.getType());
        !type.hasRank() || type.getRank() != 0 ||
        !type.getElementType().isSignlessInteger(64))
      return emitOpError("measures a scalar i64, not ") << type;
  if (getAtMost().highest() > getDim().getHighest() &&
      getDim().getHighest() < kMaxElements)
    return emitOpError("has the bound ")
           << getAtMost() << ", which the range of its dimension does not hold";
  if (getDim().getLowest() == getDim().getHighest())
    return emitOpError("measures a dimension that has only one size");
  return success();
}

FailureOr<ValueRange> dlc::yieldedBy(Operation *op, Region &region) {
  Block &body = region.front();
  if (body.empty() || !isa<YieldOp>(body.back()) ||
      body.back().getNumOperands() != op->getNumResults())
    return op->emitOpError("must yield a value for each result");
  return ValueRange(body.back().getOperands());
}

LogicalResult SwitchOp::verify() {
  if (getWhich().lowest() < 0 || getWhich().highest() >= getNumRegions())
    return emitOpError("needs a case for each value of ") << getWhich();
  for (Region &region : getCases()) {
    FailureOr<ValueRange> yielded = yieldedBy(*this, region);
    if (failed(yielded))
      return failure();
    if (region.getNumArguments() != 0)
      return emitOpError("has a case that takes arguments");
    if (!llvm::equal(yielded->getTypes(), getResultTypes()))
      return emitOpError("has a case that yields other types than its own");
  }
  return success();
}

static LogicalResult verifySizes(LoopOp loop) {
  Shape sizes = loop.getSizes();
  if (loop.getFirsts().size() != sizes.size() ||
      loop.getNexts().size() != sizes.size())
    return loop.emitOpError("needs a first and a next value for each size");
  for (auto [size, first, next] :
       llvm::zip_equal(sizes, loop.getFirsts(), loop.getNexts()))
    if (!size.asDim() ||
        std::min(first.lowest(), next.lowest()) < size.lowest() ||
        std::max(first.highest(), next.highest()) > size.highest())
      return loop.emitOpError("carries ")
             << size << ", which is no dimension that holds " << first
             << " and " << next;
  int64_t most = std::min(loop.getTotal().highest(),
                          loop.getRoom().value_or(kMaxElements).highest());
  if (loop.getIndex().getLowest() != 0 ||
      loop.getIndex().getHighest() < std::clamp<int64_t>(most, 1, kMaxElements))
    return loop.emitOpError("needs an index that ranges from 0 to its total");
  return success();
}

/// `type`, with `values` in the place of the loop's sizes.
static Type atSizes(Type type, LoopOp loop, Extents values) {
  Shape sizes = loop.getSizes(), shape = shapeOf(type);
  for (Extent &extent : shape)
    extent = extent.substitute([&](DimAttr dim) {
      const auto *carried = llvm::find(sizes, Extent(dim));
      return carried == sizes.end() ? dim : values[carried - sizes.begin()];
    });
  return withShape(type, shape);
}

LogicalResult LoopOp::verify() {
  FailureOr<ValueRange> yielded = yieldedBy(*this, getRegion());
  if (failed(yielded) || failed(verifySizes(*this)))
    return failure();
  if (getNumResults() < getInitial().size() ||
      !llvm::equal(getBody()->getArgumentTypes(),
                   getResults().take_front(getInitial().size()).getTypes()))
    return emitOpError("needs an argument and a result for each carried value");
  for (auto [result, value] : llvm::zip_equal(getResults(), *yielded)) {
    Type type = result.getType();
    unsigned number = result.getResultNumber();
    Shape shape = shapeOf(type);
    if (isCarried(number)) {
      llvm::SetVector<DimAttr> dims;
      for (Extent extent : shape)
        extent.collectDims(dims);
      if (dims.contains(getIndex()) ||
          getInitial()[number].getType() != atSizes(type, *this, getFirsts()) ||
          value.getType() != atSizes(type, *this, getNexts()))
        return emitOpError("carries a ")
               << type << ", which its first or its next value is not";
      continue;
    }
    llvm::SetVector<DimAttr> dims;
    for (Extent extent : llvm::drop_begin(shape, !shape.empty()))
      extent.collectDims(dims);
    auto changes = [&](DimAttr dim) {
      return dim == getIndex() || llvm::is_contained(getSizes(), Extent(dim));
    };
    if (shape.empty() || shape[0] != getRowCount() ||
        llvm::any_of(dims, changes) ||
        value.getType() != withShape(type, joined({1}, shape.drop_front())))
      return emitOpError("yields a ")
             << value.getType() << ", which is no row of its result";
  }
  return success();
}
