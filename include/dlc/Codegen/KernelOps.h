// The dlck dialect, and the attributes that its passes leave for each other.
#ifndef DLC_CODEGEN_KERNELOPS_H
#define DLC_CODEGEN_KERNELOPS_H

#include "dlc/Dialect/PinnedOps.h"
#include "mlir/IR/SymbolTable.h"

#include "dlc/Codegen/KernelDialect.h.inc"
#include "dlc/Codegen/KernelEnums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "dlc/Codegen/KernelAttrs.h.inc"
#define GET_OP_CLASSES
#include "dlc/Codegen/KernelOps.h.inc"

namespace dlc::kernel {

/// On an op with a tensor result: its axes from outermost to innermost in
/// memory. Without it the result is row-major.
constexpr llvm::StringLiteral kLayoutAttr = "dlck.layout";
/// With it, each step along this axis skips one more cache line.
constexpr llvm::StringLiteral kSkewAttr = "dlck.skew";
/// On a nest that is to be one with the next, once they are on buffers.
constexpr llvm::StringLiteral kMergesAttr = "dlck.merges";
/// The position of the pinned op whose value a nest or launch computes, or -1
/// for one inside a loop or a switch.
constexpr llvm::StringLiteral kPinnedOpAttr = "dlck.pinned_op";
/// Beside it, four extents for each loop around the op: the sliced axis of that
/// value, and the step, the size and the total along it.
constexpr llvm::StringLiteral kSlicingAttr = "dlck.slicing";
/// On the planned entry: how many of its buffers are inputs.
constexpr llvm::StringLiteral kInputCountAttr = "dlck.input_count";
/// On a kernel's module. Kernels with equal digests are equal.
constexpr llvm::StringLiteral kDigestAttr = "dlck.digest";
/// The dimensions whose sizes it takes, ahead of its buffers.
constexpr llvm::StringLiteral kSizesAttr = "dlck.sizes";
/// These three are extents. On a CPU, a task has pieces, and a run with many
/// threads may make tasks of fewer.
constexpr llvm::StringLiteral kFlopsAttr = "dlck.flops";
constexpr llvm::StringLiteral kTasksAttr = "dlck.tasks";
constexpr llvm::StringLiteral kPiecesAttr = "dlck.pieces";
constexpr llvm::StringLiteral kFewestPiecesAttr = "dlck.fewest_pieces";
constexpr llvm::StringLiteral kScratchAttr = "dlck.scratch_bytes";

/// Buffers start on a cache line.
constexpr int64_t kBufferAlignment = 64;

} // namespace dlc::kernel

#endif // DLC_CODEGEN_KERNELOPS_H
