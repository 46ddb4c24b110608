// sin, cos and atan. An angle of any size is reduced with enough digits of pi.
#include "Coefficients.h"
#include "DoubleDouble.h"
#include "Functions.h"

#include <cmath>
#include <numbers>

using namespace mlir;
using namespace dlc;

/// What pi has beyond its nearest f64.
constexpr double kPiLow = 0x1.1a62633145c07p-53;

/// Exact terms whose sum is `x / (2 pi)`, for an f32 that was widened. Its 24
/// bits times a digit's 29 fit an f64.
static SmallVector<Scalar> turnsOfSingle(Scalar x) {
  SmallVector<Scalar> terms;
  for (auto [place, digit] : llvm::enumerate(kTurnDigits29))
    terms.push_back(x * std::ldexp(digit, -29 * static_cast<int>(place)));
  return terms;
}

/// The same for an f64, up to whole turns: the digits that would give only
/// those are skipped, as Payne and Hanek do.
static SmallVector<Scalar> turnsOfDouble(Scalar x) {
  constexpr int kWindow = 5;
  SmallVector<Scalar> digits;
  for (int place = 0; place < kWindow; ++place)
    digits.push_back(x.like(kTurnDigits53[place]));
  Scalar magnitude = abs(x);
  Scalar scale = x.like(1);
  for (int skip = 1; skip + kWindow <= std::ssize(kTurnDigits53); ++skip) {
    Scalar isLarge = magnitude >= std::ldexp(1.0, 52 + (53 * skip));
    scale = select(isLarge, std::ldexp(1.0, -53 * skip), scale);
    for (int place = 0; place < kWindow; ++place)
      digits[place] =
          select(isLarge, kTurnDigits53[skip + place], digits[place]);
  }
  SmallVector<Scalar> terms;
  Scalar scaled = x * scale;
  for (Scalar digit : digits) {
    DoubleDouble product = exactProduct(scaled, digit);
    terms.append({product.high, product.low});
    scaled = scaled * 0x1p-53;
  }
  return terms;
}

/// `sin(x + quarterTurns * pi / 2)`, computed in f64.
static Scalar shiftedSine(Scalar x, int quarterTurns) {
  bool single = x.type().isF32();
  Scalar wide = x.convert(x.builder().getF64Type());
  DoubleDouble turns{wide.like(0), wide.like(0)};
  for (Scalar term : single ? turnsOfSingle(wide) : turnsOfDouble(wide)) {
    DoubleDouble sum = exactSum(turns.high, term - roundEven(term));
    turns = {sum.high, turns.low + sum.low};
  }
  Scalar quarters = roundEven(turns.high * 4);
  DoubleDouble angle = exactSum(fma(quarters, -0.25, turns.high), turns.low) *
                       DoubleDouble{2 * std::numbers::pi, 2 * kPiLow};

  Scalar a = angle.high;
  Scalar z = a * a;
  Scalar sinTail = polynomial(z, single ? ArrayRef(kSinTail32) : kSinTail64);
  Scalar cosTail = polynomial(z, single ? ArrayRef(kCosTail32) : kCosTail64);
  Scalar sine = a + fma(a * z, sinTail, angle.low);
  Scalar cosine = 1 + fma(z, cosTail, -(a * angle.low));

  // One of -1, 0, 1 and 2.
  quarters = quarters + quarterTurns;
  Scalar quadrant = fma(roundEven(fma(quarters, 0.25, -0.125)), -4, quarters);
  Scalar value = select(abs(quadrant) == 1, cosine, sine);
  return select((quadrant < 0) | (quadrant > 1), -value, value)
      .convert(x.type());
}

Scalar dlc::sin(Scalar x) {
  return select(abs(x) < 0x1p-27, x, shiftedSine(x, 0));
}

Scalar dlc::cos(Scalar x) { return shiftedSine(x, 1); }

Scalar dlc::atan(Scalar x) {
  bool single = x.type().isF32();
  double halfPi = std::numbers::pi / 2;
  double high = single ? static_cast<float>(halfPi) : halfPi;
  double low = (halfPi - high) + (kPiLow / 2);

  Scalar a = abs(x);
  Scalar steep = a > 1;
  Scalar t = select(steep, 1 / a, a);
  Scalar z = t * t;
  Scalar tail =
      t * z * polynomial(z, single ? ArrayRef(kAtanTail32) : kAtanTail64);
  return copySign(select(steep, high - (t + (tail - low)), t + tail), x);
}
