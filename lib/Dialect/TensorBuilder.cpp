#include "dlc/Dialect/Constants.h"
#include "dlc/Dialect/Tensor.h"
#include "llvm/ADT/APSInt.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace dlc;

void TensorBuilder::fail(const Twine &reason) const {
  llvm::reportFatalInternalError(reason);
}

RankedTensorType TensorBuilder::checkedType(Extents shape, Type element) const {
  if (!isWithinLimits(shape))
    fail(llvm::formatv("a tensor cannot have shape {0}{1}: it has at most 16 "
                       "axes and 2^40 elements, and no negative extent",
                       listText(shape.take_front(kMaxRank + 1)),
                       std::ssize(shape) > kMaxRank + 1 ? "..." : ""));
  return tensorOf(shape, element);
}

int64_t TensorBuilder::axis(int64_t which, int64_t rank) const {
  if (which < -rank || which >= rank)
    fail(llvm::formatv("there is no axis {0} in a tensor of rank {1}", which,
                       rank));
  return which < 0 ? which + rank : which;
}

Tensor TensorBuilder::build(StringRef name,
                            function_ref<void(OperationState &)> fill) {
  OperationState state(getLoc(), name);
  fill(state);
  return tensor(complete(OpBuilder::create(state)));
}

LogicalResult TensorBuilder::inferType(Operation *op) {
  if (!isa<NoneType>(op->getResult(0).getType()))
    return success();
  SmallVector<Type, 1> types;
  if (failed(cast<InferTypeOpInterface>(op).inferReturnTypes(
          op->getContext(), op->getLoc(), op->getOperands(),
          op->getRawDictionaryAttrs(), op->getPropertiesStorage(),
          op->getRegions(), types)))
    return failure();
  for (auto [result, type] : llvm::zip_equal(op->getResults(), types))
    result.setType(type);
  return success();
}

Value TensorBuilder::resultOrSame(Operation *op) {
  // Folders see no constants, so that a weight keeps its name.
  SmallVector<OpFoldResult, 1> folded;
  if (succeeded(op->fold(SmallVector<Attribute>(op->getNumOperands()), folded)))
    if (Value same = folded.empty() ? Value() : dyn_cast<Value>(folded[0])) {
      op->erase();
      return same;
    }
  return op->getResult(0);
}

Value TensorBuilder::complete(Operation *op) {
  if (failed(inferType(op)))
    fail("the operands of " + op->getName().getStringRef() + " do not fit");
  return resultOrSame(op);
}

Tensor TensorBuilder::constant(ElementsAttr value) {
  return make<ConstantOp>(value.getType(), value);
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

static ElementsAttr rounded(ArrayRef<double> values, RankedTensorType type) {
  int64_t width = elementBytes(type.getElementType());
  return makeConstant(type, [&](MutableArrayRef<char> bytes) {
    for (auto [index, value] : llvm::enumerate(values)) {
      uint64_t bits = bitsOf(value, type.getElementType()).getZExtValue();
      std::memcpy(&bytes[index * width], &bits, width);
    }
  });
}

Tensor TensorBuilder::floats(ArrayRef<double> values, Type element) {
  return constant(rounded(values, tensorOf({values.size()}, element)));
}

Tensor TensorBuilder::scalar(double value, Type element) {
  return constant(rounded(value, tensorOf({}, element)));
}

Tensor TensorBuilder::integer(Extent value) {
  RankedTensorType type = tensorOf({}, getI64Type());
  return value.isFixed() ? constant(DenseElementsAttr::get(type, value.fixed()))
                         : make<ExtentOp>(type, value);
}

Tensor TensorBuilder::integers(Extents values) {
  if (!areFixed(values))
    return concat(
        llvm::map_to_vector(
            values, [&](Extent value) { return integer(value).unsqueeze(0); }),
        0);
  return constant(makeConstant(tensorOf({values.size()}, getI64Type()),
                               [&](MutableArrayRef<char> bytes) {
                                 llvm::copy(
                                     fixedValues(values),
                                     reinterpret_cast<int64_t *>(bytes.data()));
                               }));
}

Tensor TensorBuilder::iota(Extent count, int64_t trailingAxes) {
  Shape shape(trailingAxes + 1, 1);
  shape[0] = count;
  return make<IotaOp>(checkedType(shape, getI64Type()), 0);
}
