// Which tensors share a buffer, and where in it each one lies.
#ifndef DLC_CODEGEN_COMMON_PLACEMENT_H
#define DLC_CODEGEN_COMMON_PLACEMENT_H

#include "Common/Nest.h"
#include "dlc/Dialect/Capacities.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace dlc::kernel {

struct Place {
  /// The tensor that owns the buffer. It is row-major unless it is computed.
  mlir::Value owner;
  /// In a loop, it moves with the start of the slice or with the index.
  Extent byteOffset;
  Shape strides;
};

/// Whether the graph computes `tensor` into memory that a plan must provide.
bool isComputed(mlir::Value tensor);

/// The ops of `function` as they run. A loop or a switch follows what it holds.
llvm::SmallVector<mlir::Operation *> opsInOrder(mlir::func::FuncOp function);

/// Tensors share a buffer in four ways:
/// - a reshape or a slice lies where its input does;
/// - an output, a part of a concatenation, the base of a scatter, what a
///   loop starts from and what a region yields are computed where their user
///   wants them. That user *claims* the tensor. Only one can, so a second one
///   gets a copy;
/// - a nest, or a loop of slices, overwrites an input that dies in it;
/// - the owners that are left get bytes of the workspace, by their lifetimes.
///
/// So in `return concat(relu(a), b)` both parts lie in the caller's output, and
/// the relu cannot overwrite `a`, since it is claimed.
///
/// What a `dlc.loop` carries has a buffer of two halves. Iteration `i` reads
/// half `i mod 2` and writes the other, so nothing is copied between them.
class Placement {
public:
  /// Adds to `function` the copies without which a tensor would have to be in
  /// two places, such as an input that is also an output.
  explicit Placement(mlir::func::FuncOp function);

  const Place &of(mlir::Value tensor) const { return places.at(tensor); }
  /// The number of the output whose buffer `owner` fills, if any.
  std::optional<unsigned> outputOf(mlir::Value owner) const;

  /// What the buffer of `owner` needs, whatever is measured.
  Extent bytesOf(mlir::Value owner);

  Capacities capacities;

private:
  mlir::Operation *firstWriter(mlir::Value tensor);
  bool isPlacedInTime(mlir::Value tensor, mlir::TypeRange wholes);
  bool isFree(mlir::OpOperand &use, mlir::Value tensor);
  Extent halfBytes(mlir::OpResult carried);
  void placeCarried(LoopOp loop);
  void claim(mlir::OpOperand &use, llvm::ArrayRef<int64_t> layout);
  void claimOperands(mlir::Operation *op);
  void placeParts(ConcatOp concat);
  void placeYielded(YieldOp yield);
  void followInput(mlir::Operation *view);
  bool readsWhatItWrites(NestOp op, mlir::Value owner) const;
  bool diesIn(mlir::Operation *op, mlir::Value tensor) const;
  bool overwritesInTime(mlir::OpResult result, mlir::Value input) const;
  void reuseDyingInput(NestOp op);
  void reuseDyingInput(ForSlicesOp loop);

  llvm::DenseMap<mlir::Value, Place> places;
  llvm::DenseMap<mlir::Value, unsigned> outputs;
  /// Tensors that are computed straight into a buffer that their user names.
  llvm::DenseSet<mlir::Value> claimed;
  /// The op that gives a dimension its size within a block.
  llvm::DenseMap<std::pair<mlir::Block *, DimAttr>, mlir::Operation *> givers;
  llvm::DenseMap<mlir::Value, mlir::Operation *> firstWriters;
  /// By owner: the last op that reads the buffer.
  llvm::DenseMap<mlir::Value, mlir::Operation *> lastReader;
};

} // namespace dlc::kernel

#endif // DLC_CODEGEN_COMMON_PLACEMENT_H
