// The discrete Fourier transform, as products with small matrices.
#ifndef DLC_LIB_IMPORT_RULES_FOURIER_H
#define DLC_LIB_IMPORT_RULES_FOURIER_H

#include "Graph.h"

namespace dlc::importer {

/// The sign of the exponent.
enum class Direction : int8_t { Forward = -1, Inverse = 1 };

/// The first `bins` values of the transform of each signal, unscaled. `x` is
/// `[signals, parts, n]`, with one part if it is real and else two, and a fixed
/// n of at least 1. The result is `[signals, 2, bins]`.
Tensor fourier(Tensor x, int64_t bins, Direction direction);

} // namespace dlc::importer

#endif // DLC_LIB_IMPORT_RULES_FOURIER_H
