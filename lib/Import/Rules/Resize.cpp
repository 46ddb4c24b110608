// Resize and Upsample: one axis at a time, by tables of indices and weights.
// The graph computes the tables in f64, so that they follow the sizes of a run.
#include "Rules.h"

using namespace mlir;

namespace dlc::importer {

namespace {

/// Longer tables cost more to compute at compile time than they save in a run.
constexpr int64_t kLongestConstantTable = 1 << 16;

/// How one axis is resized.
struct Stretch {
  int64_t axis;
  Extent from;
  Extent to;
  /// `to` before it was rounded to an integer, as an f64 scalar.
  Tensor length;
  /// `length / from`, if that is the same in every run.
  std::optional<double> scale;
  double roiStart = 0;
  double roiEnd = 1;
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
    Extent copies = mode != "cubic" && !crops();
    for (const Stretch &stretch : stretches)
      copies = sizes().min(copies, oneIfEqual(stretch.to, stretch.from));
    if (copies == 1)
      return given;
    Tensor x = given;
    for (const Stretch &stretch : stretches)
      x = resize(x, stretch, sizes().max(copies, oneIfUnmoved(stretch)));
    if (crops())
      for (const Stretch &stretch : stretches)
        x = extrapolate(x, stretch);
    return x.element() == given.element() ? x : round(x).to(given.element());
  }

private:
  bool crops() const { return coordinates == "tf_crop_and_resize"; }
  const Conditions &sizes() const { return node.graph().sizes(); }

  Extent oneIfEqual(Extent a, Extent b) const {
    return sizes().min(sizes().oneIfAtLeast(a, b), sizes().oneIfAtLeast(b, a));
  }

  Extent oneIfUnmoved(const Stretch &stretch) const {
    if (stretch.roiStart != 0 || stretch.roiEnd != 1 ||
        coordinates == "tf_half_pixel_for_nn")
      return 0;
    return stretch.scale ? Extent(*stretch.scale == 1)
                         : oneIfEqual(stretch.to, stretch.from);
  }

  Tensor real(Extent value) const {
    Graph &graph = node.graph();
    return graph.scalar(0, graph.getF64Type()).scalar(value);
  }

  /// `where`, without an op if no size decides it.
  Tensor choose(Extent first, Tensor onOne, Tensor onZero) const {
    if (first.isFixed())
      return first == 1 ? onOne : onZero;
    return where(node.graph().integer(first) > 0, onOne, onZero);
  }

  static Tensor inSingle(Tensor x) {
    return x.to(x.builder().getF32Type()).to(x.element());
  }

  Tensor table(Tensor entries) const {
    if (entries.size().highest() <= kLongestConstantTable)
      node.graph().precompute(entries);
    return entries;
  }

  SmallVector<Stretch> plan(Tensor x) const {
    IntList axes = distinctAxes(node,
                                node.has("axes") ? node.integers("axes")
                                                 : axesBetween(0, x.rank()),
                                x.rank());
    SmallVector<Stretch> stretches;
    for (int64_t axis : axes)
      stretches.push_back({.axis = axis, .from = x.dim(axis)});
    // Opset 11 needs both inputs, so one of them is empty.
    auto isGiven = [&](int index) {
      return node.hasInput(index) &&
             fixedSize(node.stored(index).size(),
                       "the length of scales or sizes") > 0;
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
      stretch.scale = scale;
      stretch.length = real(stretch.from) * scale;
      stretch.to = scale == 1 ? stretch.from : scaled(stretch.from, scale);
    }
  }

  /// The scale is an f32: 0.7 of 10 means 7, though it is a little less.
  Extent scaled(Extent from, double scale) const {
    RealExtent length =
        RealExtent(from, /*isSingle=*/false)
            .then(RealExtent::Multiply, scale, /*isSingle=*/true);
    if (from.isFixed())
      return toExtent(length.fixed());
    std::optional<Extent> to = length.rounded(::trunc);
    if (!(scale >= 0 && scale <= kMaxElements))
      needFixedSizes(dimsIn(from), "a size at so odd a scale");
    if (to)
      return *to;
    Graph &graph = node.graph();
    // A fraction just above the scale also covers the rounding to f32.
    constexpr int64_t kParts = 1 << 16;
    auto parts = static_cast<int64_t>(scale * (kParts + 1)) + 1;
    Extent most = floorDiv(from * parts, kParts);
    return graph.measure((graph.integer(from).to(graph.getF64Type()) * scale)
                             .to(graph.getF32Type()),
                         most);
  }

  void planBySizes(MutableArrayRef<Stretch> stretches) const {
    Shape sizes = node.knownExtents(3);
    checkCount("sizes", sizes.size(), std::ssize(stretches));
    Shape extents = sizes;
    for (auto [stretch, size] : llvm::zip_equal(stretches, sizes)) {
      stretch.to =
          size.isFixed() ? toExtent(static_cast<double>(size.fixed())) : size;
      stretch.length = real(size);
      extents.push_back(stretch.from);
      if (areFixed({size, stretch.from}))
        stretch.scale = static_cast<double>(size.fixed()) /
                        static_cast<double>(stretch.from.fixed());
    }
    if (policy == "stretch" || stretches.empty())
      return;
    fixedSizes(extents, "the scale that keeps an aspect ratio");
    auto scales = llvm::map_to_vector(stretches, [](const Stretch &stretch) {
      return stretch.scale.value_or(1);
    });
    double scale = policy == "not_larger" ? *llvm::min_element(scales)
                                          : *llvm::max_element(scales);
    for (Stretch &stretch : stretches) {
      auto from = static_cast<double>(stretch.from.fixed());
      double length = scale * from;
      stretch.length = stretch.length.scalar(length);
      stretch.scale = length / from;
      stretch.to = toExtent(length + 0.5);
    }
  }

