// Ops that pick or place elements by indices known only at run time.
#include "Rules.h"
#include "dlc/Transforms/State.h"

using namespace mlir;

namespace dlc::importer {

static Tensor importGather(Node &node) {
  Tensor x = node.stored(0);
  Tensor indices = node.stored(1);
  int64_t axis = x.axis(node.integer("axis", 0));
  Extent extent = x.dim(axis);
  Graph &graph = node.graph();
  if (indices.size() != 1 ||
      !(graph.isKnown(indices) || graph.exactExtents(indices)))
    return x.take(axis, fromEnd(indices, extent));
  Extent index = node.knownExtent(1);
  auto outside = llvm::formatv("index {0} is outside axis {1} of shape {2}",
                               Extent(index), axis, listText(x.shape()));
  graph.require(index, -extent, outside);
  graph.require(extent - 1, index, outside);
  index += extent * graph.sizes().oneIfAtLeast(-1, index);
  return x.at(axis, index).unsqueeze(axis, indices.rank());
}

static Tensor importGatherElements(Node &node) {
  Tensor x = node.stored(0);
  Tensor indices = node.stored(1).withRank(x.rank());
  int64_t axis = x.axis(node.integer("axis", 0));
  for (int64_t other : axesBetween(0, x.rank()))
    if (other != axis)
      x = x.slice(other, 0, indices.dim(other));
  return x.takeAlong(axis, fromEnd(indices, x.dim(axis)));
}

/// The row-major position of each point in `extents`, or -1 if it is outside.
static Tensor linearize(ArrayRef<Tensor> coordinates, Extents extents,
                        Graph &graph) {
  Tensor position = graph.integer(0);
  Tensor inside = graph.scalar(1, graph.getI1Type());
  for (auto [given, extent] : llvm::zip_equal(coordinates, extents)) {
    Tensor coordinate = fromEnd(given, extent);
    position = position * extent + coordinate;
    inside = inside & (coordinate >= 0) & (coordinate < extent);
  }
  return where(inside, position, -1);
}

namespace {

/// Points in `x`, seen as `[leading..., extents..., rest...]`. Those at one
/// position of the leading axes pick only from there.
struct Points {
  int64_t leading;
  Shape extents;
  /// Each point's row-major position in `extents`.
  Tensor rows;
};

} // namespace

/// The last axis of `indices` holds points in the axes of `x` from `first` on.
/// A coordinate that only counts along its axis makes that a leading one, which
/// keeps the samples of a batch apart.
static Points linearizePoints(Tensor x, Tensor indices, int64_t first) {
  int64_t depth = fixedSize(indices.dim(-1), "the length of an index");
  auto fits = [&](int64_t axis) {
    return graphOf(x).equate(x.dim(axis), indices.dim(axis));
  };
  if (first < 0 || first >= indices.rank() || first + depth > x.rank() ||
      !llvm::all_of(axesBetween(0, first), fits))
    refuse("indices of shape {0} do not fit data of shape {1}",
           listText(indices.shape()), listText(x.shape()));
  SmallVector<Tensor> coordinates;
  for (int64_t axis = 0; axis < depth; ++axis) {
    Tensor coordinate = indices.at(-1, axis);
    if (coordinates.empty() && first < coordinate.rank() &&
        coordinate.dim(first) == x.dim(first) && countsAlong(coordinate, first))
      ++first;
    else
      coordinates.push_back(coordinate);
  }
  Shape extents = x.shape().drop_front(first).take_front(coordinates.size());
  return {first, extents,
          linearize(coordinates, extents, graphOf(x))
              .broadcast(indices.shape().drop_back())};
}

static Tensor importGatherND(Node &node) {
  Tensor x = node.stored(0);
  auto [batch, extents, rows] =
      linearizePoints(x, node.stored(1), node.integer("batch_dims", 0));
  int64_t depth = std::ssize(extents);
  Shape points = rows.shape().drop_front(batch);
  return x.regroup(batch, depth, {product(extents)})
      .takeAlong(batch,
                 rows.flatten(batch).unsqueeze(-1, x.rank() - batch - depth))
      .regroup(batch, 1, points);
}

static Tensor scatter(Node &node, const Points &points) {
  StringRef reduction =
      node.choice("reduction", {"none", "add", "mul", "max", "min"});
  CombinerAttr combiner;
  if (std::optional<Combiner> kind = symbolizeCombiner(reduction))
    combiner = CombinerAttr::get(&node.graph().context(), *kind);
  Tensor x = combiner ? node.input(0) : node.stored(0);
  Tensor updates = combiner ? node.input(2) : node.stored(2);
  auto [leading, extents, rows] = points;
  Extent tables = product(x.shape().take_front(leading));
  Extent count = product(rows.shape().drop_front(leading));
  Extent width = product(x.shape().drop_front(leading + extents.size()));
  return node.graph()
      .infer<ScatterRowsOp>(x.reshape({tables, product(extents), width}),
                            rows.reshape({tables, count}),
                            updates.reshape({tables, count, width}), combiner)
      .reshape(x.shape());
}

static Tensor importScatterND(Node &node) {
  return scatter(node, linearizePoints(node.stored(0), node.stored(1), 0));
}

static Tensor importScatterElements(Node &node) {
  Tensor x = node.stored(0);
  Tensor indices = node.stored(1).withRank(x.rank());
  if (!std::ranges::equal(
          indices.shape(), node.stored(2).shape(),
          [&](Extent a, Extent b) { return node.graph().equate(a, b); }))
    refuse("the indices have shape {0} but the updates {1}",
           listText(indices.shape()), listText(node.stored(2).shape()));
  int64_t scattered = x.axis(node.integer("axis", 0)), leading = 0;
  while (leading < scattered && indices.dim(leading) == x.dim(leading))
    ++leading;
  SmallVector<Tensor> coordinates;
  for (int64_t axis : axesBetween(leading, x.rank()))
    coordinates.push_back(axis == scattered ? indices
                                            : indices.positions(axis));
  Shape extents = x.shape().drop_front(leading);
  return scatter(
      node, {leading, extents, linearize(coordinates, extents, node.graph())});
}

static Tensor importTensorScatter(Node &node) {
  Tensor cache = node.stored(0);
  Tensor update = node.stored(1).withRank(cache.rank());
  int64_t axis = cache.axis(node.integer("axis", -2));
  Shape shape = cache.shape();
  shape[axis] = update.dim(axis);
  Tensor rows = node.graph().iota(shape[axis]);
  if (node.hasInput(2))
    rows = rows + node.stored(2).along(0, axis + 1);
  if (node.choice("mode", {"linear", "circular"}) == "circular")
    rows = fromEnd(rows % cache.dim(axis), cache.dim(axis));
  return scatterAlong(cache, axis, rows,
                      fitToBroadcast(update, shape).broadcast(shape));
}

static Tensor importOneHot(Node &node) {
  Tensor indices = node.stored(0).to(node.graph().getI64Type());
  Tensor values = node.stored(2).reshape({2});
  Extent depth = checkedProduct(node.knownExtent(1));
  int64_t axis =
      node.graph().axis(node.integer("axis", -1), indices.rank() + 1);
  if (node.opset() >= 11)
    indices = fromEnd(indices, depth);
  return where(equal(indices.unsqueeze(axis),
                     node.graph().iota(depth, indices.rank() - axis)),
               values.at(0, 1), values.at(0, 0));
}

static Tensor importTrilu(Node &node) {
  Tensor x = node.stored(0);
  Tensor diagonal = x.positions(-1) - x.positions(-2);
  Tensor k = node.hasInput(1) ? node.stored(1).reshape({}) : diagonal.scalar(0);
  return where(node.flag("upper", true) ? diagonal >= k : diagonal <= k, x, 0);
}

static Tensor importReverseSequence(Node &node) {
  Tensor x = node.stored(0);
  int64_t time = node.integer("time_axis", 0);
  Tensor length = node.stored(1).along(node.integer("batch_axis", 1), x.rank());
  Tensor step = x.positions(time);
  return x.takeAlong(time, where(step < length, length - 1 - step, step));
}

Rules indexingRules() {
  return {
      {"Gather", importGather},
      {"GatherElements", importGatherElements},
      {"GatherND", importGatherND},
      {"OneHot", importOneHot, {1}},
      {"ReverseSequence", importReverseSequence},
      {"Scatter", importScatterElements},
      {"ScatterElements", importScatterElements},
      {"ScatterND", importScatterND},
      {"TensorScatter", importTensorScatter},
      {"Trilu", importTrilu},
  };
}

} // namespace dlc::importer
