#include "ShapeArithmetic.h"

#include "Refusal.h"
#include "dlc/Dialect/NetworkOps.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace dlc::importer {

bool canFollow(Type tensor) {
  auto type = cast<RankedTensorType>(tensor);
  Type element = type.getElementType();
  return type.hasStaticShape() &&
         type.getNumElements() <= kMaxSpecializedElements &&
         (element.isF32() || element.isF64() || element.isSignlessInteger(1) ||
          element.isSignlessInteger(32) || element.isSignlessInteger(64));
}

std::optional<Extent> wholeValue(const Formula &formula) {
  const auto *real = std::get_if<RealExtent>(&formula);
  return real ? real->whole() : std::get<Extent>(formula);
}

Extent sourceOf(const Formula &formula) {
  const auto *real = std::get_if<RealExtent>(&formula);
  return real ? real->source() : std::get<Extent>(formula);
}

namespace {

/// Thrown for an element that has no formula.
struct Lost {};

Extent valueOf(std::optional<Extent> extent) {
  if (!extent)
    throw Lost();
  return *extent;
}

using Index = SmallVector<int64_t>;

/// Computes the result of one op, an element at a time.
class Follower {
public:
  Follower(Operation *op, ArrayRef<Formulas> operands, Conditions &conditions)
      : op(op), operands(operands), conditions(conditions),
        element(tensorType(op->getResult(0)).getElementType()) {}

  Formula at(const Index &index) {
    return llvm::TypeSwitch<Operation *, Formula>(op)
        .Case([&](ExtentOp extent) { return checked(extent.getValue()); })
        .Case<BroadcastOp>([&](auto) { return read(0, index); })
        .Case<ReshapeOp, TransposeOp, SliceOp, PadOp, ConcatOp, GatherOp,
              ReduceOp, SelectOp>(
            [&](auto typed) { return pick(typed, index); })
        .Default([&](Operation *) {
          if (!op->hasTrait<Pointwise>() || operands.size() > 2)
            throw Lost();
          return operands.size() == 1 ? unary(read(0, index))
                                      : binary(read(0, index), read(1, index));
        });
  }

private:
  ArrayRef<int64_t> shape(size_t operand) const {
    return tensorType(op->getOperand(operand)).getShape();
  }

  /// Broadcasts as NumPy does.
  const Formula &read(size_t operand, ArrayRef<int64_t> index) const {
    int64_t position = 0;
    for (auto [extent, at] :
         llvm::zip(shape(operand), index.take_back(shape(operand).size())))
      position = position * extent + (extent == 1 ? 0 : at);
    return operands[operand][position];
  }

  static int64_t number(Extent extent) {
    if (!extent.isFixed())
      throw Lost();
    return extent.fixed();
  }

  Formula pick(ReshapeOp reshape, const Index &index) const {
    return operands[0][linearize(index,
                                 computeStrides(reshape.getType().getShape()))];
  }

  Formula pick(TransposeOp transpose, const Index &index) const {
    return read(0, applyPermutation(index, invertPermutationVector(
                                               transpose.getPermutation())));
  }

  Formula pick(SliceOp slice, Index index) const {
    for (auto [at, start, step] :
         llvm::zip_equal(index, slice.getStarts(), slice.getSteps()))
      at = number(start) + at * step;
    return read(0, index);
  }

  Formula pick(PadOp pad, Index index) {
    for (auto [at, before, extent] :
         llvm::zip_equal(index, pad.getBefore(), shape(0))) {
      at -= number(before);
      if (at < 0 || at >= extent)
        return pad.getValue() ? read(1, {}) : checked(0);
    }
    return read(0, index);
  }

  Formula pick(ConcatOp concat, Index index) const {
    size_t part = 0;
    for (int64_t &at = index[concat.getAxis()];
         at >= shape(part)[concat.getAxis()]; ++part)
      at -= shape(part)[concat.getAxis()];
    return read(part, index);
  }

  Formula pick(GatherOp gather, Index index) {
    int64_t at = number(std::get<Extent>(read(1, index)));
    index[gather.getAxis()] = at;
    return at < 0 || at >= shape(0)[gather.getAxis()] ? checked(0)
                                                      : read(0, index);
  }

