// The norms that ONNX Runtime's transformer optimizer fuses with the sums
// before them.
#include "Rules/Quantization.h"
#include "dlc/Dialect/CompositeOps.h"

using namespace mlir;

namespace dlc::importer {

static APFloat epsilon(Node &node) {
  return APFloat(node.number("epsilon", 1e-12F));
}

static Tensor standardized(Node &node, Tensor x) {
  Type inferred = node.graph().getNoneType();
  return node.graph().infer<LayerNormOp>(inferred, inferred, x, x.axis(-1),
                                         epsilon(node));
}

static Tensor skipSum(Node &node, int bias) {
  Tensor x = node.input(0);
  Tensor sum = x + node.input(1);
  if (node.hasInput(bias))
    sum = sum + node.input(bias);
  node.setOutput(3, sum = sum.broadcast(x.shape()));
  return sum;
}

static Tensor importSkipLayerNormalization(Node &node) {
  Tensor standard = standardized(node, skipSum(node, 4));
  for (int index : {1, 2})
    node.setStoredOutput(index, otherResult(standard, index));
  Tensor y = standard * node.input(2);
  return node.hasInput(3) ? y + node.input(3) : y;
}

static Tensor importSkipSimplifiedLayerNormalization(Node &node) {
  Tensor sum = skipSum(node, 3);
  return node.graph().infer<RmsNormOp>(sum, sum.axis(-1), epsilon(node)) *
         node.input(2);
}

/// `weights` gives the floats of input 2 to 6, or some rows of them.
static Tensor embed(Node &node, Tensor positions, Type type,
                    function_ref<Tensor(int, Tensor)> weights) {
  Graph &graph = node.graph();
  Tensor tokens = node.stored(0).withRank(2);
  if (!positions) {
    Extent known = node.stored(3).withRank(2).dim(0);
    graph.require(known, tokens.dim(1),
                  llvm::formatv("it has {0} positions for {1} tokens", known,
                                tokens.dim(1)));
    positions = graph.iota(tokens.dim(1));
  }
  auto rowsOf = [&](int index, Tensor rows) {
    return weights(index, rows.to(graph.getI64Type()));
  };
  Tensor sum = rowsOf(2, tokens) + rowsOf(3, positions);
  if (node.hasInput(1))
    sum = sum + rowsOf(4, node.stored(1));
  node.ignore("mask_index_type");
  Tensor counted =
      node.hasInput(7)
          ? equal(node.stored(7), 1)
          : graph.scalar(0, graph.getI1Type()).broadcast(tokens.shape());
  node.setOutput(
      1, counted.to(graph.getI32Type()).reduce(Reduction::Sum, 1, false));
  node.setOutput(2, narrowed(sum, type));
  return narrowed(standardized(node, sum) * weights(5, {}) + weights(6, {}),
                  type);
}

static Tensor rowsOrAll(Tensor table, Tensor rows) {
  return rows ? table.withRank(2).take(0, rows) : table;
}

static Tensor importEmbedLayerNormalization(Node &node) {
  return embed(node, node.optionalInput(8), node.stored(2).element(),
               [&](int index, Tensor rows) {
                 return widened(rowsOrAll(node.stored(index), rows));
               });
}

static Tensor importQEmbedLayerNormalization(Node &node) {
  constexpr int kToScale = 6, kToZero = 11;
  return embed(node, {}, node.graph().getF32Type(),
               [&](int index, Tensor rows) {
                 return dequantize(rowsOrAll(node.stored(index), rows),
                                   scalarInput(node, index + kToScale),
                                   scalarInput(node, index + kToZero));
               });
}

Rules fusedLayerRules() {
  return {
      {"com.microsoft.EmbedLayerNormalization", importEmbedLayerNormalization},
      {"com.microsoft.QEmbedLayerNormalization",
       importQEmbedLayerNormalization},
      {"com.microsoft.SkipLayerNormalization", importSkipLayerNormalization},
      {"com.microsoft.SkipSimplifiedLayerNormalization",
       importSkipSimplifiedLayerNormalization},
  };
}

} // namespace dlc::importer
