// Attention and rotary position embeddings.
#include "Rules.h"

using namespace mlir;

namespace dlc::importer {

/// `[batch, sequence, heads * size]` as `[batch, sequence, heads, size]`.
static Tensor splitHeads(Tensor x, int64_t heads) {
  return x.withRank(3).regroup(2, 1, {heads, x.dim(2) / heads});
}

/// An input of rank 4 shows its heads, so a count can only repeat them.
static Tensor withHeads(Node &node, Tensor x, StringRef headCount) {
  int64_t heads = x.withRank(4).dim(1);
  if (int64_t given = node.integer(headCount, 0); given != 0 && given != heads)
    refuse("{0} is {1} but the input has {2} heads", headCount, given, heads);
  return x;
}

/// An input as `[batch, heads, sequence, size]`.
static Tensor headsFirst(Node &node, int index, StringRef headCount) {
  Tensor x = node.input(index);
  if (x.rank() != 3)
    return withHeads(node, x, headCount);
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

namespace {

/// What hides keys from queries. Its parts broadcast against the scores.
class Mask {
public:
  Mask(Node &node, Tensor scores) {
    if (Tensor given = node.optionalInput(3))
      addGiven(node, given, scores);
    Graph &graph = node.graph();
    Tensor key = scores.positions(-1);
    // The queries follow the past keys, or else end where the valid keys do.
    Tensor offset = graph.integer(node.hasInput(4) ? node.stored(4).dim(2) : 0);
    if (node.hasInput(6)) {
      Tensor valid = node.input(6).along(0, 4);
      allow(key < valid);
      if (!node.hasInput(4))
        offset = valid - graph.integer(scores.dim(-2));
    }
    Tensor query = scores.positions(-2) + offset;
    if (int64_t left = windowSize(node, "left_window_size"); left >= 0)
      allow(query - key <= graph.integer(left));
    // The bounds that follow leave every query its first key.
    mayHideRows = allowed || bias;
    if (int64_t right = windowSize(node, "right_window_size"); right >= 0)
      allow(key - query <= graph.integer(right));
    if (node.flag("is_causal"))
      allow(key <= query);
  }

  Tensor apply(Tensor scores) const {
    Tensor biased = bias ? scores + bias : scores;
    return (allowed ? where(allowed, biased, -kInfinity) : biased)
        .broadcast(scores.shape());
  }

  /// Whether each query sees any key. Null if all are sure to.
  Tensor openRows() const {
    if (!mayHideRows)
      return {};
    Graph &graph = (bias ? bias : allowed).graph();
    Tensor total = bias ? bias : graph.scalar(0, graph.types().getF32Type());
    if (allowed)
      total = where(allowed, total, -kInfinity);
    return unequal(total.reduce(Reduction::Max, {-1}), -kInfinity);
  }

private:
  void addGiven(Node &node, Tensor given, Tensor scores) {
    int64_t missing = std::max<int64_t>(scores.dim(-1) - given.dim(-1), 0);
    // Opset 24 pads a short mask; before it, one column was broadcast.
    if (node.opset() < 24 && given.dim(-1) == 1)
      missing = 0;
    if (given.isBool())
      allow(given.pad(-1, 0, missing, 0));
    else
      bias = given.to(scores.element()).pad(-1, 0, missing, -kInfinity);
  }

  static int64_t windowSize(Node &node, StringRef name) {
    int64_t size = node.opset() < 25 ? -1 : node.integer(name, -1);
    if (size < -1)
      refuse("{0} is {1} but must be -1 or more", name, size);
    return size;
  }

  void allow(Tensor condition) {
    allowed = allowed ? allowed & condition : condition;
  }

  Tensor allowed;
  Tensor bias;
  bool mayHideRows = false;
};

} // namespace

static Tensor importAttention(Node &node) {
  Tensor query = headsFirst(node, 0, "q_num_heads");
  Tensor key = headsFirst(node, 1, "kv_num_heads");
  Tensor value = headsFirst(node, 2, "kv_num_heads");
  if (node.hasInput(4))
    key = concat({node.input(4), key}, 2);
  if (node.hasInput(5))
    value = concat({node.input(5), value}, 2);
  node.setOutput(1, key);
  node.setStoredOutput(2, value.narrowed(node.stored(2).element()));

  double scale = node.has("scale")
                     ? node.number("scale", 0)
                     : 1 / std::sqrt(static_cast<double>(query.dim(-1)));
  Tensor scores = groupedGemm(query, key, /*transposeShared=*/true) * scale;
  double cap = node.number("softcap", 0);
  if (!(cap >= 0))
    refuse("softcap is {0} but must be 0 or more", cap);
  Tensor capped = cap > 0 ? tanh(scores / cap) * cap : scores;
  Mask mask(node, scores);
  Tensor masked = mask.apply(capped);
  // A query that sees no key gives zeros. Its scores are zeroed too, since the
  // NaNs of their softmax would reach the gradients.
  Tensor open = mask.openRows();
  auto ifOpen = [&](Tensor x) { return open ? where(open, x, 0) : x; };
  Tensor weights =
      node.graph()
          .infer<SoftmaxOp>(
              node.atPrecision("softmax_precision", ifOpen(masked)), 3)
          .to(masked.element());

  std::array stages{scores, capped, masked, ifOpen(weights)};
  int64_t stage = node.integer("qk_matmul_output_mode", 0);
  if (stage < 0 || stage >= std::ssize(stages))
    refuse("qk_matmul_output_mode is {0} but must be 0 to 3", stage);
  node.setOutput(3, stages[stage]);

  Tensor y = ifOpen(groupedGemm(weights, value.to(weights.element()), false));
  return node.stored(0).rank() == 3 ? y.transpose({0, 2, 1, 3}).flatten(2) : y;
}

static Tensor importRotaryEmbedding(Node &node) {
  Tensor given = node.input(0);
  bool packed = given.rank() == 3;
  Tensor x = packed ? splitHeads(given, node.count("num_heads"))
                    : withHeads(node, given, "num_heads");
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
