// Convolutions and pooling.
#include "Window.h"

using namespace mlir;

namespace dlc::importer {

Window slidingWindow(Node &node, Tensor x, Ints kernel) {
  Window window(node, x.shape(), kernel);
  for (int64_t axis = 0; window.isSame() && axis < window.rank; ++axis) {
    Extent extent = x.dim(2 + axis);
    int64_t stride = window.strides[axis];
    Extent lastStart = (ceilDiv(extent, stride) - 1) * stride;
    window.splitPadding(axis, max(lastStart + window.span(axis) - extent, 0));
  }
  window.checkGivenPads(node);
  return window;
}

IntList kernelOf(Tensor weights) {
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
  Window window(node, x.shape(), kernelOf(node.stored(1)));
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

Tensor averagePool(Node &node, Tensor x) {
  return pool<AveragePoolOp>(
      node, x, slidingWindow(node, x, node.integers("kernel_shape")),
      node.flag("count_include_pad"));
}

static Tensor importAveragePool(Node &node) {
  return averagePool(node, node.input(0));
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
  Window window(node, x.shape(), node.integers("kernel_shape"));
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

/// Adds the blocks up, in the order in which they lie in the input.
static Tensor importCol2Im(Node &node) {
  Graph &graph = node.graph();
  Tensor x = node.input(0).withRank(3);
  Shape image = node.knownExtents(1);
  Extent pixels = checkedProduct(image);
  Window window(node, joined(x.shape().take_front(2), image),
                node.knownIntegers(2));
  int64_t rank = window.rank;
  Tensor pixel = graph.integer(0), inside = graph.scalar(1, graph.getI1Type());
  for (int64_t axis = 0; axis < rank; ++axis) {
    Tensor tap = graph.iota(window.kernel[axis]).along(axis, 2 * rank);
    Tensor block = graph.iota(window.placesAlong(axis, image[axis], graph))
                       .along(rank + axis, 2 * rank);
    Tensor y = block * Extent(window.strides[axis]) +
               tap * Extent(window.dilations[axis]) - window.pads[axis];
    pixel = pixel * image[axis] + y;
    inside = inside & (y >= 0) & (y < image[axis]);
  }
  Extent taps = product(pixel.shape().take_front(rank));
  Extent blocks = product(pixel.shape().drop_front(rank));
  Extent batch = x.dim(0), channels = floorDiv(x.dim(1), taps);
  Tensor updates = fitted(x, {batch, channels * taps, blocks})
                       .reshape({batch, channels, taps * blocks})
                       .transpose({0, 2, 1});
  return graph
      .infer<ScatterRowsOp>(
          x.scalar(0).broadcast({batch, pixels, channels}),
          where(inside, pixel, -1).flatten(0).broadcast({batch, taps * blocks}),
          updates, CombinerAttr::get(&graph.context(), Combiner::Add))
      .transpose({0, 2, 1})
      .regroup(2, 1, image);
}

Rules windowRules() {
  return {
      {"AveragePool", importAveragePool},
      {"Col2Im", importCol2Im, {1, 2}},
      {"Conv", importConv},
      {"ConvTranspose", importConvTranspose},
      {"LpPool", importLpPool},
      {"MaxPool", importMaxPool},
      {"MaxUnpool", importMaxUnpool, {2}},
  };
}

} // namespace dlc::importer
