// Ops that read an image at coordinates that the graph computes.
#include "Taps.h"
#include "Window.h"

using namespace mlir;

namespace dlc::importer {

static Tensor floatInput(Node &node, int index) {
  Tensor x = node.input(index);
  if (!x.isFloat())
    refuse("input {0} has elements of type {1} but needs floats", index,
           x.element());
  return x;
}

/// Beyond this margin every tap is outside, so an infinite coordinate is as
/// good as a finite one.
static Tensor nearImage(Tensor coordinate, Extent extent) {
  constexpr int64_t kMargin = 3;
  return min(max(coordinate, Extent(-kMargin)), extent + kMargin);
}

/// Mirrors positions at the centres of the outer pixels, or else at their
/// edges.
static Tensor reflected(Tensor position, Extent extent, bool atCentres) {
  Extent period = 2 * (atCentres ? extent - 1 : extent);
  Tensor phase = fromEnd(position % period, period);
  return min(phase, (atCentres ? period : period - 1) - phase);
}

/// Opset 20 renamed the modes. Files hold either name in either opset.
static StringRef interpolationOf(Node &node) {
  StringRef mode = node.choice(
      "mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"});
  mode.consume_front("bi");
  return mode;
}

/// The taps along one axis, for coordinates on which the image is [-1, 1].
static Taps gridTaps(Node &node, Tensor unit, Extent extent) {
  StringRef mode = interpolationOf(node);
  StringRef padding =
      node.choice("padding_mode", {"zeros", "border", "reflection"});
  bool alignsCorners = node.flag("align_corners");
  Tensor y = alignsCorners ? (unit + 1) / 2 * (extent - 1)
                           : ((unit + 1) * extent - 1) / 2;
  if (padding != "reflection")
    y = nearImage(y, extent);
  Taps taps;
  if (mode == "nearest")
    // The weight is 1, but NaN for a coordinate that names no pixel.
    taps = {round(y).to(node.graph().getI64Type()).unsqueeze(0),
            (y * 0 + 1).unsqueeze(0)};
  else
    taps = mode == "linear" ? linearTaps(y) : cubicTaps(y);
  if (padding == "border")
    taps.position = min(max(taps.position, 0), extent - 1);
  else if (padding == "reflection")
    taps.position = reflected(taps.position, extent, alignsCorners);
  return taps;
}

static Tensor importGridSample(Node &node) {
  Graph &graph = node.graph();
  Tensor x = node.input(0);
  int64_t rank = x.rank() - 2;
  if (rank < 1 || rank > 3)
    refuse("the input has shape {0} but needs one to three spatial axes",
           listText(x.shape()));
  Tensor grid = floatInput(node, 1).withRank(x.rank());
  Shape points = joined(x.dim(0), grid.shape().drop_front().drop_back());
  grid = fitted(grid, joined(points, Extent(rank)));

  SmallVector<Taps> axes;
  for (int64_t axis = 0; axis < rank; ++axis)
    axes.push_back(
        gridTaps(node, grid.at(-1, rank - 1 - axis), x.dim(2 + axis)));
  Taps taps = crossed(axes, x.shape().drop_front(2));
  if (!x.isFloat() && interpolationOf(node) == "nearest")
    return channelsFirst(
        Pixels(x).sum({where(equal(taps.weight, 1), taps.position, -1)}));
  Type precision = x.isFloat() ? x.element() : graph.getF64Type();
  taps.weight = taps.weight.to(precision);
  return channelsFirst(Pixels(x.to(precision)).sum(taps)).to(x.element());
}

