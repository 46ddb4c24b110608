// RoiAlign: each box is cut into bins, and each bin joins a grid of samples.
#include "Regions.h"
#include "Rules.h"
#include "Taps.h"

using namespace mlir;

namespace dlc::importer {

/// Up to so many samples along an axis are written out.
constexpr int64_t kMaxUnrolledSamples = 4;
/// A loop takes this many along each axis, which spares passes over its sums.
constexpr int64_t kSamplesPerStep = 2;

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
    divisor = max(samples, 1);
  }

  /// The taps of the samples that `numbers` lists along a further first axis.
  /// One that lies more than a pixel outside the image counts as zero.
  Taps tapsOf(Tensor numbers, Tensor isUnused = {}) const {
    Tensor y = start + (numbers.to(size.element()) + 0.5) * size / divisor;
    Tensor isZero = (y < -1) | (y > extent);
    if (isUnused)
      isZero = isZero | isUnused;
    Taps taps = linearTaps(min(max(y, 0), extent - 1));
    auto merged = [&](Tensor x) { return x.regroup(0, 2, {2 * y.dim(0)}); };
    return {merged(where(isZero, -1, min(taps.position, extent - 1))),
            merged(taps.weight)};
  }

  Extent extent;
  Tensor start, size;
  /// How many each bin has along this axis, as a float, and at least 1.
  Tensor samples, divisor;
};

/// The samples of each bin that a loop visits: those from `first` up to `end`.
/// The others lie outside the image.
struct Walk {
  Walk(const Bins &bins, int64_t ratio) : bins(bins) {
    Graph &graph = graphOf(bins.size);
    Type f64 = graph.getF64Type();
    samples = end = bins.samples.to(f64);
    first = end.scalar(0.0);
    if (ratio > 0) {
      steps = ceilDiv(ratio, kSamplesPerStep);
      return;
    }
    // With a margin for the rounding of a sample's place.
    constexpr int64_t kMargin = 2;
    Tensor spacing = bins.size.to(f64) / samples;
    auto numberAt = [&](Extent y, int64_t margin) {
      Tensor number =
          floor((y - bins.start.to(f64)) / spacing) + Extent(margin);
      return where(samples > 0, min(max(number, 0), samples), 0);
    };
    first = numberAt(-1, -kMargin);
    end = numberAt(bins.extent, kMargin + 1);
    // Several samples are over half a pixel apart. So however large a box is,
    // the image bounds how many of them count.
    Extent most = 2 * (bins.extent + 1) + 2 * (kMargin + 1);
    Tensor needed = ceil((end - first) / Extent(kSamplesPerStep));
    steps = graph.measure(
        max(needed.to(graph.getI64Type()).reduce(Reduction::Max, {0, 1, 2}), 0),
        ceilDiv(most, kSamplesPerStep));
  }

  /// A bin that has no samples left adds zeros, or for a maximum repeats one.
  Taps tapsOfStep(Extent step, bool isMax) const {
    Tensor numbers = first + (graphOf(first).iota(kSamplesPerStep, 3) +
                              step * kSamplesPerStep)
                                 .to(first.element());
    return isMax ? bins.tapsOf(min(numbers, end - 1), equal(first, end))
                 : bins.tapsOf(numbers, numbers >= end);
  }

  /// Whether a bin has samples that are zero without a visit, or has none.
  Tensor skipsAny() const {
    return (end - first < samples) | equal(samples, 0);
  }

  const Bins &bins;
  Tensor samples, first, end;
  /// As many as the bin with the most samples needs.
  Extent steps;
};

/// Joins samples into `[boxes, rows of bins, columns of bins, channels]`.
class Pooler {
public:
  Pooler(Tensor x, Tensor image, bool isMax)
      // Any box may read any image, so to the taps the batch is one volume.
      : x(x), pixels(x.transpose({1, 0, 2, 3}).unsqueeze(0)),
        image{image.to(x.builder().getI64Type()).along(1, 4)}, isMax(isMax) {}

  Tensor atOnce(const Taps &rows, const Taps &columns) const {
    Taps taps = crossed({image, rows, columns}, {x.dim(0), x.dim(2), x.dim(3)});
    taps = {taps.position.unsqueeze(1), taps.weight.unsqueeze(1)};
    return (isMax ? pixels.largest(taps) : pixels.sum(taps)).squeeze(0);
  }

  /// Each row of samples is summed by itself, which keeps long sums accurate.
  Tensor inLoops(const Walk &rows, const Walk &columns) const {
    // NaN for a box that is not finite, whose samples cannot be counted.
    Tensor zero = rows.bins.start * 0 + columns.bins.start * 0 + 0;
    Tensor initial = isMax ? where(rows.skipsAny() | columns.skipsAny(), zero,
                                   zero - kInfinity)
                           : zero;
    initial = initial.unsqueeze(3).broadcast(joined(zero.shape(), x.dim(1)));
    return joinSteps(rows.steps, initial, [&](Extent row) {
      Taps rowTaps = rows.tapsOfStep(row, isMax);
      return joinSteps(columns.steps, initial, [&](Extent column) {
        return atOnce(rowTaps, columns.tapsOfStep(column, isMax));
      });
    });
  }

private:
  Tensor joinSteps(Extent steps, Tensor initial,
                   function_ref<Tensor(Extent)> term) const {
    auto body = [&](Extent step, ArrayRef<Tensor> carried) {
      Tensor next = term(step);
      return Iteration{{isMax ? max(carried[0], next) : carried[0] + next}};
    };
    return repeat(graphOf(x), {steps}, initial, body).front();
  }

  Tensor x;
  Pixels pixels;
  Taps image;
  bool isMax;
};

} // namespace

static Tensor importRoiAlign(Node &node) {
  Tensor x = node.input(0).withRank(4);
  Tensor boxes = fitted(node.input(1), {node.stored(1).dim(0), 4});
  Tensor image = fitted(node.input(2), {boxes.dim(0)});
  if (!x.isFloat() || image.isFloat())
    refuse("it takes an image of floats and integer batch indices, not {0} and "
           "{1}",
           x.element(), image.element());
  bool isMax = node.choice("mode", {"avg", "max"}) == "max";
  int64_t ratio = node.integer("sampling_ratio", 0);
  if (ratio > 0)
    ratio = node.count("sampling_ratio");
  Bins rows(node, boxes, 1, x.dim(2), ratio);
  Bins columns(node, boxes, 2, x.dim(3), ratio);
  Pooler pooler(x, image, isMax);
  Tensor y;
  if (ratio > 0 && ratio <= kMaxUnrolledSamples) {
    Tensor numbers = node.graph().iota(ratio, 3);
    Taps down = rows.tapsOf(numbers), across = columns.tapsOf(numbers);
    y = pooler.atOnce(down, across);
  } else {
    Walk down(rows, ratio), across(columns, ratio);
    y = pooler.inLoops(down, across);
  }
  return channelsFirst(
      isMax ? y : y / (rows.divisor * columns.divisor).unsqueeze(-1));
}

Rules roiAlignRules() { return {{"RoiAlign", importRoiAlign}}; }

} // namespace dlc::importer
