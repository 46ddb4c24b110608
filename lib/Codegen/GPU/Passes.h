// The passes that only a GPU needs, and the attributes that they leave.
#ifndef DLC_CODEGEN_GPU_PASSES_H
#define DLC_CODEGEN_GPU_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace dlc {

#define GEN_PASS_DECL
#include "dlc/Codegen/GpuPasses.h.inc"

/// The gpu and nvvm dialects, whose headers are slow to compile.
void registerGpuDialects(mlir::DialectRegistry &registry);

namespace kernel {

constexpr int64_t kMaxBlocks = std::numeric_limits<int32_t>::max();

constexpr llvm::StringLiteral kAlignedAttr = "dlck.aligned";
constexpr llvm::StringLiteral kGpuTileAttr = "dlck.gpu_tile";
/// On a kernel's module: the threads of a block. Its tasks are its blocks.
constexpr llvm::StringLiteral kThreadsAttr = "dlck.threads";
/// Beside it, unless the kernel is a routine: its `coalescedShare`, in percent.
constexpr llvm::StringLiteral kCoalescedAttr = "dlck.coalesced";

} // namespace kernel
} // namespace dlc

#endif // DLC_CODEGEN_GPU_PASSES_H
