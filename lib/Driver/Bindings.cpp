#include "Bindings.h"

#include "dlc/Dialect/Program.h"
#include "dlc/Dialect/Sizes.h"
#include "dlc/Driver/Signature.h"
#include "dlc/Support/Diagnostics.h"
#include "dlc/Support/Error.h"
#include "mlir/IR/Verifier.h"

using namespace mlir;
using llvm::Error;

namespace dlc {
namespace {

class DimBinder {
public:
  explicit DimBinder(func::FuncOp entry) : dims(inputDims(entry)) {
    dims.set_subtract(boundsOf(entry));
  }

  /// A size for all bounds leaves alone those that the graph keeps lower.
  Error narrowBound(DimAttr bound,
                    const std::map<std::string, int64_t> &given) {
    auto own = given.find(bound.getName().str()), all = given.find("");
    if (own == given.end() && all == given.end())
      return Error::success();
    int64_t highest = own != given.end()
                          ? own->second
                          : std::min(all->second, bound.getHighest());
    if (highest <= bound.getLowest() || highest > bound.getHighest())
      return userError("the bound '{0}' must be {1}, but was given {2}",
                       bound.getName().getValue(),
                       rangeText({bound.getLowest() + 1, bound.getHighest()}),
                       highest);
    if (highest < bound.getHighest())
      sizes[bound] = DimAttr::get(bound.getContext(), bound.getName(),
                                  bound.getLowest(), highest);
    return Error::success();
  }

  /// Unless `binds`, it only checks that it could.
  Error narrow(StringRef name, SizeRange range, bool binds = true) {
    auto dim = llvm::find_if(
        dims, [&](DimAttr each) { return each.getName() == name; });
    if (dim == dims.end())
      return userError("there is no symbolic dimension '{0}'", name);
    Extent now = sizeOf(*dim);
    if (range.lowest < now.lowest() || range.highest > now.highest())
      return userError("the dimension '{0}' must be {1}, but was given {2}",
                       name, rangeText({now.lowest(), now.highest()}),
                       rangeText(range));
    if (!binds)
      return Error::success();
    sizes[*dim] = range.lowest == range.highest
                      ? Extent(range.lowest)
                      : DimAttr::get(dim->getContext(), dim->getName(),
                                     range.lowest, range.highest);
    return Error::success();
  }

  Extent sizeOf(DimAttr dim) const { return sizes.lookup_or(dim, Extent(dim)); }
  bool changesAny() const { return !sizes.empty(); }

private:
  llvm::SetVector<DimAttr> dims;
  DenseMap<DimAttr, Extent> sizes;
};

Error bindShape(DimBinder &binder, StringRef name, const Shape &declared,
                ArrayRef<int64_t> shape, const GraphOptions &options) {
  auto fits = [&](Extent extent, int64_t size) {
    // Over ranges, what follows from a dimension is checked by the run.
    if (!extent.isFixed() && !extent.asDim() && !options.ranges.empty())
      return true;
    extent = extent.substitute([&](DimAttr dim) { return binder.sizeOf(dim); });
    return extent.lowest() <= size && size <= extent.highest();
  };
  for (auto [extent, size] : llvm::zip(declared, shape))
    if (DimAttr dim = extent.asDim(); dim && declared.size() == shape.size())
      if (Error error =
              binder.narrow(dim.getName(), {size, size},
                            !options.ranges.contains(dim.getName().str())))
        return userError("input '{0}': {1}", name, toString(std::move(error)));
  if (!llvm::equal(declared, shape, fits))
    return userError("input '{0}' has shape {1}, but was given {2}", name,
                     listText(declared), listText(shape));
  return Error::success();
}

} // namespace

Error bindDims(ModuleOp graph, const GraphOptions &options) {
  if (!options.values.empty())
    return userError("there is no input '{0}' that decides a shape",
                     options.values.begin()->first);
  auto entry = graph.lookupSymbol<func::FuncOp>("main");
  DimBinder binder(entry);
  for (const auto &[name, range] : options.ranges)
    if (Error error = binder.narrow(name, range))
      return error;
  for (const auto &[name, size] : options.dims)
    if (Error error = binder.narrow(name, {size, size}))
      return error;
  for (DimAttr bound : boundsOf(entry))
    if (Error error = binder.narrowBound(bound, options.bounds))
      return error;
  std::vector<TensorDescription> inputs = describeGraph(graph).inputs;
  for (const auto &[name, shape] : options.shapes) {
    auto input = llvm::find_if(
        inputs, [&](const auto &candidate) { return candidate.name == name; });
    if (input == inputs.end())
      return userError("there is no input '{0}'", name);
    if (Error error = bindShape(
            binder, name, shapeOf(entry.getArgument(input - inputs.begin())),
            shape, options))
      return error;
  }
  if (!binder.changesAny())
    return Error::success();
  substituteDims(graph, [&](DimAttr dim) { return binder.sizeOf(dim); });
  if (RequirementAttr broken = settleRequirements(entry))
    return userError("{0}", broken.getMessage().getValue());
  FirstError firstError(*graph.getContext());
  return failed(verify(graph)) ? firstError.take("") : Error::success();
}

Error checkBoundNames(ModuleOp graph, const GraphOptions &options) {
  std::vector<std::string> names;
  for (DimAttr bound : boundsOf(graph.lookupSymbol<func::FuncOp>("main")))
    names.push_back(bound.getName().str());
  return checkBoundNames(names, options.bounds);
}

} // namespace dlc
