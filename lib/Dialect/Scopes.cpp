// Where each dimension of a graph has a size.
#include "dlc/Dialect/Program.h"
#include "dlc/Dialect/Sizes.h"
#include "dlc/Dialect/SourceName.h"
#include "dlc/Support/Error.h"

using namespace mlir;
using namespace dlc;
using llvm::Error;

namespace {

using Dims = llvm::SetVector<DimAttr>;

Dims dimsIn(Extents extents) {
  Dims dims;
  for (Extent extent : extents)
    extent.collectDims(dims);
  return dims;
}

class Scope {
public:
  Error give(DimAttr dim, Operation *op) {
    if (dim.getHighest() > kMaxElements)
      return complain(dim, "passes the limit of 2^40");
    // Only the cases of one switch may give the same dimension.
    Operation *owner = isa<MeasureOp>(op) && isa<SwitchOp>(op->getParentOp())
                           ? op->getParentOp()
                           : op;
    auto [known, first] =
        all.try_emplace(dim.getName(), dim, owner).first->second;
    if (known != dim)
      return complain(dim, "has two ranges");
    if (first != owner || !given.insert(dim))
      return complain(dim, "is given a size twice");
    return Error::success();
  }

  Error check(const Dims &dims) const {
    for (DimAttr dim : dims)
      if (auto known = all.find(dim.getName()); !given.contains(dim))
        return complain(dim, known == all.end()
                                 ? "is the extent of no input's axis, and no "
                                   "earlier op gives it a size"
                             : known->second.first == dim
                                 ? "is used outside the region that measures it"
                                 : "has two ranges");
    return Error::success();
  }

  Error check(Block &block) {
    for (Operation &op : block)
      if (Error error = check(&op))
        return error;
    return Error::success();
  }

private:
  static Error complain(DimAttr dim, StringRef complaint) {
    return userError("the dimension '{0}' {1}", dim.getName().getValue(),
                     complaint);
  }

  Error check(Operation *op) {
    if (auto measure = dyn_cast<MeasureOp>(op)) {
      Error error =
          check(dimsIn({measure.getValue().value_or(0), measure.getAtMost()}));
      return error ? std::move(error) : give(measure.getDim(), op);
    }
    if (auto loop = dyn_cast<LoopOp>(op))
      return check(loop);
    auto branch = dyn_cast<SwitchOp>(op);
    if (Error error = check(branch ? dimsIn(branch.getWhich()) : dimsOf(op));
        error || !branch)
      return error;
    for (Region &region : branch.getCases())
      if (Error error = checkInside(region.front(), {}))
        return error;
    given.insert_range(dimsGivenBy(op));
    return check(ownDimsOf(op));
  }

  Error check(LoopOp loop) {
    if (Error error = check(dimsIn(joined(
            loop.getFirsts(), {loop.getTotal(), loop.getRoom().value_or(0)}))))
      return error;
    for (DimAttr dim : dimsGivenBy(loop))
      if (Error error = give(dim, loop))
        return error;
    Shape used{loop.getCondition().value_or(0)};
    for (Type type : loop.getResultTypes())
      used.append(shapeOf(type));
    Error error = check(dimsIn(used));
    return error ? std::move(error)
                 : checkInside(*loop.getBody(), loop.getNexts());
  }

  Error checkInside(Block &block, Extents atEnd) {
    size_t outer = given.size();
    if (Error error = check(block))
      return error;
    Error error = check(dimsIn(atEnd));
    while (given.size() > outer)
      given.pop_back();
    return error;
  }

  Dims given;
  /// By name: the dimension, and what gave it a size.
  DenseMap<StringAttr, std::pair<DimAttr, Operation *>> all;
};

} // namespace

Error dlc::checkDims(func::FuncOp function) {
  Scope scope;
  for (DimAttr dim : inputDims(function))
    if (Error error = scope.give(dim, function))
      return error;
  Shape checkedFirst;
  for (Type input : function.getArgumentTypes())
    checkedFirst.append(shapeOf(input));
  Requirements requirements(function);
  for (RequirementAttr requirement : requirements.list())
    checkedFirst.push_back(requirement.getValue());
  Error error = scope.check(dimsIn(checkedFirst));
  return error ? std::move(error) : scope.check(function.front());
}
