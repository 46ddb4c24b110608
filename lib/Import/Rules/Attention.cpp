// Attention and rotary position embeddings.
#include "Rules.h"

using namespace mlir;

namespace dlc::importer {

/// `[batch, sequence, heads * size]` as `[batch, sequence, heads, size]`.
static Tensor splitHeads(Tensor x, int64_t heads) {
  return x.withRank(3).regroup(2, 1, {heads, x.dim(2) / heads});
}

/// An input as `[batch, heads, sequence, size]`.
static Tensor headsFirst(Node &node, int index, StringRef headCount) {
  Tensor x = node.input(index);
  if (x.rank() != 3)
    return x.withRank(4);
  return splitHeads(x, node.count(headCount)).transpose({0, 2, 1, 3});
}

/// `gemm` in which each head of `shared` serves a run of the heads of `x`.
static Tensor groupedGemm(Tensor x, Tensor shared, bool transposeShared) {
  int64_t groups = shared.dim(1);
  if (groups == x.dim(1))
    return gemm(x, shared, false, transposeShared);
  if (groups == 0 || x.dim(1) % groups != 0)
    refuse("{0} query heads cannot share {1} key or value heads", x.dim(1),
           groups);
  return gemm(x.regroup(1, 1, {groups, x.dim(1) / groups}), shared.unsqueeze(2),
              false, transposeShared)
      .regroup(1, 2, {x.dim(1)});
}

static Tensor maskScores(Node &node, Tensor scores) {
  Ints shape = scores.shape();
  if (Tensor mask = node.optionalInput(3)) {
    int64_t missing = std::max<int64_t>(scores.dim(-1) - mask.dim(-1), 0);
    // Opset 24 pads a short mask; before it, one column was broadcast.
    if (node.opset() < 24 && mask.dim(-1) == 1)
      missing = 0;
    scores =
        mask.isBool()
            ? where(mask.pad(-1, 0, missing, 0), scores, -kInfinity)
            : scores +
                  mask.to(scores.element()).pad(-1, 0, missing, -kInfinity);
  }
  Tensor key = scores.positions(-1);
  if (node.flag("is_causal")) {
    Tensor past =
        node.graph().integer(node.hasInput(4) ? node.stored(4).dim(2) : 0);
    scores = where(key <= scores.positions(-2) + past, scores, -kInfinity);
  }
  if (node.hasInput(6))
    scores = where(key < node.input(6).along(0, 4), scores, -kInfinity);
  return scores.broadcast(shape);
}

static Tensor importAttention(Node &node) {
  Tensor query = headsFirst(node, 0, "q_num_heads");
  Tensor key = headsFirst(node, 1, "kv_num_heads");
  Tensor value = headsFirst(node, 2, "kv_num_heads");
  if (node.hasInput(4))
    key = concat({node.input(4), key}, 2);
  if (node.hasInput(5))
    value = concat({node.input(5), value}, 2);
  node.setOutput(1, key);
  node.setStoredOutput(2, value.to(node.stored(2).element()));

  double scale = node.has("scale")
                     ? node.number("scale", 0)
                     : 1 / std::sqrt(static_cast<double>(query.dim(-1)));
  Tensor scores = groupedGemm(query, key, /*transposeShared=*/true) * scale;
  double cap = node.number("softcap", 0);
  Tensor capped = cap > 0 ? tanh(scores / cap) * cap : scores;
  Tensor masked = maskScores(node, capped);
  Type precision = node.type("softmax_precision", masked.element());
  Tensor weights = node.graph()
                       .infer<SoftmaxOp>(
                           precision.isF64() ? masked.to(precision) : masked, 3)
                       .to(masked.element());

  std::array stages{scores, capped, masked, weights};
  int64_t stage = node.integer("qk_matmul_output_mode", 0);
  if (stage < 0 || stage >= std::ssize(stages))
    refuse("qk_matmul_output_mode is {0} but must be 0 to 3", stage);
  node.setOutput(3, stages[stage]);

  Tensor y = groupedGemm(weights, value.to(weights.element()), false);
  return node.stored(0).rank() == 3 ? y.transpose({0, 2, 1, 3}).flatten(2) : y;
}

static Tensor importRotaryEmbedding(Node &node) {
  Tensor given = node.input(0);
  bool packed = given.rank() == 3;
  Tensor x =
      packed ? splitHeads(given, node.count("num_heads")) : given.withRank(4);
  int64_t rotated = node.integer("rotary_embedding_dim", 0);
  rotated = rotated == 0 ? x.dim(3) : rotated;
  auto table = [&](int index) {
    Tensor cache = node.input(index);
    if (node.hasInput(3))
      cache = cache.withRank(2).take(0, node.input(3));
    if (cache.dim(-1) * 2 != rotated)
      refuse("a cache has {0} angles for {1} rotated elements", cache.dim(-1),
             rotated);
    return cache.withRank(3).unsqueeze(packed ? 2 : 1);
  };
  Tensor cosine = table(1);
  Tensor sine = table(2);

  int64_t pairAxis = node.flag("interleaved") ? 4 : 3;
  Tensor pairs = x.slice(3, 0, rotated)
                     .regroup(3, 1,
                              pairAxis == 4 ? Shape{rotated / 2, 2}
                                            : Shape{2, rotated / 2});
  Tensor real = pairs.at(pairAxis, 0);
  Tensor imaginary = pairs.at(pairAxis, 1);
  Tensor turned =
      concat({(cosine * real - sine * imaginary).unsqueeze(pairAxis),
              (sine * real + cosine * imaginary).unsqueeze(pairAxis)},
             pairAxis);
  return concat({turned.flatten(3), x.slice(3, rotated, x.dim(3) - rotated)}, 3)
      .reshape(given.shape());
}

Rules attentionRules() {
  return {
      {"Attention", importAttention},
      {"RotaryEmbedding", importRotaryEmbedding},
  };
}

} // namespace dlc::importer
