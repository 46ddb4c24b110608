// The order of every sum. It follows from the extents summed over, and from
// nothing else: that is why a sample's bits do not depend on its batch.
#ifndef DLC_LIB_TRANSFORMS_ORDER_H
#define DLC_LIB_TRANSFORMS_ORDER_H

#include "dlc/Dialect/PinnedOps.h"

namespace dlc {

/// The extents of a sum with several loops shape its blocks. Where the order
/// matters, they must therefore be fixed.
OrderAttr contractionOrder(mlir::MLIRContext *context, Extents over,
                           int64_t lanes = 1);

OrderAttr reductionOrder(mlir::MLIRContext *context, Extents over,
                         bool hasLanes);

} // namespace dlc

#endif // DLC_LIB_TRANSFORMS_ORDER_H
