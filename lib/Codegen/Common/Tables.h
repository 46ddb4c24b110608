// Lets a constant that is both looked up and multiplied, like a tied embedding,
// be stored once: in the form that the product wants.
#ifndef DLC_CODEGEN_COMMON_TABLES_H
#define DLC_CODEGEN_COMMON_TABLES_H

#include "Common/Nest.h"

namespace dlc::kernel {

/// Builds the reads that find a table's element in another constant.
class LookUp {
public:
  LookUp(ReadOp original, mlir::Value table)
      : builder(original.getLoc(), original), indices(original.getIndices()),
        table(table) {}

  mlir::Value read(mlir::ValueRange at);
  mlir::Value number(int64_t value);
  mlir::Value quotient(mlir::Value index, int64_t divisor);
  mlir::Value remainder(mlir::Value index, int64_t divisor);

  mlir::ImplicitLocOpBuilder builder;
  /// Of the element that is wanted. They may be out of bounds.
  llvm::SmallVector<mlir::Value> indices;

private:
  mlir::Value table;
};

/// If only lookups still read `constant`, gives them `derived` in its place.
/// Erases `constant` once nothing reads it.
void retire(ConstantOp constant, mlir::Value derived,
            llvm::function_ref<mlir::Value(LookUp &)> findElement);

} // namespace dlc::kernel

#endif // DLC_CODEGEN_COMMON_TABLES_H
