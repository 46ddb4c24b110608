// Reductions, running sums and the positions of extremes.
#include "Rules.h"
#include "dlc/Dialect/SortOps.h"

using namespace mlir;

namespace dlc::importer {

static Tensor sum(Tensor x, Ints axes) {
  return x.reduce(Reduction::Sum, axes);
}

static Tensor prod(Tensor x, Ints axes) {
  return x.reduce(Reduction::Prod, axes);
}

template <Reduction Kind> static Tensor extreme(Tensor x, Ints axes) {
  if (!x.isBool())
    return x.reduce(Kind, axes);
  Type byte = graphOf(x).getIntegerType(8, /*isSigned=*/false);
  return x.to(byte).reduce(Kind, axes).to(x.element());
}

/// Exact, and rounded toward zero. Quotients and remainders are summed apart,
/// since the sum of the elements may fit no type.
static Tensor integerMean(Tensor x, Ints axes) {
  Tensor wide = x.element().isInteger(64) ? x : x.to(x.builder().getI64Type());
  Extent count = termCount(x, axes);
  Tensor rests = sum(wide % count, axes);
  Tensor whole = sum(wide / count, axes) + rests / count;
  Tensor rest = rests % count;
  return where((whole > 0) & (rest < 0), whole - 1,
               where((whole < 0) & (rest > 0), whole + 1, whole))
      .to(x.element());
}

static Tensor mean(Tensor x, Ints axes) {
  return x.isFloat() ? x.reduce(Reduction::Mean, axes) : integerMean(x, axes);
}

/// Integers go through f64 and are then rounded toward zero.
template <Tensor (*Function)(Tensor, Ints)>
static Tensor asFloats(Tensor x, Ints axes) {
  Type type = x.isFloat() ? x.element() : graphOf(x).getF64Type();
  return Function(x.to(type), axes).to(x.element());
}

static Tensor l1(Tensor x, Ints axes) { return sum(abs(x), axes); }
static Tensor sumSquare(Tensor x, Ints axes) { return sum(x * x, axes); }
static Tensor l2(Tensor x, Ints axes) { return sqrt(sumSquare(x, axes)); }
static Tensor logSum(Tensor x, Ints axes) { return log(sum(x, axes)); }

static Tensor logSumExp(Tensor x, Ints axes) {
  Tensor largest = x.reduce(Reduction::Max, axes);
  Tensor shift = where(abs(largest) < kInfinity, largest, 0);
  return logSum(exp(x - shift), axes) + shift;
}

static Tensor dropAxes(Tensor x, Ints axes) {
  Shape shape;
  for (int64_t axis : axesBetween(0, x.rank()))
    if (!llvm::is_contained(axes, axis) &&
        !llvm::is_contained(axes, axis - x.rank()))
      shape.push_back(x.dim(axis));
  return x.reshape(shape);
}

template <Tensor (*Function)(Tensor, Ints)>
static Tensor reduceRule(Node &node) {
  Tensor x = node.input(0);
  IntList axes = node.integersOrInput("axes", 1);
  if (!node.flag("noop_with_empty_axes") && axes.empty())
    axes = axesBetween(0, x.rank());
  Tensor result = Function(x, axes);
  return node.flag("keepdims", true) ? result : dropAxes(result, axes);
}

template <Tensor (*Function)(Tensor, Ints)>
static Tensor globalPoolRule(Node &node) {
  Tensor x = node.input(0);
  return Function(x, axesBetween(2, x.rank()));
}

static Tensor importGlobalLpPool(Node &node) {
  Tensor x = node.input(0);
  auto p = static_cast<double>(node.count("p", 2));
  return pow(sum(pow(abs(x), p), axesBetween(2, x.rank())), 1 / p);
}

/// As in NumPy, a NaN counts as the extreme.
static Tensor positionOfExtreme(Tensor x, int64_t axis, Reduction kind,
                                bool last) {
  graphOf(x).require(x.dim(axis), 1, "axis " + Twine(axis) + " is empty");
  Tensor found = equal(x, x.reduce(kind, {axis})) | unequal(x, x);
  return where(found, x.positions(axis), last ? -kInfinity : kInfinity)
      .reduce(last ? Reduction::Max : Reduction::Min, {axis});
}

template <Reduction Kind> static Tensor importArgExtreme(Node &node) {
  int64_t axis = node.integer("axis", 0);
  Tensor position = positionOfExtreme(node.input(0), axis, Kind,
                                      node.flag("select_last_index"));
  return node.flag("keepdims", true) ? position : position.squeeze(axis);
}

static Tensor importHardmax(Node &node) {
  Tensor x = node.input(0);
  int64_t axis = x.axis(node.integer("axis", node.opset() < 13 ? 1 : -1));
  Tensor rows = node.opset() < 13 ? x.flatten(axis) : x;
  return equal(rows.positions(axis),
               positionOfExtreme(rows, axis, Reduction::Max, /*last=*/false))
      .to(x.element())
      .reshape(x.shape());
}

template <Combiner Kind> static Tensor prefixRule(Node &node) {
  Tensor x = node.input(0);
  int64_t axis = x.axis(node.knownInteger(1));
  bool reverse = node.flag("reverse");
  int64_t shift = reverse ? -1 : 1;
  if (node.flag("exclusive"))
    x = x.pad(axis, shift, -shift, Kind == Combiner::Mul ? 1 : 0);
  return node.graph().make<PrefixOp>(x.type(), Kind, x, axis, reverse);
}

Rules reductionRules() {
  return {
      {"ArgMax", importArgExtreme<Reduction::Max>},
      {"ArgMin", importArgExtreme<Reduction::Min>},
      {"CumProd", prefixRule<Combiner::Mul>, {1}},
      {"CumSum", prefixRule<Combiner::Add>, {1}},
      {"GlobalAveragePool", globalPoolRule<mean>},
      {"GlobalLpPool", importGlobalLpPool},
      {"GlobalMaxPool", globalPoolRule<extreme<Reduction::Max>>},
      {"Hardmax", importHardmax},
      {"ReduceL1", reduceRule<l1>, {1}},
      {"ReduceL2", reduceRule<asFloats<l2>>, {1}},
      {"ReduceLogSum", reduceRule<asFloats<logSum>>, {1}},
      {"ReduceLogSumExp", reduceRule<asFloats<logSumExp>>, {1}},
      {"ReduceMax", reduceRule<extreme<Reduction::Max>>, {1}},
      {"ReduceMean", reduceRule<mean>, {1}},
      {"ReduceMin", reduceRule<extreme<Reduction::Min>>, {1}},
      {"ReduceProd", reduceRule<prod>, {1}},
      {"ReduceSum", reduceRule<sum>, {1}},
      {"ReduceSumSquare", reduceRule<sumSquare>, {1}},
  };
}

} // namespace dlc::importer
