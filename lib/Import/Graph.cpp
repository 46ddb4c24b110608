#include "Graph.h"

#include "Elements.h"
#include "dlc/Dialect/Constants.h"
#include "dlc/Transforms/Evaluate.h"
#include "llvm/ADT/APSInt.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace dlc::importer {

Graph::Graph(MLIRContext &context, Block &body)
    : body(body), builder(&context), location(builder.getUnknownLoc()) {
  builder.setInsertionPointToEnd(&body);
}

void Graph::setLocation(StringRef name) {
  location = NameLoc::get(builder.getStringAttr(name));
}

void Graph::countNode() {
  if (++nodeCount > kMaxNodes)
    refuse("the model unrolls to more than {0} nodes", kMaxNodes);
}

/// What is wrong with `op`, if anything.
static std::optional<std::string> complete(Operation *op, bool inferType) {
  std::string complaint;
  ScopedDiagnosticHandler capture(
      op->getContext(), [&](Diagnostic &error) { complaint = error.str(); });
  if (inferType) {
    SmallVector<Type, 1> types;
    if (failed(cast<InferTypeOpInterface>(op).inferReturnTypes(
            op->getContext(), op->getLoc(), op->getOperands(),
            op->getRawDictionaryAttrs(), op->getPropertiesStorage(),
            op->getRegions(), types)))
      return complaint;
    op->getResult(0).setType(types.front());
  }
  if (failed(op->getName().verifyInvariants(op)))
    return complaint;
  return std::nullopt;
}

Tensor Graph::add(const OperationState &state, bool inferType) {
  if (++opCount > kMaxOps)
    refuse("the model expands to more than {0} ops", kMaxOps);
  Operation *op = builder.create(state);
  for (OpOperand &operand : op->getOpOperands())
    if (ConstantOp known = evaluated.lookup(operand.get()))
      operand.set(known);
  if (std::optional<std::string> complaint = complete(op, inferType))
    refuse("{0}", *complaint);

  // Folders see no constants, so that an initializer keeps its name.
  Value result = op->getResult(0);
  SmallVector<OpFoldResult, 1> folded;
  if (succeeded(op->fold(SmallVector<Attribute>(op->getNumOperands()), folded)))
    if (Value same = folded.empty() ? Value() : dyn_cast<Value>(folded[0])) {
      op->erase();
      return {*this, same};
    }
  if (op->getNumOperands() == 0
          ? !isa<ConstantOp, IotaOp>(op)
          : llvm::any_of(op->getOperands(),
                         [&](Value value) { return varying.contains(value); }))
    varying.insert_range(op->getResults());
  // Apart from casts, the ops that take 16-bit floats only move them.
  if (!isa<CastOp, BitcastOp>(op) &&
      llvm::any_of(op->getOperands(),
                   [&](Value value) { return wideForms.contains(value); }))
    moveUnrounded(*op);
  return {*this, result};
}

void Graph::moveUnrounded(Operation &op) {
  OperationState wide(location, op.getName());
  for (Value operand : op.getOperands())
    wide.addOperands(Value(Tensor(*this, operand).widened()));
  wide.addTypes(tensorType(op.getResult(0)).clone(builder.getF32Type()));
  wide.addAttributes(op.getAttrDictionary().getValue());
  setUnrounded({*this, op.getResult(0)}, add(wide, /*inferType=*/false));
}

Tensor Graph::argument(RankedTensorType type, StringRef name) {
  Value value =
      body.addArgument(type, NameLoc::get(builder.getStringAttr(name)));
  varying.insert(value);
  return {*this, value};
}

Tensor Graph::constant(ElementsAttr value) {
  return create<ConstantOp>(value.getType(), value);
}

static APInt bitsOf(double value, Type element) {
  APFloat number(value);
  bool ignored = false;
  if (auto type = dyn_cast<FloatType>(element)) {
    number.convert(type.getFloatSemantics(), APFloat::rmNearestTiesToEven,
                   &ignored);
    return number.bitcastToAPInt();
  }
  llvm::APSInt whole(element.getIntOrFloatBitWidth(),
                     element.isUnsignedInteger() || element.isInteger(1));
  number.convertToInteger(whole, APFloat::rmTowardZero, &ignored);
  return whole;
}

