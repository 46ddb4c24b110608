// Ops whose result depends on no element of a fed tensor.
#include "Rules.h"

using namespace mlir;

namespace dlc::importer {

static Tensor importConstant(Node &node) {
  Graph &graph = node.graph();
  Type f32 = graph.types().getF32Type();
  if (node.has("value"))
    return node.tensor("value");
  if (node.has("value_int"))
    return graph.integer(node.integer("value_int"));
  if (node.has("value_ints"))
    return graph.integers(node.integers("value_ints"));
  if (node.has("value_float"))
    return graph.scalar(node.number("value_float", 0), f32);
  if (node.has("value_floats"))
    return graph.floats(node.numbers("value_floats"), f32);
  refuse("only dense numeric constants are supported");
}

static Tensor importConstantOfShape(Node &node) {
  Graph &graph = node.graph();
  Tensor value = node.has("value")
                     ? node.tensor("value").reshape({})
                     : graph.scalar(0, graph.types().getF32Type());
  return value.broadcast(node.knownIntegers(0));
}

static Tensor importShape(Node &node) {
  Tensor x = node.stored(0);
  auto bound = [&](StringRef name, int64_t fallback) {
    int64_t axis = node.integer(name, fallback);
    return std::clamp<int64_t>(axis < 0 ? axis + x.rank() : axis, 0, x.rank());
  };
  int64_t end = bound("end", x.rank());
  return node.graph().integers(
      x.shape().take_front(end).drop_front(std::min(bound("start", 0), end)));
}

static Tensor importSize(Node &node) {
  return node.graph().integer(node.stored(0).size());
}

/// It is not finite if the step is zero.
static double rangeLength(Node &node) {
  if (node.stored(0).isFloat()) {
    auto known = [&](int index) {
      return node.graph().knownFloats(node.stored(index).reshape({})).front();
    };
    return std::ceil((known(1) - known(0)) / known(2));
  }
  auto known = [&](int index) {
    return APInt(128, node.knownInteger(index), /*isSigned=*/true);
  };
  if (known(2).isZero())
    return kInfinity;
  return llvm::APIntOps::RoundingSDiv(known(1) - known(0), known(2),
                                      APInt::Rounding::UP)
      .signedRoundToDouble();
}

static Tensor importRange(Node &node) {
  double length = rangeLength(node);
  if (!std::isfinite(length) || length > kMaxElements)
    refuse("the range has {0} elements", length);
  Tensor index = node.graph().iota(static_cast<int64_t>(std::max(length, 0.0)));
  Tensor given = node.input(0).reshape({});
  // An f32 cannot hold every position of a long range.
  Tensor start = node.atPrecision("stash_type", given);
  if (start.isFloat() && length > 0x1p24)
    start = start.to(node.graph().types().getF64Type());
  Tensor step = node.input(2).reshape({}).to(start.element());
  return (start + index.to(start.element()) * step).to(given.element());
}

static Tensor importEyeLike(Node &node) {
  Tensor x = node.stored(0).withRank(2);
  return equal(x.positions(1) - x.positions(0),
               node.graph().integer(node.integer("k", 0)))
      .to(node.type("dtype", x.element()));
}

/// The sum over `k` of `weights[k] * cos(2 * pi * k * n / period)`.
static Tensor cosineWindow(Node &node, ArrayRef<double> weights) {
  Graph &graph = node.graph();
  int64_t size = node.knownInteger(0);
  Tensor index = graph.iota(size).to(graph.types().getF64Type());
  auto period =
      static_cast<double>(node.flag("periodic", true) ? size : size - 1);
  Tensor sum = index.scalar(weights[0]);
  for (size_t k = 1; k < weights.size(); ++k)
    sum = sum + weights[k] * cos(index * (2 * llvm::numbers::pi *
                                          static_cast<double>(k) / period));
  return sum.to(node.type("output_datatype", graph.types().getF32Type()));
}

Rules sourceRules() {
  return {
      {"BlackmanWindow",
       [](Node &node) { return cosineWindow(node, {0.42, -0.5, 0.08}); },
       {0}},
      {"Constant", importConstant},
      {"ConstantOfShape", importConstantOfShape, {0}},
      {.op = "EyeLike", .import = importEyeLike, .typeOnlyInputs = {0}},
      {"HammingWindow",
       [](Node &node) { return cosineWindow(node, {25.0 / 46, -21.0 / 46}); },
       {0}},
      {"HannWindow",
       [](Node &node) { return cosineWindow(node, {0.5, -0.5}); },
       {0}},
      {"Range", importRange, {0, 1, 2}},
      {.op = "Shape", .import = importShape, .typeOnlyInputs = {0}},
      {.op = "Size", .import = importSize, .typeOnlyInputs = {0}},
  };
}

} // namespace dlc::importer
