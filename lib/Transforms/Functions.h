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

/// A narrow float as the f32 of the same value.
Scalar widenFloat(Scalar x);
/// An f32, an f64 or an integer, rounded once to a narrow float with a sign.
Scalar roundToNarrow(Scalar x, mlir::Type narrow);

} // namespace dlc

#endif // DLC_LIB_TRANSFORMS_FUNCTIONS_H
