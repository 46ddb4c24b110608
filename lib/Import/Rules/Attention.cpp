// Attention and rotary position embeddings.
#include "Rules/Attention.h"
#include "dlc/Dialect/CompositeOps.h"

using namespace mlir;

namespace dlc::importer {

/// `[batch, sequence, heads * size]` as `[batch, sequence, heads, size]`.
static Tensor splitHeads(Tensor x, int64_t heads) {
  return x.withRank(3).regroup(2, 1, {heads, floorDiv(x.dim(2), heads)});
}

/// An input of rank 4 shows its heads, so a count can only repeat them.
static Tensor withHeads(Node &node, Tensor x, StringRef headCount) {
  Extent heads = x.withRank(4).dim(1);
  int64_t given = node.integer(headCount, 0);
  if (given != 0 && !node.graph().equate(heads, given))
    refuse("{0} is {1} but the input has {2} heads", headCount, given, heads);
  return node.graph().simplified(x);
}

/// An input as `[batch, heads, sequence, size]`.
static Tensor headsFirst(Node &node, int index, StringRef headCount) {
  Tensor x = node.input(index);
  if (x.rank() != 3)
    return withHeads(node, x, headCount);
  return splitHeads(x, node.count(headCount)).transpose({0, 2, 1, 3});
}

namespace {

/// What hides keys from queries. Its parts broadcast against the scores.
class Mask {
public:
  Mask(Node &node, const Shape &scores, Type element) {
    Graph &graph = node.graph();
    if (Tensor given = node.optionalInput(3))
      addGiven(node, given, scores[3], element);
    Tensor key = graph.iota(scores[3]);
    // The queries follow the past keys, or else end where the valid keys do.
    Tensor offset = graph.integer(node.hasInput(4) ? node.stored(4).dim(2) : 0);
    if (node.hasInput(6)) {
      Tensor valid = node.input(6).along(0, 4);
      allow(key < valid);
      if (!node.hasInput(4))
        offset = valid - scores[2];
    }
    Tensor query = graph.iota(scores[2], 1) + offset;
    if (int64_t left = windowSize(node, "left_window_size"); left >= 0)
      allow(query - key <= graph.integer(left));
    // The bounds that follow leave every query its first key.
    mayHideRows = allowed || bias;
    if (int64_t right = windowSize(node, "right_window_size"); right >= 0)
      allow(key - query <= graph.integer(right));
    if (node.flag("is_causal"))
      allow(key <= query);
    for (Tensor *part : {&bias, &allowed})
      if (*part)
        *part = fitToBroadcast(*part, scores);
  }

