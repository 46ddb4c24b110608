"""The language models that the benchmark runs, as GGUF files that both engines read."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from workloads import Workload, save_feeds

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
#: The shape of Llama 3.2 1B.
_LLAMA = {
    "model_type": "llama",
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 128_256,
    "max_position_embeddings": 131_072,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500_000.0,
}


def smollm_folder() -> Path:
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(SMOLLM, allow_patterns=["*.json", "model.safetensors"]))


def write_smollm(path: Path) -> None:
    from gguf_files import write_gguf
    from safetensors.torch import load_file

    folder = smollm_folder()
    tensors = load_file(folder / "model.safetensors").items()
    config = json.loads((folder / "config.json").read_text())
    write_gguf(path, config, ((n, x.float().numpy()) for n, x in tensors), tokenizer=folder)


def _random_llama() -> Iterator[tuple[str, np.ndarray]]:
    random = np.random.default_rng(0)
    width, hidden = _LLAMA["hidden_size"], _LLAMA["intermediate_size"]
    keys = width // _LLAMA["num_attention_heads"] * _LLAMA["num_key_value_heads"]
    shapes = {"model.embed_tokens": (_LLAMA["vocab_size"], width), "model.norm": (width,)}
    layer = {"input_layernorm": (width,), "post_attention_layernorm": (width,)}
    layer |= {f"self_attn.{x}_proj": (keys if x in "kv" else width, width) for x in "qkvo"}
    layer |= {f"mlp.{x}_proj": (hidden, width) for x in ("gate", "up")}
    layer["mlp.down_proj"] = (width, hidden)
    for number in range(_LLAMA["num_hidden_layers"]):
        shapes |= {f"model.layers.{number}.{name}": shape for name, shape in layer.items()}
    for name, shape in shapes.items():
        yield f"{name}.weight", 0.02 * random.standard_normal(shape, np.float32) + (len(shape) == 1)


def _write_llama(path: Path) -> None:
    from gguf_files import write_gguf

    write_gguf(path, _LLAMA, _random_llama())


def _write(family: str, kind: str, folder: Path) -> None:
    from llama_peer import quantize

    if kind == "F16":
        (write_smollm if family == "smollm2" else _write_llama)(folder / "model.gguf")
    else:
        floats = language_model(family, "F16").prepare(folder.parent)
        quantize(floats / "model.gguf", folder / "model.gguf", kind)
    save_feeds(folder, {"tokens": np.random.default_rng(0).integers(100, 40_000, 4096)})


def language_model(family: str, kind: str) -> Workload:
    name = f"{family}-{kind.lower()}"
    return Workload(name, "language", ("llama.cpp",), partial(_write, family, kind))
