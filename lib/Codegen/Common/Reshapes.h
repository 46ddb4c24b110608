// Reading through a reshape by an index map.
#ifndef DLC_CODEGEN_COMMON_RESHAPES_H
#define DLC_CODEGEN_COMMON_RESHAPES_H

#include "Common/Nest.h"

namespace dlc::kernel {

/// The index map of a reshape that only splits axes, or adds or drops axes of
/// size one.
std::optional<LinearMap> splittingMap(Extents from, Extents to);

/// No linear map can undo a reshape that merges two axes. So this splits the
/// loop that walks them, for a term that is decoded. Every box keeps its terms.
///   before:  %w = reshape %decoded : [4, 32, 8] to [128, 8]
///            over [128] reads %w[k, n]
///   after:   over [4, 32] reads %decoded[b, k, n]
bool splitLoopAtReshape(NestOp op, Nest &nest);

} // namespace dlc::kernel

#endif // DLC_CODEGEN_COMMON_RESHAPES_H
