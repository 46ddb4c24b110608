// Checks that several network ops share. Each reports at `loc`, if there is
// one.
#ifndef DLC_LIB_DIALECT_SHAPERULES_H
#define DLC_LIB_DIALECT_SHAPERULES_H

#include "dlc/Dialect/NetworkOps.h"

namespace dlc {

using MaybeLoc = std::optional<mlir::Location>;

llvm::LogicalResult checkAxis(MaybeLoc loc, int64_t axis, mlir::Value tensor);
llvm::LogicalResult checkOneElementType(MaybeLoc loc, mlir::ValueRange values);

/// Appends a tensor of `shape` with the elements of `like`, if within limits.
llvm::LogicalResult inferAs(MaybeLoc loc, Extents shape, mlir::Value like,
                            llvm::SmallVectorImpl<mlir::Type> &types);

/// Appends the type to which `operands`, of one element type, broadcast.
llvm::LogicalResult
inferPointwiseType(MaybeLoc loc, mlir::ValueRange operands,
                   llvm::SmallVectorImpl<mlir::Type> &types);

/// `checkOneElementType`, but two 8-bit integers may differ in sign.
mlir::LogicalResult checkFactors(MaybeLoc loc, mlir::ValueRange operands);
/// Gives the last of `types` the elements in which products of `operands` are
/// summed.
mlir::LogicalResult asSums(mlir::ValueRange operands,
                           llvm::SmallVectorImpl<mlir::Type> &types);

} // namespace dlc

#endif // DLC_LIB_DIALECT_SHAPERULES_H
