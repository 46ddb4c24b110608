#include "dlc/Dialect/Dialect.h"
#include "dlc/Dialect/Program.h"

#include "dlc/Dialect/PinnedOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace dlc;

#include "dlc/Dialect/Dialect.cpp.inc"

void DlcDialect::initialize() {
  registerAttributes();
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
  if (attribute.getName() == kRequiresAttr) {
    auto list = dyn_cast<ArrayAttr>(attribute.getValue());
    if (!list || !llvm::all_of(list, llvm::IsaPred<RequirementAttr>))
      return op->emitError("dlc.requires is a list of #dlc.not_negative");
  }
  if (attribute.getName() == kBoundsAttr) {
    Attribute list = attribute.getValue();
    if (!isa<ExtentsAttr, DenseI64ArrayAttr>(list) ||
        !llvm::all_of(extentsIn(list), [](Extent bound) {
          return bound.isFixed() || bound.asDim();
        }))
      return op->emitError("dlc.bounds is a #dlc.extents of dimensions");
  }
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

static LogicalResult verifyUpdate(func::FuncOp function, unsigned result) {
  std::optional<unsigned> input = updatedInput(function, result);
  if (!input ||
      function.getArgumentTypes()[*input] != function.getResultTypes()[result])
    return function.emitError("dlc.updates must name an input of the type of "
                              "result ")
           << result;
  for (unsigned other : llvm::seq(result))
    if (function.getResultAttr(other, DlcDialect::kUpdatesAttr) ==
        function.getResultAttr(result, DlcDialect::kUpdatesAttr))
      return function.emitError("two results update input ") << *input;
  return success();
}

LogicalResult DlcDialect::verifyRegionArgAttribute(Operation *op, unsigned,
                                                   unsigned,
                                                   NamedAttribute attribute) {
  return verifyTensorAttribute(op, attribute);
}

LogicalResult DlcDialect::verifyRegionResultAttribute(
    Operation *op, unsigned, unsigned result, NamedAttribute attribute) {
  if (auto function = dyn_cast<func::FuncOp>(op);
      function && attribute.getName() == kUpdatesAttr)
    return verifyUpdate(function, result);
  return verifyTensorAttribute(op, attribute);
}

bool dlc::isWithinLimits(Extents extents, int64_t maxRank) {
  int64_t count = 1;
  // An empty axis must not hide others whose strides would overflow.
  for (Extent extent : extents)
    if (extent.highest() < 0 ||
        llvm::MulOverflow(count, std::max<int64_t>(extent.lowest(), 1), count))
      return false;
  return std::ssize(extents) <= maxRank && count <= kMaxElements;
}

bool dlc::isWithinLimits(Type tensor) {
  auto ranked = dyn_cast<RankedTensorType>(tensor);
  if (!ranked)
    return false;
  // One shape has one type, so types can be compared.
  auto extents = dyn_cast_if_present<ExtentsAttr>(ranked.getEncoding());
  if (extents ? !isWithinLimits(extents.getValues()) ||
                    ranked != withShape(ranked, extents.getValues())
              : ranked.getEncoding() || !ranked.hasStaticShape())
    return false;
  return isWithinLimits(shapeOf(ranked));
}

Shape dlc::shapeOf(Type type) {
  auto shaped = cast<ShapedType>(type);
  if (shaped.hasStaticShape())
    return shaped.getShape();
  if (auto tensor = dyn_cast<RankedTensorType>(type))
    return extentsIn(tensor.getEncoding());
  // The layout of a buffer lists its extents first.
  Attribute first;
  cast<MemRefType>(type).getLayout().walkImmediateSubElements(
      [&](Attribute list) { first = first ? first : list; }, [](Type) {});
  return extentsIn(first);
}

RankedTensorType dlc::tensorOf(Extents shape, Type element) {
  auto sizes = llvm::map_to_vector(shape, [](Extent extent) {
    return extent.isFixed() ? extent.fixed() : ShapedType::kDynamic;
  });
  return RankedTensorType::get(
      sizes, element,
      areFixed(shape) ? nullptr
                      : ExtentsAttr::get(element.getContext(), shape));
}

Extent dlc::tensorBytes(Type type) {
  return product(shapeOf(type)) *
         elementBytes(cast<ShapedType>(type).getElementType());
}
