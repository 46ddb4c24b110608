// Ops between signals and their spectra.
#include "Fourier.h"
#include "Rules.h"

#include <numeric>

using namespace mlir;

namespace dlc::importer {

/// `x`, whose last axis must hold a real part, or that and an imaginary one.
static Tensor checkedSignal(Tensor x) {
  Extent parts = fixedSize(x.dim(-1), "whether the signal is complex");
  if (!x.isFloat() || x.rank() < 2 || (parts != 1 && parts != 2))
    refuse("a signal has floats and a last axis of 1 or 2, but this has {0} "
           "and shape {1}",
           x.element(), listText(x.shape()));
  return x;
}

static int64_t positiveLength(Extent length, StringRef what) {
  int64_t value = fixedSize(length, what);
  if (value < 1 || value > kMaxElements)
    refuse("{0} is {1}, outside the range from 1 to 2^40", what, value);
  return value;
}

/// With its last axis cut or padded with zeros.
static Tensor withLength(Tensor x, int64_t length) {
  return x.pad(-1, 0, length - x.dim(-1), 0);
}

/// The real signals whose spectra begin with `half`. Each bin stands for its
/// mirror image too, except those that are their own, which must be real.
static Tensor fromHalfSpectrum(Tensor half, int64_t n) {
  half = withLength(half, n / 2 + 1);
  Tensor bin = half.positions(2);
  Tensor isOwnMirror = equal(bin * 2 % Extent(n), 0);
  Tensor weighted =
      where(isOwnMirror, where(equal(half.positions(1), 0), half, 0), half * 2);
  return fourier(withLength(weighted, n), n, Direction::Inverse).slice(1, 0, 1);
}

static Tensor importDft(Node &node) {
  Tensor x = checkedSignal(node.input(0));
  int64_t given = node.opset() < 20  ? node.integer("axis", 1)
                  : node.hasInput(2) ? node.knownInteger(2)
                                     : -2;
  int64_t axis = x.axis(given), last = x.rank() - 1;
  if (axis == last)
    refuse("axis {0} holds the real and imaginary parts", given);
  bool isInverse = node.flag("inverse"), isOnesided = node.flag("onesided");
  Extent whole = isInverse && isOnesided ? 2 * (x.dim(axis) - 1) : x.dim(axis);
  int64_t n = positiveLength(node.hasInput(1) ? node.knownExtent(1) : whole,
                             "the length of the transform");

  IntList order = axesBetween(0, x.rank());
  std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
  x = x.transpose(order);
  Shape others = x.shape().drop_back(2);
  x = x.regroup(0, last - 1, {product(others)});
  Tensor y;
  if (!isInverse)
    y = fourier(withLength(x, n), isOnesided ? n / 2 + 1 : n,
                Direction::Forward);
  else if (isOnesided)
    y = fromHalfSpectrum(x, n) / Extent(n);
  else
    y = fourier(withLength(x, n), n, Direction::Inverse) / Extent(n);
  order = axesBetween(0, last + 1);
  std::rotate(order.begin() + axis, order.end() - 1, order.end());
  return y.regroup(0, 1, others).transpose(order);
}

/// `[batch, samples, parts]` as `[batch, frames, parts, length]`. Frames are
/// made of the longest pieces that they all share, which move as vectors.
static Tensor framesOf(Tensor signal, int64_t length, int64_t step) {
  Graph &graph = graphOf(signal);
  graph.require(signal.dim(1), length,
                llvm::formatv("a frame has {0} samples but the signal has {1}",
                              length, signal.dim(1)));
  Extent frames = floorDiv(signal.dim(1) - length, step) + 1;
  int64_t piece = std::gcd(length, step);
  Extent pieces = (frames - 1) * (step / piece) + length / piece;
  Tensor which =
      graph.iota(frames, 1) * Extent(step / piece) + graph.iota(length / piece);
  return signal.slice(1, 0, pieces * piece)
      .transpose({0, 2, 1})
      .regroup(2, 1, {pieces, piece})
      .take(2, which)
      .transpose({0, 2, 1, 3, 4})
      .flatten(3);
}

static Tensor importStft(Node &node) {
  Tensor signal = node.input(0);
  // PyTorch leaves out the last axis of a real signal.
  signal = checkedSignal(signal.rank() == 2 ? signal.unsqueeze(2)
                                            : signal.withRank(3));
  Tensor window = node.optionalInput(2);
  int64_t step = positiveLength(node.knownExtent(1), "the step between frames");
  int64_t n = positiveLength(node.hasInput(3) ? node.knownExtent(3)
                             : window         ? window.dim(0)
                                              : signal.dim(1),
                             "the length of a frame");
  Tensor frames = framesOf(signal, n, step);
  if (window)
    frames = frames * fitted(window, {n});
  Shape others = frames.shape().take_front(2);
  return fourier(frames.regroup(0, 2, {product(others)}),
                 node.flag("onesided", true) ? n / 2 + 1 : n,
                 Direction::Forward)
      .regroup(0, 1, others)
      .transpose({0, 1, 3, 2});
}

/// Triangles whose corners are whole bins, evenly spaced in mels.
static Tensor importMelWeightMatrix(Node &node) {
  Graph &graph = node.graph();
  Extent bands = checkedProduct(node.knownExtent(0));
  Extent length = checkedProduct(node.knownExtent(1));
  Type f64 = graph.getF64Type();
  auto number = [&](int index) {
    return node.input(index).reshape({}).to(f64);
  };
  auto mels = [](Tensor hertz) {
    return 2595 * (log(1 + hertz / 700) / llvm::numbers::ln10);
  };
  Tensor low = mels(number(3));
  Tensor step = (mels(number(4)) - low) / (bands + 2);
  Tensor hertz =
      700 * (pow(10, (graph.iota(bands + 2).to(f64) * step + low) / 2595) - 1);
  Tensor corners = floor(hertz * (length + 1) / number(2));
  Tensor left = corners.slice(0, 0, bands), peak = corners.slice(0, 1, bands),
         right = corners.slice(0, 2, bands);
  Tensor bin = graph.iota(floorDiv(length, 2) + 1, 1).to(f64);
  Tensor slope = where(bin < peak, (bin - left) / max(peak - left, 1),
                       (right - bin) / max(right - peak, 1));
  // A band that ends where it peaks keeps its peak.
  Tensor matrix = where(equal(bin, peak), 1, max(slope, 0))
                      .to(node.type("output_datatype", graph.getF32Type()));
  graph.precompute(matrix);
  return matrix;
}

Rules spectrumRules() {
  return {
      {"DFT", importDft, {1, 2}},
      {"MelWeightMatrix", importMelWeightMatrix, {0, 1}},
      {"STFT", importStft, {1, 3}},
  };
}

} // namespace dlc::importer
