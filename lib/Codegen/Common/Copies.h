// Copies of constants, made at compile time.
#ifndef DLC_CODEGEN_COMMON_COPIES_H
#define DLC_CODEGEN_COMMON_COPIES_H

#include "Common/Nest.h"

namespace dlc::kernel {

/// The constant whose bytes are what `map` reads of `source`, row-major over
/// `extents`.
mlir::ElementsAttr copyOfConstant(mlir::ElementsAttr source,
                                  const LinearMap &map,
                                  llvm::ArrayRef<int64_t> extents,
                                  mlir::RankedTensorType type);

/// Adds `value`, with the name and the place of the constant that it is made
/// from.
mlir::Value derivedConstant(mlir::OpBuilder &builder, ConstantOp source,
                            mlir::ElementsAttr value);

/// The least and the greatest of a constant's bytes.
std::pair<int, int> byteRange(ConstantOp constant, bool areUnsigned);

} // namespace dlc::kernel

#endif // DLC_CODEGEN_COMMON_COPIES_H