  Formula pick(SelectOp, const Index &index) {
    Extent holds = std::get<Extent>(read(0, index));
    if (holds.isFixed())
      return read(holds == 1 ? 1 : 2, index);
    Extent otherwise = valueOf(wholeValue(read(2, index)));
    return checked(otherwise +
                   holds * (valueOf(wholeValue(read(1, index))) - otherwise));
  }

  /// Of integers, or of a single float, to one element.
  Formula pick(ReduceOp reduce, const Index &) {
    if (operands[0].size() == 1)
      return operands[0].front();
    if (element.isFloat() || elementCount(reduce) != 1 || operands[0].empty())
      throw Lost();
    Formula total = operands[0].front();
    for (const Formula &term : llvm::drop_begin(operands[0])) {
      Extent a = std::get<Extent>(total), b = std::get<Extent>(term);
      Reduction kind = reduce.getKind();
      total = checked(kind == Reduction::Sum    ? a + b
                      : kind == Reduction::Prod ? a * b
                      : kind == Reduction::Max  ? conditions.max(a, b)
                                                : conditions.min(a, b));
    }
    return total;
  }

  /// An exact result, in the op's type.
  Formula checked(Extent value) {
    if (!value.isFixed() &&
        (conditions.isTooLarge(value) || value.lowest() <= -kUnbounded ||
         value.highest() >= kUnbounded))
      throw Lost();
    if (element.isFloat())
      return RealExtent(value, element.isF32());
    if (!element.isInteger(32))
      return value;
    if (value.isFixed())
      return Extent(static_cast<int32_t>(value.fixed()));
    // Converters from TensorFlow keep shapes in 32 bits.
    if (value.lowest() > INT32_MAX || value.highest() < INT32_MIN)
      throw Lost();
    std::string reason = llvm::formatv("needs {0} to fit in 32 bits", value);
    conditions.requireAtLeast(INT32_MAX, value, op->getLoc(), reason);
    conditions.requireAtLeast(value, INT32_MIN, op->getLoc(), reason);
    return value;
  }

  Formula unary(const Formula &x) {
    if (const auto *real = std::get_if<RealExtent>(&x)) {
      if (isa<NegOp>(op) || (isa<CastOp>(op) && element.isFloat()))
        return real->then(RealExtent::Multiply, isa<NegOp>(op) ? -1 : 1,
                          element.isF32());
      if (isa<FloorOp, CeilOp>(op))
        return checked(
            valueOf(real->rounded(isa<FloorOp>(op) ? ::floor : ::ceil)));
      if (isa<CastOp>(op) && !element.isInteger(1)) {
        Extent whole = valueOf(real->rounded(::trunc));
        // It would saturate, where an integer wraps around.
        if (element.isInteger(32) && whole.isFixed() &&
            !llvm::isInt<32>(whole.fixed()))
          throw Lost();
        return checked(whole);
      }
    }
    if (!isa<CastOp, NegOp, AbsOp, ReluOp, NotOp>(op))
      throw Lost();
    Extent a = valueOf(wholeValue(x));
    if (isa<CastOp>(op))
      return element.isInteger(1) ? 1 - equals(a, 0) : checked(a);
    if (isa<NotOp>(op))
      return checked((element.isInteger(1) ? 1 : -1) - a);
    return checked(isa<NegOp>(op) ? -a
                                  : conditions.max(a, isa<AbsOp>(op) ? -a : 0));
  }

  Formula binary(const Formula &x, const Formula &y) {
    if (element.isFloat() && isa<AddOp, SubOp, MulOp, DivOp>(op))
      if (std::optional<RealExtent> real =
              withConstant(std::get<RealExtent>(x), std::get<RealExtent>(y))) {
        if (!std::isfinite(real->fixed()))
          throw Lost();
        return *real;
      }
    if (element.isFloat()
            ? isa<DivOp>(op)
            : isa<AndOp, OrOp, XorOp>(op) && !element.isInteger(1))
      throw Lost();
    // Floats that are whole numbers give the exact result, rounded once.
    Extent a = valueOf(wholeValue(x)), b = valueOf(wholeValue(y));
    if (element.isFloat() &&
        (largestOf(a) > 0x1p30 || largestOf(b) > 0x1p30 ||
         (isa<RemainderOp>(op) && !conditions.atLeast(b, 1))))
      throw Lost();
    return checked(exact(a, b));
  }

