#include "dlc/Dialect/Dialect.h"

#include "dlc/Dialect/PinnedOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/Support/InterleavedRange.h"

using namespace mlir;
using namespace dlc;

#include "dlc/Dialect/Dialect.cpp.inc"

void DlcDialect::initialize() {
  registerPinnedOps();
  registerNetworkOps();
}

Operation *DlcDialect::materializeConstant(OpBuilder &builder, Attribute value,
                                           Type type, Location loc) {
  auto elements = dyn_cast<ElementsAttr>(value);
  return elements ? ConstantOp::create(builder, loc, type, elements) : nullptr;
}

LogicalResult DlcDialect::verifyOperationAttribute(Operation *op,
                                                   NamedAttribute attribute) {
  if (attribute.getName() != kVersionAttr)
    return success();
  auto version = dyn_cast<IntegerAttr>(attribute.getValue());
  if (!version || version.getValue().isZero() ||
      version.getValue().ugt(kVersion))
    return op->emitError("the graph has format version ")
           << attribute.getValue() << " but this dlc reads versions up to "
           << kVersion;
  return success();
}

static LogicalResult verifyTensorAttribute(Operation *op,
                                           NamedAttribute attribute) {
  Attribute value = attribute.getValue();
  if (attribute.getName() == DlcDialect::kNameAttr && !isa<StringAttr>(value))
    return op->emitError("dlc.name is a string, not ") << value;
  if (attribute.getName() != DlcDialect::kDimNamesAttr)
    return success();
  auto names = dyn_cast<ArrayAttr>(value);
  if (!names || !llvm::all_of(names, llvm::IsaPred<StringAttr>))
    return op->emitError("dlc.dim_names is a list of strings, not ") << value;
  return success();
}

LogicalResult DlcDialect::verifyRegionArgAttribute(Operation *op, unsigned,
                                                   unsigned,
                                                   NamedAttribute attribute) {
  return verifyTensorAttribute(op, attribute);
}

LogicalResult
DlcDialect::verifyRegionResultAttribute(Operation *op, unsigned, unsigned,
                                        NamedAttribute attribute) {
  return verifyTensorAttribute(op, attribute);
}

bool dlc::isWithinLimits(ArrayRef<int64_t> extents, int64_t maxRank) {
  int64_t count = 1;
  // An empty axis must not hide others whose strides would overflow.
  for (int64_t extent : extents)
    if (extent < 0 ||
        llvm::MulOverflow(count, std::max<int64_t>(extent, 1), count))
      return false;
  return std::ssize(extents) <= maxRank && count <= kMaxElements;
}

bool dlc::isWithinLimits(Type tensor) {
  auto ranked = dyn_cast<RankedTensorType>(tensor);
  return ranked && !ranked.getEncoding() && isWithinLimits(ranked.getShape());
}

std::string dlc::listText(ArrayRef<int64_t> values) {
  return llvm::interleaved_array(values).str();
}

Type dlc::scalarType(Type element) {
  if (element.isF32() || element.isF64())
    return element;
  return IntegerType::get(element.getContext(),
                          element.getIntOrFloatBitWidth());
}

int64_t dlc::elementBytes(Type element) {
  return llvm::divideCeil(element.getIntOrFloatBitWidth(), 8);
}

int64_t dlc::tensorBytes(ShapedType type) {
  return type.getNumElements() * elementBytes(type.getElementType());
}

void dlc::eraseUnusedOps(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (isOpTriviallyDead(&op))
      op.erase();
}
