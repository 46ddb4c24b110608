// The exact remainder. With |x| = X 2^i and |y| = Y 2^j for whole X and Y, it
// is (X 2^(i - j) mod Y) 2^j, and squaring finds that in a fixed number of
// steps.
#include "DoubleDouble.h"
#include "Functions.h"

#include <cmath>

using namespace mlir;
using namespace dlc;

/// A positive f64 as a whole f64 and the exponent's field.
static std::pair<Scalar, Scalar> decompose(Scalar a) {
  Scalar bits = a.signedBits();
  Scalar field = maximum(bits >> 52, 1);
  return {(bits - ((field - 1) << 52)).convert(a.type()), field};
}

/// `a` less a near multiple of `modulus`. The result is a whole number no
/// larger than the modulus, so the fma is exact.
static Scalar centre(Scalar a, Scalar modulus) {
  return fma(-roundEven(a / modulus), modulus, a);
}

static Scalar productModulo(Scalar a, Scalar b, Scalar modulus) {
  DoubleDouble product = exactProduct(a, b);
  return centre(centre(product.high, modulus) + product.low, modulus);
}

Scalar dlc::remainder(Scalar x, Scalar y) {
  if (!x.isFloat()) {
    // 0 and -1 may trap, and give the same as 1.
    Scalar traps = x.isUnsigned() ? y == 0 : (y + 1).unsignedBits() <= 1;
    return x % select(traps, 1, y);
  }
  Type f64 = x.builder().getF64Type();
  auto [dividend, high] = decompose(abs(x).convert(f64));
  auto [modulus, low] = decompose(abs(y).convert(f64));
  Scalar gap = high - low;
  Scalar power = modulus.like(1);
  for (int bit = x.type().isF32() ? 8 : 10; bit >= 0; --bit) {
    power = productModulo(power, power, modulus);
    power = centre(select((gap & (1 << bit)) != 0, power * 2, power), modulus);
  }
  Scalar rest =
      productModulo(centre(centre(dividend, modulus), modulus), power, modulus);
  rest = select(rest < 0, rest + modulus, rest) * 0x1p-52 *
         (low << 52).bitcast(f64);
  Scalar result = copySign(rest.convert(x.type()), x);
  return select(abs(x) < abs(y), x,
                select(isFinite(x) & isFinite(y), result, std::nan("")));
}
