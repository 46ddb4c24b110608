// What a product takes into its terms, so that narrow weights are never stored
// wide.
#ifndef DLC_CODEGEN_COMMON_FUSEFACTORS_H
#define DLC_CODEGEN_COMMON_FUSEFACTORS_H

#include "Common/Nest.h"

namespace dlc::kernel {

/// Whether `tensor` is a short map of constants, one of which has narrower
/// elements, or of state.
bool isDecoded(mlir::Value tensor);

/// Computes a short exact sum inside the one term that reads it.
///   before:  %s = nest terms(%x, %w) inputs(%scales) over [32] { mul }
///            %y = nest terms(%a, %s) over [4]
///   after:   %y = nest terms(%a, %x, %w, %scales) over [4, 32] { inner_sum }
bool inlineInnerSum(NestOp op);

} // namespace dlc::kernel

#endif // DLC_CODEGEN_COMMON_FUSEFACTORS_H
