// What the gradients of loops and switches share. Each is the same kind of op
// again, which holds a copy of the forward ops and then their gradients.
#ifndef DLC_LIB_TRANSFORMS_TRAINING_REGIONS_H
#define DLC_LIB_TRANSFORMS_TRAINING_REGIONS_H

#include "Autodiff.h"

#include "mlir/IR/IRMapping.h"

namespace dlc {

/// Those to which `op` or an op inside it gives a size.
llvm::SetVector<DimAttr> dimsGivenWithin(mlir::Operation *op);

/// Copies the ops of `from` to the builder's place. A dimension is given only
/// once, so those that they give get new names. `sizes` replace further ones.
llvm::SmallVector<mlir::Operation *>
copyOps(mlir::Block &from, mlir::OpBuilder &builder, mlir::IRMapping &copies,
        Tape &tape, llvm::DenseMap<DimAttr, Extent> sizes);

/// `gradient`, or zeros like `value` if that is null.
Tensor orZeros(mlir::Value gradient, mlir::Value value, TensorBuilder &builder);

/// Erases the copies that no gradient needs. A sum over the batch that is left
/// cannot be cut out of the step, which then needs its whole batch.
void finishRegions(mlir::Operation *backward);

} // namespace dlc

#endif // DLC_LIB_TRANSFORMS_TRAINING_REGIONS_H
