// The CPU's kernels for routines.
#ifndef DLC_CODEGEN_CPU_GENERATORS_H
#define DLC_CODEGEN_CPU_GENERATORS_H

#include "CPU/Vectors.h"
#include "Common/Routines.h"

namespace dlc::kernel {

struct KernelNeeds {
  Extent tasks;
  /// For each thread.
  int64_t scratchBytes = 0;
  /// The pieces of a task, and the fewest that are worth a call of their own.
  Extent pieces = 1;
  int64_t fewestPieces = 1;
};

/// Each builds the kernel for `op` beside the function that holds it.
KernelNeeds emitScatter(RoutineOp op, const Target &target);
KernelNeeds emitPrefix(RoutineOp op, const Target &target);
KernelNeeds emitSort(RoutineOp op, const Target &target);
KernelNeeds emitSuppress(RoutineOp op, const Target &target);

/// What these need as their `scratch` operand.
Extent sortScratchBytes(RoutineOp op);
Extent suppressScratchBytes(RoutineOp op);

} // namespace dlc::kernel

#endif // DLC_CODEGEN_CPU_GENERATORS_H
