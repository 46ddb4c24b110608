// ONNX Runtime's forms of attention. Heads are `[batch, heads, sequence,
// size]`.
#include "Rules/Attention.h"
#include "Rules/Quantization.h"
#include "dlc/Dialect/CompositeOps.h"

using namespace mlir;

namespace dlc::importer {

static Tensor toHeads(Tensor x, int64_t heads) {
  return x.withRank(3)
      .regroup(2, 1, {heads, floorDiv(x.dim(2), heads)})
      .transpose({0, 2, 1, 3});
}

static Tensor fromHeads(Tensor x) {
  return x.transpose({0, 2, 1, 3}).flatten(2);
}

/// For a feature that dlc lacks, which exporters list with the value for none.
static void requireOff(Node &node, StringRef name) {
  if (node.flag(name))
    refuse("the attribute {0} is not supported, except as 0", name);
}

namespace {

struct Heads {
  Tensor query, key, value;
  /// These broadcast to the scores, and may be null.
  Tensor bias, allowed;
  double softcap = 0;

  void addBias(Tensor more) {
    if (more)
      bias = bias ? bias + more : more;
  }
  void hideLaterKeys(Extent past) {
    Graph &graph = graphOf(query);
    allowed = graph.iota(key.dim(2)) <= graph.iota(query.dim(2), 1) + past;
  }
  void applyMask(Node &node, Tensor mask);
  Tensor attend(Node &node);
};

} // namespace

/// A mask gives the number of keys, their ends and then their starts, or a flag
/// for each. It lowers the others' scores by a finite amount.
void Heads::applyMask(Node &node, Tensor mask) {
  Graph &graph = node.graph();
  double filter = node.number("mask_filter_value", -10000);
  if (!mask)
    return;
  Extent batch = query.dim(0);
  Tensor keys = graph.iota(key.dim(2)).to(mask.element()), shown;
  if (mask.rank() == 2)
    shown = mask.unsqueeze(1, 2) > 0;
  else if (mask.rank() == 3)
    shown = mask.unsqueeze(1) > 0;
  else if (mask.rank() == 1 && mask.dim(0) == 2 * batch)
    shown = (keys < mask.slice(0, 0, batch).along(0, 4)) &
            (keys >= mask.slice(0, batch, batch).along(0, 4));
  else
    shown = keys < fitted(mask, batch).along(0, 4);
  addBias(where(shown, 0, query.scalar(filter)));
}

Tensor Heads::attend(Node &node) {
  Graph &graph = node.graph();
  key = graph.fit(graph.fit(key, 0, query.dim(0)), 3, query.dim(3));
  value = graph.fit(graph.fit(value, 0, query.dim(0)), 2, key.dim(2));
  Shape scores = joined(query.shape().drop_back(), key.dim(2));
  for (Tensor *part : {&bias, &allowed})
    if (*part)
      *part = fitToBroadcast(*part, scores);
  double scale = node.number("scale", 0);
  if (scale == 0)
    scale = 1 / std::sqrt(fixedSize(query.dim(3), "the scale"));
  return fromHeads(graph.infer<AttentionOp>(
      graph.getNoneType(), query, key, value, bias, allowed,
      graph.getF64FloatAttr(scale), graph.getF64FloatAttr(softcap),
      graph.getI64IntegerAttr(0), UnitAttr(), UnitAttr()));
}

/// `projected` holds the queries, keys and values side by side, and `past` the
/// earlier keys and values.
static Tensor attendProjected(Node &node, Tensor projected, Tensor mask,
                              Tensor past, Tensor bias) {
  requireOff(node, "do_rotary");
  requireOff(node, "past_present_share_buffer");
  node.ignore("rotary_embedding_dim");
  int64_t count = node.count("num_heads");
  Shape sizes(node.integers("qkv_hidden_sizes"));
  if (sizes.empty())
    sizes.assign(3, floorDiv(projected.withRank(3).dim(2), 3));
  checkCount("qkv_hidden_sizes", sizes.size(), 3);
  SmallVector<Tensor> parts = split(projected, 2, sizes);
  Heads heads{toHeads(parts[0], count), toHeads(parts[1], count),
              toHeads(parts[2], count)};
  if (past) {
    heads.key = concat({past.withRank(5).at(0, 0), heads.key}, 2);
    heads.value = concat({past.at(0, 1), heads.value}, 2);
  }
  if (node.wantsOutput(1))
    node.setOutput(
        1, concat({heads.key.unsqueeze(0), heads.value.unsqueeze(0)}, 0));
  if (node.flag("unidirectional"))
    heads.hideLaterKeys(past ? past.dim(3) : 0);
  heads.applyMask(node, mask);
  heads.addBias(bias);
  return heads.attend(node);
}

static Tensor importAttention(Node &node) {
  Tensor x = node.input(0);
  Tensor projected = gemm(x, node.input(1).withRank(2));
  if (node.hasInput(2))
    projected = projected + node.input(2);
  return attendProjected(node, projected, node.optionalInput(3),
                         node.optionalInput(4), node.optionalInput(5));
}

static Tensor importQAttention(Node &node) {
  Tensor x = byteInput(node, 0), weights = byteInput(node, 1).withRank(2);
  Tensor sums = integerMatMul({x, zeroPoint(node, 6, x)},
                              {weights, zeroPoint(node, 7, weights)});
  Tensor projected =
      dequantize(sums, node.input(3) * node.input(4), sums.scalar(0)) +
      node.input(2);
  return narrowed(attendProjected(node, projected, node.optionalInput(5),
                                  node.optionalInput(8), {}),
                  node.stored(2).element());
}

static Tensor importMultiHeadAttention(Node &node) {
  int64_t count = node.count("num_heads");
  std::array given{node.input(0), node.optionalInput(1), node.optionalInput(2)};
  // `[batch, sequence, heads, parts, size]` holds all three, or the last two.
  if (int first = !given[1] ? 0 : 1; !given[2]) {
    Tensor packed = given[first].withRank(5);
    for (int part = first; part < 3; ++part)
      given[part] = packed.at(3, part - first).flatten(2);
  }
  Tensor bias = node.optionalInput(3);
  Extent used;
  // Keys and values that come as heads have their bias already.
  for (Tensor &part : given) {
    if (part.rank() == 4)
      continue;
    if (bias)
      part = part + bias.withRank(1).slice(0, used, part.dim(-1));
    used += part.dim(-1);
    part = toHeads(part, count);
  }
  Heads heads{given[0], given[1], given[2]};
  Tensor past = node.optionalInput(6);
  if (past) {
    heads.key = afterPast(node, 6, heads.key);
    heads.value = afterPast(node, 7, heads.value);
  }
  node.setOutput(1, heads.key);
  node.setOutput(2, heads.value);
  if (node.flag("unidirectional"))
    heads.hideLaterKeys(past ? past.dim(2) : 0);
  heads.applyMask(node, node.optionalInput(4));
  heads.addBias(node.optionalInput(5));
  return heads.attend(node);
}

/// Turns heads by the angles at inputs `cosines` and `cosines + 1`, for
/// `[batch, sequence]` positions.
static Tensor rotated(Node &node, Tensor x, Tensor positions, int cosines,
                      bool interleaved) {
  auto table = [&](int index) {
    Tensor rows =
        widened(node.stored(index).withRank(2).take(0, positions)).unsqueeze(1);
    return fitToBroadcast(rows, joined(x.shape().drop_back(), rows.dim(3)));
  };
  Tensor cosine = table(cosines);
  return node.graph().infer<RotaryEmbeddingOp>(x, cosine, table(cosines + 1),
                                               interleaved);
}

static Tensor importRotaryEmbedding(Node &node) {
  requireOff(node, "is_packed_batching");
  if (node.number("scale", 1) != 1)
    refuse("the attribute scale is not supported, except as 1");
  Tensor given = node.input(0), positions = node.stored(1);
  int64_t angles = fixedSize(node.stored(2).dim(-1), "the number of angles");
  int64_t turned = node.integer("rotary_embedding_dim", 0),
          count = node.integer("num_heads", 0);
  if (angles == 0 || (turned != 0 && turned != 2 * angles))
    refuse("a cache has {0} angles for {1} rotated elements", angles, turned);
  if (given.rank() == 3 && (turned == 0 || count <= 0))
    count = std::max<int64_t>(
        fixedSize(given.dim(2), "the number of heads") / (2 * angles), 1);
  Tensor x = given.rank() == 3 ? toHeads(given, count) : given.withRank(4);
  // One number is the position of the first token.
  if (positions.rank() < 2)
    positions = positions.reshape({1, 1}) + node.graph().iota(x.dim(2));
  Tensor y =
      rotated(node, x, positions.withRank(2), 2, node.flag("interleaved"));
  return given.rank() == 3 ? fromHeads(y) : y;
}

/// `length` positions: of each sample its `used` of `past`, then `latest`, then
/// zeros.
static Tensor extended(Tensor past, Tensor latest, Tensor used, Extent length) {
  Tensor position = graphOf(latest).iota(length, 1);
  if (!past)
    return latest.takeAlong(2, position - used);
  return concat({past, latest}, 2)
      .takeAlong(
          2, where(position < used, position, position - used + past.dim(2)));
}

/// A cache that grows holds as many keys for each sample. Returns their number.
static Extent requireAppending(Node &node, Tensor used, Extent kept) {
  Graph &graph = node.graph();
  graph.remembered("appends", node.stored(5), 0, [&] {
    Tensor differs = unequal(used, kept).to(used.element()).flatten(0);
    Extent isPadded = graph.measure(differs.reduce(Reduction::Max, 0), 1);
    graph.require(0, isPadded,
                  "keeps its cache as state, so each sample's length must "
                  "count all the tokens so far");
    return differs;
  });
  return kept;
}

/// One more key, which has no value, and whose score is `sink`.
static void addSink(Heads &heads, Tensor sink) {
  Extent keys = heads.key.dim(2);
  heads.key = heads.key.pad(2, 0, 1, 0);
  heads.value = heads.value.pad(2, 0, 1, 0);
  heads.allowed = heads.allowed.pad(-1, 0, 1, 1);
  heads.bias =
      where(graphOf(sink).iota(keys + 1) < keys,
            heads.bias ? heads.bias.pad(-1, 0, 1, 0) : sink.scalar(0), sink);
}

static Tensor importGroupQueryAttention(Node &node) {
  Graph &graph = node.graph();
  requireOff(node, "qk_output");
  requireOff(node, "kv_cache_bit_width");
  for (StringRef name : {"k_quant_type", "v_quant_type"})
    node.choice(name, {"NONE"});
  int64_t count = node.count("num_heads"), groups = node.count("kv_num_heads");
  Heads heads;
  if (Tensor first = node.input(0); node.hasInput(1)) {
    heads = {toHeads(first, count), toHeads(node.input(1), groups),
             toHeads(node.input(2), groups)};
  } else {
    SmallVector<Tensor> parts =
        split(toHeads(first, count + 2 * groups), 1, {count, groups, groups});
    heads = {parts[0], parts[1], parts[2]};
  }

  // A first prompt is padded at its end. Otherwise the new tokens come last.
  Extent tokens = heads.query.dim(2), total = node.knownExtent(6);
  Tensor ends = node.stored(5).to(graph.getI64Type()).along(0, 4) + 1;
  Tensor used = where(equal(graph.integer(total), tokens), 0, ends - tokens);
  Tensor positions = used + graph.iota(tokens, 1);
  bool interleaved = node.flag("rotary_interleaved");
  if (node.flag("do_rotary")) {
    Tensor turns = node.hasInput(9) ? node.stored(9).withRank(2)
                                    : positions.squeeze(3).squeeze(1);
    for (Tensor *part : {&heads.query, &heads.key})
      *part = rotated(node, *part, turns, 7, interleaved);
  } else {
    for (int index : {7, 8, 9})
      node.ignoreInput(index);
  }
  Extent length =
      node.hasInput(3)
          ? graph.sizes().max(total, node.stored(3).withRank(4).dim(2))
          : total;
  bool grows = node.hasInput(3) && graph.isState(node.stored(3)) &&
               !node.stored(3).dim(2).isFixed();
  if (grows)
    length = requireAppending(node, used, node.stored(3).dim(2)) + tokens;
  // Attention reads the cache as it is stored, the newest keys included.
  auto cache = [&](int index, Tensor latest) {
    latest = settled(latest.to(node.stored(0).element()));
    Tensor past = node.hasInput(index) ? node.stored(index) : Tensor();
    Tensor all = grows && past ? concat({past, latest}, 2)
                               : extended(past, latest, used, length);
    node.setStoredOutput(index - 2, all);
    return widened(all);
  };
  heads.key = cache(3, heads.key);
  heads.value = cache(4, heads.value);

  Tensor keys = graph.iota(length);
  heads.allowed = keys <= positions;
  if (int64_t window = node.integer("local_window_size", -1); window > 0)
    heads.allowed = heads.allowed & (positions - keys < Extent(window));
  if (Tensor bias = node.optionalInput(10))
    heads.bias = bias.pad(-1, 0, length - bias.dim(-1), 0);
  heads.softcap = std::max(node.number("softcap", 0), 0.0);
  if (node.integer("smooth_softmax", 0) == 1 || node.hasInput(11))
    addSink(heads, node.hasInput(11) ? node.input(11).along(1, 4)
                                     : heads.query.scalar(0));
  return heads.attend(node);
}

Rules fusedAttentionRules() {
  return {
      {"com.microsoft.Attention", importAttention},
      {"com.microsoft.GroupQueryAttention", importGroupQueryAttention, {6}},
      {"com.microsoft.MultiHeadAttention", importMultiHeadAttention},
      {"com.microsoft.QAttention", importQAttention},
      {"com.microsoft.RotaryEmbedding", importRotaryEmbedding},
  };
}

} // namespace dlc::importer
