"""Writes a Hugging Face model as GGUF, by llama.cpp's conventions."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import gguf
import numpy as np

#: From a tensor's name and values to what is stored, and its type if that is quantized.
Encoder = Callable[[str, np.ndarray], tuple[np.ndarray, gguf.GGMLQuantizationType | None]]


def as_f16(name: str, matrix: np.ndarray) -> tuple[np.ndarray, None]:
    return matrix.astype(np.float16), None


def _add_tokenizer(writer: gguf.GGUFWriter, folder: Path, size: int, pre: str) -> None:
    described = json.loads((folder / "tokenizer.json").read_text())
    pieces = {token: piece for piece, token in described["model"]["vocab"].items()}
    kinds = dict.fromkeys(pieces, gguf.TokenType.NORMAL)
    for added in described["added_tokens"]:
        pieces[added["id"]] = added["content"]
        kinds[added["id"]] = gguf.TokenType["CONTROL" if added["special"] else "USER_DEFINED"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre)
    writer.add_token_list([pieces.get(token, f"[PAD{token}]") for token in range(size)])
    writer.add_token_types([kinds.get(token, gguf.TokenType.UNUSED) for token in range(size)])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def write_gguf(
    path: Path,
    config: dict[str, Any],
    tensors: Iterable[tuple[str, np.ndarray]],
    encode: Encoder = as_f16,
    tokenizer: Path | None = None,
    pre: str = "smollm",
    **options: Any,
) -> None:
    name = {"mistral": "llama"}.get(config["model_type"], config["model_type"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    head_size = config.get("head_dim") or config["hidden_size"] // heads["q_proj"]
    writer = gguf.GGUFWriter(path, name, **options)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config.get("rope_parameters", config)["rope_theta"])
    writer.add_vocab_size(config["vocab_size"])
    if tokenizer:
        _add_tokenizer(writer, tokenizer, config["vocab_size"], pre)
    else:
        writer.add_tokenizer_model("none")

    architecture = next(key for key, text in gguf.MODEL_ARCH_NAMES.items() if text == name)
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    for source, values in tensors:
        if (count := heads.get(source.split(".")[-2])) and not name.startswith("qwen"):
            halves = values.reshape(count, 2, head_size // 2, -1)
            values = halves.swapaxes(1, 2).reshape(values.shape)
        stored, kind = encode(source, values) if values.ndim == 2 else (values, None)
        target = names.get_name(source, (".weight", ".bias")) or source
        writer.add_tensor(target, stored, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