static Tensor importAffineGrid(Node &node) {
  Shape size = node.knownExtents(1);
  int64_t rank = std::ssize(size) - 2;
  if (rank != 2 && rank != 3)
    refuse("the size is {0} but needs 4 or 5 entries", listText(size));
  Tensor theta =
      fitted(floatInput(node, 0), {size[0], rank, rank + 1}).unsqueeze(1, rank);
  int64_t margin = node.flag("align_corners") ? 1 : 0;
  Tensor grid = theta.at(-1, rank);
  for (int64_t axis = 0; axis < rank; ++axis) {
    Extent extent = size[2 + axis];
    Tensor index = node.graph().iota(extent, rank - axis);
    // A lone pixel lies in the middle.
    Tensor unit = (index * 2 - (extent - 1)).to(theta.element()) /
                  max(extent - margin, 1);
    grid = fma(theta.at(-1, rank - 1 - axis), unit, grid);
  }
  return grid;
}

/// Samples every tap of every window, and multiplies them by the weights.
static Tensor importDeformConv(Node &node) {
  Graph &graph = node.graph();
  Tensor x = floatInput(node, 0), weights = node.input(1);
  Window window(node, x.shape(), kernelOf(weights));
  int64_t rank = window.rank, taps = llvm::product_of(window.kernel);
  int64_t groups = node.count("group", 1);
  int64_t offsetGroups = node.count("offset_group", 1);
  int64_t filters = weights.dim(0).fixed();
  int64_t channels = checkedProduct({weights.dim(1), groups}).fixed();
  if (filters % groups != 0 || channels % offsetGroups != 0)
    refuse("{0} filters cannot form {1} groups, or {2} channels {3} offset "
           "groups",
           filters, groups, channels, offsetGroups);
  Extent batch = x.dim(0);
  Shape image = x.shape().drop_front(2), places;
  x = fitted(x, joined({batch, channels}, image));
  for (int64_t axis = 0; axis < rank; ++axis)
    places.push_back(window.placesAlong(axis, image[axis], graph));

  // The points are [batch, places, taps, offset groups].
  auto perPoint = [&](int index, int64_t count) {
    Extent planes = checkedProduct({offsetGroups, taps, count});
    return fitted(node.input(index), joined({batch, planes}, places))
        .reshape({batch, offsetGroups, taps, count, product(places)})
        .transpose({3, 0, 4, 2, 1});
  };
  Tensor offsets = perPoint(2, rank);
  SmallVector<Taps> axes{{graph.iota(offsetGroups).along(4, 5),
                          node.hasInput(4) ? perPoint(4, 1) : Tensor()}};
  for (int64_t axis = 0; axis < rank; ++axis) {
    auto indexIn = [&](Extents shape) {
      return graph.iota(shape[axis], rank - 1 - axis).broadcast(shape);
    };
    Tensor regular =
        indexIn(places).along(1, 4) * Extent(window.strides[axis]) +
        indexIn(Shape(window.kernel)).along(2, 4) *
            Extent(window.dilations[axis]) -
        window.pads[axis];
    axes.push_back(linearTaps(
        nearImage(regular.to(x.element()) + offsets.at(0, axis), image[axis])));
  }
  // The offset group is one more coordinate of the image.
  Pixels pixels(
      x.reshape({batch, offsetGroups, channels / offsetGroups, product(image)})
          .transpose({0, 2, 1, 3}));
  Tensor samples =
      pixels.sum(crossed(axes, joined(Extent(offsetGroups), image)))
          .regroup(3, 2, {groups, channels / groups})
          .transpose({0, 3, 1, 2, 4})
          .flatten(3);
  Tensor matrix =
      weights.reshape({groups, filters / groups, channels / groups, taps})
          .transpose({0, 3, 2, 1})
          .regroup(1, 2, {taps * (channels / groups)});
  Tensor y = gemm(samples, matrix).transpose({0, 2, 1, 3}).flatten(2);
  if (node.hasInput(3))
    y = y + fitted(node.input(3), {filters});
  return channelsFirst(y.regroup(1, 1, places));
}

Rules samplingRules() {
  return {
      {"AffineGrid", importAffineGrid, {1}},
      {"DeformConv", importDeformConv},
      {"GridSample", importGridSample},
  };
}

} // namespace dlc::importer