Tensor Graph::floats(ArrayRef<double> values, Type element) {
  auto type = RankedTensorType::get({std::ssize(values)}, element);
  int64_t width = elementBytes(element);
  return constant(makeConstant(type, [&](MutableArrayRef<char> bytes) {
    for (auto [index, value] : llvm::enumerate(values)) {
      uint64_t bits = bitsOf(value, element).getZExtValue();
      std::memcpy(&bytes[index * width], &bits, width);
    }
  }));
}

Tensor Graph::scalar(double value, Type element) {
  uint64_t bits = bitsOf(value, element).getZExtValue();
  return constant(makeConstant(RankedTensorType::get({}, element),
                               [&](MutableArrayRef<char> bytes) {
                                 std::memcpy(bytes.data(), &bits, bytes.size());
                               }));
}

Tensor Graph::integer(int64_t value) {
  return constant(DenseElementsAttr::get(
      RankedTensorType::get({}, builder.getI64Type()), value));
}

Tensor Graph::integers(ArrayRef<int64_t> values) {
  auto type = RankedTensorType::get({std::ssize(values)}, builder.getI64Type());
  return constant(makeConstant(type, [&](MutableArrayRef<char> bytes) {
    llvm::copy(values, reinterpret_cast<int64_t *>(bytes.data()));
  }));
}

Tensor Graph::iota(int64_t count, int64_t trailingAxes) {
  Shape shape(trailingAxes + 1, 1);
  shape[0] = count;
  return create<IotaOp>(checkedType(shape, builder.getI64Type()), 0);
}

void checkComputedSize(int64_t elements) {
  if (elements > kMaxComputedElements)
    refuse("it needs {0} elements computed at compile time, and the limit is "
           "{1}",
           elements, kMaxComputedElements);
}

void Graph::refuseVarying(Value value) const {
  while (Operation *op = value.getDefiningOp()) {
    if (op->getNumOperands() == 0)
      refuse("a shape or condition depends on random numbers");
    value = *llvm::find_if(op->getOperands(), [&](Value operand) {
      return varying.contains(operand);
    });
  }
  refuse("a shape or condition depends on the data in input '{0}', and dlc "
         "compiles for static shapes",
         cast<NameLoc>(value.getLoc()).getName().getValue());
}

static void checkComputedSizes(Value value) {
  llvm::SetVector<Value> needed;
  needed.insert(value);
  for (size_t next = 0; next < needed.size(); ++next) {
    Operation *op = needed[next].getDefiningOp();
    if (!isa<ConstantOp>(op))
      checkComputedSize(tensorType(needed[next]).getNumElements());
    needed.insert_range(op->getOperands());
  }
}

ElementsAttr Graph::evaluate(Value value) {
  if (varying.contains(value))
    refuseVarying(value);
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

template <typename Number>
static SmallVector<Number> elementsOf(ElementsAttr value) {
  checkComputedSize(value.getNumElements());
  SmallVector<char> storage;
  ArrayRef<char> bytes = constantBytes(value, storage);
  SmallVector<Number> numbers(value.getNumElements());
  llvm::copy(bytes.take_front(numbers.size() * sizeof(Number)),
             reinterpret_cast<char *>(numbers.data()));
  return numbers;
}

Shape Graph::knownIntegers(Tensor tensor) {
  return elementsOf<int64_t>(evaluate(tensor.to(builder.getI64Type())));
}

SmallVector<double> Graph::knownFloats(Tensor tensor) {
  tensor = tensor.widened();
  // A cast would send even a plain constant through the interpreter.
  if (tensor.element().isF32())
    return llvm::to_vector_of<double>(elementsOf<float>(evaluate(tensor)));
  return elementsOf<double>(evaluate(tensor.to(builder.getF64Type())));
}

} // namespace dlc::importer
