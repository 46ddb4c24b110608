// The factors of a contraction, in the term region of its nest.
#ifndef DLC_CODEGEN_COMMON_FACTORS_H
#define DLC_CODEGEN_COMMON_FACTORS_H

#include "Common/Nest.h"

namespace dlc::kernel {

/// Null unless the term has one.
InnerSumOp innerSumOf(NestOp op);

/// The op whose operands are multiplied, pair by pair, at each step of the
/// innermost loop: the inner sum, or else the term's end.
mlir::Operation *productsOf(NestOp op);

/// What `values` are computed from, short of an inner sum.
struct TermSlice {
  explicit TermSlice(mlir::ValueRange values);

  /// In their order in the region.
  llvm::SmallVector<mlir::Operation *> ops;
  /// Positions among the nest's terms.
  llvm::SmallVector<unsigned> terms;
};

/// How many products a step of the innermost loop adds.
int64_t productsInStep(NestOp op);

/// The instructions that a step takes for one result. The rows of a tile share
/// the decoding of a factor, so that does not count.
int64_t opsInStep(NestOp op);

/// An integer, or a vector of them, in the wider `type`.
mlir::Value extend(mlir::OpBuilder &builder, mlir::Value value, mlir::Type type,
                   bool isUnsigned);

/// `function` of the bytes of `word`, as a word again.
mlir::Value onBytes(mlir::OpBuilder &builder, mlir::Value word,
                    llvm::function_ref<mlir::Value(mlir::Value)> function);

} // namespace dlc::kernel

#endif // DLC_CODEGEN_COMMON_FACTORS_H
