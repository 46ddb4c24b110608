// A NumPy-like notation for the ops that an import rule adds. An axis may count
// from the end, and whatever does not fit is refused.
#ifndef DLC_LIB_IMPORT_TENSOR_H
#define DLC_LIB_IMPORT_TENSOR_H

#include "Refusal.h"
#include "dlc/Dialect/NetworkOps.h"

namespace dlc::importer {

class Graph;
using Shape = llvm::SmallVector<int64_t>;
using Ints = llvm::ArrayRef<int64_t>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Null for an optional input that is absent.
class Tensor {
public:
  Tensor() = default;
  Tensor(Graph &graph, mlir::Value value) : owner(&graph), value(value) {}
  operator mlir::Value() const { return value; }
  explicit operator bool() const { return static_cast<bool>(value); }
  Graph &graph() const { return *owner; }

  Ints shape() const { return tensorType(value).getShape(); }
  int64_t rank() const { return std::ssize(shape()); }
  int64_t size() const { return tensorType(value).getNumElements(); }
  int64_t dim(int64_t which) const { return shape()[axis(which)]; }
  /// `which`, counted from the start.
  int64_t axis(int64_t which) const;
  mlir::Type element() const { return tensorType(value).getElementType(); }
  bool isFloat() const { return llvm::isa<mlir::FloatType>(element()); }
  bool isBool() const { return element().isInteger(1); }
  /// This tensor, if it has that many axes.
  Tensor withRank(int64_t expected) const;
  Tensor withShape(Ints expected) const;

  /// A constant with the same element type.
  Tensor scalar(double number) const;
  Tensor to(mlir::Type type) const;
  Tensor bitcast(mlir::Type type) const;
  /// A 16-bit float as f32, and any other tensor as it is.
  Tensor widened() const;
  /// `to`, except that `widened` undoes it for f32 values. So a 16-bit result
  /// neither overflows nor loses bits on its way to the next node.
  Tensor narrowed(mlir::Type type) const;
  /// The same tensor, with its values rounded for good.
  Tensor settled() const;

  Tensor reshape(Ints extents) const;
  /// `count` axes from `first` on, replaced by axes of these extents.
  Tensor regroup(int64_t first, int64_t count, Ints extents) const;
  /// `count` new axes of extent 1, the first of which is `first`.
  Tensor unsqueeze(int64_t first, int64_t count = 1) const;
  Tensor squeeze(int64_t which) const;
  /// The axes from `first` on, merged into one.
  Tensor flatten(int64_t first) const;
  /// Its elements along one of `rank` axes, to broadcast along the others.
  Tensor along(int64_t which, int64_t rank) const;
  Tensor transpose(Ints permutation) const;
  Tensor broadcast(Ints extents) const;
  Tensor slice(int64_t which, int64_t start, int64_t count,
               int64_t step = 1) const;
  /// One position of an axis, which is dropped.
  Tensor at(int64_t which, int64_t index) const;
  Tensor pad(int64_t which, int64_t before, int64_t after, double fill) const;
  /// `dlc.gather`. `indices` may lack leading axes.
  Tensor takeAlong(int64_t which, Tensor indices) const;
  /// The axis replaced by those of `indices`, which are not negative.
  Tensor take(int64_t which, Tensor indices) const;
  /// The position along an axis, shaped to broadcast against this tensor.
  Tensor positions(int64_t which) const;
  Tensor reduce(Reduction kind, Ints axes, bool keepDims = true) const;

private:
  Graph *owner = nullptr;
  mlir::Value value;
};

/// `which` of `rank` axes, counted from the start.
int64_t normalizeAxis(int64_t which, int64_t rank);
/// The same for each of `axes`, which must differ.
Shape distinctAxes(Ints axes, int64_t rank);
/// The axes from `first` up to `end`.
Shape axesBetween(int64_t first, int64_t end);
/// The number of elements in a shape.
int64_t product(Ints extents);

/// A tensor, or a number that takes the element type of the other operand.
struct Operand {
  Operand(Tensor tensor) : tensor(tensor) {}
  Operand(double number) : number(number) {}
  Tensor beside(const Operand &other) const {
    return tensor ? tensor : other.tensor.scalar(number);
  }
  Tensor tensor;
  double number = 0;
};

Tensor operator+(Operand a, Operand b);
Tensor operator-(Operand a, Operand b);
Tensor operator*(Operand a, Operand b);
Tensor operator/(Operand a, Operand b);
Tensor operator%(Operand a, Operand b);
Tensor operator&(Operand a, Operand b);
Tensor operator|(Operand a, Operand b);
Tensor operator^(Operand a, Operand b);
Tensor operator<(Operand a, Operand b);
Tensor operator<=(Operand a, Operand b);
Tensor operator>(Operand a, Operand b);
Tensor operator>=(Operand a, Operand b);
Tensor equal(Operand a, Operand b);
Tensor unequal(Operand a, Operand b);
Tensor max(Operand a, Operand b);
Tensor min(Operand a, Operand b);
Tensor pow(Operand a, Operand b);
Tensor where(Tensor condition, Operand onTrue, Operand onFalse);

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

Tensor concat(llvm::ArrayRef<Tensor> parts, int64_t axis);
Tensor gemm(Tensor lhs, Tensor rhs, bool transposeLhs = false,
            bool transposeRhs = false);
/// Indices as i64, with the negative ones counted back from `extent`.
Tensor fromEnd(Tensor indices, int64_t extent);

} // namespace dlc::importer

#endif // DLC_LIB_IMPORT_TENSOR_H
