"""A model as transformers saves it."""

import json
import math
from pathlib import Path, PurePosixPath
from typing import Any

from .._arrays import Array
from .._errors import Error
from .._files import read_part
from .architecture import (
    MAX_HEAD_SIZE,
    MAX_LAYERS,
    Architecture,
    Family,
    Layer,
    Settings,
    Stored,
    family_named,
    rotary_frequencies,
    stretch_like_llama3,
)
from .files import Folder, extra
from .text import Text

#: The limit of the safetensors format.
_MAX_HEADER = 100_000_000
_WIDTHS = {"F32": 4, "F16": 2, "BF16": 2}


def _tensors_in(file: Path) -> dict[str, Stored]:
    length = int.from_bytes(read_part(file, 0, 8), "little")
    size = file.stat().st_size
    if length > _MAX_HEADER:
        raise Error(f"{file.name} is no safetensors file")
    if 8 + length > size:
        raise Error(f"{file.name} is truncated: it ends in its header")
    tensors = {}
    try:
        header = json.loads(read_part(file, 8, length))
        header.pop("__metadata__", None)
        for name, entry in header.items():
            start, end = (8 + length + int(each) for each in entry["data_offsets"])
            shape, kind = tuple(map(int, entry["shape"])), str(entry["dtype"])
            if end > size:
                raise Error(
                    f"{file.name} is truncated: it has {size} bytes, but '{name}' needs {end}"
                )
            if kind in _WIDTHS and end - start != math.prod(shape) * _WIDTHS[kind]:
                raise ValueError(f"the size of '{name}' is not that of its shape")
            tensors[name] = Stored(name, file, start, shape, kind)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise Error(f"{file.name} has a damaged header: {error}") from error
    return tensors


def _tensors(folder: Folder) -> dict[str, Stored]:
    if file := folder.find("model.safetensors"):
        tensors = _tensors_in(file)
    elif isinstance(index := folder.json("model.safetensors.index.json").get("weight_map"), dict):
        tensors = {}
        for shard in sorted(set(map(str, index.values()))):
            if (path := PurePosixPath(shard)).is_absolute() or ".." in path.parts:
                raise Error(f"the shard {shard} lies outside the model's folder")
            found = _tensors_in(folder.file(shard))
            tensors |= {name: each for name, each in found.items() if index.get(name) == shard}
    else:
        raise Error("there is no model.safetensors, and no index of its shards")
    # Older files have these, which transformers computes again too.
    return {name: each for name, each in tensors.items() if not name.endswith(".inv_freq")}


def _frequencies(config: Settings, family: Family, head_size: int) -> Array:
    given = config.get("rope_scaling") or config.get("rope_parameters") or {}
    if not isinstance(given, dict) or any(isinstance(each, dict) for each in given.values()):
        raise Error(f"the rope parameters {given!r} are not supported")
    rope = Settings({"rope_type": given.get("type")} | given)
    for settings in (config, rope):
        settings.require("partial_rotary_factor", 1)
    rope.require("rope_type", "default", "linear", "llama3")
    theta = rope.positive("rope_theta", config.get("rope_theta", family.rope_theta))
    frequencies = rotary_frequencies(theta, head_size)
    if rope.get("rope_type") == "linear":
        frequencies /= frequencies.dtype.type(rope.positive("factor"))
    if rope.get("rope_type") == "llama3":
        return stretch_like_llama3(frequencies, rope)
    return frequencies


def _by_layer(config: Settings, key: str, count: int, default: list[Any]) -> list[Any]:
    if not isinstance(values := config.get(key, default), list) or len(values) < count:
        raise Error(f"{key} must be a list for {count} layers")
    return values[:count]


def _layers(values: dict[str, Any], family: Family) -> tuple[Layer, ...]:
    config = Settings(values)
    count = config.count("num_hidden_layers", highest=MAX_LAYERS)
    rotates = [True] * count
    if family.unrotated_every:
        every = config.count("no_rope_layer_interval", family.unrotated_every)
        rotates = _by_layer(
            config, "no_rope_layers", count, [(i + 1) % every for i in range(count)]
        )
    is_on = family.window == "always" or (
        family.window == "switched" and config.get("use_sliding_window")
    )
    if not is_on or values.get("sliding_window", None if family.unrotated_every else 4096) is None:
        return tuple(Layer(bool(each), None) for each in rotates)
    slides = [True] * count
    if family.window == "switched":
        first = config.get("max_window_layers", 28)
        slides = [not r if family.unrotated_every else i >= first for i, r in enumerate(rotates)]
        kinds = ["sliding_attention" if each else "full_attention" for each in slides]
        slides = [k == "sliding_attention" for k in _by_layer(config, "layer_types", count, kinds)]
    window = config.count("sliding_window", 4096)
    return tuple(
        Layer(bool(r), window if s else None) for r, s in zip(rotates, slides, strict=True)
    )


def read_architecture(folder: Folder) -> Architecture:
    if not folder.find("config.json"):
        raise Error("there is no config.json; for a GGUF model, name its file")
    config = Settings(values := folder.json("config.json"))
    family = family_named(config.get("model_type"))
    config.require("hidden_act", "silu", "swish")
    if config.get("quantization_config"):
        raise Error("quantization_config is not supported; use a GGUF file, or weights='int4'")
    width, heads = config.count("hidden_size"), config.count("num_attention_heads")
    head_size = config.count("head_dim", family.head_size or width // heads, MAX_HEAD_SIZE)
    layers, frequencies = _layers(values, family), _frequencies(config, family, head_size)
    tensors = _tensors(folder)
    is_tied = config.get("tie_word_embeddings", family.unrotated_every is not None)
    if not is_tied and "lm_head.weight" not in tensors:
        raise Error("the tensor 'lm_head.weight' is missing")
    return Architecture(
        layers=layers,
        width=width,
        hidden=config.count("intermediate_size"),
        heads=heads,
        key_heads=config.count("num_key_value_heads", heads),
        head_size=head_size,
        vocabulary=config.count("vocab_size"),
        epsilon=config.positive("rms_norm_eps", 1e-6),
        context=config.count("max_position_embeddings", 2048),
        frequencies=frequencies,
        norms_heads=family.norms_heads,
        is_paired=False,
        tensors=tensors,
    )


def read_stop_tokens(folder: Folder) -> frozenset[int]:
    given = folder.json("generation_config.json").get("eos_token_id")
    if given is None:
        given = folder.json("config.json").get("eos_token_id")
    tokens = given if isinstance(given, list) else [given]
    return frozenset(each for each in tokens if isinstance(each, int))


def read_text(folder: Folder) -> Text:
    tokenizers, file = extra("tokenizers"), folder.file("tokenizer.json")
    try:
        tokenizer = tokenizers.Tokenizer.from_str(read_part(file).decode("utf-8-sig"))
    except Exception as error:
        raise Error(f"tokenizer.json cannot be read: {error}") from error
    config = folder.json("tokenizer_config.json")
    template = config.get("chat_template")
    if isinstance(template, list):
        template = next((each["template"] for each in template if each["name"] == "default"), None)
    if own_file := folder.find("chat_template.jinja"):
        template = read_part(own_file).decode("utf-8-sig", "replace")
    special = {
        key: value["content"] if isinstance(value, dict) else value
        for key, value in config.items()
        if key.endswith("_token") and isinstance(value, str | dict)
    }
    return Text(tokenizer, template, special)
