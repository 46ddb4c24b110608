// Values known at compile time.
#ifndef DLC_TRANSFORMS_EVALUATE_H
#define DLC_TRANSFORMS_EVALUATE_H

#include "dlc/Dialect/Tensor.h"
#include "mlir/IR/BuiltinAttributeInterfaces.h"
#include "mlir/IR/Value.h"

namespace dlc {

/// The elements of `value` as a run would compute them, or null if it is not a
/// function of constants alone. The IR is left as it is.
mlir::ElementsAttr evaluateConstant(mlir::Value value);

/// `x` as a constant if it is known, and else as it is.
Tensor precomputed(Tensor x);

/// The number that each element of `x` is known to be.
std::optional<double> knownUniform(Tensor x);

} // namespace dlc

#endif // DLC_TRANSFORMS_EVALUATE_H
