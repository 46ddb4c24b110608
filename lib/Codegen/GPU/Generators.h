// The kinds of GPU kernel.
#ifndef DLC_CODEGEN_GPU_GENERATORS_H
#define DLC_CODEGEN_GPU_GENERATORS_H

#include "GPU/ThreadBuilder.h"

namespace dlc::kernel {

/// A merge joins this many runs. More would save launches, and cost searches.
constexpr int64_t kMergedRuns = 16;
/// The part of a long prefix that one thread takes: a group of groups.
constexpr int64_t kPrefixChunk = 1024;

/// Each builds the kernel for `op` beside the function that holds it.
Grid emitPointKernel(NestOp op);
Grid emitRowKernel(llvm::ArrayRef<NestOp> nests);
Grid emitRoutineKernel(RoutineOp op);
Grid emitTiledKernel(NestOp op, const GpuTile &tile);

/// Of the accesses of global memory that `nests` make, the share in which
/// neighbouring threads use each sector that they touch in full, or one
/// element.
double coalescedShare(llvm::ArrayRef<NestOp> nests);

} // namespace dlc::kernel

#endif // DLC_CODEGEN_GPU_GENERATORS_H
