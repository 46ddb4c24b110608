// f16 and bf16, converted with integer arithmetic that every target has.
#include "Functions.h"

#include <cmath>

using namespace mlir;
using namespace dlc;

namespace {

struct Layout {
  explicit Layout(Type type)
      : fraction(static_cast<int>(cast<FloatType>(type).getFPMantissaWidth()) -
                 1),
        bias((1 << (type.getIntOrFloatBitWidth() - fraction - 2)) - 1) {}

  int64_t infinity() const { return int64_t{(2 * bias) + 1} << fraction; }

  int fraction;
  int bias;
};

} // namespace

Scalar dlc::widenHalf(Scalar x) {
  Type f32 = x.builder().getF32Type();
  Scalar bits = x.unsignedBits().convert(x.builder().getI32Type());
  if (x.type().isBF16())
    return (bits << 16).bitcast(f32);
  Scalar magnitude = bits & 0x7fff;
  // The product corrects the bias, and normalizes a subnormal.
  Scalar finite = (magnitude << 13).bitcast(f32) * 0x1p112;
  Scalar special = ((magnitude << 13) | Layout(f32).infinity()).bitcast(f32);
  return copySign(
      select(magnitude < Layout(x.type()).infinity(), finite, special),
      (bits << 16).bitcast(f32));
}

/// A float that rounds to any half as the integer does. The low bits of one too
/// long for an f64 only say whether it is past a tie.
static Scalar asFloat(Scalar x) {
  if (x.width() <= 16)
    return x.convert(x.builder().getF32Type());
  if (x.width() == 64) {
    Scalar sticky = (x & ~0xfff) | select((x & 0xfff) != 0, x.like(0x800), 0);
    x = select(abs(x) < int64_t{1} << 53, x, sticky);
  }
  return x.convert(x.builder().getF64Type());
}

Scalar dlc::roundToHalf(Scalar x, Type half) {
  if (!x.isFloat())
    x = asFloat(x);
  Layout from(x.type());
  Layout to(half);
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

  Scalar number = select(a < std::ldexp(1.0, 1 - to.bias), subnormal,
                         minimum(normal, to.infinity()));
  Scalar magnitude = select(a <= HUGE_VAL, number, 0x7fff);
  Scalar sign = (x.unsignedBits() >> (x.width() - 16)) & 0x8000;
  return (magnitude | sign).convert(x.builder().getI16Type()).bitcast(half);
}
