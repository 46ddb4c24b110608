// Network ops written as C++ expressions, so that formulas read as formulas.
#ifndef DLC_LIB_TRANSFORMS_TRAINING_TENSOR_H
#define DLC_LIB_TRANSFORMS_TRAINING_TENSOR_H

#include "../Lowering.h"

namespace dlc {

/// A tensor, and where ops on it go. Operators broadcast, and a C++ number
/// takes the element type of the other operand.
struct Tensor {
  Emitter *builder = nullptr;
  mlir::Value value;

  Tensor with(mlir::Value other) const { return {builder, other}; }
  Tensor with(Tensor other) const { return other; }
  Tensor with(double number) const {
    return with(
        splat(*builder, type().clone(llvm::ArrayRef<int64_t>()), number));
  }

  mlir::RankedTensorType type() const { return tensorType(value); }
  llvm::ArrayRef<int64_t> shape() const { return type().getShape(); }
  int64_t rank() const { return type().getRank(); }

  /// Emits `Op` on this tensor and `others`.
  template <typename Op, typename... Others>
  Tensor apply(const Others &...others) const {
    return with(Op::create(*builder, value, with(others).value...).getResult());
  }

  template <typename Other> Tensor is(Comparison relation, Other other) const {
    return with(
        CompareOp::create(*builder, relation, value, with(other).value));
  }
  /// This tensor where `condition` holds, and elsewhere `other`.
  template <typename Other> Tensor where(Tensor condition, Other other) const {
    return with(
        SelectOp::create(*builder, condition.value, value, with(other).value));
  }

  Tensor reshaped(llvm::ArrayRef<int64_t> to) const {
    return with(reshape(*builder, value, to));
  }
  Tensor broadcast(llvm::ArrayRef<int64_t> to) const {
    return to == shape()
               ? *this
               : with(BroadcastOp::create(*builder, type().clone(to), value));
  }
  Tensor cast(mlir::Type element) const {
    return with(builder->createOrFold<CastOp>(type().clone(element), value));
  }
  /// The reduced axes stay, with extent 1.
  Tensor reduce(Reduction kind, llvm::ArrayRef<int64_t> axes) const {
    if (axes.empty())
      return *this;
    return with(
        ReduceOp::create(*builder, kind, value, axes, /*keep_dims=*/true));
  }
  Tensor sum(llvm::ArrayRef<int64_t> axes) const {
    return reduce(Reduction::Sum, axes);
  }
  /// The sum over all axes from `first` on.
  Tensor sumFrom(int64_t first) const {
    return sum(llvm::to_vector(llvm::seq(first, rank())));
  }
  /// A vector, shaped to broadcast along axis 1 of a tensor of rank `rank`.
  Tensor alongChannels(int64_t rank) const {
    llvm::SmallVector<int64_t> to(rank - 1, 1);
    to.front() = type().getNumElements();
    return reshaped(to);
  }

  Tensor operator-() const { return apply<NegOp>(); }
  Tensor operator+(auto other) const { return apply<AddOp>(other); }
  Tensor operator-(auto other) const { return apply<SubOp>(other); }
  Tensor operator*(auto other) const { return apply<MulOp>(other); }
  Tensor operator/(auto other) const { return apply<DivOp>(other); }
  friend Tensor operator-(double number, Tensor tensor) {
    return tensor.with(number) - tensor;
  }
  friend Tensor operator/(double number, Tensor tensor) {
    return tensor.with(number) / tensor;
  }
};

} // namespace dlc

#endif // DLC_LIB_TRANSFORMS_TRAINING_TENSOR_H
