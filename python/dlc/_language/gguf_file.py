"""A model as llama.cpp stores it."""

import functools
import re
import struct
from pathlib import Path
from typing import Any

import numpy as np

from .._arrays import Array
from .._errors import Error
from .._files import read_part
from .architecture import (
    MAX_HEAD_SIZE,
    MAX_LAYERS,
    Architecture,
    Layer,
    Settings,
    Stored,
    family_named,
    rotary_frequencies,
)
from .files import Folder, extra

_NAMES = {
    "token_embd": "model.embed_tokens",
    "output_norm": "model.norm",
    "output": "lm_head",
}
_LAYER_NAMES = {
    "attn_norm": "input_layernorm",
    "attn_q": "self_attn.q_proj",
    "attn_k": "self_attn.k_proj",
    "attn_v": "self_attn.v_proj",
    "attn_q_norm": "self_attn.q_norm",
    "attn_k_norm": "self_attn.k_norm",
    "attn_output": "self_attn.o_proj",
    "ffn_norm": "post_attention_layernorm",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
    "ffn_down": "mlp.down_proj",
}
#: A file has room for few stop tokens, so these end a text wherever they exist.
_STOP_TEXTS = {b"<|end_of_text|>", b"<|endoftext|>", b"<|eom_id|>", b"<|eot_id|>", b"<|im_end|>"}
_SHARD = re.compile(r"(.*)-\d{5}-of-(\d{5})\.gguf")


@functools.cache
def _reader_type() -> Any:
    gguf = extra("gguf")

    class Reader(gguf.GGUFReader):  # type: ignore[name-defined,misc]
        """The package makes arrays for each item of a list: seconds for a vocabulary."""

        data: Any

        def _get(self, offset: int, dtype: Any, count: int = 1, **options: Any) -> Any:
            if (end := offset + np.dtype(dtype).itemsize * int(count)) > len(self.data):
                raise EOFError(f"it has {len(self.data)} bytes, but needs at least {end}")
            self.data = self.data.view(np.ndarray)
            return super()._get(offset, dtype, count, **options)

        def _get_field_parts(self, offset: int, kind: int) -> Any:
            if self.endianess != gguf.GGUFEndian.LITTLE:
                raise ValueError("it is big-endian")
            if kind != gguf.GGUFValueType.ARRAY:
                return super()._get_field_parts(offset, kind)
            item, count = struct.unpack("<IQ", self._get(offset, np.uint8, 12))
            end = offset + 12
            if item == gguf.GGUFValueType.STRING:
                texts, data, read_length = [], self.data.data, struct.Struct("<Q").unpack_from
                for _ in range(count):
                    start = end + 8
                    if start > len(data):
                        raise EOFError("it ends in its header")
                    end = start + read_length(data, end)[0]
                    texts.append(data[start:end].tobytes())
                items = np.array(texts, object)
            else:
                items = self._get(end, self.gguf_scalar_to_np[item], count)
                end += items.nbytes
            return end - offset, [items], [0], [gguf.GGUFValueType.ARRAY]

    return Reader


def _read(path: Path) -> tuple[dict[str, Any], list[Stored]]:
    if read_part(path, 0, 4) != b"GGUF":
        raise Error(f"{path.name} is no GGUF file; for a Hugging Face model, name its folder")
    try:
        reader = _reader_type()(path)
        values = {
            key: field.parts[-1] if field.types[0].name == "ARRAY" else field.contents()
            for key, field in reader.fields.items()
        }
    except EOFError as error:
        raise Error(f"{path.name} is truncated: {error}") from error
    except (ValueError, KeyError, OSError, OverflowError) as error:
        raise Error(f"{path.name} cannot be read: {error}") from error
    return values, [
        Stored(t.name, path, t.data_offset, tuple(t.shape.tolist()[::-1]), t.tensor_type.name)
        for t in reader.tensors
    ]


