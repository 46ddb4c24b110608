// A scalar region of a nest, applied to whole vectors.
#ifndef DLC_CODEGEN_CPU_VECTORBODY_H
#define DLC_CODEGEN_CPU_VECTORBODY_H

#include "CPU/VectorMemory.h"
#include "Common/Factors.h"

namespace dlc::kernel {

struct VectorCall {
  Columns columns;
  /// The arguments of the region, which `vectorize` replaces by its results.
  Values values;
};

/// Emits the calls in step, op by op. A core looks only so far ahead, and would
/// otherwise wait out the latency of each long chain, such as that of `exp`.
void vectorize(KernelBuilder &builder, VectorMemory &memory,
               mlir::Region &region, llvm::MutableArrayRef<VectorCall> calls);

/// The vectors of `wanted`, which `slice` computes. `vectors` has those of its
/// terms and of any inner sum.
Values vectorize(KernelBuilder &builder, VectorMemory &memory,
                 const TermSlice &slice, mlir::ValueRange wanted,
                 const Columns &columns, mlir::IRMapping &vectors);

} // namespace dlc::kernel

#endif // DLC_CODEGEN_CPU_VECTORBODY_H
