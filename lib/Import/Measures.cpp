// Extents that only a run can tell.
#include "Graph.h"
#include "dlc/Dialect/SourceName.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace dlc::importer {

/// How many ops back a size is traced.
constexpr int kMaxDepth = 12;
/// A clip at more than this stands for no clip, and is no bound to plan for.
constexpr double kMaxImpliedBound = 1 << 16;

StringAttr Graph::newName(const Twine &stem) {
  std::string name = stem.str();
  for (size_t number = dimNames.size(); !dimNames.insert(name).second; ++number)
    name = (stem + "#" + Twine(number)).str();
  return getStringAttr(name);
}

DimAttr Graph::newDim(int64_t lowest, int64_t highest) {
  hasRanges = true;
  lowest = std::min(lowest, kMaxElements - 1);
  auto dim =
      DimAttr::get(getContext(), newName(sourceName(getLoc()) + ".size"),
                   lowest, std::clamp(highest, lowest + 1, kMaxElements));
  measured.insert(dim);
  level.conditions.markMeasured(dim);
  return dim;
}

std::string Graph::nextBoundName() const {
  std::string node = sourceName(getLoc()), name = node;
  for (int number = 2; dimNames.contains(name); ++number)
    name = node + "#" + std::to_string(number);
  return name;
}

std::optional<int64_t> Graph::givenBound() const {
  for (const std::string &name : {nextBoundName(), std::string()})
    if (auto given = bindings.bounds.find(name); given != bindings.bounds.end())
      return given->second;
  return std::nullopt;
}

Extent Graph::newBound() {
  std::string name = nextBoundName();
  std::optional<int64_t> highest = givenBound();
  if (isTrained())
    refuse("a size depends on data, and training needs the graph to bound it");
  if (!highest)
    throw Refusal{.message = "a size depends on data, and nothing in the graph "
                             "bounds it; give a bound with --bound '" +
                             name + "=N'",
                  .needsBound = true};
  if (*highest < 1 || *highest > kMaxElements)
    refuse("the bound '{0}' is {1}, outside the range from 1 to 2^40", name,
           *highest);
  hasRanges = true;
  auto bound = DimAttr::get(getContext(), newName(name), 0, *highest);
  bounds.insert(bound);
  return bound;
}

void Graph::give(DimAttr dim, Extent value, Extent atMost) {
  MeasureOp::create(*this, dim, Value(), ExtentAttr::get(getContext(), value),
                    atMost);
}

bool Graph::isMeasured(Extent extent) const {
  return llvm::any_of(dimsIn(extent),
                      [&](DimAttr dim) { return measured.contains(dim); });
}

Tensor Graph::remembered(StringRef purpose, Value source, int64_t part,
                         function_ref<Tensor()> make) {
  if (Tensor known = level.remembered.lookup({purpose, source, part}))
    return known;
  Tensor made = make();
  return level.remembered[{purpose, source, part}] = made;
}

/// A bound that is too low is an error of the run, never a wrong value.
std::optional<Extent> Graph::highestIn(Tensor x, int depth) {
  using Bound = std::optional<Extent>;
  if (x.isBool())
    return 1;
  if (isKnown(x) && x.size().highest() <= kMaxSpecializedElements) {
    double most = 0;
    for (double value : knownFloats(x))
      most = std::max(most, std::ceil(value));
    return most <= kMaxImpliedBound ? Bound(int64_t(most)) : std::nullopt;
  }
  if (std::optional<Shape> exact = exactExtents(x))
    return std::accumulate(exact->begin(), exact->end(), Extent(), dlc::max);
  Operation *op = Value(x).getDefiningOp();
  if (!op || depth == kMaxDepth || op->getNumRegions() != 0)
    return std::nullopt;
  auto of = [&](Value operand) {
    return highestIn(tensor(operand), depth + 1);
  };
  auto join = [&](ValueRange operands, auto combine) -> Bound {
    Bound total = 0;
    for (Value operand : operands)
      if (Bound own = total ? of(operand) : std::nullopt)
        total = combine(*total, *own);
      else
        return std::nullopt;
    return total;
  };
  return llvm::TypeSwitch<Operation *, Bound>(op)
      .Case<CastOp, ReshapeOp, TransposeOp, SliceOp, BroadcastOp, GatherOp,
            ReluOp, FloorOp, CeilOp, RoundOp>(
          [&](auto) { return of(op->getOperand(0)); })
      .Case<IotaOp>([&](IotaOp iota) { return x.dim(int64_t(iota.getAxis())); })
      .Case<ConcatOp, MaxOp, SelectOp>([&](auto) {
        return join(op->getOperands().drop_front(isa<SelectOp>(op)), dlc::max);
      })
      .Case([&](AddOp) { return join(op->getOperands(), std::plus()); })
      .Case([&](MinOp) {
        Bound a = of(op->getOperand(0)), b = of(op->getOperand(1));
        return a && b ? dlc::min(*a, *b) : a ? a : b;
      })
      .Case([&](ReduceOp reduce) -> Bound {
        Tensor terms = tensor(reduce.getInput());
        Bound each = reduce.getKind() == Reduction::Prod ? Bound() : of(terms);
        return each && reduce.getKind() == Reduction::Sum
                   ? *each * floorDiv(terms.size(), x.size())
                   : each;
      })
      .Default(std::nullopt);
}

