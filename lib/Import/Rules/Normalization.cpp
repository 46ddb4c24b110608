// Ops that scale a tensor by its own or by given statistics.
#include "Rules.h"
#include "dlc/Dialect/CompositeOps.h"

#include <charconv>

using namespace mlir;

namespace dlc::importer {

static double epsilon(Node &node) { return node.number("epsilon", 1e-5F); }

/// `x` at the precision that its statistics need.
static Tensor stashed(Node &node, Tensor x) {
  return node.atPrecision("stash_type", x);
}

/// Over the axes from `axis` on.
static Tensor standardized(Node &node, Tensor x, int64_t axis) {
  Type inferred = node.graph().getNoneType();
  return node.graph().infer<LayerNormOp>(inferred, inferred, x, axis,
                                         APFloat(epsilon(node)));
}

/// The shortest decimal that rounds to the attribute. One less the f32 nearest
/// to 0.99 is off by a millionth, and the running statistics would be too.
static double momentum(Node &node) {
  std::array<char, 32> digits{};
  std::to_chars(digits.begin(), digits.end(),
                static_cast<float>(node.number("momentum", 0.9F)));
  double decimal = 0;
  std::from_chars(digits.begin(), digits.end(), decimal);
  return decimal;
}

static Tensor importBatchNormalization(Node &node) {
  if (node.opset() < 14 &&
      (node.wantsOutput(1) || (node.opset() < 7 && !node.flag("is_test"))))
    refuse("training mode needs opset 14 or later");
  Tensor x = node.input(0);
  // A vector is one channel. Without `spatial`, so is each position.
  Tensor channels =
      !node.flag("spatial", true) || x.rank() == 1 ? x.flatten(1) : x;
  channels = node.graph().fit(channels, 1, node.stored(1).size());
  auto statistic = [&](int index) {
    return node.graph()
        .fit(node.input(index).flatten(0), 0, channels.dim(1))
        .to(x.element());
  };
  std::array given{statistic(1), statistic(2), statistic(3), statistic(4)};
  if (node.flag("training_mode")) {
    Type inferred = node.graph().getNoneType();
    Tensor y = node.graph().infer<BatchNormTrainingOp>(
        inferred, inferred, channels, given[0], given[1], given[2], given[3],
        APFloat(epsilon(node)), APFloat(momentum(node)));
    for (int index : {1, 2})
      node.setStoredOutput(index, narrowed(otherResult(y, index),
                                           node.stored(index + 2).element()));
    return y.reshape(x.shape());
  }
  // No statistics are updated.
  node.ignore("momentum");
  return node.graph()
      .infer<BatchNormOp>(channels, given[0], given[1], given[2], given[3],
                          APFloat(epsilon(node)))
      .reshape(x.shape());
}

/// Inputs 1 and 2 are a scale and a shift for each position of axis 1.
static Tensor scaleChannels(Node &node, Tensor x) {
  auto perChannel = [&](int index) {
    return node.input(index).reshape({x.dim(1)}).along(1, x.rank());
  };
  Tensor scaled = x * perChannel(1);
  return scaled + perChannel(2);
}

static Tensor importInstanceNormalization(Node &node) {
  Tensor x = node.input(0);
  return scaleChannels(node, standardized(node, x, 2));
}

static Tensor importGroupNormalization(Node &node) {
  Tensor x = node.input(0);
  int64_t groups = node.count("num_groups");
  Tensor grouped = x.regroup(1, 1, {groups, floorDiv(x.dim(1), groups)});
  grouped = standardized(node, stashed(node, grouped), 2).to(x.element());
  // Opset 18 scales each group, and opset 21 each channel.
  if (node.opset() < 21 &&
      fixedSize(node.stored(1).size(), "the number of scales") == groups)
    return scaleChannels(node, grouped).reshape(x.shape());
  return scaleChannels(node, grouped.reshape(x.shape()));
}

static int64_t firstAxis(Node &node, Tensor x) {
  return x.axis(node.integer("axis", -1));
}

static Tensor importLayerNormalization(Node &node) {
  Tensor x = node.input(0);
  Tensor standard = standardized(node, stashed(node, x), firstAxis(node, x));
  Type stash = node.type("stash_type", node.graph().getF32Type());
  for (int index : {1, 2})
    node.setStoredOutput(index, narrowed(otherResult(standard, index), stash));
  Tensor y = standard.to(x.element()) * node.input(1);
  return (node.hasInput(2) ? y + node.input(2) : y).broadcast(x.shape());
}

/// The result has the type of the scale.
static Tensor importRMSNormalization(Node &node) {
  Tensor x = stashed(node, widened(node.stored(0)));
  Tensor scale = node.input(1);
  Tensor y = node.graph().infer<RmsNormOp>(x, firstAxis(node, x),
                                           APFloat(epsilon(node)));
  return narrowed((y.to(scale.element()) * scale).broadcast(x.shape()),
                  node.stored(1).element());
}

static Tensor importMeanVarianceNormalization(Node &node) {
  Tensor x = node.input(0);
  IntList axes = node.has("axes") ? node.integers("axes") : IntList{0, 2, 3};
  // Before opset 9 the op was an experiment, with two switches.
  bool experimental = node.opset() < 9;
  if (experimental && node.flag("across_channels"))
    axes.push_back(1);
  Tensor centred = x - x.reduce(Reduction::Mean, axes);
  if (experimental && !node.flag("normalize_variance", true))
    return centred;
  Tensor variance = (centred * centred).sum(axes) / termCount(x, axes);
  return centred / (sqrt(variance) + 1e-9);
}

static Tensor importLpNormalization(Node &node) {
  Tensor x = node.input(0);
  int64_t axis = node.integer("axis", -1);
  int64_t p = node.integer("p", 2);
  if (p != 1 && p != 2)
    refuse("p is {0} but must be 1 or 2", p);
  Tensor norm = p == 1 ? abs(x).reduce(Reduction::Sum, {axis})
                       : sqrt((x * x).reduce(Reduction::Sum, {axis}));
  return x / where(equal(norm, 0), 1, norm);
}

/// The mean over neighbouring channels is a pooling, with the channels as an
/// axis of the image.
static Tensor importLRN(Node &node) {
  Tensor x = node.input(0);
  int64_t size = node.count("size");
  Tensor mean = node.graph().infer<AveragePoolOp>(
      (x * x).flatten(2).unsqueeze(1), Ints({size, 1}), Ints(), Ints(),
      Shape{(size - 1) / 2, 0, size / 2, 0}, /*ceil_mode=*/false,
      /*count_include_pad=*/true);
  return x / pow(mean.reshape(x.shape()) * node.number("alpha", 1e-4F) +
                     node.number("bias", 1),
                 node.number("beta", 0.75F));
}

Rules normalizationRules() {
  return {
      {"BatchNormalization", importBatchNormalization},
      {"GroupNormalization", importGroupNormalization},
      {"InstanceNormalization", importInstanceNormalization},
      {"LRN", importLRN},
      {"LayerNormalization", importLayerNormalization},
      {"LpNormalization", importLpNormalization},
      {"MeanVarianceNormalization", importMeanVarianceNormalization},
      {"RMSNormalization", importRMSNormalization},
      {"SimplifiedLayerNormalization", importRMSNormalization},
  };
}

} // namespace dlc::importer
