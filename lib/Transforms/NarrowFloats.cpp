// Floats of 4 to 16 bits, converted with arithmetic that every target has.
#include "Functions.h"

#include "dlc/Dialect/ElementTypes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

#include <cmath>

using namespace mlir;
using namespace dlc;

namespace {

struct Layout {
  explicit Layout(Type type)
      : format(cast<FloatType>(type).getFloatSemantics()),
        bits(static_cast<int>(type.getIntOrFloatBitWidth())),
        fraction(static_cast<int>(APFloat::semanticsPrecision(format)) - 1),
        bias(1 - APFloat::semanticsMinExponent(format)) {}

  int64_t sign() const { return int64_t{1} << (bits - 1); }
  int64_t largest() const {
    return APFloat::getLargest(format).bitcastToAPInt().getSExtValue();
  }
  bool hasInfinity() const { return APFloat::semanticsHasInf(format); }
  bool hasNan() const { return APFloat::semanticsHasNaN(format); }
  /// Then there is no -0, and its bits are the one NaN.
  bool hasUnsignedZero() const { return hasNan() && largest() == sign() - 1; }

  const llvm::fltSemantics &format;
  int bits, fraction, bias;
};

} // namespace

Scalar dlc::widenFloat(Scalar x) {
  Emitter &builder = x.builder();
  Type f32 = builder.getF32Type();
  if (x.type().isF16()) {
    Value half = arith::BitcastOp::create(builder, x.type(), x.value());
    return {builder, arith::ExtFOp::create(builder, f32, half), f32};
  }
  Scalar bits = x.unsignedBits().convert(builder.getI32Type());
  if (x.type().isBF16())
    return (bits << 16).bitcast(f32);
  Layout from(x.type()), to(f32);
  if (isa<Float8E8M0FNUType>(x.type()))
    return select(
        bits == 255, NAN,
        select(bits == 0, 0x1p-127, (bits << to.fraction).bitcast(f32)));

  Scalar magnitude = bits & (from.sign() - 1);
  Scalar normal = (magnitude << (to.fraction - from.fraction)) +
                  (int64_t{to.bias - from.bias} << to.fraction);
  Scalar number = select(magnitude < 1 << from.fraction,
                         magnitude.convert(f32) *
                             std::ldexp(1.0, 1 - from.bias - from.fraction),
                         normal.bitcast(f32));
  if (from.hasNan())
    number = select(from.hasUnsignedZero() ? bits == from.sign()
                                           : magnitude > from.largest(),
                    NAN, number);
  if (from.hasInfinity())
    number = select(magnitude == from.largest() + 1, HUGE_VAL, number);
  return copySign(number, (bits << (to.bits - from.bits)).bitcast(f32));
}

/// A float that rounds to any narrow one as the integer does. The low bits of
/// one too long for an f64 only say whether it is past a tie.
static Scalar asFloat(Scalar x) {
  if (x.width() <= 16)
    return x.convert(x.builder().getF32Type());
  if (x.width() == 64) {
    Scalar sticky = (x & ~0xfff) | select((x & 0xfff) != 0, x.like(0x800), 0);
    x = select(abs(x) < int64_t{1} << 53, x, sticky);
  }
  return x.convert(x.builder().getF64Type());
}

Scalar dlc::roundToNarrow(Scalar x, Type narrow) {
  if (!x.isFloat())
    x = asFloat(x);
  Layout from(x.type());
  Layout to(narrow);
  int dropped = from.fraction - to.fraction;
  Scalar a = abs(x);
  Scalar bits = a.unsignedBits();

  // Just under half a unit, and one more on an odd value, rounds ties to even.
  Scalar rounded =
      bits + ((int64_t{1} << (dropped - 1)) - 1) + ((bits >> dropped) & 1);
  Scalar normal =
      (rounded >> dropped) - (int64_t{from.bias - to.bias} << to.fraction);
  // The last bit of this sum is worth the smallest subnormal.
  Scalar shifter = a.like(std::ldexp(1.0, 1 - to.bias + dropped));
  Scalar subnormal = (a + shifter).unsignedBits() - shifter.unsignedBits();

  // After the largest number comes infinity or else NaN, if there is either.
  Scalar number = select(a < std::ldexp(1.0, 1 - to.bias), subnormal,
                         minimum(normal, to.largest() + to.hasNan()));
  int64_t nan = !to.hasNan() ? 0 : to.sign() - !to.hasUnsignedZero();
  Scalar magnitude = select(a <= HUGE_VAL, number, nan);
  Scalar sign = (x.unsignedBits() >> (from.bits - to.bits)) & to.sign();
  if (to.hasUnsignedZero())
    sign = select(magnitude == 0, 0, sign);
  // A NaN's sign is free, so it must not reach a number.
  if (!to.hasNan())
    sign = select(a <= HUGE_VAL, sign, 0);
  return (magnitude | sign).convert(scalarType(narrow)).bitcast(narrow);
}
