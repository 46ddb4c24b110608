// More functions of f32 and f64, without branches or tables.
#ifndef DLC_LIB_TRANSFORMS_FUNCTIONS_H
#define DLC_LIB_TRANSFORMS_FUNCTIONS_H

#include "Scalar.h"

namespace dlc {

Scalar erf(Scalar x);

Scalar sin(Scalar x);
Scalar cos(Scalar x);
Scalar atan(Scalar x);

Scalar pow(Scalar x, Scalar y);

/// As `dlc.remainder`, for integers too.
Scalar remainder(Scalar x, Scalar y);

/// An f16 or bf16 as the f32 of the same value.
Scalar widenHalf(Scalar x);
/// An f32, an f64 or an integer, rounded once to f16 or bf16.
Scalar roundToHalf(Scalar x, mlir::Type half);

} // namespace dlc

#endif // DLC_LIB_TRANSFORMS_FUNCTIONS_H
