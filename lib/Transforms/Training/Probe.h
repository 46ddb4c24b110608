// The batch of a graph whose shapes are all fixed.
#ifndef DLC_LIB_TRANSFORMS_TRAINING_PROBE_H
#define DLC_LIB_TRANSFORMS_TRAINING_PROBE_H

#include "dlc/Dialect/Sizes.h"

namespace dlc {

/// Writes each extent that `probe` divides as a multiple of a new dimension,
/// which it returns. Null, after an error, if a constant may be the batch size.
/// The graph verifies again once its batch has been followed.
DimAttr replaceProbe(mlir::func::FuncOp main, int64_t probe);

} // namespace dlc

#endif // DLC_LIB_TRANSFORMS_TRAINING_PROBE_H
