// Classification losses.
#include "Rules.h"

using namespace mlir;

namespace dlc::importer {

/// `logProbabilities` is `[N, C, ...]`, and the labels lack the axis `C`.
static Tensor negativeLogLikelihood(Node &node, Tensor logProbabilities) {
  Graph &graph = node.graph();
  Tensor labels = node.input(1).unsqueeze(1).to(graph.getI64Type());
  Shape shape(logProbabilities.shape());
  shape[logProbabilities.axis(1)] = 1;
  labels = fitted(labels, shape);

  Tensor loss = -logProbabilities.takeAlong(1, labels);
  Tensor weight = loss.scalar(1).broadcast(shape);
  if (node.hasInput(2)) {
    weight = fitted(node.input(2), logProbabilities.dim(1)).take(0, labels);
    loss = loss * weight;
  }
  if (node.has("ignore_index")) {
    Tensor ignored = equal(labels, graph.integer(node.integer("ignore_index")));
    loss = where(ignored, 0, loss);
    weight = where(ignored, 0, weight);
  }
  StringRef reduction = node.choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none")
    return loss.squeeze(1);
  auto total = [](Tensor x) {
    return x.reduce(Reduction::Sum, axesBetween(0, x.rank()), false);
  };
  return reduction == "sum" ? total(loss) : total(loss) / total(weight);
}

static Tensor importNegativeLogLikelihoodLoss(Node &node) {
  return negativeLogLikelihood(node, node.input(0));
}

static Tensor importSoftmaxCrossEntropyLoss(Node &node) {
  Tensor logProbabilities = node.graph().infer<LogSoftmaxOp>(node.input(0), 1);
  node.setOutput(1, logProbabilities);
  return negativeLogLikelihood(node, logProbabilities);
}

Rules lossRules() {
  return {
      {"NegativeLogLikelihoodLoss", importNegativeLogLikelihoodLoss},
      {"SoftmaxCrossEntropyLoss", importSoftmaxCrossEntropyLoss},
  };
}

} // namespace dlc::importer
