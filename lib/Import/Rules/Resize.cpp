// Resize and Upsample: one axis at a time, with tables made at compile time.
#include "Rules.h"

using namespace mlir;

namespace dlc::importer {

namespace {

/// How one axis is resized.
struct Stretch {
  int64_t axis;
  int64_t from;
  int64_t to;
  /// `to` before it was rounded to an integer.
  double length;
  double roiStart = 0;
  double roiEnd = 1;

  double scale() const { return length / static_cast<double>(from); }
};

class Resizer {
public:
  explicit Resizer(Node &node)
      : node(node), legacy(node.opset() < 11),
        mode(node.choice("mode", {"nearest", "linear", "bilinear", "cubic"})) {
    if (legacy)
      return;
    // Each of these applies in some modes only, and exporters write them all.
    coordinates =
        node.choice("coordinate_transformation_mode",
                    {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                     "align_corners", "asymmetric", "tf_half_pixel_for_nn",
                     "tf_crop_and_resize"});
    rounding =
        node.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil",
                                     "floor", "ceil"});
    policy = node.choice("keep_aspect_ratio_policy",
                         {"stretch", "not_larger", "not_smaller"});
    cubicA = node.number("cubic_coeff_a", -0.75F);
    extrapolation = node.number("extrapolation_value", 0);
    antialias = node.flag("antialias");
    excludeOutside = node.flag("exclude_outside");
    if (!crops())
      node.ignoreInput(1);
  }

  Tensor run() const {
    Tensor given = mode == "nearest" ? node.stored(0) : node.input(0);
    SmallVector<Stretch> stretches = plan(given);
    // PyTorch and ONNX Runtime copy when the scales are too small to add an
    // element, though ONNX would resample. For cubic, PyTorch does resample.
    if (mode != "cubic" && !crops() &&
        llvm::all_of(stretches, [](const Stretch &stretch) {
          return stretch.to == stretch.from;
        }))
      return given;
    Tensor x = given;
    for (const Stretch &stretch : stretches)
      x = resize(x, stretch);
    if (crops())
      for (const Stretch &stretch : stretches)
        x = extrapolate(x, stretch);
    return x.element() == given.element() ? x : round(x).to(given.element());
  }

private:
  bool crops() const { return coordinates == "tf_crop_and_resize"; }

  SmallVector<Stretch> plan(Tensor x) const {
    Shape axes = distinctAxes(node.has("axes") ? node.integers("axes")
                                               : axesBetween(0, x.rank()),
                              x.rank());
    SmallVector<Stretch> stretches;
    for (int64_t axis : axes)
      stretches.push_back({.axis = axis, .from = x.dim(axis)});
    // Opset 11 needs both inputs, so one of them is empty.
    auto isGiven = [&](int index) {
      return node.hasInput(index) && node.stored(index).size() > 0;
    };
    if (legacy || !isGiven(3))
      planByScales(stretches);
    else if (isGiven(2))
      refuse("it has both scales and sizes");
    else
      planBySizes(stretches);
    if (crops() && node.hasInput(1)) {
      SmallVector<double> roi = node.knownFloats(1);
      checkCount("roi", roi.size(), 2 * std::ssize(axes));
      for (auto [index, stretch] : llvm::enumerate(stretches)) {
        stretch.roiStart = roi[index];
        stretch.roiEnd = roi[axes.size() + index];
        if (!std::isfinite(static_cast<float>(std::abs(stretch.roiStart) +
                                              std::abs(stretch.roiEnd))))
          refuse("roi is not finite");
      }
    }
    return stretches;
  }

  static int64_t toExtent(double length) {
    if (!(length >= 0 && length <= kMaxElements))
      refuse("an axis cannot be resized to {0} elements", length);
    return static_cast<int64_t>(length);
  }

  SmallVector<double> readScales() const {
    if (node.has("height_scale") && node.has("width_scale"))
      return {1, 1, node.number("height_scale", 1),
              node.number("width_scale", 1)};
    return node.has("scales") ? node.numbers("scales")
                              : node.knownFloats(legacy ? 1 : 2);
  }

  void planByScales(MutableArrayRef<Stretch> stretches) const {
    SmallVector<double> scales = readScales();
    checkCount("scales", scales.size(), std::ssize(stretches));
    for (auto [stretch, scale] : llvm::zip_equal(stretches, scales)) {
      stretch.length = scale * static_cast<double>(stretch.from);
      // The scale is an f32: 0.7 of 10 means 7, though it is a little less.
      stretch.to = scale == 1 ? stretch.from
                              : toExtent(static_cast<float>(stretch.length));
    }
  }

  void planBySizes(MutableArrayRef<Stretch> stretches) const {
    Shape sizes = node.knownIntegers(3);
    checkCount("sizes", sizes.size(), std::ssize(stretches));
    SmallVector<double> scales;
    for (auto [stretch, size] : llvm::zip_equal(stretches, sizes)) {
      stretch.length = static_cast<double>(size);
      stretch.to = toExtent(stretch.length);
      scales.push_back(stretch.scale());
    }
    if (policy == "stretch")
      return;
    double scale = policy == "not_larger" ? *llvm::min_element(scales)
                                          : *llvm::max_element(scales);
    for (Stretch &stretch : stretches) {
      stretch.length = scale * static_cast<double>(stretch.from);
      stretch.to = toExtent(stretch.length + 0.5);
    }
  }

