// Activation functions.
#include "Rules/Activations.h"
#include "Rules.h"

#include <numbers>

using namespace mlir;

namespace dlc::importer {

/// The discarded branch is clamped, to keep its gradient finite.
static Tensor elu(Tensor x, double alpha, double) {
  return where(x > 0, x, alpha * expm1(where(x > 0, 0, x)));
}

static Tensor hardSigmoid(Tensor x, double alpha, double beta) {
  return min(max(x * alpha + beta, 0), 1);
}

static Tensor softplus(Tensor x, double, double) {
  Tensor positive = x > 0;
  return where(positive, x, 0) + log1p(exp(where(positive, -x, x)));
}

const Activation &findActivation(StringRef name) {
  static const std::vector<Activation> activations{
      {"Affine", [](Tensor x, double a, double b) { return x * a + b; }, 1, 0},
      {"Elu", elu, 1},
      {"HardSigmoid", hardSigmoid, 0.2F, 0.5F},
      {"LeakyRelu",
       [](Tensor x, double a, double) { return where(x > 0, x, x * a); },
       0.01F},
      {"Relu", [](Tensor x, double, double) { return relu(x); }},
      {"ScaledTanh",
       [](Tensor x, double a, double b) { return a * tanh(x * b); }, 1, 1},
      {"Sigmoid", [](Tensor x, double, double) { return sigmoid(x); }},
      {"Softplus", softplus},
      {"Softsign", [](Tensor x, double, double) { return x / (1 + abs(x)); }},
      {"Tanh", [](Tensor x, double, double) { return tanh(x); }},
      {"ThresholdedRelu",
       [](Tensor x, double a, double) { return where(x > a, x, 0); }, 1},
  };
  for (const Activation &activation : activations)
    if (activation.name.equals_insensitive(name))
      return activation;
  refuse("there is no activation '{0}'", name);
}

static Tensor importActivation(Node &node) {
  const Activation &activation = findActivation(node.op());
  auto parameter = [&](StringRef name, std::optional<float> fallback) {
    return fallback ? node.number(name, *fallback) : 0;
  };
  return activation.function(node.input(0),
                             parameter("alpha", activation.alpha),
                             parameter("beta", activation.beta));
}

static Tensor importCelu(Node &node) {
  Tensor x = node.input(0);
  double alpha = node.number("alpha", 1);
  return where(x > 0, x, alpha * expm1(where(x > 0, 0, x) / alpha));
}

static Tensor importSelu(Node &node) {
  return node.number("gamma", 1.05070102F) *
         elu(node.input(0), node.number("alpha", 1.67326319F), 0);
}

static Tensor gelu(Tensor x, bool byTanh) {
  using namespace std::numbers;
  if (!byTanh)
    return x * 0.5 * (1 + erf(x * (1 / sqrt2)));
  // (1 + tanh(u)) / 2 is sigmoid(2u), which is cheaper and keeps the left tail.
  constexpr double kSlope = 2 * sqrt2 * inv_sqrtpi;
  return x * sigmoid(x * (x * x * (0.044715 * kSlope) + kSlope));
}

static Tensor importGelu(Node &node) {
  return gelu(node.input(0),
              node.choice("approximate", {"none", "tanh"}) == "tanh");
}

template <bool ByTanh> static Tensor importBiasGelu(Node &node) {
  Tensor x = node.input(0);
  return gelu(node.hasInput(1) ? x + node.input(1) : x, ByTanh);
}

static Tensor importQuickGelu(Node &node) {
  Tensor x = node.input(0);
  return x * sigmoid(x * node.number("alpha", 1.702F));
}

static Tensor hardSwish(Tensor x) { return x * hardSigmoid(x, 1.0 / 6, 0.5); }
static Tensor mish(Tensor x) { return x * tanh(softplus(x, 0, 0)); }

static Tensor importSwish(Node &node) {
  Tensor x = node.input(0);
  return x * sigmoid(x * node.number("alpha", 1));
}

static Tensor importSwiGLU(Node &node) {
  Tensor gate = importSwish(node);
  return gate * fitted(node.input(1), gate.shape());
}

static Tensor importPRelu(Node &node) {
  Tensor x = node.input(0);
  Tensor slope = node.input(1);
  if (node.opset() < 7 && slope.size().highest() > 1 && slope.rank() == 1)
    slope = slope.along(1, x.rank());
  return where(x > 0, x, x * slope);
}

static Tensor importShrink(Node &node) {
  Tensor stored = node.input(0);
  Tensor x = stored.isFloat() ? stored : stored.to(node.graph().getF64Type());
  double bias = node.number("bias", 0);
  double threshold = node.number("lambd", 0.5F);
  Tensor below = x < -threshold;
  Tensor above = x > threshold;
  Tensor y =
      where(below, x + bias, where(above, x - bias, 0)).to(stored.element());
  if (!stored.element().isInteger(64))
    return y;
  // Where f64 has no room for a fraction, rounding toward zero is done ahead.
  Graph &graph = node.graph();
  Tensor step =
      graph.scalar(std::ceil(bias), graph.getI64Type()).to(stored.element());
  return where(abs(x) < 0x1p52, y,
               where(below, stored + step, where(above, stored - step, 0)));
}

/// Before opset 13, the row is all the axes from `axis` on.
template <typename Op> static Tensor importSoftmax(Node &node) {
  Tensor x = node.input(0);
  if (node.opset() >= 13)
    return node.graph().infer<Op>(x, x.axis(node.integer("axis", -1)));
  int64_t axis = x.axis(node.integer("axis", 1));
  return node.graph().infer<Op>(x.flatten(axis), axis).reshape(x.shape());
}

Rules activationRules() {
  return {
      {"Celu", importCelu},
      {"Elu", importActivation},
      {"Gelu", importGelu},
      {"HardSigmoid", importActivation},
      {"HardSwish", unaryRule<hardSwish>},
      {"LeakyRelu", importActivation},
      {"LogSoftmax", importSoftmax<LogSoftmaxOp>},
      {"Mish", unaryRule<mish>},
      {"PRelu", importPRelu},
      {"Relu", importActivation},
      {"Selu", importSelu},
      {"Shrink", importShrink},
      {"Sigmoid", importActivation},
      {"Softmax", importSoftmax<SoftmaxOp>},
      {"Softplus", importActivation},
      {"Softsign", importActivation},
      {"SwiGLU", importSwiGLU},
      {"Swish", importSwish},
      {"Tanh", importActivation},
      {"ThresholdedRelu", importActivation},
      {"com.microsoft.BiasGelu", importBiasGelu<false>},
      {"com.microsoft.FastGelu", importBiasGelu<true>},
      {"com.microsoft.Gelu", importGelu},
      {"com.microsoft.QuickGelu", importQuickGelu},
  };
}

} // namespace dlc::importer
