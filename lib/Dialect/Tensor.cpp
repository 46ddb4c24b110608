#include "dlc/Dialect/Tensor.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using llvm::formatv;

namespace dlc {

IntList axesBetween(int64_t first, int64_t end) {
  return llvm::to_vector(llvm::seq(first, std::max(first, end)));
}

int64_t Tensor::axis(int64_t which) const { return owner->axis(which, rank()); }

Tensor Tensor::withRank(int64_t expected) const {
  if (rank() != expected)
    owner->fail(formatv("an input has shape {0} but needs rank {1}",
                        listText(shape()), expected));
  return *this;
}

Tensor Tensor::scalar(double number) const {
  return owner->scalar(number, element());
}

Tensor Tensor::scalar(Extent number) const {
  if (number.isFixed() && isFloat())
    return scalar(static_cast<double>(number.fixed()));
  return owner->integer(number).to(element());
}

Tensor Tensor::to(Type element) const {
  return owner->make<CastOp>(withElement(type(), element), value);
}

Tensor Tensor::bitcast(Type element) const {
  return owner->make<BitcastOp>(withElement(type(), element), value);
}

Tensor Tensor::reshape(Extents extents) const {
  RankedTensorType type = owner->checkedType(extents, element());
  if (surely::unequal(product(extents), size()))
    owner->fail("cannot reshape " + listText(shape()) + " to " +
                listText(extents));
  return owner->make<ReshapeOp>(type, value);
}

Tensor Tensor::regroup(int64_t first, int64_t count, Extents extents) const {
  if (first < 0 || count < 0 || first + count > rank())
    owner->fail("an input of shape " + listText(shape()) + " has too few axes");
  return reshape(joined(joined(shape().take_front(first), extents),
                        shape().drop_front(first + count)));
}

Tensor Tensor::unsqueeze(int64_t first, int64_t count) const {
  if (count < 0)
    owner->fail("an input of shape " + listText(shape()) +
                " has too many axes");
  return regroup(owner->axis(first, rank() + 1), 0, Shape(count, 1));
}

Tensor Tensor::squeeze(int64_t which) const {
  return regroup(axis(which), 1, {});
}

Tensor Tensor::flatten(int64_t first) const {
  Shape merged = shape().drop_front(owner->axis(first, rank() + 1));
  return regroup(first, std::ssize(merged), {product(merged)});
}

Tensor Tensor::along(int64_t which, int64_t rank) const {
  Shape extents(rank, 1);
  extents[owner->axis(which, rank)] = size();
  return reshape(extents);
}

Tensor Tensor::transpose(Ints permutation) const {
  return owner->infer<TransposeOp>(value, permutation);
}

Tensor Tensor::broadcast(Extents extents) const {
  return owner->make<BroadcastOp>(owner->checkedType(extents, element()),
                                  value);
}

Tensor Tensor::slice(int64_t which, Extent start, Extent count,
                     int64_t step) const {
  which = axis(which);
  Shape starts(rank(), 0);
  Shape sizes(shape());
  IntList steps(rank(), 1);
  starts[which] = start;
  sizes[which] = count;
  steps[which] = step;
  return owner->infer<SliceOp>(value, starts, sizes, Ints(steps));
}

Tensor Tensor::at(int64_t which, Extent index) const {
  if (index.highest() < 0 || surely::atLeast(index, dim(which)))
    owner->fail(formatv("index {0} is outside axis {1} of shape {2}", index,
                        which, listText(shape())));
  return slice(which, index, 1).squeeze(which);
}

Tensor Tensor::pad(int64_t which, Extent before, Extent after,
                   double fill) const {
  which = axis(which);
  Shape befores(rank(), 0);
  Shape afters(rank(), 0);
  befores[which] = before;
  afters[which] = after;
  return owner->infer<PadOp>(value, scalar(fill), befores, afters);
}

Tensor Tensor::takeAlong(int64_t which, Tensor indices) const {
  return owner->infer<GatherOp>(
      value, indices.unsqueeze(0, rank() - indices.rank()), axis(which));
}

Tensor Tensor::take(int64_t which, Tensor indices) const {
  which = axis(which);
  if (indices.rank() == 0)
    return take(which, indices.unsqueeze(0)).squeeze(which);
  int64_t added = indices.rank() - 1;
  return unsqueeze(which, added)
      .takeAlong(which + added, indices.unsqueeze(-1, rank() - 1 - which));
}

Tensor Tensor::positions(int64_t which) const {
  return owner->iota(dim(which), rank() - 1 - axis(which));
}

Tensor Tensor::reduce(Reduction kind, Ints axes, bool keepDims) const {
  IntList sorted =
      llvm::map_to_vector(axes, [&](int64_t which) { return axis(which); });
  llvm::sort(sorted);
  sorted.erase(llvm::unique(sorted), sorted.end());
  return owner->infer<ReduceOp>(kind, value, Ints(sorted), keepDims);
}

Tensor Operand::beside(const Operand &other) const {
  if (tensor)
    return tensor;
  return extent ? other.tensor.scalar(*extent) : other.tensor.scalar(number);
}

template <typename Op> static Tensor binary(Operand a, Operand b) {
  Tensor lhs = a.beside(b);
  return lhs.builder().infer<Op>(Value(lhs), Value(b.beside(a)));
}

static Tensor compare(Comparison predicate, Operand a, Operand b) {
  Tensor lhs = a.beside(b);
  return lhs.builder().infer<CompareOp>(predicate, lhs, b.beside(a));
}

template <typename Op> static Tensor unary(Tensor x) {
  return x.builder().infer<Op>(Value(x));
}

Tensor operator+(Operand a, Operand b) { return binary<AddOp>(a, b); }
Tensor operator-(Operand a, Operand b) { return binary<SubOp>(a, b); }
Tensor operator*(Operand a, Operand b) { return binary<MulOp>(a, b); }
Tensor operator/(Operand a, Operand b) { return binary<DivOp>(a, b); }
Tensor operator%(Operand a, Operand b) { return binary<RemainderOp>(a, b); }
Tensor operator&(Operand a, Operand b) { return binary<AndOp>(a, b); }
Tensor operator|(Operand a, Operand b) { return binary<OrOp>(a, b); }
Tensor operator^(Operand a, Operand b) { return binary<XorOp>(a, b); }
Tensor max(Operand a, Operand b) { return binary<MaxOp>(a, b); }
Tensor min(Operand a, Operand b) { return binary<MinOp>(a, b); }
Tensor pow(Operand a, Operand b) { return binary<PowOp>(a, b); }

Tensor operator<(Operand a, Operand b) { return compare(Comparison::Lt, a, b); }
Tensor operator<=(Operand a, Operand b) {
  return compare(Comparison::Le, a, b);
}
Tensor operator>(Operand a, Operand b) { return compare(Comparison::Gt, a, b); }
Tensor operator>=(Operand a, Operand b) {
  return compare(Comparison::Ge, a, b);
}
Tensor equal(Operand a, Operand b) { return compare(Comparison::Eq, a, b); }
Tensor unequal(Operand a, Operand b) { return compare(Comparison::Ne, a, b); }

Tensor operator-(Tensor x) { return unary<NegOp>(x); }
Tensor operator~(Tensor x) { return unary<NotOp>(x); }
Tensor abs(Tensor x) { return unary<AbsOp>(x); }
Tensor relu(Tensor x) { return unary<ReluOp>(x); }
Tensor floor(Tensor x) { return unary<FloorOp>(x); }
Tensor ceil(Tensor x) { return unary<CeilOp>(x); }
Tensor round(Tensor x) { return unary<RoundOp>(x); }
Tensor sqrt(Tensor x) { return unary<SqrtOp>(x); }
Tensor exp(Tensor x) { return unary<ExpOp>(x); }
Tensor expm1(Tensor x) { return unary<Expm1Op>(x); }
Tensor log(Tensor x) { return unary<LogOp>(x); }
Tensor log1p(Tensor x) { return unary<Log1pOp>(x); }
Tensor tanh(Tensor x) { return unary<TanhOp>(x); }
Tensor sigmoid(Tensor x) { return unary<SigmoidOp>(x); }
Tensor erf(Tensor x) { return unary<ErfOp>(x); }
Tensor sin(Tensor x) { return unary<SinOp>(x); }
Tensor cos(Tensor x) { return unary<CosOp>(x); }
Tensor atan(Tensor x) { return unary<AtanOp>(x); }

Tensor where(Tensor condition, Operand onTrue, Operand onFalse) {
  Tensor first = onTrue.beside(onFalse);
  return condition.builder().infer<SelectOp>(condition, first,
                                             onFalse.beside(onTrue));
}

Tensor fma(Tensor a, Operand b, Operand addend) {
  Tensor factor = b.beside(a);
  return a.builder().infer<FmaOp>(Value(a), Value(factor),
                                  Value(addend.beside(a)));
}

Tensor quantize(Tensor x, Tensor scale, Tensor zero) {
  return x.builder().infer<QuantizeOp>(Value(x), Value(scale), Value(zero));
}

Tensor dequantize(Tensor levels, Tensor scale, Tensor zero) {
  return levels.builder().infer<DequantizeOp>(Value(levels), Value(scale),
                                              Value(zero));
}

Tensor upright(Tensor x, bool swaps) {
  if (!swaps || x.rank() == 0)
    return x;
  x = x.unsqueeze(0, x.rank() == 1);
  IntList order = axesBetween(0, x.rank());
  std::swap(order.end()[-1], order.end()[-2]);
  return x.transpose(order);
}

Tensor concat(ArrayRef<Tensor> parts, int64_t axis) {
  return parts[0].builder().infer<ConcatOp>(
      ValueRange(llvm::to_vector_of<Value>(parts)), parts[0].axis(axis));
}

Tensor gemm(Tensor lhs, Tensor rhs, bool transposeLhs, bool transposeRhs) {
  return lhs.builder().infer<GemmOp>(lhs, rhs, transposeLhs, transposeRhs);
}

} // namespace dlc
