// NonMaxSuppression, in the arithmetic of ONNX Runtime.
#include "Sorting.h"

using namespace mlir;

namespace dlc::importer {

/// The two low ends of each box, and then the high ones.
static Tensor endsOf(Tensor boxes, bool hasCenters) {
  Tensor first = boxes.slice(2, 0, 2), second = boxes.slice(2, 2, 2);
  return hasCenters ? concat({first - second / 2, first + second / 2}, 2)
                    : concat({min(first, second), max(first, second)}, 2);
}

static Tensor overlapThreshold(Node &node, Tensor boxes) {
  Graph &graph = node.graph();
  if (!node.hasInput(3))
    return boxes.scalar(0);
  Tensor threshold = node.input(3).reshape({});
  Tensor isValid = (threshold >= 0) & (threshold <= 1);
  graph.require(graph.measure(isValid.to(graph.getI64Type()), 1), 1,
                "iou_threshold must be from 0 to 1");
  return threshold;
}

/// The boxes of each class from the best on, and -1 for those that score too
/// low. Only as many are sorted as the fullest class has.
static Tensor candidatesOf(Node &node, Tensor scores) {
  Graph &graph = node.graph();
  if (!node.hasInput(4))
    return argsort(scores, scores.dim(2), /*descending=*/true);
  Tensor passes = scores > node.input(4).reshape({});
  Tensor counts = passes.to(graph.getI32Type()).sum({2}).to(graph.getI64Type());
  Tensor most = max(counts.reduce(Reduction::Max, {0, 1}).reshape({}), 0);
  Tensor order = argsort(where(passes, scores, -kInfinity),
                         graph.measure(most, scores.dim(2)),
                         /*descending=*/true);
  return where(order.positions(2) < counts, order, -1);
}

/// How many of `count` candidates a class may keep.
static Extent limitOf(Node &node, Extent count) {
  Graph &graph = node.graph();
  if (!node.hasInput(2))
    return 0;
  Tensor limit = max(node.stored(2).reshape({}).to(graph.getI64Type()), 0);
  if (!graph.isKnown(limit))
    return graph.measure(min(limit, count), count);
  int64_t known = graph.knownIntegers(limit).front();
  return known >= kMaxSortedLength ? count : min(count, known);
}

static Tensor importNonMaxSuppression(Node &node) {
  Graph &graph = node.graph();
  Tensor boxes = node.input(0).withRank(3), scores = node.input(1).withRank(3);
  Extent batch = scores.dim(0), classes = scores.dim(1);
  boxes = endsOf(fitted(boxes, {batch, scores.dim(2), 4}),
                 node.flag("center_point_box"));
  Tensor threshold = overlapThreshold(node, boxes);
  Tensor candidates = candidatesOf(node, scores);
  Extent limit = limitOf(node, candidates.dim(2));
  Tensor kept = graph.make<SuppressOp>(
      graph.checkedType({batch, classes, limit}, graph.getI64Type()), boxes,
      candidates, threshold);

  Tensor places = positionsOfTrue(kept >= 0).unsqueeze(1);
  Tensor row = places / limit;
  return concat({row / classes, row % classes, kept.flatten(0).take(0, places)},
                1);
}

Rules suppressionRules() {
  return {{"NonMaxSuppression", importNonMaxSuppression}};
}

} // namespace dlc::importer
