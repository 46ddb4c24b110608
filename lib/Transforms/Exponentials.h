// exp, log and their relatives in f32 and f64, without branches or tables.
// docs/numerics.md has the measured errors.
#ifndef DLC_LIB_TRANSFORMS_EXPONENTIALS_H
#define DLC_LIB_TRANSFORMS_EXPONENTIALS_H

#include "Scalar.h"

namespace dlc {

Scalar exp(Scalar x);
/// Cheaper, for an `x` that is known not to be above zero.
Scalar expOfNonPositive(Scalar x);
Scalar expm1(Scalar x);
Scalar tanh(Scalar x);
Scalar sigmoid(Scalar x);

Scalar log(Scalar x);
/// Cheaper, for an `x` that is known to be positive, normal and finite.
Scalar logOfNormal(Scalar x);
Scalar log1p(Scalar x);

} // namespace dlc

#endif // DLC_LIB_TRANSFORMS_EXPONENTIALS_H
