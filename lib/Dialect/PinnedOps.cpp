#include "dlc/Dialect/PinnedOps.h"

#include "dlc/Dialect/Constants.h"
#include "dlc/Dialect/LinearMap.h"
#include "dlc/Dialect/Program.h"
#include "dlc/Dialect/SortOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;
using namespace dlc;

#include "dlc/Dialect/PinnedEnums.cpp.inc"
#define GET_OP_CLASSES
#include "dlc/Dialect/PinnedOps.cpp.inc"

void DlcDialect::registerPinnedOps() {
  addOperations<
#define GET_OP_LIST
#include "dlc/Dialect/PinnedOps.cpp.inc"
      >();
  addOperations<ArgsortOp, PrefixOp, SuppressOp>();
}

bool dlc::isPinned(Operation *op) {
  return isa<ConstantOp, RunArgumentOp, ExtentOp, ChooseOp, ReshapeOp, ConcatOp,
             MapOp, ContractOp, AccumulateOp, ScatterRowsOp>(op) ||
         isRowOp(op) || isProgramOp(op);
}

/// Loops may split the axes of a tensor, so there can be more of them.
constexpr int64_t kMaxLoops = 2 * kMaxRank;
constexpr int64_t kMaxLanes = 1024;

static LogicalResult verifyLoops(Operation *op, Extents extents) {
  if (!isWithinLimits(extents, kMaxLoops))
    return op->emitOpError("has loops ")
           << listText(extents) << "; the limits are 32 loops and 2^40 points";
  return success();
}

/// Whether the memory offsets that `map` forms, out of bounds too, fit 63 bits.
/// Dimensions count as their lowest sizes, as they do for the other limits.
static bool hasSmallOffsets(const LinearMap &map, Extents shape,
                            Extents extents) {
  auto least = [](Extent extent) {
    return double(std::max<int64_t>(extent.lowest(), 0)) -
           double(std::min<int64_t>(extent.highest(), 0));
  };
  for (auto [axis, size] : llvm::zip_equal(map.axes, shape)) {
    double reach = least(axis.offset);
    for (auto [step, extent] : llvm::zip_equal(axis.steps, extents))
      reach += least(step) * least(extent);
    double stride = least(product(shape)) / std::max(least(size), 1.0);
    if (reach * std::max(stride, 1.0) > 0x1p54)
      return false;
  }
  return true;
}

static LogicalResult verifyAccess(Operation *op, Attribute map, Value tensor,
                                  Extents extents) {
  Shape shape = shapeOf(tensor);
  auto describe = [&] { return op->emitOpError("index map ") << map; };
  std::optional<LinearMap> linear = LinearMap::tryFrom(map);
  if (!linear)
    return describe() << " is not linear";
  if (linear->loopCount != extents.size() ||
      linear->axes.size() != shape.size())
    return describe() << " must take " << extents.size() << " loops to "
                      << shape.size() << " axes";
  if (!hasSmallOffsets(*linear, shape, extents))
    return describe() << " reaches too far out of bounds";
  return success();
}

static LogicalResult verifyReads(Operation *op, ArrayAttr reads,
                                 ValueRange inputs, Extents extents) {
  if (reads.size() != inputs.size())
    return op->emitOpError("has ") << inputs.size() << " inputs but "
                                   << reads.size() << " index maps for them";
  for (auto [map, input] : llvm::zip_equal(reads, inputs))
    if (failed(verifyAccess(op, map, input, extents)))
      return failure();
  return success();
}

static LogicalResult verifyWrites(Operation *op, Attribute writes,
                                  Extents extents) {
  Value result = op->getResult(0);
  if (failed(verifyLoops(op, extents)) ||
      failed(verifyAccess(op, writes, result, extents)))
    return failure();
  if (!LinearMap::from(writes).covers(shapeOf(result), extents))
    return op->emitOpError("must write each element of its result once");
  return success();
}

static LogicalResult verifyOrder(Operation *op, OrderAttr order, Extents over) {
  if (over.empty() || order.getBlock().size() != std::ssize(over))
    return op->emitOpError("has ")
           << over.size() << " loops to sum over and "
           << order.getBlock().size()
           << " block sizes; it needs as many of each, and at least one";
  return verifyLoops(op, over);
}

LogicalResult OrderAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                DenseI64ArrayAttr block, int64_t fanIn,
                                int64_t lanes) {
  auto isSize = [](int64_t size) { return size > 0 && size <= kMaxElements; };
  if (!llvm::all_of(block.asArrayRef(), isSize) || fanIn < 2 ||
      fanIn > kMaxElements || lanes < 1 || lanes > kMaxLanes)
    return emitError() << "an order needs positive block sizes, a fan_in of 2 "
                          "or more, and 1 to 1024 lanes";
  return success();
}

