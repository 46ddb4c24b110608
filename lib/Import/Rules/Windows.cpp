// Convolutions and pooling.
#include "Rules.h"

using namespace mlir;

namespace dlc::importer {

namespace {

/// The attributes that place a window, with their defaults filled in.
struct Window {
  Window(Node &node, Tensor x, Ints extents)
      : kernel(extents), rank(std::ssize(extents)), autoPad(readAutoPad(node)) {
    if (rank < 1 || rank > 3 || x.rank() != rank + 2)
      refuse("a kernel of shape {0} does not fit an input of shape {1}: both "
             "need the same one to three spatial axes",
             listText(kernel), listText(x.shape()));
    if (node.has("kernel_shape") && node.integers("kernel_shape") != kernel)
      refuse("kernel_shape is {0} but the weights have {1}",
             listText(node.integers("kernel_shape")), listText(kernel));
    checkedProduct(Shape(kernel));
    strides = list(node, "strides", rank, 1, 1 << 20);
    dilations = list(node, "dilations", rank, 1, 1 << 20);
    pads = autoPad == "NOTSET" ? list(node, "pads", 2 * rank, 0, kMaxElements)
                               : IntList(2 * rank, 0);
  }

  static StringRef readAutoPad(Node &node) {
    // Some exporters write the default as an empty string.
    if (node.op() == "MaxUnpool" ||
        (node.has("auto_pad") && node.string("auto_pad").empty()))
      return "NOTSET";
    return node.choice("auto_pad",
                       {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
  }

  /// Beside `auto_pad`, exporters write zeros or the padding that it gives.
  void checkGivenPads(Node &node) const {
    IntList given = list(node, "pads", 2 * rank, 0, kMaxElements);
    if (autoPad != "NOTSET" && given != IntList(2 * rank, 0) &&
        given != fixedSizes(pads, "the padding, to compare it with pads,"))
      refuse("pads is {0} but auto_pad {1} gives {2}", listText(given), autoPad,
             listText(pads));
  }

  /// An attribute whose entries are all `lowest` by default.
  static IntList list(Node &node, StringRef name, int64_t count, int64_t lowest,
                      int64_t highest) {
    IntList values = node.integers(name);
    if (values.empty())
      values.assign(count, lowest);
    checkCount(name, values.size(), count);
    if (*llvm::min_element(values) < lowest ||
        *llvm::max_element(values) > highest)
      refuse("{0} is {1}, outside the range from {2} to {3}", name,
             listText(values), lowest, highest);
    return values;
  }

  bool isSame() const { return autoPad.starts_with("SAME"); }
  int64_t span(int64_t axis) const {
    return (kernel[axis] - 1) * dilations[axis] + 1;
  }
  /// An odd element goes after the input for SAME_UPPER, and else before it.
  void splitPadding(int64_t axis, Extent total) {
    Extent half = floorDiv(total, 2);
    pads[axis] = autoPad == "SAME_UPPER" ? half : total - half;
    pads[rank + axis] = total - pads[axis];
  }

  IntList kernel;
  int64_t rank;
  StringRef autoPad;
  IntList strides;
  IntList dilations;
  Shape pads;
};

} // namespace

static Window slidingWindow(Node &node, Tensor x, Ints kernel) {
  Window window(node, x, kernel);
  for (int64_t axis = 0; window.isSame() && axis < window.rank; ++axis) {
    Extent extent = x.dim(2 + axis);
    int64_t stride = window.strides[axis];
    Extent lastStart = (ceilDiv(extent, stride) - 1) * stride;
    window.splitPadding(axis, max(lastStart + window.span(axis) - extent, 0));
  }
  window.checkGivenPads(node);
  return window;
}

static IntList kernelOf(Tensor weights) {
  IntList shape = fixedSizes(weights.shape(), "the shape of the weights");
  return IntList(Ints(shape).drop_front(std::min<size_t>(shape.size(), 2)));
}

template <typename Op>
static Tensor convolve(Node &node, const Window &window) {
  Graph &graph = node.graph();
  Tensor x = node.input(0);
  Tensor weights = node.input(1);
  Tensor bias = node.optionalInput(2);
  int64_t groups = node.count("group", 1);
  Extent inputs = weights.dim(1) * groups, outputs = weights.dim(0);
  if (std::is_same_v<Op, ConvTransposeOp>)
    std::swap(inputs, outputs);
  if (bias && bias.rank() == 1)
    bias = graph.fit(bias, 0, outputs);
  return graph.infer<Op>(graph.fit(x, 1, inputs), weights, bias,
                         Ints(window.strides), Ints(window.dilations),
                         window.pads, groups);
}

static Tensor importConv(Node &node) {
  return convolve<ConvOp>(
      node, slidingWindow(node, node.stored(0), kernelOf(node.stored(1))));
}

static Tensor importConvTranspose(Node &node) {
  Tensor x = node.stored(0);
  Window window(node, x, kernelOf(node.stored(1)));
  IntList extra = Window::list(node, "output_padding", window.rank, 0, 1 << 20);
  IntList wanted = node.integers("output_shape");
  if (std::ssize(wanted) == x.rank())
    wanted.erase(wanted.begin(), wanted.begin() + 2);
  if (!wanted.empty())
    checkCount("output_shape", wanted.size(), window.rank);
  for (int64_t axis = 0; axis < window.rank; ++axis) {
    Extent extent = x.dim(2 + axis);
    int64_t stride = window.strides[axis];
    if (!wanted.empty() || window.isSame()) {
      Extent full = (extent - 1) * stride + window.span(axis) + extra[axis];
      int64_t excess =
          fixedSize(full - (wanted.empty() ? extent * stride
                                           : checkedProduct({wanted[axis]})),
                    "the padding that gives output_shape");
      // A result longer than the full one grows at its end.
      window.splitPadding(axis, std::max<int64_t>(excess, 0));
      window.pads[window.rank + axis] += std::min<int64_t>(excess, 0);
    }
  }
  window.checkGivenPads(node);
  for (int64_t axis = 0; axis < window.rank; ++axis)
    window.pads[window.rank + axis] -= extra[axis];
  return convolve<ConvTransposeOp>(node, window);
}

static Window poolWindow(Node &node) {
  return slidingWindow(node, node.stored(0), node.integers("kernel_shape"));
}

template <typename Op, typename... Flags>
static Tensor pool(Node &node, Tensor x, const Window &window, Flags... flags) {
  return node.graph().infer<Op>(x, Ints(window.kernel), Ints(window.strides),
                                Ints(window.dilations), window.pads,
                                node.flag("ceil_mode"), flags...);
}

/// For each window, the element under tap number `tap`, or `fill` in padding.
static Tensor underTap(Tensor x, const Window &window, Extents pooled,
                       int64_t tap, double fill) {
  for (int64_t axis = window.rank - 1; axis >= 0; --axis) {
    int64_t first = (tap % window.kernel[axis]) * window.dilations[axis];
    tap /= window.kernel[axis];
    int64_t stride = window.strides[axis];
    x = x.pad(2 + axis, window.pads[axis],
              window.pads[window.rank + axis] + stride, fill)
            .slice(2 + axis, first, pooled[2 + axis], stride);
  }
  return x;
}

/// The flat index of the first tap that holds each window's maximum.
static Tensor maxPoolIndices(Node &node, Tensor x, const Window &window,
                             Tensor largest) {
  Tensor flat = node.graph().iota(x.size()).reshape(x.shape());
  if (node.flag("storage_order")) {
    IntList order = axesBetween(0, x.rank());
    std::reverse(order.begin() + 2, order.end());
    flat = flat.reshape(x.transpose(order).shape()).transpose(order);
  }
  Tensor best = node.graph().integer(-1);
  for (int64_t tap = llvm::product_of(window.kernel) - 1; tap >= 0; --tap) {
    Tensor value = underTap(x, window, largest.shape(), tap, 0);
    Tensor index = underTap(flat, window, largest.shape(), tap, -1);
    best = where((equal(value, largest) | unequal(value, value)) & (index >= 0),
                 index, best);
  }
  return best;
}

static Tensor importMaxPool(Node &node) {
  Tensor x = node.input(0);
  Window window = poolWindow(node);
  Tensor largest = pool<MaxPoolOp>(node, x, window);
  if (node.wantsOutput(1))
    node.setOutput(1, maxPoolIndices(node, x, window, largest));
  else
    node.ignore("storage_order");
  return largest;
}

static Tensor importAveragePool(Node &node) {
  return pool<AveragePoolOp>(node, node.input(0), poolWindow(node),
                             node.flag("count_include_pad"));
}

static Tensor importLpPool(Node &node) {
  Tensor x = node.input(0);
  Window window = poolWindow(node);
  auto p = static_cast<double>(node.count("p", 2));
  Tensor powers = p == 2 ? x * x : pow(abs(x), p);
  Shape pooled = pool<MaxPoolOp>(node, x, window).shape();
  // A sum over each window is a convolution of each channel with ones.
  Tensor images = powers.regroup(0, 2, {x.dim(0) * x.dim(1), 1});
  for (int64_t axis = 0; axis < window.rank; ++axis)
    window.pads[window.rank + axis] += window.strides[axis];
  Tensor sums = node.graph().infer<ConvOp>(
      images, x.scalar(1).broadcast(Shape(window.kernel)).unsqueeze(0, 2),
      Value(), Ints(window.strides), Ints(window.dilations), window.pads, 1);
  for (int64_t axis = 2; axis < x.rank(); ++axis)
    sums = sums.slice(axis, 0, pooled[axis]);
  return (p == 2 ? sqrt(sums) : pow(sums, 1 / p)).reshape(pooled);
}

/// Indices count in the result's shape, as those of the pooling that it undoes.
static Tensor importMaxUnpool(Node &node) {
  Tensor x = node.stored(0);
  Window window(node, x, node.integers("kernel_shape"));
  Shape shape(x.shape());
  for (int64_t axis = 0; axis < window.rank; ++axis)
    shape[2 + axis] = (x.dim(2 + axis) - 1) * window.strides[axis] +
                      window.span(axis) - window.pads[axis] -
                      window.pads[window.rank + axis];
  if (node.hasInput(2)) {
    shape = node.knownExtents(2);
    checkCount("output_shape", shape.size(), x.rank());
  }
  return node.graph()
      .infer<ScatterRowsOp>(
          x.scalar(0).broadcast({1, checkedProduct(shape), 1}),
          node.stored(1).reshape({1, x.size()}), x.reshape({1, x.size(), 1}),
          CombinerAttr())
      .reshape(shape);
}

Rules windowRules() {
  return {
      {"AveragePool", importAveragePool},
      {"Conv", importConv},
      {"ConvTranspose", importConvTranspose},
      {"LpPool", importLpPool},
      {"MaxPool", importMaxPool},
      {"MaxUnpool", importMaxUnpool, {2}},
  };
}

} // namespace dlc::importer
