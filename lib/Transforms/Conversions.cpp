#include "Conversions.h"

#include "FoldConstants.h"
#include "Functions.h"

#include <cmath>

using namespace mlir;
using namespace dlc;

/// The type in which the values of a narrow integer are computed with.
static Type byteFor(Type integer) {
  return IntegerType::get(integer.getContext(), 8,
                          cast<IntegerType>(integer).getSignedness());
}

static Scalar widen(Scalar x) {
  if (!isStorageOnly(x.type()))
    return x;
  if (x.isFloat())
    return widenFloat(x);
  unsigned spare = 8 - x.type().getIntOrFloatBitWidth();
  Scalar byte = x.bitcast(byteFor(x.type()));
  return x.isUnsigned() ? byte & highestOf(x.type()) : byte << spare >> spare;
}

/// The low bits of an integer.
static Scalar wrap(Scalar x, Type to) {
  if (!isStorageOnly(to))
    return x.convert(to);
  return (x.convert(byteFor(to)) & (highestOf(to) - lowestOf(to))).bitcast(to);
}

static Scalar saturate(Scalar x, Type to) {
  bool isSigned = !to.isUnsignedInteger();
  int bits = static_cast<int>(to.getIntOrFloatBitWidth()) - (isSigned ? 1 : 0);
  double above = std::ldexp(1.0, bits), lowest = isSigned ? -above : 0;
  auto highest = llvm::maskTrailingOnes<uint64_t>(bits);
  // The lowest value is exact as a float, but the highest may not be.
  Scalar fitting = select(x < above, select(x < lowest, lowest, x), 0);
  return wrap(select(x >= above, highest,
                     fitting.convert(isStorageOnly(to) ? byteFor(to) : to)),
              to);
}

std::optional<Scalar> dlc::castTo(Scalar x, Type to) {
  if (x.type() == to)
    return x;
  if (isa<Float8E8M0FNUType>(to))
    return std::nullopt;
  x = widen(x);
  if (to.isFloat())
    return isStorageOnly(to) ? roundToNarrow(x, to) : x.convert(to);
  if (to.isInteger(1))
    return x != 0;
  return x.isFloat() ? saturate(x, to) : wrap(x, to);
}

bool dlc::isOrdinaryScale(double scale) {
  return scale > 0x1p-60 && scale < 0x1p60;
}

/// Correctly rounded, and several times as fast as a division: see Brisebarre,
/// Muller and Raina, "Accelerating correctly rounded floating-point division
/// when the divisor is known in advance", 2004. Nothing may overflow.
static Scalar quotient(Scalar x, float divisor) {
  double reciprocal = (APFloat(1.0F) / APFloat(divisor)).convertToFloat();
  Scalar estimate = x * reciprocal;
  return fma(fma(estimate, -divisor, x), reciprocal, estimate);
}

Scalar dlc::toLevel(QuantizeOp op, Scalar x, Scalar scale, Scalar zero) {
  Type i32 = x.builder().getI32Type(), levels = zero.type();
  Scalar offset = widen(zero).convert(i32);
  auto clamped = [&](Scalar y, double unit) {
    Scalar lowest = (lowestOf(levels) - offset).convert(x.type()) * unit;
    Scalar highest = (highestOf(levels) - offset).convert(x.type()) * unit;
    y = select(y > lowest, y, lowest);
    return select(y < highest, y, highest);
  };
  if (double step = uniformValue(op.getScale()).value_or(0);
      !isOrdinaryScale(step))
    x = clamped(x / scale, 1);
  else
    x = step == 1 ? clamped(x, 1)
                  : quotient(clamped(x, step), static_cast<float>(step));
  // Adding this rounds to a whole number, which is then in the low bits. An
  // even offset moves no tie, and can come with it.
  constexpr double kShifter = 0x1.8p23;
  std::optional<double> known = uniformValue(op.getZero());
  if (known && std::fmod(*known, 2) == 0)
    return wrap((x + (kShifter + *known)).signedBits(), levels);
  return wrap((x + kShifter).signedBits() + offset, levels);
}

Scalar dlc::fromLevel(Scalar level, Scalar scale, Scalar zero) {
  Type i32 = level.builder().getI32Type();
  Scalar wide = widen(level).convert(i32);
  return (wide - widen(zero).convert(i32)).convert(scale.type()) * scale;
}