  /// Where in the input each element of the result lies.
  Tensor source(const Stretch &stretch) const {
    Tensor from = real(stretch.from), length = stretch.length;
    Tensor y = node.graph().iota(stretch.to).to(from.element());
    Tensor centred = (y + 0.5) * from / length - 0.5;
    auto unlessAlone = [&](Tensor position, Tensor alone) {
      return choose(sizes().oneIfAtLeast(stretch.to, 2), position,
                    alone.broadcast(stretch.to));
    };
    if (coordinates == "asymmetric")
      return y * from / length;
    if (coordinates == "tf_half_pixel_for_nn")
      return centred + 0.5;
    if (coordinates == "pytorch_half_pixel")
      return unlessAlone(centred, real(0));
    if (coordinates == "half_pixel_symmetric")
      return centred + from / 2 * (1 - real(stretch.to) / length);
    // The last element lies on the corner, whatever fraction a scale left over.
    Tensor steps = real(stretch.to - 1);
    if (coordinates == "align_corners")
      return unlessAlone(y * (from - 1) / steps, real(0));
    if (!crops())
      return centred;
    Tensor covered = (stretch.roiEnd - stretch.roiStart) * (from - 1);
    return stretch.roiStart * (from - 1) +
           unlessAlone(y * covered / steps, covered / 2);
  }

  Tensor nearest(const Stretch &stretch) const {
    // In f32, as the scale is, so that an intended tie is one.
    Tensor x = inSingle(source(stretch));
    if (legacy)
      return choose(sizes().oneIfAtLeast(stretch.to, stretch.from), floor(x),
                    ceil(x));
    if (rounding == "round_prefer_floor")
      return ceil(x - 0.5);
    if (rounding == "round_prefer_ceil")
      return floor(x + 0.5);
    return rounding == "floor" ? floor(x) : ceil(x);
  }

  Tensor filter(Tensor distance) const {
    Tensor d = abs(distance);
    if (mode != "cubic")
      return max(1 - d, 0);
    return where(d <= 1, ((cubicA + 2) * d - (cubicA + 3)) * d * d + 1,
                 where(d < 2, cubicA * (d - 1) * (d - 2) * (d - 2), 0));
  }

  Tensor pick(Tensor x, const Stretch &stretch, Tensor indices) const {
    indices = indices.to(node.graph().getI64Type());
    return x.take(stretch.axis, table(min(max(indices, 0), stretch.from - 1)));
  }

  /// Where `copies` is 1, the axis stays as it is: weights of 0 and 1 would
  /// spread an infinity, and lose the sign of a zero.
  Tensor resize(Tensor x, const Stretch &stretch, Extent copies) const {
    Graph &graph = node.graph();
    if (stretch.to == 0)
      return x.slice(stretch.axis, 0, 0);
    if (stretch.to != stretch.from)
      graph.require(max(stretch.from - 1, -stretch.to), 0,
                    "the empty axis " + Twine(stretch.axis) +
                        " cannot be resized");
    if (copies == 1)
      return x;
    Tensor same = graph.iota(stretch.to);
    if (mode == "nearest")
      return pick(x, stretch,
                  choose(copies, same, nearest(stretch).to(same.element())));
    if (x.element().isInteger(64))
      fixedSize(copies, "whether 64-bit integers pass through f64");
    if (!x.isFloat())
      x = x.to(graph.getF64Type());
    return choose(copies, x.take(stretch.axis, same), interpolate(x, stretch));
  }

  Tensor interpolate(Tensor x, const Stretch &stretch) const {
    // Antialiasing widens the filter by the factor that the axis shrinks by.
    double narrowing = 1;
    if (antialias && stretch.scale)
      narrowing = std::min(*stretch.scale, 1.0);
    else if (antialias && !sizes().atLeast(stretch.to, stretch.from))
      needFixedSizes(dimsIn({stretch.from, stretch.to}),
                     "the width of an antialiasing filter");
    int64_t reach = toExtent(std::ceil((mode == "cubic" ? 2 : 1) / narrowing));
    if (reach > kMaxOps)
      refuse("the model expands to more than {0} ops", kMaxOps);
    Tensor centre = table(source(stretch));
    SmallVector<Tensor> indices, weights;
    Tensor total = real(0);
    for (int64_t tap = 1 - reach; tap <= reach; ++tap) {
      Tensor index = floor(centre) + static_cast<double>(tap);
      Tensor weight = filter((index - centre) * narrowing);
      if (excludeOutside)
        weight = where((index < 0) | (index >= stretch.from), 0, weight);
      indices.push_back(index);
      weights.push_back(table(weight));
      total = total + weight;
    }
    total = table(total);
    Tensor sum;
    for (auto [index, weight] : llvm::zip_equal(indices, weights)) {
      Tensor picked = pick(x, stretch, index);
      Tensor term =
          picked *
          table((weight / total).to(x.element())).along(stretch.axis, x.rank());
      sum = sum ? sum + term : term;
    }
    return sum;
  }

  Tensor extrapolate(Tensor x, const Stretch &stretch) const {
    Tensor at = inSingle(source(stretch));
    Tensor outside = (at < 0) | (at > inSingle(real(stretch.from - 1)));
    return where(table(outside).along(stretch.axis, x.rank()), extrapolation,
                 x);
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
