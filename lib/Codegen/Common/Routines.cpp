#include "Common/Routines.h"

using namespace mlir;
using namespace mlir::arith;
using namespace dlc;
using namespace dlc::kernel;

IntegerType kernel::sortKeyType(Type element) {
  return IntegerType::get(element.getContext(),
                          std::max(element.getIntOrFloatBitWidth(), 32U));
}

/// A float's key is its magnitude with its sign, which makes the zeros equal.
Value kernel::sortKeys(IndexBuilder &b, RoutineOp op, Value elements) {
  Type element = elementOf(op.getInputs().front());
  IntegerType scalar = sortKeyType(element);
  auto vector = dyn_cast<VectorType>(elements.getType());
  Type type = vector ? Type(vector.clone(scalar)) : scalar;
  auto number = [&](const APInt &bits) {
    return b.constant(
        vector ? TypedAttr(DenseElementsAttr::get(cast<ShapedType>(type), bits))
               : IntegerAttr::get(type, bits));
  };
  APInt sign = APInt::getSignMask(scalar.getWidth());
  Value keys = elements, zero = b.constant(b.getZeroAttr(type));
  if (auto real = dyn_cast<FloatType>(element)) {
    APInt infinity = APFloat::getInf(real.getFloatSemantics()).bitcastToAPInt();
    Value bits = b.pure<arith::BitcastOp>(type, elements);
    Value magnitude = b.pure<AndIOp>(bits, number(~sign));
    keys =
        b.pure<arith::SelectOp>(b.pure<CmpIOp>(CmpIPredicate::slt, bits, zero),
                                b.pure<SubIOp>(zero, magnitude), magnitude);
    keys = b.pure<arith::SelectOp>(
        b.pure<CmpIOp>(CmpIPredicate::sgt, magnitude, number(infinity)),
        number(infinity + 1), keys);
  } else if (elements.getType() != type) {
    keys = element.isUnsignedInteger() || element.isInteger(1)
               ? b.pure<ExtUIOp>(type, elements)
               : b.pure<ExtSIOp>(type, elements);
  } else if (element.isUnsignedInteger()) {
    keys = b.pure<XOrIOp>(elements, number(sign));
  }
  return op.getReverse() ? b.pure<XOrIOp>(keys, number(sign | ~sign)) : keys;
}

Shape kernel::aroundAxis(Value input, size_t axis) {
  Shape shape = shapeOf(input);
  return {product(shape.take_front(axis)), shape[axis],
          product(shape.drop_front(axis + 1))};
}

TypedAttr PrefixWalk::identity(RoutineOp op) {
  Type element = elementOf(op.getDest());
  Combiner combiner = op.getCombiner().value_or(Combiner::Add);
  if (combiner == Combiner::Add && isa<FloatType>(element))
    return FloatAttr::get(element, -0.0);
  return identityOf(combiner, scalarType(element), element.isUnsignedInteger());
}

Values PrefixWalk::group(int64_t span, const Index &first,
                         const Values &base) const {
  RoutineOp routine = op;
  auto join = [&](const Values &chains, const Values &members) {
    Values joined;
    for (auto [chain, member] : llvm::zip_equal(chains, members))
      joined.push_back(combine(
          b, b.getLoc(), routine.getCombiner().value_or(Combiner::Add),
          elementOf(routine.getDest()).isUnsignedInteger(), chain, member));
    return joined;
  };
  int64_t part = span / PrefixOp::kGroup;
  Index count =
      surely::multipleOf(length, span)
          ? Index(PrefixOp::kGroup)
          : b.quotient(b.minimum(span, Index(length) - first) + part - 1, part);
  return b.loop(count, 1, nothing, [&](const Index &step, const Values &chain) {
    Index start =
        first + (routine.getReverse() ? count - 1 - step : step) * part;
    if (part > 1)
      return join(chain, group(part, start, join(base, chain)));
    Values longer = join(chain, load(start));
    store(start, join(base, storesBases ? chain : longer));
    return longer;
  });
}

/// The groups that only a longer axis needs join the identity.
void PrefixWalk::all() const {
  int64_t span = PrefixOp::kGroup;
  while (span < std::min(length.highest(), kMaxElements))
    span *= PrefixOp::kGroup;
  b.onlyIf(length.lowest() > 0 ? Value()
                               : b.compare(CmpIPredicate::sgt, length, 0),
           [&] { group(span, 0, nothing); });
}

static Value isBelow(IndexBuilder &b, Value low, Value high) {
  return b.pure<CmpFOp>(CmpFPredicate::OLT, low, high);
}

Value kernel::mayOverlap(IndexBuilder &b, const Box &one, const Box &other) {
  Value all;
  for (size_t axis : {0, 1})
    all = b.both(all, b.both(isBelow(b, one[axis], other[axis + 2]),
                             isBelow(b, other[axis], one[axis + 2])));
  return all;
}

/// A NaN makes an area NaN, so it does not matter which end a selection takes.
Value kernel::overlaps(IndexBuilder &b, const Box &one, const Box &other,
                       Value threshold) {
  auto area = [&](const Box &box) {
    return b.pure<MulFOp>(b.pure<SubFOp>(box[2], box[0]),
                          b.pure<SubFOp>(box[3], box[1]));
  };
  Box shared;
  for (size_t low : {0, 1}) {
    size_t high = low + 2;
    shared[low] = b.pure<arith::SelectOp>(isBelow(b, one[low], other[low]),
                                          other[low], one[low]);
    shared[high] = b.pure<arith::SelectOp>(isBelow(b, one[high], other[high]),
                                           one[high], other[high]);
  }
  Value common = area(shared);
  Value whole = b.pure<SubFOp>(b.pure<AddFOp>(area(one), area(other)), common);
  return b.both(b.both(isBelow(b, shared[0], shared[2]),
                       isBelow(b, shared[1], shared[3])),
                isBelow(b, threshold, b.pure<DivFOp>(common, whole)));
}

void kernel::addScratch(RoutineOp op, Extent bytes) {
  OpBuilder builder(op);
  if (bytes != 0)
    op.getScratchMutable().assign(ScratchOp::create(
        builder, op.getLoc(), tensorOf(bytes, builder.getI8Type())));
}
