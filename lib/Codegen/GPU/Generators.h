// The kinds of GPU kernel.
#ifndef DLC_CODEGEN_GPU_GENERATORS_H
#define DLC_CODEGEN_GPU_GENERATORS_H

#include "GPU/Tiling.h"

namespace dlc::kernel {

struct Grid {
  Extent blocks;
  int64_t threads;
};

/// Each builds the kernel for `op` beside the function that holds it.
Grid emitPointKernel(NestOp op);
Grid emitScatterKernel(ScatterOp op);
Grid emitTiledKernel(NestOp op, const GpuTile &tile);

} // namespace dlc::kernel

#endif // DLC_CODEGEN_GPU_GENERATORS_H