  Tensor allowed;
  Tensor bias;
  bool mayHideRows = false;

private:
  void addGiven(Node &node, Tensor given, Extent keys, Type element) {
    Graph &graph = node.graph();
    Extent columns = given.dim(-1);
    // Opset 24 pads a short mask; before it, one column was broadcast. One
    // whose length varies by itself is taken to be whole.
    Extent missing = graph.sizes().max(keys - columns, 0);
    if (node.opset() < 24 && !graph.sizes().unequal(columns, 1))
      missing = 0;
    if (given.isBool())
      allow(given.pad(-1, 0, missing, 0));
    else
      bias = given.to(element).pad(-1, 0, missing, -kInfinity);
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
};

} // namespace

Tensor afterPast(Node &node, int past, Tensor latest) {
  if (!node.hasInput(past))
    return latest;
  Tensor stored = node.stored(past);
  if (!node.graph().isState(stored))
    return concat({node.input(past), latest}, 2);
  return widened(concat({stored, latest.to(stored.element())}, 2));
}

static Tensor importAttention(Node &node) {
  Tensor query = headsFirst(node, 0, "q_num_heads");
  Tensor key = headsFirst(node, 1, "kv_num_heads");
  Tensor value = headsFirst(node, 2, "kv_num_heads");
  key = afterPast(node, 4, key);
  value = afterPast(node, 5, value);
  node.setOutput(1, key);
  node.setStoredOutput(2, narrowed(value, node.stored(2).element()));

  Graph &graph = node.graph();
  query = graph.fit(query, 3, key.dim(3));
  key = graph.fit(key, 0, query.dim(0));
  value = graph.fit(graph.fit(value, 0, query.dim(0)), 2, key.dim(2));
  if (key.dim(1) != query.dim(1) || value.dim(1) != query.dim(1))
    fixedSizes({query.dim(1), key.dim(1), value.dim(1)},
               "which heads share keys");
  double scale = node.has("scale")
                     ? node.number("scale", 0)
                     : 1 / std::sqrt(fixedSize(query.dim(3), "the scale"));
  double cap = node.number("softcap", 0);
  if (!(cap >= 0))
    refuse("softcap is {0} but must be 0 or more", cap);
  int64_t stage = node.integer("qk_matmul_output_mode", 0);
  if (stage < 0 || stage > 3)
    refuse("qk_matmul_output_mode is {0} but must be 0 to 3", stage);
  Mask mask(node, joined(query.shape().drop_back(), key.dim(2)),
            query.element());
  Type precision = node.atPrecision("softmax_precision", query).element();
  Tensor y = graph.infer<AttentionOp>(
      graph.getNoneType(), query, key, value.to(query.element()), mask.bias,
      mask.allowed, graph.getF64FloatAttr(scale), graph.getF64FloatAttr(cap),
      graph.getI64IntegerAttr(stage),
      precision != query.element() ? graph.getUnitAttr() : UnitAttr(),
      mask.mayHideRows ? graph.getUnitAttr() : UnitAttr());
  node.setOutput(3, otherResult(y, 1));
  return node.stored(0).rank() == 3 ? y.transpose({0, 2, 1, 3}).flatten(2) : y;
}

/// `x` after the graph in an attribute, which sees it as `type`.
static Tensor modified(Node &node, StringRef name, Tensor x, Type type) {
  if (!node.has(name))
    return x;
  SmallVector<Item> results = node.call(name, Item(narrowed(x, type)));
  checkCount(("the list of outputs of " + name).str(), results.size(), 1);
  return fitted(widened(tensorIn(results.front())), x.shape()).to(x.element());
}

static Tensor importFlexAttention(Node &node) {
  Tensor query = node.input(0).withRank(4), key = node.input(1).withRank(4),
         value = node.input(2).withRank(4);
  Extent batch = query.dim(0), heads = key.dim(1), keys = key.dim(2);
  Extent shared = 1;
  if (query.dim(1) != heads) {
    fixedSizes({query.dim(1), heads}, "which heads share keys");
    shared = floorDiv(query.dim(1), heads);
    if (shared * heads != query.dim(1))
      refuse("{0} query heads cannot share {1} key heads", query.dim(1), heads);
  }
  key = fitted(key, {batch, heads, keys, query.dim(3)});
  value = fitted(value, {batch, heads, keys, value.dim(3)});
  double scale = node.has("scale")
                     ? node.number("scale", 0)
                     : 1 / std::sqrt(fixedSize(query.dim(3), "the scale"));
  auto byKeyHead = [&](Tensor x, Tensor factor, bool isTransposed) {
    return gemm(x.regroup(1, 1, {heads, shared}), factor.unsqueeze(2),
                /*transposeLhs=*/false, isTransposed)
        .regroup(1, 2, {query.dim(1)});
  };
  Type seen = node.type("softmax_precision", query.element());
  Tensor scores = node.atPrecision("softmax_precision",
                                   byKeyHead(query, key, true) * scale);
  Tensor weights = node.graph().infer<SoftmaxOp>(
      modified(node, "score_mod", scores, seen), 3);
  return byKeyHead(modified(node, "prob_mod", weights, seen),
                   value.to(weights.element()), false)
      .to(query.element());
}

static Tensor importRotaryEmbedding(Node &node) {
  Tensor given = node.input(0);
  bool packed = given.rank() == 3;
  Tensor x = packed ? splitHeads(given, node.count("num_heads"))
                    : withHeads(node, given, "num_heads");
  int64_t size = fixedSize(x.dim(3), "the size of a head");
  int64_t rotated = node.integer("rotary_embedding_dim", 0);
  rotated = rotated == 0 ? size : rotated;
  auto table = [&](int index) {
    Tensor cache = node.input(index);
    if (node.hasInput(3))
      cache = cache.withRank(2).take(0, node.input(3));
    cache = node.graph().fit(cache, -1, rotated / 2);
    if (cache.dim(-1) * 2 != rotated)
      refuse("a cache has {0} angles for {1} rotated elements", cache.dim(-1),
             rotated);
    return fitToBroadcast(cache.withRank(3).unsqueeze(packed ? 2 : 1),
                          joined(x.shape().drop_back(), Extent(rotated / 2)));
  };
  Tensor cosine = table(1);
  Tensor sine = table(2);
  return node.graph()
      .infer<RotaryEmbeddingOp>(x, cosine, sine, node.flag("interleaved"))
      .reshape(given.shape());
}

Rules attentionRules() {
  return {
      {"Attention", importAttention},
      {"RotaryEmbedding", importRotaryEmbedding},
      {"ai.onnx.preview.FlexAttention", importFlexAttention},
  };
}

} // namespace dlc::importer
