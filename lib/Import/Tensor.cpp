#include "Tensor.h"

#include "Elements.h"
#include "Graph.h"

using namespace mlir;

namespace dlc::importer {

int64_t normalizeAxis(int64_t which, int64_t rank) {
  if (which < -rank || which >= rank)
    refuse("there is no axis {0} in a tensor of rank {1}", which, rank);
  return which < 0 ? which + rank : which;
}

Shape distinctAxes(Ints axes, int64_t rank) {
  Shape distinct;
  for (int64_t which : axes) {
    int64_t axis = normalizeAxis(which, std::min(rank, kMaxRank));
    if (llvm::is_contained(distinct, axis))
      refuse("axis {0} is listed twice", axis);
    distinct.push_back(axis);
  }
  return distinct;
}

Shape axesBetween(int64_t first, int64_t end) {
  return llvm::to_vector(llvm::seq(first, std::max(first, end)));
}

int64_t product(Ints extents) {
  if (!isWithinLimits(extents, 2 * kMaxRank))
    refuse("the extents {0} are negative or span more than 2^40 elements",
           listText(extents));
  return llvm::product_of(extents);
}

int64_t Tensor::axis(int64_t which) const {
  return normalizeAxis(which, rank());
}

Tensor Tensor::withRank(int64_t expected) const {
  if (rank() != expected)
    refuse("an input has shape {0} but needs rank {1}", listText(shape()),
           expected);
  return *this;
}

Tensor Tensor::withShape(Ints expected) const {
  if (shape() != expected)
    refuse("an input has shape {0} but needs {1}", listText(shape()),
           listText(expected));
  return *this;
}

Tensor Tensor::scalar(double number) const {
  return owner->scalar(number, element());
}

Tensor Tensor::to(Type type) const {
  return owner->create<CastOp>(checkedType(shape(), type), value);
}

Tensor Tensor::bitcast(Type type) const {
  return owner->create<BitcastOp>(checkedType(shape(), type), value);
}

static bool isNarrow(Type type) { return type.isF16() || type.isBF16(); }

Tensor Tensor::widened() const {
  if (Tensor wide = owner->unrounded(value))
    return wide;
  return isNarrow(element()) ? to(owner->types().getF32Type()) : *this;
}

Tensor Tensor::narrowed(Type type) const {
  Tensor narrow = to(type);
  if (isNarrow(type) && element().isF32())
    owner->setUnrounded(narrow, *this);
  return narrow;
}

Tensor Tensor::settled() const {
  return owner->unrounded(value) ? to(owner->types().getF32Type()).to(element())
                                 : *this;
}

Tensor Tensor::reshape(Ints extents) const {
  RankedTensorType type = checkedType(extents, element());
  if (type.getNumElements() != size())
    refuse("cannot reshape {0} to {1}", listText(shape()), listText(extents));
  return owner->create<ReshapeOp>(type, value);
}

Tensor Tensor::regroup(int64_t first, int64_t count, Ints extents) const {
  if (first < 0 || count < 0 || first + count > rank())
    refuse("an input of shape {0} has too few axes", listText(shape()));
  Shape regrouped(shape().take_front(first));
  llvm::append_range(regrouped, extents);
  llvm::append_range(regrouped, shape().drop_front(first + count));
  return reshape(regrouped);
}

Tensor Tensor::unsqueeze(int64_t first, int64_t count) const {
  if (count < 0)
    refuse("an input of shape {0} has too many axes", listText(shape()));
  return regroup(normalizeAxis(first, rank() + 1), 0, Shape(count, 1));
}

Tensor Tensor::squeeze(int64_t which) const {
  return regroup(axis(which), 1, {});
}

Tensor Tensor::flatten(int64_t first) const {
  Ints merged = shape().drop_front(normalizeAxis(first, rank() + 1));
  return regroup(first, std::ssize(merged), {product(merged)});
}

Tensor Tensor::along(int64_t which, int64_t rank) const {
  Shape extents(rank, 1);
  extents[normalizeAxis(which, rank)] = size();
  return reshape(extents);
}

Tensor Tensor::transpose(Ints permutation) const {
  return owner->infer<TransposeOp>(value, permutation);
}

Tensor Tensor::broadcast(Ints extents) const {
  return owner->create<BroadcastOp>(checkedType(extents, element()), value);
}

Tensor Tensor::slice(int64_t which, int64_t start, int64_t count,
                     int64_t step) const {
  which = axis(which);
  Shape starts(rank(), 0);
  Shape sizes(shape());
  Shape steps(rank(), 1);
  starts[which] = start;
  sizes[which] = count;
  steps[which] = step;
  return owner->infer<SliceOp>(value, Ints(starts), Ints(sizes), Ints(steps));
}

Tensor Tensor::at(int64_t which, int64_t index) const {
  if (index < 0 || index >= dim(which))
    refuse("index {0} is outside axis {1} of shape {2}", index, which,
           listText(shape()));
  return slice(which, index, 1).squeeze(which);
}

Tensor Tensor::pad(int64_t which, int64_t before, int64_t after,
                   double fill) const {
  which = axis(which);
  Shape befores(rank(), 0);
  Shape afters(rank(), 0);
  befores[which] = before;
  afters[which] = after;
  return owner->infer<PadOp>(value, scalar(fill), Ints(befores), Ints(afters));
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
  Shape sorted =
      llvm::map_to_vector(axes, [&](int64_t which) { return axis(which); });
  llvm::sort(sorted);
  sorted.erase(llvm::unique(sorted), sorted.end());
  return owner->infer<ReduceOp>(kind, value, Ints(sorted), keepDims);
}

template <typename Op> static Tensor binary(Operand a, Operand b) {
  Tensor lhs = a.beside(b);
  return lhs.graph().infer<Op>(Value(lhs), Value(b.beside(a)));
}

static Tensor compare(Comparison predicate, Operand a, Operand b) {
  Tensor lhs = a.beside(b);
  return lhs.graph().infer<CompareOp>(predicate, lhs, b.beside(a));
}

template <typename Op> static Tensor unary(Tensor x) {
  return x.graph().infer<Op>(Value(x));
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
  return condition.graph().infer<SelectOp>(condition, first,
                                           onFalse.beside(onTrue));
}

Tensor concat(ArrayRef<Tensor> parts, int64_t axis) {
  if (parts.empty())
    refuse("there is nothing to join");
  return parts[0].graph().infer<ConcatOp>(
      ValueRange(llvm::to_vector_of<Value>(parts)), parts[0].axis(axis));
}

Tensor gemm(Tensor lhs, Tensor rhs, bool transposeLhs, bool transposeRhs) {
  return lhs.graph().infer<GemmOp>(lhs, rhs, transposeLhs, transposeRhs);
}

Tensor fromEnd(Tensor indices, int64_t extent) {
  if (indices.isFloat())
    refuse("indices are integers, not {0}", indices.element());
  Graph &graph = indices.graph();
  indices = indices.to(graph.types().getI64Type());
  return where(indices < 0, indices + graph.integer(extent), indices);
}

} // namespace dlc::importer
