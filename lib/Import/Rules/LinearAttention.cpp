// The layers of linear attention, which carry a state of fixed size from token
// to token.
#include "Regions.h"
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
  Tensor bias = node.hasInput(2) ? fitted(node.input(2), {channels}) : Tensor();
  Tensor y = node.graph().infer<ConvOp>(padded, weights, bias, Ints{1}, Ints{1},
                                        Shape(2, 0), channels);
  return node.choice("activation", {"none", "silu", "swish"}) == "none"
             ? y
             : y * sigmoid(y);
}

namespace {

/// The inputs of the recurrence, as `[tokens, batch, heads, rows, columns]`.
/// Each token's part multiplies a state of `[batch, heads, keys, values]`.
struct Tokens {
  /// One row for each query head that shares a state.
  Tensor query;
  /// Rows.
  Tensor key, value;
  /// A column or a scalar, and a scalar. Null where the rule has none.
  Tensor decay, rate;

  /// Takes one token into the state. The piece is what its queries then read.
  Iteration step(Extent index, Tensor state) const {
    Tensor written = value.at(0, index), address = key.at(0, index);
    if (decay)
      state = state * decay.at(0, index);
    if (rate)
      written = rate.at(0, index) * (written - gemm(address, state));
    state = fma(address.transpose({0, 1, 3, 2}), written, state);
    return {{state}, {{gemm(query.at(0, index), state)}}};
  }
};

} // namespace

static Tensor importLinearAttention(Node &node) {
  int64_t queryHeads = node.count("q_num_heads");
  int64_t heads = node.count("kv_num_heads");
  if (queryHeads % heads != 0)
    refuse("{0} query heads cannot share {1} key heads", queryHeads, heads);
  Tensor query = node.input(0).withRank(3);
  Extent batch = query.dim(0), length = query.dim(1);
  auto widthOf = [&](int index) {
    return fixedSize(node.stored(index).withRank(3).dim(2),
                     "the size of a head");
  };
  int64_t keys = widthOf(0) / queryHeads, values = widthOf(2) / heads;
  auto unpacked = [&](int index, Extents perToken) {
    return fitted(node.input(index), {batch, length, product(perToken)})
        .regroup(2, 1, perToken)
        .transpose({1, 0, 2, 3, 4});
  };
  Tokens tokens{unpacked(0, {heads, queryHeads / heads, keys}),
                unpacked(1, {heads, 1, keys}), unpacked(2, {heads, 1, values})};
  StringRef rule =
      node.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  if (rule.starts_with("gated"))
    tokens.decay = exp(unpacked(4, {heads, widthOf(4) == heads ? 1 : keys, 1}));
  if (rule.ends_with("delta"))
    tokens.rate = unpacked(5, {widthOf(5) == 1 ? 1 : heads, 1, 1});
  // A hint for kernels that take several tokens at a time.
  node.ignore("chunk_size");

  Shape shape{batch, heads, keys, values};
  Tensor state = node.hasInput(3)
                     ? fitted(node.input(3), shape).to(query.element())
                     : query.scalar(0).broadcast(shape);
  auto body = [&](Extent index, ArrayRef<Tensor> carried) {
    return tokens.step(index, carried[0]);
  };
  // With no token there is no body to build.
  Tensors results =
      length == 0 ? Tensors{state, tokens.query.scalar(0).broadcast(
                                       joined(tokens.query.shape().drop_back(),
                                              Extent(values)))}
                  : repeat(node.graph(), {length}, state, body);
  node.setStoredOutput(
      1, narrowed(results[0], node.stored(node.hasInput(3) ? 3 : 0).element()));
  double scale = node.number("scale", 0);
  return results[1].transpose({1, 0, 2, 3, 4}).flatten(2) *
         (scale == 0 ? 1 / std::sqrt(keys) : scale);
}

Rules linearAttentionRules() {
  return {
      {"CausalConvWithState", importCausalConvWithState},
      {"LinearAttention", importLinearAttention},
  };
}

} // namespace dlc::importer
