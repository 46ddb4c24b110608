// RoiAlign: each box is cut into bins, and each bin joins a grid of samples.
#include "Rules.h"
#include "Taps.h"

using namespace mlir;

namespace dlc::importer {

namespace {

/// The bins of all boxes along one axis of the image. Tensors broadcast against
/// `[boxes, rows of bins, columns of bins]`.
struct Bins {
  /// `axis` is 1 for the rows and 2 for the columns.
  Bins(Node &node, Tensor boxes, int64_t axis, Extent extent, int64_t ratio)
      : extent(extent) {
    bool isShifted =
        node.opset() >= 16 &&
        node.choice("coordinate_transformation_mode",
                    {"half_pixel", "output_half_pixel"}) == "half_pixel";
    auto corner = [&](int64_t column) {
      return boxes.at(1, column).along(0, 3) * node.number("spatial_scale", 1) -
             (isShifted ? 0.5 : 0);
    };
    Tensor low = corner(2 - axis);
    Tensor length = corner(4 - axis) - low;
    Extent count = node.count(axis == 1 ? "output_height" : "output_width", 1);
    size = (isShifted ? length : max(length, 1)) / count;
    start = low +
            node.graph().iota(count).along(axis, 3).to(boxes.element()) * size;
    samples = ratio > 0 ? size.scalar(Extent(ratio)) : max(ceil(size), 0);
  }

  /// The taps of the samples that `numbers` lists along a further first axis.
  /// One that lies more than a pixel outside the image counts as zero.
  Taps tapsOf(Tensor numbers) const {
    Tensor y = start + (numbers + 0.5) * size / samples;
    Tensor isOutside = (y < -1) | (y > extent);
    Taps taps = linearTaps(min(max(y, 0), extent - 1));
    auto merged = [&](Tensor x) { return x.regroup(0, 2, {2 * y.dim(0)}); };
    return {merged(where(isOutside, -1, min(taps.position, extent - 1))),
            merged(taps.weight)};
  }

  Extent extent;
  Tensor start, size;
  /// How many each bin has along this axis, as a float.
  Tensor samples;
};

} // namespace

/// Up to so many samples along an axis are written out.
constexpr int64_t kMaxUnrolledSamples = 8;

static Tensor importRoiAlign(Node &node) {
  Graph &graph = node.graph();
  Tensor x = node.input(0).withRank(4);
  Tensor boxes = fitted(node.input(1), {node.stored(1).dim(0), 4});
  Tensor image = fitted(node.input(2), {boxes.dim(0)});
  if (!x.isFloat() || image.isFloat())
    refuse("it takes an image of floats and integer batch indices, not {0} and "
           "{1}",
           x.element(), image.element());
  bool isMax = node.choice("mode", {"avg", "max"}) == "max";
  int64_t ratio = node.integer("sampling_ratio", 0);
  if (ratio < 1 || ratio > kMaxUnrolledSamples)
    refuse("sampling_ratio {0} is not supported", ratio);
  Bins rows(node, boxes, 1, x.dim(2), ratio);
  Bins columns(node, boxes, 2, x.dim(3), ratio);
  Tensor numbers = graph.iota(ratio, 3).to(x.element());
  Taps taps = crossed({{image.to(graph.getI64Type()).along(1, 4)},
                       rows.tapsOf(numbers),
                       columns.tapsOf(numbers)},
                      {x.dim(0), x.dim(2), x.dim(3)});
  // Any box may read any image, so to the taps the batch is one volume.
  Pixels pixels(x.transpose({1, 0, 2, 3}).unsqueeze(0));
  taps = {taps.position.unsqueeze(1), taps.weight.unsqueeze(1)};
  return channelsFirst(
      (isMax ? pixels.largest(taps) : pixels.sum(taps) / Extent(ratio * ratio))
          .squeeze(0));
}

Rules roiAlignRules() { return {{"RoiAlign", importRoiAlign}}; }

} // namespace dlc::importer
