// One step of a chain of products, in the target's instructions.
#ifndef DLC_CODEGEN_CPU_PRODUCTS_H
#define DLC_CODEGEN_CPU_PRODUCTS_H

#include "CPU/KernelBuilder.h"

namespace dlc::kernel {

/// `sum` plus the product of two vectors of factors, which may be words.
mlir::Value multiplyAdd(KernelBuilder &b, std::optional<Dot> dot,
                        mlir::Value lhs, mlir::Value rhs, mlir::Value sum);

/// The value of a `sum` that `multiplyAdd` has begun from zero.
mlir::Value finishSum(KernelBuilder &b, std::optional<Dot> dot,
                      mlir::Value sum);

/// Whether the target multiplies an unsigned byte as if it were 128 less. The
/// products of zeros then tell what is missing.
bool needsCorrection(const Target &target, std::optional<Dot> dot);

} // namespace dlc::kernel

#endif // DLC_CODEGEN_CPU_PRODUCTS_H
