// The layers of linear attention, which carry a state of fixed size from token
// to token.
#include "Rules.h"

using namespace mlir;

namespace dlc::importer {

static Tensor importCausalConvWithState(Node &node) {
  Tensor x = node.input(0).withRank(3), weights = node.input(1).withRank(3);
  IntList filter = fixedSizes(weights.shape(), "the shape of the weights");
  int64_t channels = filter[0], past = filter[2] - 1;
  if (past < 0)
    refuse("the weights of shape {0} have no tap", listText(filter));
  x = fitted(x, {x.dim(0), channels, x.dim(2)});
  Tensor padded =
      node.hasInput(3)
          ? concat({fitted(node.input(3), {x.dim(0), channels, past}), x}, 2)
          : x.pad(2, past, 0, 0);
  node.setOutput(1, padded.slice(2, x.dim(2), past));
  Tensor y =
      node.graph().infer<ConvOp>(padded, weights, node.optionalInput(2),
                                 Ints{1}, Ints{1}, Shape(2, 0), channels);
  return node.choice("activation", {"none", "silu", "swish"}) == "none"
             ? y
             : y * sigmoid(y);
}

Rules linearAttentionRules() {
  return {{"CausalConvWithState", importCausalConvWithState}};
}

} // namespace dlc::importer
