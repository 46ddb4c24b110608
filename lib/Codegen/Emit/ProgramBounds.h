// The most that a program computes for a value, over all the sizes of a range.
#ifndef DLC_CODEGEN_EMIT_PROGRAMBOUNDS_H
#define DLC_CODEGEN_EMIT_PROGRAMBOUNDS_H

#include "Emit/Program.h"

namespace dlc::emit {

/// A proven bound for `value`, which the setup computes, at all `sizes` that
/// meet the requirements. Fails with a requirement's refusal if it finds none
/// do.
///
/// An extent's own `highest` takes each factor at its own worst: the most
/// samples in a slice, times the longest sample. This runs the setup on
/// intervals, and halves the part of the ranges that has the highest bound
/// until that is nearly reached.
llvm::Expected<int64_t> highestOver(const Program &program, entry_value value,
                                    Extents sizes);

} // namespace dlc::emit

#endif // DLC_CODEGEN_EMIT_PROGRAMBOUNDS_H
