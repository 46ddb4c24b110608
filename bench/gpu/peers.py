"""The timed workloads in plain PyTorch, so that the visited machine needs no other package."""

from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

#: A layer's weights repeat after so many filters, and after so many inputs.
_FILTERS, _INPUTS = 16, 31


def _filled(network: nn.Module) -> nn.Module:
    """Weights that repeat cost any library what others would, and compress to almost nothing,
    also in panels and after Winograd's transform."""
    # NumPy never changes this generator.
    random = np.random.RandomState(0)
    for name, parameter in network.named_parameters():
        shape = parameter.shape
        if len(shape) == 1:
            values = random.choice([-0.125, 0.125], shape) + name.endswith("norm.weight")
        else:
            pattern = random.uniform(-1.75, 1.75, (_FILTERS, _INPUTS, *shape[2:]))
            values = pattern[:, np.arange(shape[1]) % _INPUTS] * parameter[0].numel() ** -0.5
        parameter.data = torch.from_numpy(np.resize(np.float32(values), shape))
    return network.eval().requires_grad_(False)


def varied(network: nn.Module) -> nn.Module:
    """Filters that repeat could hide a wrong address."""
    random = np.random.RandomState(0)
    for parameter in network.parameters():
        parameter.mul_(torch.from_numpy(np.float32(random.uniform(0.5, 1.5, parameter.shape))))
    return network


def _conv(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
    return nn.Conv2d(inputs, outputs, size, stride, size // 2)


class _Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.main = nn.Sequential(
            *(_conv(inputs, width, 1), nn.ReLU(True), _conv(width, width, 3, stride)),
            *(nn.ReLU(True), _conv(width, 4 * width, 1)),
        )
        self.skip = nn.Identity() if inputs == 4 * width else _conv(inputs, 4 * width, 1, stride)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.main(x).add_(self.skip(x)).relu_()


def resnet(depths: tuple[int, ...] = (3, 4, 6, 3), width: int = 64) -> nn.Module:
    """ResNet-50 by default, with its batch norms folded as inference has them."""
    layers = [_conv(3, width, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)]
    channels = width
    for stage, depth in enumerate(depths):
        for block in range(depth):
            layers.append(_Bottleneck(channels, width << stage, 2 if stage and not block else 1))
            channels = 4 * width << stage
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 1000)
    return _filled(nn.Sequential(*layers, *head))


class _EncoderLayer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        shape = *x.shape[:2], self.heads, -1
        parts = (each(x).view(shape).transpose(1, 2) for each in (self.query, self.key, self.value))
        mixed = functional.scaled_dot_product_attention(*parts).transpose(1, 2).flatten(2)
        x = self.first_norm(x + self.out(mixed))
        return self.second_norm(x + self.down(functional.gelu(self.up(x))))


def encoder(layers: int = 12, width: int = 768, heads: int = 12) -> nn.Module:
    """By default BERT-base after its embeddings."""
    return _filled(nn.Sequential(*(_EncoderLayer(width, heads) for _ in range(layers))))


class _DecoderLayer(nn.Module):
    def __init__(self, width: int, inner: int, heads: int, kv_heads: int, past: int) -> None:
        super().__init__()
        self.size = size = width // heads

        def linears(**sides: tuple[int, int]) -> nn.ModuleDict:
            return nn.ModuleDict({f"{n}_proj": nn.Linear(*s, bias=False) for n, s in sides.items()})

        square, narrow = (width, width), (width, kv_heads * size)
        self.self_attn = linears(q=square, k=narrow, v=narrow, o=square)
        self.mlp = linears(gate=(width, inner), up=(width, inner), down=(inner, width))
        self.input_layernorm = nn.RMSNorm(width, 1e-5)
        self.post_attention_layernorm = nn.RMSNorm(width, 1e-5)
        angles = (past * 1e4 ** -(torch.arange(0, size, 2).double() / size)).repeat(2)
        self.register_buffer("turn", torch.stack([angles.cos(), angles.sin()]).float(), False)
        self.register_buffer("cache", torch.zeros(2, kv_heads, past + 1, size), False)

    def _rotated(self, x: torch.Tensor) -> torch.Tensor:
        front, back = x.chunk(2, -1)
        return x * self.turn[0] + torch.cat([-back, front], -1) * self.turn[1]

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        normed, attention, mlp = self.input_layernorm(x), self.self_attn, self.mlp
        q, k, v = (attention[f"{name}_proj"](normed).view(-1, self.size) for name in "qkv")
        self.cache[0, :, -1], self.cache[1, :, -1] = self._rotated(k), v
        grouped = self._rotated(q).view(1, len(k), -1, self.size)
        mixed = functional.scaled_dot_product_attention(grouped, *self.cache[:, None])
        x = x + attention.o_proj(mixed.reshape(1, -1))
        normed = self.post_attention_layernorm(x)
        return x + mlp.down_proj(functional.silu(mlp.gate_proj(normed)) * mlp.up_proj(normed))


class _Decoder(nn.Module):
    def __init__(self, layers: int, vocabulary: int, sizes: tuple[int, ...], past: int) -> None:
        super().__init__()
        width, inner, heads, kv_heads = sizes
        self.past = past
        self.embed_tokens = nn.Embedding(vocabulary, width)
        self.layers = nn.Sequential(*(_DecoderLayer(*sizes, past) for _ in range(layers)))
        self.norm = nn.RMSNorm(width, 1e-5)
        self.config = {
            **{"model_type": "llama", "vocab_size": vocabulary, "num_hidden_layers": layers},
            **{"hidden_size": width, "intermediate_size": inner, "tie_word_embeddings": True},
            **{"num_attention_heads": heads, "num_key_value_heads": kv_heads},
            **{"rms_norm_eps": 1e-5, "rope_theta": 1e4, "max_position_embeddings": 2 * past},
        }

    def forward(self, tokens: torch.Tensor, *_: Any) -> torch.Tensor:
        return self.norm(self.layers(self.embed_tokens(tokens[0]))) @ self.embed_tokens.weight.T


def decoder(
    layers: int = 30,
    vocabulary: int = 49152,
    sizes: tuple[int, ...] = (576, 1536, 9, 3),
    past: int = 512,
) -> nn.Module:
    """One token of a Llama after a cache of zeros. By default it has SmolLM2-135M's shape."""
    return _filled(_Decoder(layers, vocabulary, sizes, past))


class _Product(nn.Module):
    def forward(self, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        return a @ b


def product() -> nn.Module:
    return _Product()
