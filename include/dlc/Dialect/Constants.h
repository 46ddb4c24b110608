// The bytes of constant tensors: dense, row-major, a byte for each bool.
#ifndef DLC_DIALECT_CONSTANTS_H
#define DLC_DIALECT_CONSTANTS_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/BuiltinTypes.h"

namespace dlc {

/// The bytes of `value`. They are the attribute's own, or else, for a splat or
/// bools, are written to `storage`.
llvm::ArrayRef<char> constantBytes(mlir::ElementsAttr value,
                                   llvm::SmallVectorImpl<char> &storage);

/// A constant whose bytes `fill` writes. A large one is a resource blob, which
/// MLIR neither hashes nor copies.
mlir::ElementsAttr
makeConstant(mlir::RankedTensorType type,
             llvm::function_ref<void(llvm::MutableArrayRef<char>)> fill);

/// A constant over `bytes`, which `owner` keeps alive. They are copied only if
/// they are few or misaligned.
mlir::ElementsAttr borrowConstant(mlir::RankedTensorType type,
                                  llvm::ArrayRef<char> bytes,
                                  std::shared_ptr<const void> owner);

/// The same elements in another shape, without a copy.
mlir::ElementsAttr reshapeConstant(mlir::ElementsAttr value,
                                   mlir::RankedTensorType type);

} // namespace dlc

#endif // DLC_DIALECT_CONSTANTS_H