OrderAttr dlc::orderOfChains(MLIRContext *context, Extents over, int64_t chain,
                             int64_t fanIn, int64_t lanes) {
  SmallVector<int64_t> block(over.size(), chain);
  // The block of a lone loop does not depend on its extent.
  if (over.size() > 1) {
    auto extents =
        llvm::map_to_vector(over, [](Extent each) { return each.highest(); });
    extents.back() = llvm::divideCeilSigned(extents.back(), lanes);
    for (size_t loop = over.size(); loop-- > 0; chain /= block[loop])
      block[loop] = std::clamp<int64_t>(extents[loop], 1, chain);
  }
  return OrderAttr::get(context, DenseI64ArrayAttr::get(context, block), fanIn,
                        lanes);
}

OpFoldResult ConstantOp::fold(FoldAdaptor) { return getValue(); }

LogicalResult ConstantOp::verify() {
  if (!getType().hasStaticShape())
    return emitOpError("has extents that vary");
  if (isa<DenseElementsAttr>(getValue()))
    return success();
  auto resource = dyn_cast<DenseResourceElementsAttr>(getValue());
  if (!resource)
    return emitOpError("holds neither a dense nor a dense_resource attribute");
  if (std::ssize(resource.getData()) != tensorBytes(getType()))
    return emitOpError("needs ")
           << tensorBytes(getType()) << " bytes but its resource has "
           << resource.getData().size();
  return success();
}

LogicalResult ChooseOp::verify() {
  if (getWhich().lowest() < 0 ||
      getWhich().highest() >= std::ssize(getAlternatives()))
    return emitOpError("has ")
           << getAlternatives().size() << " alternatives, which " << getWhich()
           << " is not proven to stay within";
  if (!llvm::all_of(getOperandTypes(),
                    [&](Type type) { return type == getType(); }))
    return emitOpError("needs alternatives of the result's shape");
  return success();
}

LogicalResult ReshapeOp::verify() {
  Extent before = elementCount(getInput()), after = elementCount(getResult());
  if (surely::unequal(before, after))
    return emitOpError("input has ")
           << before << " elements but the result has " << after;
  return success();
}

OpFoldResult ReshapeOp::fold(FoldAdaptor adaptor) {
  if (getInput().getType() == getType())
    return getInput();
  // A reshape that is not proven to fit states a requirement, so it stays.
  if (elementCount(getInput()) != elementCount(getResult()))
    return {};
  if (auto value = dyn_cast_if_present<ElementsAttr>(adaptor.getInput());
      value && getType().hasStaticShape())
    return reshapeConstant(value, getType());
  if (auto earlier = getInput().getDefiningOp<ReshapeOp>();
      earlier && elementCount(earlier.getInput()) == elementCount(getInput())) {
    getInputMutable().assign(earlier.getInput());
    return getResult();
  }
  return {};
}

LogicalResult ConcatOp::inferReturnTypes(MLIRContext *,
                                         std::optional<Location> loc,
                                         Adaptor adaptor,
                                         SmallVectorImpl<Type> &types) {
  if (adaptor.getInputs().empty())
    return emitOptionalError(loc, "concat needs at least one input");
  RankedTensorType first = tensorType(adaptor.getInputs().front());
  int64_t axis = adaptor.getAxisAttr().getInt();
  if (axis < 0 || axis >= first.getRank())
    return emitOptionalError(loc, "axis ", axis, " is out of range for rank ",
                             first.getRank());
  Shape shape = shapeOf(first);
  Extent total;
  for (Value input : adaptor.getInputs()) {
    RankedTensorType type = tensorType(input);
    shape[axis] = type.getRank() == first.getRank() ? shapeOf(type)[axis] : 0;
    if (type != withShape(first, shape))
      return emitOptionalError(loc, "cannot join ", first, " and ", type,
                               " along axis ", axis);
    total += shape[axis];
  }
  shape[axis] = total;
  types.push_back(withShape(first, shape));
  return success();
}

OpFoldResult ConcatOp::fold(FoldAdaptor) {
  // An input as large as the result leaves the others empty.
  for (Value input : getInputs())
    if (input.getType() == getType())
      return input;
  return {};
}

LogicalResult MapOp::verify() {
  if (failed(verifyWrites(*this, getWrites(),
                          joined(getLoops(), Shape(getTile())))))
    return failure();
  return verifyReads(*this, getReads(), getInputs(), getLoops());
}

