// Ops that draw random numbers. docs/training.md says how.
#include "Rules.h"
#include "llvm/Support/xxhash.h"

#include <bit>

using namespace mlir;

namespace dlc::importer {

/// A node with a seed has a stream that depends on that seed alone.
static Tensor draw(Node &node, Distribution distribution, Extents shape,
                   Type element, bool perSample) {
  Graph &graph = node.graph();
  uint64_t number = 0, salt = 0;
  if (node.has("seed")) {
    double seed = node.op() == "Dropout"
                      ? static_cast<double>(node.integer("seed"))
                      : node.number("seed", 0);
    // The complement keeps seed 0 apart from the first node without a seed.
    salt = ~std::bit_cast<uint64_t>(seed);
    // The low bits of a large integer, which the double has lost.
    if (node.op() == "Dropout" && std::abs(seed) >= 0x1p53)
      number = node.integer("seed") & 0xFFF;
  } else if (std::string place = node.placeInSubgraph(); !place.empty()) {
    // How often a subgraph is imported depends on the sizes.
    salt = llvm::xxh3_64bits(place);
  } else {
    number = graph.nextRandomNumber();
  }
  if (!isa<FloatType>(element))
    refuse("random numbers are floats, not {0}", element);
  Type drawn = element.isF64() ? element : graph.getF32Type();
  return graph.make<RandomOp>(
      graph.checkedType(shape, drawn), distribution, number, salt,
      perSample && !shape.empty(),
      graph.iterations.empty()
          ? Attribute()
          : extentsAttr(graph.getContext(), graph.iterations));
}

static Tensor importRandom(Node &node) {
  bool like = node.op().ends_with("Like");
  Shape shape = like ? node.stored(0).shape() : Shape(node.integers("shape"));
  Type element = node.type("dtype", like ? node.stored(0).element()
                                         : node.graph().getF32Type());
  if (node.op().starts_with("RandomNormal"))
    return (draw(node, Distribution::Normal, shape, element, like) *
                node.number("scale", 1) +
            node.number("mean", 0))
        .to(element);
  double low = node.number("low", 0), high = node.number("high", 1);
  Tensor value =
      (draw(node, Distribution::Uniform, shape, element, like) * (high - low) +
       low)
          .to(element);
  // Rounding may reach `high`, which is not in the range.
  Tensor lowest = value.scalar(low);
  return low < high ? where(widened(value) < widened(value.scalar(high)), value,
                            lowest)
                    : value;
}

static Tensor importBernoulli(Node &node) {
  Tensor p = widened(node.stored(0));
  return (draw(node, Distribution::Uniform, p.shape(), p.element(), true) < p)
      .to(node.type("dtype", node.stored(0).element()));
}

static Tensor importDropout(Node &node) {
  Graph &graph = node.graph();
  Type f32 = graph.getF32Type();
  Type mask = node.opset() < 10 ? node.stored(0).element() : graph.getI1Type();
  if (node.opset() < 7 ? node.flag("is_test")
                       : !node.hasInput(2) || node.knownInteger(2) == 0) {
    // Nothing is dropped.
    node.ignore("ratio");
    node.ignore("seed");
    node.ignoreInput(1);
    node.setStoredOutput(
        1, graph.scalar(1, mask).broadcast(node.stored(0).shape()));
    return node.stored(0);
  }
  Tensor x = node.input(0);
  Tensor ratio = node.hasInput(1) ? node.input(1).reshape({})
                                  : x.scalar(node.number("ratio", 0.5F));
  Tensor kept =
      draw(node, Distribution::Uniform, x.shape(), f32, true) >= ratio.to(f32);
  node.setStoredOutput(1, kept.to(mask));
  // A ratio of 1 keeps nothing; an infinite scale would spoil the gradient.
  Tensor share = 1 - ratio.to(x.element());
  return where(kept, x * where(share > 0, 1 / share, 0), 0);
}

Rules randomRules() {
  return {
      {"Bernoulli", importBernoulli},
      {"Dropout", importDropout, {2}},
      {"RandomNormal", importRandom},
      {.op = "RandomNormalLike", .import = importRandom, .typeOnlyInputs = {0}},
      {"RandomUniform", importRandom},
      {.op = "RandomUniformLike",
       .import = importRandom,
       .typeOnlyInputs = {0}},
  };
}

} // namespace dlc::importer
