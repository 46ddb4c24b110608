// Ops that pick elements by their values.
#include "Sorting.h"

using namespace mlir;

namespace dlc::importer {

Tensor argsort(Tensor keys, Extent count, bool descending) {
  Graph &graph = graphOf(keys);
  Shape shape = keys.shape();
  shape.back() = count;
  return graph.make<ArgsortOp>(graph.checkedType(shape, graph.getI64Type()),
                               keys, descending);
}

Tensor positionsOfTrue(Tensor mask) {
  Graph &graph = graphOf(mask);
  mask = mask.flatten(0);
  // A longer row is refused, and narrow sums are faster.
  Tensor count =
      mask.to(graph.getI32Type()).sum({0}).reshape({}).to(graph.getI64Type());
  return argsort(mask, graph.measure(count, mask.size()), /*descending=*/true);
}

static Tensor importTopK(Node &node) {
  Tensor x = node.input(0);
  int64_t axis = x.axis(node.integer("axis", -1));
  Extent k = node.opset() < 10
                 ? node.integer("k")
                 : node.graph().measure(node.stored(1), x.dim(axis));
  auto complaint =
      llvm::formatv("cannot take {0} of {1} elements", k, x.dim(axis));
  node.graph().require(k, 0, complaint);
  node.graph().require(x.dim(axis), k, complaint);

  // A sorted result suits either value.
  node.ignore("sorted");
  IntList swap = axesBetween(0, x.rank());
  std::swap(swap[axis], swap.back());
  Tensor winners =
      argsort(x.transpose(swap), k, node.flag("largest", true)).transpose(swap);
  node.setOutput(1, winners);
  return x.takeAlong(axis, winners);
}

/// Exporters repeat the node, and add up or multiply the sizes of its results.
static Tensor importNonZero(Node &node) {
  Tensor x = node.stored(0);
  return node.graph().remembered("nonzero", x, 0, [&] {
    Tensor rest = positionsOfTrue(x.isBool() ? x : unequal(widened(x), 0));
    SmallVector<Tensor> coordinates;
    for (int64_t axis = x.rank() - 1; axis > 0; --axis) {
      coordinates.push_back((rest % x.dim(axis)).unsqueeze(0));
      rest = rest / x.dim(axis);
    }
    coordinates.push_back(rest.unsqueeze(0));
    std::ranges::reverse(coordinates);
    return concat(coordinates, 0);
  });
}

static Tensor importCompress(Node &node) {
  Tensor x = node.stored(0), condition = node.stored(1).withRank(1);
  if (!condition.isBool())
    refuse("the condition is {0} but must be bool", condition.element());
  if (!node.has("axis"))
    x = x.flatten(0);
  int64_t axis = x.axis(node.integer("axis", 0));
  condition = condition.slice(0, 0, min(condition.size(), x.dim(axis)));
  return x.take(axis, node.graph().remembered("compress", condition, 0, [&] {
    return positionsOfTrue(condition);
  }));
}

/// Puts each of `values` where `order`, a permutation of its row, says.
static Tensor placedAt(Tensor order, Tensor values) {
  values = values.broadcast(order.shape()).unsqueeze(2);
  return graphOf(order)
      .infer<ScatterRowsOp>(values.scalar(0).broadcast(values.shape()), order,
                            values, CombinerAttr())
      .squeeze(2);
}

namespace {

/// The runs of equal keys that each row of a matrix has once it is sorted.
struct Runs {
  explicit Runs(Tensor keys) : order(argsort(keys, keys.dim(1))) {
    Tensor sorted = keys.takeAlong(1, order), before = sorted.pad(1, 1, -1, 0);
    Tensor differs =
        sorted.isBool() ? sorted ^ before : unequal(sorted, before);
    // The NaNs come last, and are one run.
    if (keys.isFloat())
      differs = differs & equal(before, before);
    isFirst = differs | equal(order.positions(1), 0);
  }

  /// For each key, the number of its run.
  Tensor ranks() const {
    Tensor ones = isFirst.to(order.element());
    return placedAt(order, graphOf(ones).make<PrefixOp>(
                               ones.type(), Combiner::Add, ones, 1, false) -
                               1);
  }

  Tensor order, isFirst;
};

} // namespace

/// One row of keys that sort as the slices of `x` along `axis` do. Each round
/// makes one key of the ranks of two neighbours.
static Tensor keysOfSlices(Tensor x, int64_t axis) {
  IntList axisLast = axesBetween(0, x.rank());
  std::rotate(axisLast.begin() + axis, axisLast.begin() + axis + 1,
              axisLast.end());
  x = x.transpose(axisLast);
  Extent count = x.dim(-1);
  int64_t width =
      fixedSize(product(x.shape().drop_back()), "the size of a slice");
  Tensor keys = x.reshape({width, count});
  if (width == 0)
    return keys.pad(0, 0, 1, 0);
  while (width > 1) {
    Tensor ranks = Runs(keys).ranks().pad(0, 0, width % 2, 0);
    width = (width + 1) / 2;
    keys = ranks.slice(0, 0, width, 2) * count + ranks.slice(0, 1, width, 2);
  }
  return keys;
}

static Tensor importUnique(Node &node) {
  Tensor x = settled(node.stored(0));
  if (!node.has("axis"))
    x = x.flatten(0);
  int64_t axis = x.axis(node.integer("axis", 0));
  Runs runs(keysOfSlices(widened(x), axis));
  Tensor starts = positionsOfTrue(runs.isFirst);
  Tensor firsts = runs.order.squeeze(0).take(0, starts);
  Tensor next = starts.positions(0) + 1;
  Tensor counts =
      where(next < starts.size(), starts.take(0, next), x.dim(axis)) - starts;
  Tensor inverse = runs.ranks().squeeze(0);
  if (!node.flag("sorted", true)) {
    Tensor order = argsort(firsts, firsts.size());
    firsts = firsts.take(0, order);
    counts = counts.take(0, order);
    inverse = placedAt(order.unsqueeze(0), order.positions(0))
                  .squeeze(0)
                  .take(0, inverse);
  }
  node.setOutput(1, firsts);
  node.setOutput(2, inverse);
  node.setOutput(3, counts);
  return x.take(axis, firsts);
}

Rules sortingRules() {
  return {{"Compress", importCompress},
          {"NonZero", importNonZero},
          {"TopK", importTopK, {1}},
          {"Unique", importUnique}};
}

} // namespace dlc::importer