/// Whether `op` gives the same bits on every target.
static bool isPinnedArithmetic(Operation *op) {
  if (auto flags = dyn_cast<arith::ArithFastMathInterface>(op))
    if (auto attr = flags.getFastMathFlagsAttr();
        attr && attr.getValue() != arith::FastMathFlags::none)
      return false;
  if (auto flags = dyn_cast<arith::ArithIntegerOverflowFlagsInterface>(op))
    if (flags.hasNoSignedWrap() || flags.hasNoUnsignedWrap())
      return false;
  if (auto narrowing = dyn_cast<arith::TruncFOp>(op))
    return !narrowing.getRoundingmode();
  using namespace arith;
  return isa<arith::ConstantOp, AddFOp, SubFOp, MulFOp, DivFOp, NegFOp,
             MaximumFOp, MinimumFOp, CmpFOp, arith::SelectOp, AddIOp, SubIOp,
             MulIOp, MulUIExtendedOp, DivSIOp, DivUIOp, RemSIOp, RemUIOp,
             AndIOp, OrIOp, XOrIOp, ShLIOp, ShRSIOp, ShRUIOp, MaxSIOp, MaxUIOp,
             MinSIOp, MinUIOp, CmpIOp, ExtFOp, ExtSIOp, ExtUIOp, TruncIOp,
             SIToFPOp, UIToFPOp, FPToSIOp, FPToUIOp, BitcastOp, math::FmaOp,
             math::SqrtOp, math::AbsFOp, math::CopySignOp, math::FloorOp,
             math::CeilOp, math::RoundEvenOp, math::TruncOp>(op);
}

static bool isScalarType(Type type) {
  return type.isF32() || type.isF64() ||
         llvm::any_of(ArrayRef{1, 8, 16, 32, 64},
                      [&](int bits) { return type.isSignlessInteger(bits); });
}

static bool givesHalfToWiden(Operation &op) {
  return isa<arith::BitcastOp>(op) && op.getResult(0).getType().isF16() &&
         llvm::all_of(op.getUsers(), llvm::IsaPred<arith::ExtFOp>);
}

LogicalResult MapOp::verifyRegions() {
  SmallVector<Type> arguments;
  for (Value input : getInputs())
    arguments.push_back(scalarType(tensorType(input).getElementType()));
  llvm::append_range(arguments, getTables().getTypes());
  if (!llvm::equal(getBody()->getArgumentTypes(), arguments))
    return emitOpError("body must take (") << arguments << ")";

  auto yield = dyn_cast<YieldOp>(getBody()->back());
  Type scalar = scalarType(getType().getElementType());
  int64_t count = ShapedType::getNumElements(getTile());
  if (!yield || yield.getNumOperands() != count ||
      llvm::count(yield.getOperandTypes(), scalar) != count)
    return emitOpError("body must yield ") << count << " of " << scalar;

  for (Operation &op : getBody()->without_terminator()) {
    auto index = dyn_cast<IndexOp>(op);
    if (index && index.getLoop() >= getLoops().size())
      return op.emitOpError("names no loop of its map");
    if (!(index || isa<ReadOp>(op) || isPinnedArithmetic(&op)) ||
        !(llvm::all_of(op.getResultTypes(), isScalarType) ||
          givesHalfToWiden(op)))
      return op.emitOpError("is not part of the pinned arithmetic");
  }
  return success();
}

LogicalResult ReadOp::verify() {
  RankedTensorType table = getTable().getType();
  Type scalar = scalarType(table.getElementType());
  if (std::ssize(getIndices()) != table.getRank() || getType() != scalar)
    return emitOpError("takes ")
           << table.getRank() << " indices and gives " << scalar;
  return success();
}

LogicalResult ContractOp::verify() {
  Type lhs = getLhs().getType().getElementType(),
       rhs = getRhs().getType().getElementType();
  if (sumType(lhs, rhs) != getType().getElementType())
    return emitOpError("cannot sum products of ")
           << lhs << " and " << rhs << " as " << getType().getElementType();
  if (failed(verifyOrder(*this, getOrder(), getOver())) ||
      failed(verifyWrites(*this, getWrites(), getLoops())))
    return failure();
  return verifyReads(*this, getReads(), getOperands(),
                     joined(getLoops(), getOver()));
}

LogicalResult AccumulateOp::verify() {
  if (failed(verifyOrder(*this, getOrder(), getOver())))
    return failure();
  return verifyAccess(*this, getRead(), getInput(),
                      joined(shapeOf(getType()), getOver()));
}

LogicalResult ScatterRowsOp::verify() {
  Shape base = shapeOf(getBase()), rows = shapeOf(getRows());
  if (base.size() != 3 || rows.size() != 2 || rows[0] != base[0] ||
      shapeOf(getUpdates()) != (readsOwnRows() ? rows : joined(rows, base[2])))
    return emitOpError("needs shapes [B, N, W], [B, U] and [B, U, W]");
  Type element = getType().getElementType();
  if (Type wanted =
          readsOwnRows() ? getRows().getType().getElementType() : element;
      getUpdates().getType().getElementType() != wanted)
    return emitOpError("needs updates of type ") << wanted;
  if (getCombiner() && (element.isInteger(1) || isStorageOnly(element)))
    return emitOpError("cannot combine elements of type ") << element;
  return success();
}
