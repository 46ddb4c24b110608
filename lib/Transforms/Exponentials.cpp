#include "Exponentials.h"

#include <cmath>
#include <numbers>

using namespace mlir;
using namespace dlc;

namespace {

/// The polynomials interpolate their functions at Chebyshev nodes.
struct Format {
  int fractionBits;
  int bias;
  /// ln 2 is the sum of the two.
  double ln2High, ln2Low;
  /// Outside these, exp is zero or infinite.
  double expLowest, expHighest;
  /// (exp(r) - 1 - r) / r^2 for |r| <= 0.3468.
  ArrayRef<double> expTail;
  /// (2 atanh(s) / s - 2) / z for z = s^2 <= 0.02944.
  ArrayRef<double> logTail;

  double epsilon() const { return std::ldexp(1.0, -fractionBits); }
};

constexpr double kExpTail32[] = {0x1p-1, 0x1.5554dcp-3, 0x1.55551ap-5,
                                 0x1.120bb6p-7, 0x1.6d115p-10};
constexpr double kExpTail64[] = {0x1p-1,
                                 0x1.5555555555557p-3,
                                 0x1.5555555555556p-5,
                                 0x1.11111111100c9p-7,
                                 0x1.6c16c16c162cap-10,
                                 0x1.a01a01abf20adp-13,
                                 0x1.a01a01a6de478p-16,
                                 0x1.71de0211bc37ep-19,
                                 0x1.27e4db5238e9ap-22,
                                 0x1.af4e2bbb50609p-26,
                                 0x1.1f732921c514bp-29};
constexpr double kLogTail32[] = {0x1.55555cp-1, 0x1.997c2ep-2, 0x1.2ee65p-2};
constexpr double kLogTail64[] = {0x1.5555555555558p-1, 0x1.99999999952d8p-2,
                                 0x1.2492492df26cep-2, 0x1.c71c62e40b94ep-3,
                                 0x1.7462b5152e8a6p-3, 0x1.39fe52a20dc69p-3,
                                 0x1.2b58f4c8d5f63p-3};

constexpr Format kSingle{23,   127, 0x1.62e43p-1, -0x1.05c61p-29,
                         -104, 89,  kExpTail32,   kLogTail32};
constexpr Format kDouble{52,   1023, std::numbers::ln2, 0x1.abc9e3b39803fp-56,
                         -746, 710,  kExpTail64,        kLogTail64};

/// x = n ln 2 + r, with n whole and r small.
struct Reduced {
  /// Its low bits are n plus the offset that was asked for.
  Scalar biased;
  Scalar r;
};

} // namespace

static const Format &formatOf(Scalar x) {
  return x.type().isF32() ? kSingle : kDouble;
}

// Unlike `maximum` and `minimum`, each of these is one instruction on x86.
// They keep a NaN too.
static Scalar atLeast(Scalar x, double bound) {
  return select(x < bound, bound, x);
}
static Scalar atMost(Scalar x, double bound) {
  return select(x > bound, bound, x);
}

static Reduced reduceByLn2(Scalar x, int offset) {
  const Format &format = formatOf(x);
  // Adding this rounds to a whole number and leaves it in the low bits.
  double shifter = 1.5 / format.epsilon() + offset;
  Scalar shifted = fma(x, std::numbers::log2e, shifter);
  Scalar n = shifted - shifter;
  return {shifted.unsignedBits(),
          fma(n, -format.ln2Low, fma(n, -format.ln2High, x))};
}

static Scalar expm1OfReduced(Scalar r) {
  return fma(r * r, polynomial(r, formatOf(r).expTail), r);
}

static Scalar expOfReduced(Scalar r) {
  return fma(fma(polynomial(r, formatOf(r).expTail), r, 1), r, 1);
}

/// 2^n, given n plus the format's bias in the low bits.
static Scalar powerOfTwo(const Reduced &reduced) {
  return (reduced.biased << formatOf(reduced.r).fractionBits)
      .bitcast(reduced.r.type());
}

/// Scaling by 2 to this power keeps every 2^n of a function a normal number.
constexpr int kHeadroom = 60;

Scalar dlc::exp(Scalar x) {
  const Format &format = formatOf(x);
  auto [biased, r] = reduceByLn2(
      atMost(atLeast(x, format.expLowest), format.expHighest), 2 * format.bias);
  Scalar power = expOfReduced(r);
  // 2^n may not be a normal number, but both of its halves are.
  Scalar half = (biased >> 1) << format.fractionBits;
  Scalar rest = (biased << format.fractionBits) - half;
  return power * half.bitcast(x.type()) * rest.bitcast(x.type());
}

