// Values known at compile time.
#ifndef DLC_TRANSFORMS_EVALUATE_H
#define DLC_TRANSFORMS_EVALUATE_H

#include "mlir/IR/BuiltinAttributeInterfaces.h"
#include "mlir/IR/Value.h"

namespace dlc {

/// The elements of `value` as a run would compute them, or null if it is not a
/// function of constants alone. The IR is left as it is.
mlir::ElementsAttr evaluateConstant(mlir::Value value);

} // namespace dlc

#endif // DLC_TRANSFORMS_EVALUATE_H
