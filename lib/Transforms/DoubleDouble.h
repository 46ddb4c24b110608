// Numbers of about 106 bits, each the unrounded sum of two f64 values.
#ifndef DLC_LIB_TRANSFORMS_DOUBLEDOUBLE_H
#define DLC_LIB_TRANSFORMS_DOUBLEDOUBLE_H

#include "Scalar.h"

namespace dlc {

struct DoubleDouble {
  Scalar high;
  Scalar low;
};

/// Knuth's two-sum.
inline DoubleDouble exactSum(Scalar a, Scalar b) {
  Scalar sum = a + b;
  Scalar fromB = sum - a;
  return {sum, (a - (sum - fromB)) + (b - fromB)};
}

inline DoubleDouble exactProduct(Scalar a, Scalar b) {
  Scalar product = a * b;
  return {product, fma(a, b, -product)};
}

inline DoubleDouble operator+(DoubleDouble a, DoubleDouble b) {
  DoubleDouble sum = exactSum(a.high, b.high);
  return exactSum(sum.high, sum.low + a.low + b.low);
}

inline DoubleDouble operator*(DoubleDouble a, DoubleDouble b) {
  DoubleDouble product = exactProduct(a.high, b.high);
  return {product.high, fma(a.high, b.low, fma(a.low, b.high, product.low))};
}

} // namespace dlc

#endif // DLC_LIB_TRANSFORMS_DOUBLEDOUBLE_H
