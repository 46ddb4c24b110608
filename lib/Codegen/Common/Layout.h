// The order of a tensor's axes in memory.
#ifndef DLC_CODEGEN_COMMON_LAYOUT_H
#define DLC_CODEGEN_COMMON_LAYOUT_H

#include "Common/Nest.h"

namespace dlc::kernel {

/// The op that computes the elements of `tensor`, in whichever loop of slices.
mlir::Operation *producerOf(mlir::Value tensor);

/// The axes of a tensor, from outermost to innermost.
Numbers layoutOf(mlir::Value tensor);
void setLayout(mlir::Operation *producer, llvm::ArrayRef<int64_t> layout);

/// In elements, for a tensor or a buffer.
Shape stridesOf(mlir::Value value);
mlir::MemRefType bufferOf(Extents shape, Extents strides, mlir::Type element);

/// `extent` with `loop`, or each loop around `op`, at a slice of its full size.
Extent atFullSlice(Extent extent, ForSlicesOp loop);
Extent atFullSlices(Extent extent, mlir::Operation *op);
/// The shape that a tensor has room for. In a loop, that of a full slice.
Shape storageShape(mlir::Value tensor);

/// From the first element to the end of the last, if there are any.
Extent spanBytes(Extents shape, Extents strides, mlir::Type element);
Extent storageBytes(mlir::Value tensor);

/// Whether two tensors of equal rank order their longer axes alike.
bool haveSameLayout(mlir::Value part, mlir::Value whole);

/// The tensor in whose memory `tensor` lies, if that is a reshape.
mlir::Value beforeReshapes(mlir::Value tensor);

/// Whether a user of `tensor` takes it as a dense row-major array.
bool needsRowMajor(mlir::Value tensor);

/// The axis whose index `loop` advances by one, if it moves no other.
std::optional<size_t> axisWalkedBy(const LinearMap &map, size_t loop);

/// A copy of `tensor` with the given layout, vectorized along its inner axis.
NestOp createRelayout(mlir::OpBuilder &builder, mlir::Location loc,
                      mlir::Value tensor, llvm::ArrayRef<int64_t> layout);

} // namespace dlc::kernel

#endif // DLC_CODEGEN_COMMON_LAYOUT_H
