// Ops whose result depends on no element of a fed tensor.
#include "Rules.h"

using namespace mlir;

namespace dlc::importer {

static Tensor importConstant(Node &node) {
  Graph &graph = node.graph();
  Type f32 = graph.getF32Type();
  if (node.has("value"))
    return node.tensor("value");
  if (node.has("value_int"))
    return graph.integer(node.integer("value_int"));
  if (node.has("value_ints"))
    return graph.integers(Shape(node.integers("value_ints")));
  if (node.has("value_float"))
    return graph.scalar(node.number("value_float", 0), f32);
  if (node.has("value_floats"))
    return graph.floats(node.numbers("value_floats"), f32);
  refuse("only dense numeric constants are supported");
}

static Tensor importConstantOfShape(Node &node) {
  Graph &graph = node.graph();
  Tensor value = node.has("value") ? node.tensor("value").reshape({})
                                   : graph.scalar(0, graph.getF32Type());
  return value.broadcast(node.knownExtents(0));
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
static double fixedLength(Node &node) {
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

/// The run is refused if the step is zero or the length is not a number.
static Extent measuredLength(Node &node) {
  Graph &graph = node.graph();
  auto read = [&](int index) {
    Tensor x = node.stored(index).reshape({});
    return x.to(x.isFloat() ? Type(graph.getF64Type()) : graph.getI64Type());
  };
  auto isKnownAs = [&](Tensor x, double value) {
    return graph.isKnown(x) && graph.knownFloats(x).front() == value;
  };
  Tensor start = read(0), end = read(1), step = read(2);
  Tensor distance = isKnownAs(start, 0) ? end : end - start;
  if (distance.isFloat()) {
    Tensor length =
        max(ceil(isKnownAs(step, 1) ? distance : distance / step), 0);
    return graph.measure(where(length < kInfinity, length, -1));
  }
  if (isKnownAs(step, 1))
    return graph.measure(max(distance, 0));
  distance = where(step < 0, -distance, distance);
  return graph.measure(
      where(equal(step, 0), -1,
            where(distance > 0, (distance - 1) / abs(step) + 1, 0)));
}

/// It has a formula where the ends and the step are whole numbers that do.
static Extent rangeLength(Node &node) {
  Graph &graph = node.graph();
  std::array inputs{node.stored(0), node.stored(1), node.stored(2)};
  if (llvm::all_of(inputs, [&](Tensor x) { return graph.isKnown(x); })) {
    double length = fixedLength(node);
    if (!std::isfinite(length) || length > kMaxElements)
      refuse("the range has {0} elements", length);
    return static_cast<int64_t>(std::max(length, 0.0));
  }
  auto whole = [&](Tensor x) -> std::optional<Extent> {
    x = x.reshape({});
    if (!x.isFloat())
      x = graph.elementsOf(x).front();
    if (std::optional<Shape> exact = graph.exactExtents(x))
      return exact->front();
    if (graph.isKnown(x))
      if (double value = graph.knownFloats(x).front();
          value == std::floor(value) && std::abs(value) <= kMaxElements)
        return static_cast<int64_t>(value);
    return std::nullopt;
  };
  auto start = whole(inputs[0]), end = whole(inputs[1]),
       step = whole(inputs[2]);
  if (!start || !end || !step)
    return measuredLength(node);
  int sign = graph.sizes().below(*step, 0) ? -1 : 1;
  if (!graph.sizes().atLeast(sign * *step, 1))
    return measuredLength(node);
  return graph.sizes().max(
      ceilDiv(sign * (*end - *start), max(sign * *step, 1)), 0);
}

static Tensor importRange(Node &node) {
  Extent length = rangeLength(node);
  Tensor index = node.graph().iota(length);
  Tensor given = node.input(0).reshape({});
  // An f32 cannot hold every position of a long range.
  Tensor start = node.atPrecision("stash_type", given);
  constexpr int64_t kLongest = 1 << 24;
  if (start.element().isF32() && length.lowest() > kLongest)
    start = start.to(node.graph().getF64Type());
  else if (start.element().isF32())
    node.graph().require(kLongest, length,
                         "a range of more than 2^24 floats needs fixed sizes");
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
  Extent size = node.knownExtent(0);
  Tensor index = graph.iota(size).to(graph.getF64Type());
  Tensor period = index.scalar(node.flag("periodic", true) ? size : size - 1);
  Tensor sum = index.scalar(weights[0]);
  for (size_t k = 1; k < weights.size(); ++k)
    sum = sum + weights[k] * cos(index * (2 * llvm::numbers::pi *
                                          static_cast<double>(k) / period));
  return sum.to(node.type("output_datatype", graph.getF32Type()));
}

/// A count that depends on data, as a size that shapes may use.
static Tensor importBoundedSize(Node &node) {
  Graph &graph = node.graph();
  Tensor count = node.stored(0).to(graph.getI64Type());
  Extent limit = node.knownExtent(1);
  // Unlike a measure, a requirement stays where nothing uses the size.
  Tensor isOutside = (count < 0) | (count > graph.integer(limit));
  graph.require(0, graph.measure(isOutside.to(count.element()), Extent(1)),
                llvm::formatv("needs a size from 0 to {0}", limit));
  return graph.integer(graph.measure(count, limit)).reshape(count.shape());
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
      {"dlc.BoundedSize", importBoundedSize, {1}},
  };
}

} // namespace dlc::importer
