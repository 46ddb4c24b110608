"""Small decoders with random weights, as transformers saves them and as GGUF files."""

import gguf
import numpy as np
import torch
import transformers
from gguf_files import write_gguf

VOCABULARY = 211
#: Where each quantized type keeps its f16 factors, and how large they may be.
_FACTORS = {"Q4_K": ([0, 1], 3e-4), "Q5_K": ([0, 1], 2e-4), "Q6_K": ([104], 5e-5)}


def decoder(family="llama", **settings):
    """Sizes that no tile divides, and weights large enough for attention to matter."""
    defaults = {
        "vocab_size": VOCABULARY,
        "hidden_size": 96,
        "intermediate_size": 160,
        "num_hidden_layers": 2,
        "num_attention_heads": 6,
        "num_key_value_heads": 2,
        "max_position_embeddings": 512,
        "bos_token_id": 1,
        "eos_token_id": 2,
        "pad_token_id": None,
    }
    config = transformers.AutoConfig.for_model(family, **defaults | settings)
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)
    for name, parameter in model.named_parameters():
        parameter.normal_(float("norm" in name), 0.2 if parameter.ndim == 1 else 0.12)
    return model


def saved(model, folder, **options):
    model.save_pretrained(folder, **options)
    return folder


def tokens(count, seed=0):
    return np.random.default_rng(seed).integers(0, VOCABULARY, count).tolist()


def logits_of(model, sequence):
    return model(torch.tensor([sequence])).logits[0].numpy()


def distance(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def _encoded(matrix, kind, rng):
    """The package only reads the K types, so those get random bytes, which reach every bit."""
    if kind in ("F32", "F16"):
        return matrix.astype(f"f{int(kind[1:]) // 8}"), None
    form = gguf.GGMLQuantizationType[kind]
    if kind not in _FACTORS:
        return gguf.quantize(matrix, form), form
    weights, size = gguf.GGML_QUANT_SIZES[form]
    blocks = rng.integers(0, 256, (len(matrix), matrix.shape[1] // weights, size), np.uint8)
    places, largest = _FACTORS[kind]
    factors = rng.uniform(0.5, 1, (*blocks.shape[:2], len(places))) * largest
    # The offsets' factor, which centres the weights.
    factors[..., 1:] *= 7.5 if kind == "Q4_K" else 15.5
    blocks.view(np.float16)[..., places] = factors
    return blocks.reshape(len(matrix), -1), form


def as_gguf(model, path, kind="F32", extra=(), **options):
    """Also gives `model` the weights that the file holds."""
    rng = np.random.default_rng(0)
    parameters = dict(model.named_parameters())

    def encode(name, matrix):
        stored, form = _encoded(matrix, kind, rng)
        decoded = gguf.dequantize(stored, form) if form else stored.astype(np.float32)
        if name.split(".")[-2] in ("q_proj", "k_proj") and "qwen" not in model.config.model_type:
            size = model.model.layers[0].self_attn.head_dim
            decoded = decoded.reshape(-1, size // 2, 2, matrix.shape[1]).swapaxes(1, 2)
        parameters[name].copy_(torch.from_numpy(decoded.reshape(matrix.shape)))
        return stored, form

    tensors = [(name, each.numpy().copy()) for name, each in parameters.items()]
    write_gguf(path, model.config.to_dict(), [*tensors, *extra], encode, **options)
    return path
