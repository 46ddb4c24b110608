// pow, as exp(y log x) in a wider format: the product magnifies log's error.
#include "DoubleDouble.h"
#include "Exponentials.h"
#include "Functions.h"

#include <cmath>
#include <numbers>

using namespace mlir;
using namespace dlc;

/// What ln 2 and 2/3 have beyond their nearest f64.
constexpr double kLn2Low = 0x1.abc9e3b39803fp-56;
constexpr double kTwoThirdsLow = 0x1.5555555555555p-55;

/// For a positive, finite f64.
static DoubleDouble preciseLog(Scalar x) {
  constexpr auto kRootOfHalf = std::bit_cast<int64_t>(std::numbers::sqrt2 / 2);
  Scalar subnormal = x < std::numeric_limits<double>::min();
  Scalar bits = select(subnormal, x * 0x1p52, x).signedBits();
  Scalar exponent = (bits - kRootOfHalf) >> 52;
  Scalar m = (bits - (exponent << 52)).bitcast(x.type());
  Scalar k = exponent.convert(x.builder().getI32Type()).convert(x.type()) -
             select(subnormal, x.like(52), 0);

  // log(m) = 2 s + 2/3 s^3 + 2/5 s^5 + ..., with s = (m - 1) / (m + 1).
  DoubleDouble above = exactSum(m, x.like(1));
  Scalar quotient = (m - 1) / above.high;
  Scalar rest = fma(-quotient, above.low, fma(-quotient, above.high, m - 1));
  DoubleDouble s{quotient, rest / above.high};
  DoubleDouble z = s * s;
  SmallVector<double> series;
  for (int power = 5; power <= 27; power += 2)
    series.push_back(2.0 / power);
  DoubleDouble factor = exactProduct(z.high, polynomial(z.high, series)) +
                        DoubleDouble{2.0 / 3, kTwoThirdsLow};
  return DoubleDouble{k, k.like(0)} * DoubleDouble{std::numbers::ln2, kLn2Low} +
         DoubleDouble{s.high * 2, s.low * 2} + s * z * factor;
}

/// For |x| < 750. It rounds only once by much, so an exact power comes out so.
static Scalar preciseExp(DoubleDouble x) {
  Scalar n = roundEven(x.high * std::numbers::log2e);
  DoubleDouble r =
      exactSum(fma(n, -std::numbers::ln2, x.high), fma(n, -kLn2Low, x.low));
  SmallVector<double> series{0.5};
  for (int power = 3; power <= 14; ++power)
    series.push_back(series.back() / power);
  DoubleDouble linear = exactSum(r.high.like(1), r.high);
  Scalar value = linear.high + fma(r.high * r.high, polynomial(r.high, series),
                                   fma(r.low, linear.high, linear.low));
  // 2^n may not be a normal number, but both of its halves are.
  auto twoToThe = [](Scalar whole) {
    return ((whole + (0x1p52 + 1023)).signedBits() << 52).bitcast(whole.type());
  };
  Scalar half = roundEven(n * 0.5);
  return value * twoToThe(half) * twoToThe(n - half);
}

static Scalar powerOfMagnitude(Scalar a, Scalar y) {
  if (a.type().isF32()) {
    Type f64 = a.builder().getF64Type();
    return exp(log(a.convert(f64)) * y.convert(f64)).convert(a.type());
  }
  DoubleDouble logarithm = preciseLog(a);
  Scalar rough =
      y * select(a == 0, -HUGE_VAL, select(a < HUGE_VAL, logarithm.high, a));
  Scalar extreme = select(rough < 0, 0, rough * HUGE_VAL);
  return select(abs(rough) < 750, preciseExp(logarithm * DoubleDouble{y, 0}),
                extreme);
}

Scalar dlc::pow(Scalar x, Scalar y) {
  Scalar a = abs(x);
  Scalar isOne = (y == 0) | (x == 1) | ((a == 1) & (abs(y) == HUGE_VAL));
  Scalar magnitude = select(isOne, 1, powerOfMagnitude(a, y));
  Scalar isWhole = roundEven(y) == y;
  Scalar isOdd = isWhole & (roundEven(y * 0.5) != y * 0.5);
  Scalar isComplex = (x < 0) & (a < HUGE_VAL) & ~isWhole;
  return select(isComplex, std::nan(""),
                select(isOdd, copySign(magnitude, x), magnitude));
}