Scalar dlc::expOfNonPositive(Scalar x) {
  const Format &format = formatOf(x);
  Reduced reduced =
      reduceByLn2(atLeast(x, format.expLowest), format.bias + kHeadroom);
  return expOfReduced(reduced.r) * powerOfTwo(reduced) *
         std::ldexp(1.0, -kHeadroom);
}

/// Past this magnitude, 1 and exp(x) no longer affect each other's sum.
constexpr double kSaturation = 40;

Scalar dlc::expm1(Scalar x) {
  const Format &format = formatOf(x);
  // Half the result is computed, because 2^n itself may overflow.
  Reduced reduced = reduceByLn2(
      atMost(atLeast(x, -kSaturation), format.expHighest), format.bias - 1);
  Scalar scale = powerOfTwo(reduced);
  Scalar result = fma(scale, expm1OfReduced(reduced.r), scale - 0.5) * 2;
  return select(abs(x) < format.epsilon() / 4, x, result);
}

Scalar dlc::tanh(Scalar x) {
  Reduced reduced =
      reduceByLn2(atMost(abs(x) * 2, kSaturation), formatOf(x).bias);
  Scalar scale = powerOfTwo(reduced);
  Scalar tail = expm1OfReduced(reduced.r);
  // Above one half, the distance from 1 is the smaller number to round.
  Scalar large = abs(x) > 0.55;
  Scalar grown = fma(scale, tail, scale - 1);
  Scalar ratio = select(large, 2, grown) / fma(scale, tail, scale + 1);
  Scalar small = ratio;
  // A Newton step undoes the rounding of the divisor, with which f64 errs by
  // 2.57 ulps near 0.21.
  if (x.type().isF64())
    small = fma(fma(-ratio, grown, fma(ratio, -2, grown)),
                fma(ratio, -0.5, 0.5), ratio);
  return copySign(select(large, 1 - ratio, small), x);
}

/// 1 / (1 + exp(-x)), with both sides scaled down so that exp cannot overflow.
Scalar dlc::sigmoid(Scalar x) {
  const Format &format = formatOf(x);
  Reduced reduced =
      reduceByLn2(atMost(atLeast(0 - x, -kSaturation), -format.expLowest),
                  format.bias - kHeadroom);
  double one = std::ldexp(1.0, -kHeadroom);
  return one / fma(expOfReduced(reduced.r), powerOfTwo(reduced), one);
}

/// log(x) + twos ln 2 + correction, for a positive normal x. Either addend may
/// be absent.
static Scalar logPlus(Scalar x, std::optional<Scalar> twos,
                      std::optional<Scalar> correction) {
  const Format &format = formatOf(x);
  // x = 2^k (1 + f), with 1 + f between the roots of 1/2 and of 2.
  int64_t rootOfHalf = x.type().isF32() ? 0x3f3504f3 : 0x3fe6a09e667f3bcd;
  Scalar bits = x.signedBits();
  Scalar exponent = (bits - rootOfHalf) >> format.fractionBits;
  Scalar f = (bits - (exponent << format.fractionBits)).bitcast(x.type()) - 1;
  Scalar k = exponent.convert(x.builder().getI32Type()).convert(x.type());
  if (twos)
    k = k + *twos;

  // log(1 + f) = 2 atanh(s) = f - f^2/2 + s (f^2/2 + tail), s = f / (2 + f).
  Scalar s = f / (f + 2), z = s * s, halfSquare = f * f * 0.5;
  Scalar low =
      correction ? fma(k, format.ln2Low, *correction) : k * format.ln2Low;
  Scalar rest = fma(s, fma(z, polynomial(z, format.logTail), halfSquare), low);
  return fma(k, format.ln2High, f - (halfSquare - rest));
}

/// `result` where `x` is positive and finite, and elsewhere log(x).
static Scalar withLogSpecials(Scalar x, Scalar result) {
  Scalar notPositive = select(x == 0, x.like(-HUGE_VAL), std::nan(""));
  return select(x > 0, select(x < HUGE_VAL, result, x), notPositive);
}

Scalar dlc::logOfNormal(Scalar x) { return logPlus(x, {}, {}); }

Scalar dlc::log(Scalar x) {
  const Format &format = formatOf(x);
  Scalar subnormal = x < std::ldexp(1.0, 1 - format.bias);
  Scalar normal = x * select(subnormal, x.like(1 / format.epsilon()), 1);
  Scalar twos = select(subnormal, x.like(-format.fractionBits), 0);
  return withLogSpecials(x, logPlus(normal, twos, {}));
}

Scalar dlc::log1p(Scalar x) {
  Scalar sum = x + 1;
  // What rounding took from the sum, times the slope of log there.
  Scalar correction = (x - (sum - 1)) / sum;
  return select(x == 0, x, withLogSpecials(sum, logPlus(sum, {}, correction)));
}