  static double largestOf(Extent value) {
    return static_cast<double>(std::max(-value.lowest(), value.highest()));
  }

  std::optional<RealExtent> withConstant(RealExtent a, RealExtent b) const {
    bool isSingle = element.isF32();
    if (isa<SubOp>(op))
      b = b.then(RealExtent::Multiply, -1, isSingle);
    if (!b.source().isFixed() && !isa<DivOp>(op))
      std::swap(a, b);
    if (!b.source().isFixed())
      return std::nullopt;
    return a.then(isa<DivOp>(op)   ? RealExtent::Divide
                  : isa<MulOp>(op) ? RealExtent::Multiply
                                   : RealExtent::Add,
                  b.fixed(), isSingle);
  }

  Extent exact(Extent a, Extent b) const {
    return llvm::TypeSwitch<Operation *, Extent>(op)
        .Case([&](AddOp) { return a + b; })
        .Case([&](SubOp) { return a - b; })
        .Case([&](MulOp) { return a * b; })
        .Case([&](DivOp) { return divide(a, b); })
        .Case([&](RemainderOp) {
          return (a - divide(a, b) * b) * (1 - equals(b, 0));
        })
        .Case<MinOp, AndOp>([&](auto) { return conditions.min(a, b); })
        .Case<MaxOp, OrOp>([&](auto) { return conditions.max(a, b); })
        .Case([&](XorOp) { return 1 - equals(a, b); })
        .Case([&](CompareOp compare) {
          return holds(compare.getPredicate(), a, b);
        })
        .Default([](Operation *) -> Extent { throw Lost(); });
  }

  Extent divide(Extent a, Extent b) const {
    if (a == INT64_MIN || b == INT64_MIN)
      throw Lost();
    // `batch * windows / windows` must be `batch`, to prove the next reshape.
    if (isa<DivOp>(op) && a != 0 && !b.isFixed() && exactQuotient(a, b) &&
        !conditions.atLeast(0, b))
      conditions.requireAtLeast(
          b, 1, op->getLoc(),
          llvm::formatv("needs its divisor {0} to be positive", b));
    if (conditions.atLeast(b, 0))
      return conditions.quotient(a, b);
    if (conditions.atLeast(0, b))
      return -conditions.quotient(a, -b);
    throw Lost();
  }

  Extent equals(Extent a, Extent b) const {
    return conditions.min(conditions.oneIfAtLeast(a, b),
                          conditions.oneIfAtLeast(b, a));
  }

  Extent holds(Comparison relation, Extent a, Extent b) const {
    switch (relation) {
    case Comparison::Eq:
      return equals(a, b);
    case Comparison::Ne:
      return 1 - equals(a, b);
    case Comparison::Lt:
      return 1 - conditions.oneIfAtLeast(a, b);
    case Comparison::Le:
      return conditions.oneIfAtLeast(b, a);
    case Comparison::Gt:
      return 1 - conditions.oneIfAtLeast(b, a);
    case Comparison::Ge:
      return conditions.oneIfAtLeast(a, b);
    }
    llvm_unreachable("unknown comparison");
  }

  Operation *op;
  ArrayRef<Formulas> operands;
  Conditions &conditions;
  Type element;
};

} // namespace

std::optional<Formulas> follow(Operation *op, ArrayRef<Formulas> operands,
                               Conditions &conditions) {
  RankedTensorType type = tensorType(op->getResult(0));
  Follower follower(op, operands, conditions);
  Formulas results;
  try {
    for (int64_t position = 0; position < type.getNumElements(); ++position)
      results.push_back(
          follower.at(delinearize(position, computeStrides(type.getShape()))));
  } catch (const Lost &) {
    return std::nullopt;
  }
  return results;
}

} // namespace dlc::importer
