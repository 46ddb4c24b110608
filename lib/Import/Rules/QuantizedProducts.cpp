// Matrix products and convolutions of 8-bit integers.
#include "Rules/Quantization.h"
#include "Rules/Window.h"

using namespace mlir;

namespace dlc::importer {

/// A parameter of a factor, which must be the same along the axis of the sum.
static Tensor acrossSum(Tensor factor, Tensor given, int64_t summed) {
  if (given.rank() <= 1 || given.size() == 1)
    return parameterOf(factor, given, summed == -1 ? -2 : -1);
  if (given.rank() > factor.rank() || given.dim(summed) != 1)
    refuse("a scale or zero point of shape {0} varies along the sum over a "
           "factor of shape {1}",
           listText(given.shape()), listText(factor.shape()));
  return given;
}

Tensor integerMatMul(Levels a, Levels b) {
  return matMul(a.values, b.values, [&](Tensor lhs, Tensor rhs) {
    return integerGemm({lhs, acrossSum(lhs, a.zero, -1)},
                       {rhs, acrossSum(rhs, b.zero, -2)});
  });
}

static Levels levelsAt(Node &node, int values, int zero) {
  Tensor x = byteInput(node, values);
  return {x, zeroPoint(node, zero, x)};
}

static Quantized quantizedAt(Node &node, int values, int scale, int zero) {
  return {levelsAt(node, values, zero), widened(node.stored(scale))};
}

static Tensor scaledSums(Tensor sums, Tensor scale) {
  return dequantize(sums, scale, sums.scalar(0));
}

static Tensor scaledMatMul(const Quantized &a, const Quantized &b) {
  return matMul(a.values, b.values, [&](Tensor lhs, Tensor rhs) {
    return scaledSums(integerMatMul({lhs, a.zero}, {rhs, b.zero}),
                      acrossSum(lhs, a.scale, -1) *
                          acrossSum(rhs, b.scale, -2));
  });
}

static Tensor importMatMulInteger(Node &node) {
  return integerMatMul(levelsAt(node, 0, 2), levelsAt(node, 1, 3));
}

static Tensor importQLinearMatMul(Node &node) {
  Quantized a = quantizedAt(node, 0, 1, 2);
  return quantizedOutput(node, scaledMatMul(a, quantizedAt(node, 3, 4, 5)), 6,
                         a.values);
}

static Tensor plusInput(Node &node, Tensor y, int bias) {
  return node.hasInput(bias) ? y + node.input(bias) : y;
}

static Tensor importMatMulIntegerToFloat(Node &node) {
  Quantized a = quantizedAt(node, 0, 2, 4);
  return narrowed(
      plusInput(node, scaledMatMul(a, quantizedAt(node, 1, 3, 5)), 6),
      node.stored(2).element());
}

static Tensor importDynamicQuantizeMatMul(Node &node) {
  Tensor x = node.input(0);
  Quantized a = quantizeDynamically(
      x, node.graph().bindings.quantizesByRow ? x.rank() - 1 : 0);
  return plusInput(node, scaledMatMul(a, quantizedAt(node, 1, 2, 3)), 4);
}

static Tensor importQGemm(Node &node) {
  Quantized a = quantizedAt(node, 0, 1, 2), b = quantizedAt(node, 3, 4, 5);
  a.values = upright(a.values.withRank(2), node.flag("transA"));
  b.values = upright(b.values.withRank(2), node.flag("transB"));
  Tensor sums = integerMatMul(a, b);
  Tensor scale = acrossSum(a.values, a.scale, -1) * node.number("alpha", 1) *
                 acrossSum(b.values, b.scale, -2);
  Tensor y =
      scaledSums(plusInput(node, sums, 6).broadcast(sums.shape()), scale);
  return node.hasInput(7) ? quantizedOutput(node, y, 7, a.values) : y;
}

static Tensor convolve(Node &node, Levels x, Levels weights) {
  Window window = slidingWindow(node, x.values, kernelOf(weights.values));
  int64_t groups = node.count("group", 1);
  x.values = node.graph().fit(x.values, 1, weights.values.dim(1) * groups);
  // Only a range by row gives each sample its own.
  if (x.zero.rank() != x.values.rank() || x.zero.size() != x.zero.dim(0))
    x.zero = x.zero.reshape({});
  weights.zero = parameterOf(weights.values, weights.zero, 0);
  return integerConv(x, weights,
                     {window.strides, window.dilations, window.pads, groups});
}

static Tensor importConvInteger(Node &node) {
  return convolve(node, levelsAt(node, 0, 2), levelsAt(node, 1, 3));
}

static Tensor importQLinearConv(Node &node) {
  Levels x = levelsAt(node, 0, 2);
  Tensor sums = convolve(node, x, levelsAt(node, 3, 5));
  if (node.hasInput(8))
    sums = sums + parameterOf(sums, node.input(8), 1);
  Tensor scale = scalarInput(node, 1) * parameterOf(sums, node.input(4), 1);
  return quantizedOutput(node, scaledSums(sums, scale), 6, x.values);
}

Rules quantizedProductRules() {
  return {
      {"ConvInteger", importConvInteger},
      {"MatMulInteger", importMatMulInteger},
      {"QLinearConv", importQLinearConv},
      {"QLinearMatMul", importQLinearMatMul},
      {"com.microsoft.DynamicQuantizeMatMul", importDynamicQuantizeMatMul},
      {"com.microsoft.MatMulIntegerToFloat", importMatMulIntegerToFloat},
      {"com.microsoft.QGemm", importQGemm},
  };
}

} // namespace dlc::importer
