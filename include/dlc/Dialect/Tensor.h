// Network ops written as NumPy would write them, so that formulas read as
// formulas. An axis may count from the end.
#ifndef DLC_DIALECT_TENSOR_H
#define DLC_DIALECT_TENSOR_H

#include "dlc/Dialect/NetworkOps.h"
#include "mlir/IR/Builders.h"

namespace dlc {

class Tensor;
class TensorBuilder;
struct Operand;
using Ints = llvm::ArrayRef<int64_t>;
using IntList = llvm::SmallVector<int64_t>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// A value, and the builder that adds the ops on it. It may be null.
class Tensor {
public:
  Tensor() = default;
  Tensor(TensorBuilder &builder, mlir::Value value)
      : owner(&builder), value(value) {}
  operator mlir::Value() const { return value; }
  explicit operator bool() const { return static_cast<bool>(value); }
  TensorBuilder &builder() const { return *owner; }

  mlir::RankedTensorType type() const { return tensorType(value); }
  Shape shape() const { return shapeOf(value); }
  int64_t rank() const { return type().getRank(); }
  Extent size() const { return elementCount(value); }
  Extent dim(int64_t which) const { return shape()[axis(which)]; }
  /// `which`, counted from the start.
  int64_t axis(int64_t which) const;
  mlir::Type element() const { return type().getElementType(); }
  bool isFloat() const { return llvm::isa<mlir::FloatType>(element()); }
  bool isBool() const { return element().isInteger(1); }
  /// This tensor, which must have that many axes.
  Tensor withRank(int64_t expected) const;

  /// A scalar with the same element type.
  Tensor scalar(double number) const;
  Tensor scalar(Extent number) const;
  Tensor to(mlir::Type element) const;
  Tensor bitcast(mlir::Type element) const;

  Tensor reshape(Extents extents) const;
  /// `count` axes from `first` on, replaced by axes of these extents.
  Tensor regroup(int64_t first, int64_t count, Extents extents) const;
  /// `count` new axes of extent 1, the first of which is `first`.
  Tensor unsqueeze(int64_t first, int64_t count = 1) const;
  Tensor squeeze(int64_t which) const;
  /// The axes from `first` on, merged into one.
  Tensor flatten(int64_t first) const;
  /// Its elements along one of `rank` axes, to broadcast along the others.
  Tensor along(int64_t which, int64_t rank) const;
  Tensor transpose(Ints permutation) const;
  Tensor broadcast(Extents extents) const;
  Tensor slice(int64_t which, Extent start, Extent count,
               int64_t step = 1) const;
  /// One position of an axis, which is dropped.
  Tensor at(int64_t which, Extent index) const;
  Tensor pad(int64_t which, Extent before, Extent after, double fill) const;
  /// `dlc.gather`. `indices` may lack leading axes.
  Tensor takeAlong(int64_t which, Tensor indices) const;
  /// The axis replaced by those of `indices`, which are not negative.
  Tensor take(int64_t which, Tensor indices) const;
  /// The position along an axis, shaped to broadcast against this tensor.
  Tensor positions(int64_t which) const;
  Tensor reduce(Reduction kind, Ints axes, bool keepDims = true) const;
  Tensor sum(Ints axes) const { return reduce(Reduction::Sum, axes); }

  // As friends, these are found only where one operand is a tensor.
  friend Tensor operator+(Operand a, Operand b);
  friend Tensor operator-(Operand a, Operand b);
  friend Tensor operator*(Operand a, Operand b);
  friend Tensor operator/(Operand a, Operand b);
  friend Tensor operator%(Operand a, Operand b);
  friend Tensor operator&(Operand a, Operand b);
  friend Tensor operator|(Operand a, Operand b);
  friend Tensor operator^(Operand a, Operand b);
  friend Tensor operator<(Operand a, Operand b);
  friend Tensor operator<=(Operand a, Operand b);
  friend Tensor operator>(Operand a, Operand b);
  friend Tensor operator>=(Operand a, Operand b);
  friend Tensor equal(Operand a, Operand b);
  friend Tensor unequal(Operand a, Operand b);
  friend Tensor max(Operand a, Operand b);
  friend Tensor min(Operand a, Operand b);
  friend Tensor pow(Operand a, Operand b);

private:
  TensorBuilder *owner = nullptr;
  mlir::Value value;
};

/// A tensor, or a number that takes the element type of the other operand.
struct Operand {
  Operand(Tensor tensor) : tensor(tensor) {}
  Operand(double number) : number(number) {}
  Operand(Extent extent) : extent(extent) {}
  Tensor beside(const Operand &other) const;

