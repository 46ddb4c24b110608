// The `arith` and `math` ops of a map's body.
#ifndef DLC_LIB_REFERENCE_SCALAROPS_H
#define DLC_LIB_REFERENCE_SCALAROPS_H

#include "Chunk.h"

#include "mlir/IR/Operation.h"

namespace dlc::reference {

/// The bits of a scalar of any type at each point, extended with zeros.
using Bits = Column<uint64_t>;

/// Applies `op` at `count` points. What `arith` leaves undefined gives some
/// value and never traps.
void runScalarOp(mlir::Operation *op, llvm::ArrayRef<const Bits *> operands,
                 Bits *results, int count);

} // namespace dlc::reference

#endif // DLC_LIB_REFERENCE_SCALAROPS_H
