// Which tensors share a buffer, and where in it each one lies.
#ifndef DLC_CODEGEN_COMMON_PLACEMENT_H
#define DLC_CODEGEN_COMMON_PLACEMENT_H

#include "Common/Nest.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace dlc::kernel {

struct Place {
  /// The tensor that owns the buffer. It is row-major unless it is computed.
  mlir::Value owner;
  int64_t byteOffset = 0;
  Extents strides;
  /// How far the tensor moves with each slice.
  int64_t stepBytes = 0;
};

/// Whether the graph computes `tensor` into memory that a plan must provide.
bool isComputed(mlir::Value tensor);

class Placement {
public:
  /// Adds to `function` the copies without which a tensor would have to be in
  /// two places, such as an input that is also an output.
  explicit Placement(mlir::func::FuncOp function);

  const Place &of(mlir::Value tensor) const { return places.at(tensor); }
  /// The number of the output whose buffer `owner` fills, if any.
  std::optional<unsigned> outputOf(mlir::Value owner) const;

private:
  void claim(mlir::OpOperand &use, llvm::ArrayRef<int64_t> layout);
  void claimOperands(mlir::Operation *op);
  void placeParts(ConcatOp concat);
  void followInput(mlir::Operation *view);
  void reuseDyingInput(NestOp op);

  llvm::DenseMap<mlir::Value, Place> places;
  llvm::DenseMap<mlir::Value, unsigned> outputs;
  /// Tensors that are computed straight into a buffer that their user names.
  llvm::DenseSet<mlir::Value> claimed;
  /// By owner: the last op that reads the buffer.
  llvm::DenseMap<mlir::Value, mlir::Operation *> lastReader;
};

} // namespace dlc::kernel

#endif // DLC_CODEGEN_COMMON_PLACEMENT_H