  Tensor tensor;
  std::optional<Extent> extent;
  double number = 0;
};

/// Adds the ops of tensors, which must not outlive it:
///   TensorBuilder builder(op->getLoc(), op);
///   Value y = builder.tensor(x) * 2.0 + builder.tensor(bias).along(1, 4);
/// An op that changes nothing, such as a reshape to the same shape, is left
/// out.
class TensorBuilder : public mlir::ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;
  TensorBuilder(const TensorBuilder &) = delete;
  virtual ~TensorBuilder() = default;

  Tensor tensor(mlir::Value value) { return {*this, value}; }

  /// Adds an op with a result of this type.
  template <typename Op, typename... Args>
  Tensor make(mlir::Type type, Args &&...args) {
    return build(Op::getOperationName(), [&](mlir::OperationState &state) {
      Op::build(*this, state, type, std::forward<Args>(args)...);
    });
  }
  /// Adds an op that infers its type.
  template <typename Op, typename... Args> Tensor infer(Args &&...args) {
    return make<Op>(getNoneType(), std::forward<Args>(args)...);
  }

  Tensor constant(mlir::ElementsAttr value);
  /// `value` rounded to `element`, or saturated if that is an integer.
  Tensor scalar(double value, mlir::Type element);
  Tensor floats(llvm::ArrayRef<double> values, mlir::Type element);
  /// As i64. They are constants where they are fixed.
  Tensor integer(Extent value);
  Tensor integers(Extents values);
  /// 0 to `count - 1` along the first of `trailingAxes + 1` axes.
  Tensor iota(Extent count, int64_t trailingAxes = 0);

  /// A type whose shape is within the limits.
  mlir::RankedTensorType checkedType(Extents shape, mlir::Type element) const;
  /// `which` of `rank` axes, counted from the start.
  int64_t axis(int64_t which, int64_t rank) const;

  /// Called for what does not fit. In a pass that is a fault of ours, which
  /// ends the program.
  [[noreturn]] virtual void fail(const llvm::Twine &reason) const;

protected:
  /// Takes a new op, whose type is `none` if it is to be inferred.
  virtual mlir::Value complete(mlir::Operation *op);
  static mlir::LogicalResult inferType(mlir::Operation *op);
  /// The result of `op`, or an equal value, in which case `op` is erased.
  static mlir::Value resultOrSame(mlir::Operation *op);

private:
  Tensor build(llvm::StringRef name,
               llvm::function_ref<void(mlir::OperationState &)> fill);
};

/// The axes from `first` up to `end`.
IntList axesBetween(int64_t first, int64_t end);

Tensor where(Tensor condition, Operand onTrue, Operand onFalse);
/// `a * b + addend`, rounded once.
Tensor fma(Tensor a, Operand b, Operand addend);

Tensor operator-(Tensor x);
Tensor operator~(Tensor x);
Tensor abs(Tensor x);
Tensor relu(Tensor x);
Tensor floor(Tensor x);
Tensor ceil(Tensor x);
Tensor round(Tensor x);
Tensor sqrt(Tensor x);
Tensor exp(Tensor x);
Tensor expm1(Tensor x);
Tensor log(Tensor x);
Tensor log1p(Tensor x);
Tensor tanh(Tensor x);
Tensor sigmoid(Tensor x);
Tensor erf(Tensor x);
Tensor sin(Tensor x);
Tensor cos(Tensor x);
Tensor atan(Tensor x);

Tensor quantize(Tensor x, Tensor scale, Tensor zero);
Tensor dequantize(Tensor levels, Tensor scale, Tensor zero);

/// With `swaps`, `x` with its last two axes swapped. A scalar stays as it is.
Tensor upright(Tensor x, bool swaps);
/// There is at least one part.
Tensor concat(llvm::ArrayRef<Tensor> parts, int64_t axis);
Tensor gemm(Tensor lhs, Tensor rhs, bool transposeLhs = false,
            bool transposeRhs = false);

} // namespace dlc

#endif // DLC_DIALECT_TENSOR_H