  /// Where in the input an element of the result lies.
  double source(const Stretch &stretch, int64_t position) const {
    auto y = static_cast<double>(position);
    auto from = static_cast<double>(stretch.from);
    double length = stretch.length;
    double centred = ((y + 0.5) * from / length) - 0.5;
    if (coordinates == "asymmetric")
      return y * from / length;
    if (coordinates == "tf_half_pixel_for_nn")
      return centred + 0.5;
    if (coordinates == "pytorch_half_pixel")
      return stretch.to > 1 ? centred : 0;
    if (coordinates == "half_pixel_symmetric")
      return centred +
             (from / 2 * (1 - (static_cast<double>(stretch.to) / length)));
    // The last element lies on the corner, whatever fraction a scale left over.
    auto steps = static_cast<double>(stretch.to - 1);
    if (coordinates == "align_corners")
      return steps > 0 ? y * (from - 1) / steps : 0;
    if (!crops())
      return centred;
    double covered = (stretch.roiEnd - stretch.roiStart) * (from - 1);
    return (stretch.roiStart * (from - 1)) +
           (steps > 0 ? y * covered / steps : covered / 2);
  }

  double nearest(const Stretch &stretch, int64_t position) const {
    // In f32, as the scale is, so that an intended tie is one.
    double x = static_cast<float>(source(stretch, position));
    if (legacy)
      return stretch.to < stretch.from ? std::ceil(x) : std::floor(x);
    if (rounding == "round_prefer_floor")
      return std::ceil(x - 0.5);
    if (rounding == "round_prefer_ceil")
      return std::floor(x + 0.5);
    return rounding == "floor" ? std::floor(x) : std::ceil(x);
  }

  double filter(double distance) const {
    double d = std::abs(distance);
    if (mode != "cubic")
      return std::max(1 - d, 0.0);
    if (d <= 1)
      return (((cubicA + 2) * d - (cubicA + 3)) * d * d) + 1;
    return d < 2 ? cubicA * (d - 1) * (d - 2) * (d - 2) : 0;
  }

  Tensor pick(Tensor x, const Stretch &stretch, ArrayRef<double> where) const {
    Shape indices = llvm::map_to_vector(where, [&](double index) {
      return static_cast<int64_t>(
          std::clamp(index, 0.0, static_cast<double>(stretch.from - 1)));
    });
    return x.take(stretch.axis, node.graph().integers(indices));
  }

  Tensor resize(Tensor x, const Stretch &stretch) const {
    if (stretch.to == 0)
      return x.slice(stretch.axis, 0, 0);
    if (stretch.from == 0)
      refuse("the empty axis {0} cannot be resized", stretch.axis);
    if (stretch.scale() == 1 && stretch.roiStart == 0 && stretch.roiEnd == 1 &&
        coordinates != "tf_half_pixel_for_nn")
      return x;
    checkComputedSize(stretch.to);
    if (mode != "nearest")
      return interpolate(x, stretch);
    return pick(x, stretch,
                llvm::map_to_vector(llvm::seq(stretch.to), [&](int64_t y) {
                  return nearest(stretch, y);
                }));
  }

  Tensor interpolate(Tensor x, const Stretch &stretch) const {
    if (!x.isFloat())
      x = x.to(node.graph().types().getF64Type());
    // Antialiasing widens the filter by the factor that the axis shrinks by.
    double narrowing = antialias ? std::min(stretch.scale(), 1.0) : 1;
    double reach = std::ceil((mode == "cubic" ? 2 : 1) / narrowing);
    int64_t taps = 2 * toExtent(reach);
    checkComputedSize(product({taps, stretch.to}));
    std::vector indices(taps, std::vector<double>(stretch.to));
    std::vector weights(taps, std::vector<double>(stretch.to));
    for (int64_t y = 0; y < stretch.to; ++y) {
      double centre = source(stretch, y);
      double total = 0;
      for (int64_t tap = 0; tap < taps; ++tap) {
        double index =
            std::floor(centre) - reach + 1 + static_cast<double>(tap);
        bool outside = index < 0 || index >= static_cast<double>(stretch.from);
        indices[tap][y] = index;
        total += weights[tap][y] = outside && excludeOutside
                                       ? 0
                                       : filter((index - centre) * narrowing);
      }
      for (std::vector<double> &weight : weights)
        weight[y] /= total;
    }
    Tensor sum;
    for (auto [index, weight] : llvm::zip_equal(indices, weights)) {
      Tensor picked = pick(x, stretch, index);
      Tensor term = picked * node.graph()
                                 .floats(weight, x.element())
                                 .along(stretch.axis, x.rank());
      sum = sum ? sum + term : term;
    }
    return sum;
  }

  Tensor extrapolate(Tensor x, const Stretch &stretch) const {
    checkComputedSize(stretch.to);
    auto outside = llvm::map_to_vector(llvm::seq(stretch.to), [&](int64_t y) {
      auto at = static_cast<float>(source(stretch, y));
      return at < 0 || at > static_cast<float>(stretch.from - 1) ? 1.0 : 0.0;
    });
    Graph &graph = node.graph();
    return where(graph.floats(outside, graph.types().getI1Type())
                     .along(stretch.axis, x.rank()),
                 extrapolation, x);
  }

  Node &node;
  bool legacy;
  StringRef mode;
  StringRef coordinates = "asymmetric";
  StringRef rounding;
  StringRef policy;
  double cubicA = -0.75;
  double extrapolation = 0;
  bool antialias = false;
  bool excludeOutside = false;
};

} // namespace

static Tensor importResize(Node &node) { return Resizer(node).run(); }

Rules resizeRules() {
  return {{"Resize", importResize, {1, 2, 3}}, {"Upsample", importResize, {1}}};
}

} // namespace dlc::importer
