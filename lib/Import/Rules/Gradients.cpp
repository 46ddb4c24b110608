// The ops of dlc's own domain, which say what only a framework's autograd
// knows. docs/training.md describes them.
#include "Regions.h"
#include "Rules.h"

using namespace mlir;

namespace dlc::importer {

static Tensor withGradients(Node &node, ArrayRef<Tensor> values,
                            ArrayRef<Tensor> seeds, ArrayRef<Tensor> gradients,
                            ArrayRef<Tensor> inputs) {
  Graph &graph = node.graph();
  auto list = [](ArrayRef<Tensor> tensors) {
    return llvm::to_vector_of<Value>(tensors);
  };
  for (Tensor value : values)
    if (!value.isFloat())
      refuse("only floats have gradients, not {0}", value.element());
  SmallVector<Value> given = list(values);
  auto op =
      CustomGradientOp::create(graph, ValueRange(given).getTypes(), given,
                               list(seeds), list(gradients), list(inputs));
  graph.verify(op);
  return node.setOutputs(graph.resultsOf(
      op, llvm::map_to_vector(values, [](Tensor x) { return x.element(); })));
}

static Tensor importStopGradient(Node &node) {
  Tensor x = node.stored(0);
  Graph &graph = node.graph();
  if (!x.isFloat() || graph.isKnown(x) || graph.isSized(x))
    return x;
  return withGradients(node, node.input(0), {}, {}, {});
}

static Tensor importGradientSeed(Node &node) {
  Tensor like = node.input(0);
  return node.graph().make<GradientSeedOp>(like.type(), like);
}

/// Takes the values, a seed for each, and then pairs of an input and its
/// gradient.
static Tensor importCustomGradient(Node &node) {
  int count = node.outputCount();
  if (node.inputCount() <= 2 * count || node.inputCount() % 2 != 0)
    refuse("needs a value and a seed for each output, and then pairs of an "
           "input and its gradient");
  Tensors values, seeds, gradients, inputs;
  for (int i = 0; i < count; ++i) {
    seeds.push_back(node.input(count + i));
    values.push_back(fitted(node.input(i), seeds.back().shape()));
  }
  for (int i = 2 * count; i < node.inputCount(); i += 2) {
    Tensor x = inputs.emplace_back(node.input(i));
    gradients.push_back(fitted(node.input(i + 1), x.shape()).to(x.element()));
  }
  return withGradients(node, values, seeds, gradients, inputs);
}

Rules gradientRules() {
  return {
      {"dlc.CustomGradient", importCustomGradient},
      {"dlc.GradientSeed", importGradientSeed},
      {"dlc.StopGradient", importStopGradient},
  };
}

} // namespace dlc::importer
