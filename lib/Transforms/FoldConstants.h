// Pinned ops computed at compile time.
#ifndef DLC_LIB_TRANSFORMS_FOLDCONSTANTS_H
#define DLC_LIB_TRANSFORMS_FOLDCONSTANTS_H

#include "mlir/IR/BuiltinAttributeInterfaces.h"
#include "mlir/IR/Operation.h"

namespace dlc {

/// Null unless `value` comes straight from a `dlc.constant`.
mlir::ElementsAttr constantValue(mlir::Value value);

/// The result of the pinned `op` for these operands.
mlir::ElementsAttr computeConstant(mlir::Operation *op,
                                   llvm::ArrayRef<mlir::ElementsAttr> operands);

void eraseUnusedOps(mlir::Block &block);

} // namespace dlc

#endif // DLC_LIB_TRANSFORMS_FOLDCONSTANTS_H
