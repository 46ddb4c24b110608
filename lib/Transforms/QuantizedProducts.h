// Float products of dequantized factors, as products of integers.
#ifndef DLC_LIB_TRANSFORMS_QUANTIZEDPRODUCTS_H
#define DLC_LIB_TRANSFORMS_QUANTIZEDPRODUCTS_H

#include "dlc/Transforms/IntegerProducts.h"

namespace dlc {

/// Each rewrite gives what replaces the op, or null.
class QuantizedProducts {
public:
  Tensor rewrite(TensorBuilder &builder, ConvOp conv);
  Tensor rewrite(TensorBuilder &builder, GemmOp gemm);
  /// A bias.
  Tensor rewrite(TensorBuilder &builder, AddOp add);

private:
  Tensor scaled(Tensor sums, Tensor scale);

  /// The products that were made here, and have room for a bias.
  llvm::DenseSet<mlir::Value> unbiased;
};

} // namespace dlc

#endif // DLC_LIB_TRANSFORMS_QUANTIZEDPRODUCTS_H