/// Exporters build a shape from parts, of which few depend on data. This finds
/// each part again, and computes it alone from the same part of its operands.
Tensor Graph::elementOf(Tensor x, int64_t position, int depth) {
  auto plain = [&] {
    return x.size() == 1 ? x.reshape({})
                         : x.reshape({x.size()}).at(0, position);
  };
  Operation *op = Value(x).getDefiningOp();
  if (isKnown(x) || exactExtents(x))
    return plain();
  auto isList = [](Type type) {
    return canFollow(type) && cast<ShapedType>(type).getRank() <= 1;
  };
  auto ofOperand = [&](Value operand, int64_t at) {
    return elementOf(tensor(operand), elementCount(operand) == 1 ? 0 : at,
                     depth + 1);
  };
  Tensor element = remembered("element", x, position, [&] {
    if (!op || depth == kMaxDepth || op->getNumOperands() == 0 ||
        op->getNumRegions() != 0 || !isList(x.type()) ||
        !llvm::all_of(op->getOperandTypes(), isList))
      return plain();
    if (isa<ReshapeOp, BroadcastOp>(op))
      return ofOperand(op->getOperand(0), position);
    if (auto slice = dyn_cast<SliceOp>(op);
        slice && x.rank() == 1 && areFixed(slice.getStarts()))
      return ofOperand(slice.getInput(), slice.getStarts()[0].fixed() +
                                             position * slice.getSteps()[0]);
    if (isa<ConcatOp>(op))
      for (int64_t left = position; Value part : op->getOperands()) {
        if (left < elementCount(part).fixed())
          return ofOperand(part, left);
        left -= elementCount(part).fixed();
      }
    if (!op->hasTrait<Pointwise>())
      return plain();
    OperationState scalar(getLoc(), op->getName());
    for (Value operand : op->getOperands())
      scalar.addOperands(Value(ofOperand(operand, position)));
    if (Tensor first = tensor(scalar.operands[0]);
        isa<SelectOp>(op) && isKnown(first))
      return tensor(scalar.operands[knownIntegers(first)[0] != 0 ? 1 : 2]);
    scalar.addTypes(tensorOf({}, x.element()));
    scalar.addAttributes(op->getAttrDictionary().getValue());
    return tensor(complete(OpBuilder::create(scalar)));
  });
  Tensor size = level.remembered.lookup({"size", element, 0});
  return size && !x.isFloat() ? size.to(x.element()) : element;
}

SmallVector<Tensor> Graph::elementsOf(Tensor list) {
  list = list.to(getI64Type());
  int64_t count = fixedSize(list.size(), "the length of a list of sizes");
  if (count > kMaxSpecializedElements)
    refuse("a list of sizes has {0} entries", count);
  if (isKnown(list))
    return llvm::map_to_vector(knownIntegers(list),
                               [&](int64_t value) { return integer(value); });
  return llvm::map_to_vector(llvm::seq(count), [&](int64_t position) {
    return elementOf(list, position, 0);
  });
}

std::optional<Extent> Graph::formulaOf(Tensor scalar) {
  scalar = scalar.to(getI64Type()).reshape({});
  if (isKnown(scalar))
    return knownIntegers(scalar).front();
  if (std::optional<Shape> exact = exactExtents(scalar))
    return exact->front();
  return std::nullopt;
}

Extent Graph::measure(Tensor count, std::optional<Extent> atMost) {
  count = elementsOf(count.reshape({})).front();
  if (std::optional<Extent> formula = formulaOf(count))
    return *formula;
  // Fixed sizes give such a count exactly, so it is measured only on request.
  llvm::SetVector<DimAttr> sources =
      isSized(count) ? dimsBehind(count) : llvm::SetVector<DimAttr>();
  if (isSized(count) && !givenBound() &&
      !isMeasured(product(Shape(sources.begin(), sources.end()))))
    refuseUnknown(count, "a size that has no exact formula");
  if (!atMost && !bindings.bounds.contains(nextBoundName()))
    atMost = highestIn(count, 0);
  if (StringRef input = inputBehind(count);
      !atMost && !givenBound() && deciders.contains(input))
    refuseUnknown(count, "a size");
  Extent limit = atMost ? *atMost : newBound();
  DimAttr dim = newDim(0, limit.highest());
  MeasureOp::create(*this, dim, Value(count), ExtentAttr(), limit);
  level.conditions.assumeAtLeast(limit, dim);
  for (DimAttr source : sources)
    origins[dim.getName()].push_back(source.getName().str());
  level.remembered[{"size", count, 0}] = integer(dim);
  return dim;
}

Shape Graph::measureEach(Tensor list, std::optional<Extent> atMost) {
  if (isKnown(list) || exactExtents(list.to(getI64Type())))
    return knownExtents(list);
  return llvm::map_to_vector(
      elementsOf(list), [&](Tensor count) { return measure(count, atMost); });
}

Tensor Graph::withShortExtents(Tensor x) {
  Shape shape = x.shape();
  for (Extent &extent : shape) {
    if (!isMeasured(extent) || dimsIn(extent).size() <= kMaxSummedDims)
      continue;
    DimAttr &name = level.shortNames[extent];
    if (!name) {
      name = newDim(std::max<int64_t>(extent.lowest(), 0), extent.highest());
      give(name, extent, extent);
    }
    extent = name;
  }
  return x.reshape(shape);
}

std::vector<std::string>
Graph::inputDimsBehind(std::vector<std::string> names) const {
  std::set<std::string> seen, given;
  while (!names.empty()) {
    std::string name = names.back();
    names.pop_back();
    if (bindings.ranges.contains(name))
      given.insert(name);
    if (seen.insert(name).second)
      llvm::append_range(names, origins.lookup(name));
  }
  return {given.begin(), given.end()};
}

} // namespace dlc::importer
