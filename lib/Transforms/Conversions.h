// From one element type to another.
#ifndef DLC_LIB_TRANSFORMS_CONVERSIONS_H
#define DLC_LIB_TRANSFORMS_CONVERSIONS_H

#include "Scalar.h"

#include "dlc/Dialect/NetworkOps.h"

namespace dlc {

/// As `dlc.cast`, or nothing for a type that it cannot give.
std::optional<Scalar> castTo(Scalar x, mlir::Type to);

/// Whether the values of levels this far apart rise, and neither overflow nor
/// lose bits.
bool isOrdinaryScale(double scale);

/// As `op`, on an element of each of its operands.
Scalar toLevel(QuantizeOp op, Scalar x, Scalar scale, Scalar zero);
/// As `dlc.dequantize`.
Scalar fromLevel(Scalar level, Scalar scale, Scalar zero);

} // namespace dlc

#endif // DLC_LIB_TRANSFORMS_CONVERSIONS_H
