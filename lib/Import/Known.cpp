// The values of tensors that depend on no fed element.
#include "Graph.h"

#include "dlc/Dialect/Constants.h"
#include "dlc/Transforms/Evaluate.h"

using namespace mlir;

namespace dlc::importer {

void checkComputedSize(int64_t elements) {
  if (elements > kMaxComputedElements)
    refuse("it needs {0} elements computed at compile time, and the limit is "
           "{1}",
           elements, kMaxComputedElements);
}

/// Those in the formulas of `value`, or else in the ops at which it lost them.
llvm::SetVector<DimAttr> Graph::dimsBehind(Value value) const {
  llvm::SetVector<DimAttr> dims;
  llvm::SetVector<Value> sources;
  sources.insert(value);
  for (size_t next = 0; next < sources.size(); ++next) {
    auto found = sized.find(sources[next]);
    if (found == sized.end())
      continue;
    Shape extents =
        llvm::map_to_vector(found->second.value_or(Formulas()), sourceOf);
    dims.insert_range(dimsIn(extents));
    if (!areFixed(extents))
      continue;
    Operation *op = sources[next].getDefiningOp();
    auto lost = llvm::make_filter_range(op->getOperands(), [&](Value operand) {
      return hasNoFormulas(operand);
    });
    if (!lost.empty()) {
      sources.insert_range(lost);
      continue;
    }
    dims.insert_range(dimsOf(op));
    sources.insert_range(op->getOperands());
  }
  return dims;
}

StringRef Graph::inputBehind(Value value) const {
  while (Operation *op = value.getDefiningOp()) {
    auto operands = op->getOperands();
    auto source = llvm::find_if(
        operands, [&](Value operand) { return varying.contains(operand); });
    if (source == operands.end())
      return {};
    value = *source;
  }
  return value.getParentBlock() == &body
             ? cast<NameLoc>(value.getLoc()).getName().getValue()
             : "";
}

void Graph::refuseUnknown(Value value, const Twine &what) const {
  if (sized.contains(value))
    needFixedSizes(dimsBehind(value), what);
  StringRef input = inputBehind(value);
  if (deciders.contains(input))
    refuse("the value of input '{0}' decides a shape; give it with --value",
           input);
  refuse("{0} must be known at compile time{1}, but depends on {2}", what.str(),
         isTrained() ? " for training" : "",
         input.empty() ? "random numbers, a loop or a branch"
                       : "the data in input '" + input.str() + "'");
}

static void checkComputedSizes(Value value) {
  llvm::SetVector<Value> needed;
  needed.insert(value);
  for (size_t next = 0; next < needed.size(); ++next) {
    Operation *op = needed[next].getDefiningOp();
    if (!isa<ConstantOp>(op))
      checkComputedSize(elementCount(needed[next]).fixed());
    needed.insert_range(op->getOperands());
  }
}

ElementsAttr Graph::evaluate(Value value) {
  if (!isKnown(tensor(value)))
    refuseUnknown(value, "the value of an input");
  if (auto reshape = value.getDefiningOp<ReshapeOp>())
    value = reshape.getInput();
  if (auto constant = value.getDefiningOp<ConstantOp>())
    return constant.getValue();
  ConstantOp &known = evaluated[value];
  if (!known) {
    checkComputedSizes(value);
    ElementsAttr elements = evaluateConstant(value);
    if (!elements)
      refuse("a shape or condition cannot be computed at compile time");
    // Its users read the constant, so no chain is evaluated twice.
    OpBuilder after(value.getContext());
    after.setInsertionPointAfterValue(value);
    known =
        ConstantOp::create(after, value.getLoc(), value.getType(), elements);
    value.replaceAllUsesWith(known);
  }
  return known.getValue();
}

void Graph::precompute(Tensor tensor) {
  if (isKnown(tensor))
    evaluate(tensor);
}

template <typename Number>
static SmallVector<Number> numbersIn(ElementsAttr value) {
  checkComputedSize(value.getNumElements());
  SmallVector<char> storage;
  ArrayRef<char> bytes = constantBytes(value, storage);
  SmallVector<Number> numbers(value.getNumElements());
  llvm::copy(bytes.take_front(numbers.size() * sizeof(Number)),
             reinterpret_cast<char *>(numbers.data()));
  return numbers;
}

IntList Graph::knownIntegers(Tensor tensor) {
  return numbersIn<int64_t>(evaluate(tensor.to(getI64Type())));
}

SmallVector<double> Graph::knownFloats(Tensor tensor) {
  tensor = widened(tensor);
  // A cast would send even a plain constant through the interpreter.
  if (tensor.element().isF32())
    return llvm::to_vector_of<double>(numbersIn<float>(evaluate(tensor)));
  return numbersIn<double>(evaluate(tensor.to(getF64Type())));
}

std::optional<Shape> Graph::exactExtents(Tensor tensor) const {
  std::optional<Formulas> formulas = sized.lookup(tensor);
  if (!formulas)
    return std::nullopt;
  Shape extents;
  for (const Formula &formula : *formulas) {
    std::optional<Extent> whole = wholeValue(formula);
    if (!whole)
      return std::nullopt;
    extents.push_back(level.conditions.simplest(*whole));
  }
  return extents;
}

Shape Graph::knownExtents(Tensor tensor) {
  tensor = tensor.to(getI64Type());
  if (!isSized(tensor))
    return knownIntegers(tensor);
  std::optional<Shape> extents = exactExtents(tensor);
  if (!extents)
    refuseUnknown(tensor, "a size that has no exact formula");
  return *extents;
}

Formulas Graph::formulasOfKnown(Value value) {
  Formulas formulas;
  if (!tensor(value).isFloat())
    for (int64_t number : knownIntegers(tensor(value)))
      formulas.emplace_back(Extent(number));
  else
    for (double number : knownFloats(tensor(value)))
      formulas.emplace_back(RealExtent(number));
  return formulas;
}

Value Graph::followSized(Operation *op) {
  for (Value result : op->getResults())
    sized[result] = std::nullopt;
  Tensor result = tensor(op->getResult(0));
  auto isLost = [&](Value operand) {
    return !canFollow(operand.getType()) || hasNoFormulas(operand);
  };
  if (!canFollow(result.type()) || llvm::any_of(op->getOperands(), isLost))
    return result;
  SmallVector<Formulas> operands;
  for (Value operand : op->getOperands())
    operands.push_back(sized.contains(operand) ? *sized.at(operand)
                                               : formulasOfKnown(operand));
  std::optional<Formulas> formulas = follow(op, operands, level.conditions);
  if (!formulas)
    return result;
  sized[result] = formulas;

  // What does not vary after all must be known, as it is at fixed sizes.
  Shape sources = llvm::map_to_vector(*formulas, sourceOf);
  if (result.isFloat()) {
    auto values = llvm::map_to_vector(*formulas, [](const Formula &formula) {
      return std::get<RealExtent>(formula).fixed();
    });
    auto isExact = [](double value) {
      return value != 0 && !std::isnan(value);
    };
    return areFixed(sources) && llvm::all_of(values, isExact)
               ? floats(values, result.element()).reshape(result.shape())
               : result;
  }
  if (areFixed(sources))
    return integers(sources).to(result.element()).reshape(result.shape());
  // A run computes one extent for less than the ops that led to it.
  if (sources.size() == 1 && !isa<ExtentOp, CastOp, ReshapeOp>(op))
    return integer(sources[0]).to(result.element()).reshape(result.shape());
  return result;
}

} // namespace dlc::importer