def _as_hugging_face(name: str) -> str:
    if found := re.fullmatch(r"blk\.(\d+)\.(\w+)\.(weight|bias)", name):
        return f"model.layers.{found[1]}.{_LAYER_NAMES.get(found[2], found[2])}.{found[3]}"
    stem, _, kind = name.rpartition(".")
    return f"{_NAMES.get(stem, stem)}.{kind}"


class GgufFile:
    """`name` may be any of the shards of a split file."""

    def __init__(self, folder: Folder, name: str) -> None:
        values, tensors = _read(folder.file(name))
        if values.get("split.count", 0) > 1 and (shard := _SHARD.fullmatch(name)):
            names = [f"{shard[1]}-{i + 1:05}-of-{shard[2]}.gguf" for i in range(int(shard[2]))]
            shards = [_read(folder.file(each)) for each in names]
            values, tensors = shards[0][0], [tensor for _, own in shards for tensor in own]
        self.values = values
        self._tensors = {_as_hugging_face(each.name): each for each in tensors}

    def architecture(self) -> Architecture:
        family = family_named(name := self.values.get("general.architecture"))
        numbers = {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in self._own(name)}
        config = Settings(numbers, f"{name}.")
        config.require("expert_count", 0)
        width, heads = config.count("embedding_length"), config.count("attention.head_count")
        head_size = config.count("attention.key_length", width // heads, MAX_HEAD_SIZE)
        config.require("rope.dimension_count", head_size)
        window = config.get("attention.sliding_window") and config.count("attention.sliding_window")
        if family.window == "switched":
            config.require("attention.sliding_window", 0)
        every = family.unrotated_every
        count = config.count("block_count", highest=MAX_LAYERS)
        tensors = dict(self._tensors)
        frequencies = self._frequencies(config, head_size, tensors.pop("rope_freqs.weight", None))
        if (table := tensors.get("model.embed_tokens.weight")) is None:
            raise Error("the tensor 'token_embd.weight' is missing")
        return Architecture(
            layers=tuple(Layer(not every or (i + 1) % every > 0, window) for i in range(count)),
            width=width,
            hidden=config.count("feed_forward_length"),
            heads=heads,
            key_heads=config.count("attention.head_count_kv", heads),
            head_size=head_size,
            vocabulary=table.shape[0],
            epsilon=config.positive("attention.layer_norm_rms_epsilon"),
            context=config.count("context_length"),
            frequencies=frequencies,
            norms_heads=family.norms_heads,
            is_paired=family.is_paired_in_gguf,
            tensors=tensors,
        )

    def stop_tokens(self) -> frozenset[int]:
        given = (self.values.get(f"tokenizer.ggml.{end}_token_id") for end in ("eos", "eot", "eom"))
        texts = enumerate(self.values.get("tokenizer.ggml.tokens", ()))
        named = (token for token, text in texts if text in _STOP_TEXTS)
        return frozenset(each for each in (*given, *named) if isinstance(each, int))

    def _own(self, architecture: Any) -> list[tuple[str, Any]]:
        return [each for each in self.values.items() if each[0].startswith(f"{architecture}.")]

    @staticmethod
    def _frequencies(config: Settings, head_size: int, divisors: Stored | None) -> Array:
        config.require("rope.scaling.type", "linear", "none")
        config.require("rope.scaling.attn_factor", 1)
        frequencies = rotary_frequencies(config.positive("rope.freq_base", 10_000), head_size)
        factor = config.get("rope.scaling.factor", config.get("rope.scale_linear"))
        if factor and config.get("rope.scaling.type") != "none":
            frequencies /= np.float32(config.positive("rope.scaling.factor", factor))
        if divisors:
            if (divisors.kind, divisors.shape) != ("F32", frequencies.shape):
                raise Error(f"the tensor '{divisors.name}' must be {len(frequencies)} of F32")
            stored = read_part(divisors.file, divisors.offset, frequencies.nbytes)
            frequencies /= np.frombuffer(stored, "<f4")
        return frequencies
