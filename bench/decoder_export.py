"""A decoder as ONNX with `past_key_values` and `present`, in the form that Optimum publishes."""

from pathlib import Path
from typing import Any

import numpy as np


def state_of(layers: int) -> dict[str, str]:
    parts = [f"{layer}.{kind}" for layer in range(layers) for kind in ("key", "value")]
    return {f"past_key_values.{part}": f"present.{part}" for part in parts}


def feeds_for(tokens: np.ndarray, past: int) -> dict[str, np.ndarray]:
    batch, length = tokens.shape
    return {
        "input_ids": tokens,
        "attention_mask": np.ones((batch, past + length), np.int64),
        "position_ids": np.tile(np.arange(past, past + length), (batch, 1)),
    }


def export_decoder(model: Any, path: Path, dynamo: bool = False) -> None:
    import torch
    from transformers import DynamicCache

    class WithCache(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, tokens: Any, mask: Any, positions: Any, past: list[Any]) -> Any:
            cache = DynamicCache()
            for layer, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
                cache.update(keys, values, layer)
                # It joins them to an empty tensor, which the usual exports do not.
                cache.layers[layer].keys, cache.layers[layer].values = keys, values
            logits = self.model(tokens, mask, positions, cache, use_cache=True).logits
            return logits, *(x for each in cache.layers for x in (each.keys, each.values))

    config = model.config
    state = state_of(config.num_hidden_layers)
    feeds = feeds_for(np.ones((2, 3), np.int64), 5)
    past = [torch.zeros(2, config.num_key_value_heads, 5, config.head_dim) for _ in state]
    axes = {name: {0: "batch_size", 1: "sequence_length"} for name in feeds}
    axes["attention_mask"][1] = "total_sequence_length"
    axes |= {name: {0: "batch_size", 2: "past_sequence_length"} for name in state}
    shapes = (*(axes[name] for name in feeds), [axes[name] for name in state])
    torch.onnx.export(
        WithCache().eval(),
        (*map(torch.from_numpy, feeds.values()), past),
        path,
        input_names=[*feeds, *state],
        output_names=["logits", *state.values()],
        opset_version=18,
        dynamo=dynamo,
        **({"dynamic_shapes": shapes, "verbose": False} if dynamo else {"dynamic_axes": axes}),
    )
