"""A decoder as one graph, for prefill and decoding alike.

It takes `tokens[batch, length]`, and in `start[batch]` the position of each row's first token.
The cache is state with room for the context, and holds no length: a call writes from `start`
on and sees nothing after it. So rewinding is free, and the rows of a batch need no padding.
"""

import math
from dataclasses import dataclass

from .._compiler import InMemory
from .architecture import Architecture, Layer
from .graph import F16, F32, I64, Graph, Value
from .weights import OUTER_BITS, Weights

_BITS = {None: None, "int8": 8, "int4": 4}
_CACHE_TYPES = {"f16": F16, "f32": F32}


def room_for(tokens: int) -> int:
    """An odd number of cache lines, so that the rows of the keys meet in no set of a cache."""
    return -(-tokens // 64) * 64 + 32


@dataclass(frozen=True)
class Decoder:
    source: InMemory
    #: The `--state` flags that tie its cache.
    flags: list[str]


class _Builder:
    def __init__(
        self, architecture: Architecture, weights: str | None, cache: str, sequences: int | str
    ) -> None:
        self.sequences = sequences
        self.model, self.cache_type = architecture, _CACHE_TYPES[cache]
        self.graph = graph = Graph()
        self.weights = Weights(graph, architecture, _BITS[weights])
        self.tokens = graph.input("tokens", I64, [sequences, "length"])
        self.start = graph.input("start", I64, [sequences])
        self.batch, self.length = self.tokens.size(0), self.tokens.size(1)
        self.next: dict[str, Value] = {}

    def build(self, context: int | None) -> Decoder:
        model, graph = self.model, self.graph
        picks = self.length - 1 if context else graph.input("picks", I64, ["picked"])
        room = room_for(context) if context else "room"
        groups, size = model.key_heads, model.head_size
        caches = [
            (
                # Positions are the columns of the scores, so a vector of them is one load.
                graph.input(f"keys.{i}", self.cache_type, [self.sequences, groups, size, room]),
                graph.input(f"values.{i}", self.cache_type, [self.sequences, groups, room, size]),
            )
            for i in range(len(model.layers))
        ]
        self.locate(graph.integers(context) if context else caches[0][0].size(3))
        table = (model.vocabulary, model.width)
        is_tied = not self.weights.has("lm_head.weight")
        with graph.named("model.embed_tokens"):
            tokens = self.tokens.reshape(-1)
            x = self.weights.rows("model.embed_tokens.weight", table, tokens, is_tied)
        for i, (layer, cache) in enumerate(zip(model.layers, caches, strict=True)):
            name = f"model.layers.{i}"
            with graph.named(name):
                seen = self.attend(self.norm(x, f"{name}.input_layernorm"), name, layer, *cache)
                if i == len(caches) - 1:
                    # The other tokens have left their keys and values, which is all they are for.
                    x, seen = x.op("Gather", picks), seen.op("Gather", picks)
                shape = (model.width, model.heads * size)
                x = x + self.weights.linear(seen, f"{name}.self_attn.o_proj", shape)
                x = x + self.mix(self.norm(x, f"{name}.post_attention_layernorm"), f"{name}.mlp")
        head = "model.embed_tokens" if is_tied else "lm_head"
        x = self.norm(x, "model.norm")
        graph.output("logits", self.weights.linear(x, head, table, least_bits=OUTER_BITS))
        for name, value in self.next.items():
            graph.output(f"{name}.next", value)
        self.weights.refuse_unused()
        return Decoder(graph.source("decoder"), [f"--state={n}={n}.next" for n in self.next])

    def bounded(self, what: str, indices: Value, reach: Value | int, limit: Value) -> Value:
        """The highest of `indices` plus `reach`. A run is refused if any leaves `0..limit`."""
        with self.graph.named(what):
            flat = indices.reshape(-1)
            highest = flat.where(flat.like(0) <= flat, limit).reduce("Max", 0)
            return (highest.op("Min", limit) + reach).op("dlc.BoundedSize", limit)

    def locate(self, context: Value) -> None:
        model, graph = self.model, self.graph
        self.bounded("a token of the vocabulary", self.tokens, 1, graph.integers(model.vocabulary))
        self.used = self.bounded("room in the context", self.start, self.length, context)
        with graph.named("positions"):
            positions = self.start.unsqueeze(1) + self.length.counted()
            angles = positions.to(F32).unsqueeze(2) * model.frequencies
            self.turn = angles.op("Cos"), angles.op("Sin")
            self.shared = model.heads // model.key_heads
            each_head = positions.unsqueeze(2).op("Expand", graph.integers(1, 1, self.shared))
            self.query_positions = each_head.reshape(0, 1, self.length * self.shared, 1)

    def norm(self, x: Value, name: str, size: int | None = None) -> Value:
        with self.graph.named(name):
            scale = self.weights.vector(f"{name}.weight", size or self.model.width)
            return x.op("RMSNormalization", scale, epsilon=self.model.epsilon)

    def mix(self, x: Value, name: str) -> Value:
        hidden, width = self.model.hidden, self.model.width
        gate = self.weights.linear(x, f"{name}.gate_proj", (hidden, width))
        up = self.weights.linear(x, f"{name}.up_proj", (hidden, width))
        gated = gate * gate.op("Sigmoid") * up
        return self.weights.linear(gated, f"{name}.down_proj", (width, hidden))

    def project(self, x: Value, name: str, letter: str, layer: Layer) -> Value:
        """Queries, keys or values: `[batch, length, heads, size]`."""
        model, name = self.model, f"{name}.self_attn.{letter}"
        heads, size = model.heads if letter == "q" else model.key_heads, model.head_size
        is_turned = letter != "v"
        y = self.weights.linear(x, f"{name}_proj", (heads * size, model.width), heads * is_turned)
        y = y.reshape(self.batch, self.length, heads, size)
        if is_turned and model.norms_heads:
            y = self.norm(y, f"{name}_norm", size)
        if is_turned and layer.rotates:
            y = y.reshape(0, 0, heads * size).op("RotaryEmbedding", *self.turn, num_heads=heads)
        return y.reshape(0, 0, heads, size)

    def keep(self, cache: Value, latest: Value, axis: int) -> Value:
        """What the cache holds once it has `latest`, which is so rounded like the rest."""
        cache_now = cache.op("TensorScatter", latest.to(cache.element), self.start, axis=axis)
        self.next[cache.name] = cache_now
        return cache_now.slice(axis, 0, self.used).to(F32)

    def attend(self, x: Value, name: str, layer: Layer, keys: Value, values: Value) -> Value:
        groups, size = self.model.key_heads, self.model.head_size
        q, k, v = (self.project(x, name, letter, layer) for letter in "qkv")
        with self.graph.named(f"{name}.self_attn"):
            # A hidden value is multiplied by 0, so it must be finite. One that is not spoils its
            # key instead, which the mask removes from just the tokens that may not see it.
            k, v = (each.to(self.cache_type).to(F32) for each in (k, v))
            k, v = k + (k - k) + (v - v), v.where(v - v <= 0, 0)
            keys = self.keep(keys, k.transpose(0, 2, 3, 1), 3)
            values = self.keep(values, v.transpose(0, 2, 1, 3), 2)

            # The heads that share keys are rows of one product, so no key is read twice.
            q = q.reshape(0, 0, groups, self.shared, size).transpose(0, 2, 1, 3, 4)
            scores = q.reshape(0, 0, self.length * self.shared, size) @ keys
            behind = self.query_positions - self.used.counted()
            is_seen = behind.like(0) <= behind
            if layer.window:
                is_seen = is_seen.op("And", behind < layer.window)
            shares = (scores * (1 / math.sqrt(size))).where(is_seen, -math.inf).op("Softmax")
            seen = (shares @ values).reshape(0, 0, self.length, self.shared, size)
            seen = seen.transpose(0, 2, 1, 3, 4)
            return seen.reshape(self.batch * self.length, self.model.heads * size)


def describe(
    architecture: Architecture, weights: str | None, cache: str, context: int | None = None
) -> Decoder:
    """With a `context`, the graph stands alone and gives the last token's logits.

    Without, the cache has the dimension `room`, and an input `picks` numbers the tokens to score.
    """
    return _Builder(architecture, weights, cache, 1 if context else "batch").build(context)
