// ONNX Runtime's QLinear ops, each of which is a float op between dequantizing
// and quantizing.
#include "Rules/Activations.h"
#include "Rules/Quantization.h"
#include "Rules/Window.h"

using namespace mlir;

namespace dlc::importer {

template <Tensor (*Function)(Node &, Tensor)>
static Tensor unaryOnLevels(Node &node) {
  return quantizedOutput(node, Function(node, dequantizedInput(node, 0)), 3,
                         node.stored(0));
}

template <auto Function> static Tensor binaryOnLevels(Node &node) {
  Tensor a = dequantizedInput(node, 0);
  return quantizedOutput(node, Function(a, dequantizedInput(node, 3)), 6,
                         node.stored(0));
}

static Tensor logistic(Node &, Tensor x) { return sigmoid(x); }

static Tensor leakyRelu(Node &node, Tensor x) {
  return findActivation("LeakyRelu")
      .function(x, node.number("alpha", 0.01F), 0);
}

static Tensor softmax(Node &node, Tensor x) {
  int64_t axis = x.axis(node.integer("axis", -1));
  return node.graph()
      .infer<SoftmaxOp>(node.integer("opset") < 13 ? x.flatten(axis) : x, axis)
      .reshape(x.shape());
}

static Tensor mean(Node &node, Tensor x) {
  IntList axes = node.integers("axes");
  return x.reduce(Reduction::Mean,
                  axes.empty() ? axesBetween(0, x.rank()) : axes,
                  node.flag("keepdims", true));
}

static Tensor globalAverage(Node &node, Tensor x) {
  int64_t last = node.flag("channels_last");
  return x.reduce(Reduction::Mean, axesBetween(2 - last, x.rank() - last));
}

static Tensor average(Node &node, Tensor x) {
  if (!node.flag("channels_last"))
    return averagePool(node, x);
  IntList first = axesBetween(0, x.axis(1) + x.rank() - 1), last = first;
  std::rotate(first.begin() + 1, first.end() - 1, first.end());
  std::rotate(last.begin() + 1, last.begin() + 2, last.end());
  return averagePool(node, x.transpose(first)).transpose(last);
}

static Tensor importQLinearConcat(Node &node) {
  SmallVector<Tensor> parts{dequantizedInput(node, 2)};
  for (int index = 5; index < node.inputCount(); index += 3)
    parts.push_back(dequantizedInput(node, index));
  return quantizedOutput(node, concat(parts, node.integer("axis")), 0,
                         node.stored(2));
}

static Tensor importQLinearWhere(Node &node) {
  Tensor onTrue = dequantizedInput(node, 1);
  return quantizedOutput(
      node, where(node.stored(0), onTrue, dequantizedInput(node, 4)), 7,
      node.stored(1));
}

Rules quantizedLayerRules() {
  return {
      {"com.microsoft.QLinearAdd", binaryOnLevels<std::plus{}>},
      {"com.microsoft.QLinearAveragePool", unaryOnLevels<average>},
      {"com.microsoft.QLinearConcat", importQLinearConcat},
      {"com.microsoft.QLinearGlobalAveragePool", unaryOnLevels<globalAverage>},
      {"com.microsoft.QLinearLeakyRelu", unaryOnLevels<leakyRelu>},
      {"com.microsoft.QLinearMul", binaryOnLevels<std::multiplies{}>},
      {"com.microsoft.QLinearReduceMean", unaryOnLevels<mean>},
      {"com.microsoft.QLinearSigmoid", unaryOnLevels<logistic>},
      {"com.microsoft.QLinearSoftmax", unaryOnLevels<softmax>},
      {"com.microsoft.QLinearWhere", importQLinearWhere},
  };
}

} // namespace dlc::importer
