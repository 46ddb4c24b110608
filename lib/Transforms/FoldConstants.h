// Pinned ops computed at compile time.
#ifndef DLC_LIB_TRANSFORMS_FOLDCONSTANTS_H
#define DLC_LIB_TRANSFORMS_FOLDCONSTANTS_H

#include "mlir/IR/BuiltinAttributeInterfaces.h"
#include "mlir/IR/Operation.h"

namespace dlc {

/// Null unless `value` comes straight from a `dlc.constant`.
mlir::ElementsAttr constantValue(mlir::Value value);

/// The number that each element of `value` is, if it is such a constant.
std::optional<double> uniformValue(mlir::Value value);

/// Whether `value` is decoded from a large constant of a narrower type, which
/// must not be stored wide.
bool isStoredNarrow(mlir::Value value);

/// The ops that make `value`, each after its operands; or nothing if it depends
/// on an input or on the run's arguments. It may depend on the run's sizes.
std::optional<llvm::SmallVector<mlir::Operation *>>
constantSlice(mlir::Value value);

/// If `op` is pinned and its result is known, makes its users use a constant.
/// Without `atAnySize`, small constants do not grow into a large one.
void foldOp(mlir::Operation *op, bool atAnySize);

} // namespace dlc

#endif // DLC_LIB_TRANSFORMS_FOLDCONSTANTS_H
