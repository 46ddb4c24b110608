"""What a decoder computes, whichever kind of file it came in."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Context, Decimal
from pathlib import Path
from typing import Any

import numpy as np

from .._arrays import Array
from .._errors import Error, real_number, whole_number


@dataclass(frozen=True)
class Family:
    """How a `model_type` departs from Llama. A layer has a bias if the file has one for it."""

    #: Queries and keys get an RMS norm for each head.
    norms_heads: bool = False
    #: Every so many layers, one has no rotary embedding.
    unrotated_every: int | None = None
    #: Whether `sliding_window` is never read, always, or after `use_sliding_window`.
    window: str = "never"
    #: What a configuration that leaves them out means.
    rope_theta: float = 10_000.0
    head_size: int | None = None
    #: GGUF puts the two rows that rotate together side by side.
    is_paired_in_gguf: bool = True


FAMILIES = {
    "llama": Family(),
    "mistral": Family(window="always"),
    "qwen2": Family(window="switched", is_paired_in_gguf=False),
    "qwen3": Family(norms_heads=True, window="switched", head_size=128, is_paired_in_gguf=False),
    "smollm3": Family(unrotated_every=4, window="switched", rope_theta=2_000_000.0),
}


def family_named(name: Any) -> Family:
    if not isinstance(name, str) or name not in FAMILIES:
        raise Error(f"the architecture {name!r} is not supported; dlc has {', '.join(FAMILIES)}")
    return FAMILIES[name]


@dataclass(frozen=True)
class Layer:
    rotates: bool
    #: How many tokens a token sees, itself included.
    window: int | None


@dataclass(frozen=True)
class Stored:
    """A tensor in a file. `kind` is GGUF's name for its type."""

    name: str
    file: Path
    offset: int
    shape: tuple[int, ...]
    kind: str


@dataclass(frozen=True)
class Architecture:
    layers: tuple[Layer, ...]
    width: int
    hidden: int
    heads: int
    key_heads: int
    head_size: int
    vocabulary: int
    epsilon: float
    #: The most tokens that it was made for.
    context: int
    #: Radians for each position, for each pair of a head.
    frequencies: Array
    norms_heads: bool
    #: Whether the rows of queries and keys that rotate together lie side by side.
    is_paired: bool
    #: By Hugging Face's names.
    tensors: Mapping[str, Stored]

    @property
    def files(self) -> set[Path]:
        return {stored.file for stored in self.tensors.values()}

    def __post_init__(self) -> None:
        if self.heads % self.key_heads or self.head_size % 2:
            raise Error(
                f"{self.heads} heads of {self.head_size} cannot rotate in pairs and share "
                f"{self.key_heads} heads of keys"
            )


class Settings:
    """A file's numbers by name, checked as they are read."""

    def __init__(self, values: Mapping[str, Any], prefix: str = "") -> None:
        self._values, self._prefix = values, prefix

    def get(self, key: str, default: Any = None) -> Any:
        value = self._values.get(self._prefix + key)
        return default if value is None else value

    def count(self, key: str, default: int | None = None, highest: int = 2**31) -> int:
        return whole_number(self._prefix + key, self.get(key, default), 1, highest)

    def positive(self, key: str, default: float | None = None) -> float:
        if (number := real_number(self._prefix + key, self.get(key, default))) == 0:
            raise Error(f"{self._prefix + key} is 0, but must be positive")
        return number

    def require(self, key: str, *allowed: Any) -> None:
        """The first is what a file without the key means."""
        if (value := self.get(key, allowed[0])) not in allowed:
            raise Error(f"{self._prefix + key} is {value!r}, which is not supported")


MAX_LAYERS = 1024
MAX_HEAD_SIZE = 4096


def rotary_frequencies(theta: float, head_size: int) -> Array:
    """Rounded at the steps where transformers rounds, but with no machine's own `pow`."""
    exponents = np.arange(0, head_size, 2, dtype=np.float32) / np.float32(head_size)
    exact = Context(prec=30)
    powers = [float(exact.power(Decimal(theta), Decimal(float(each)))) for each in exponents]
    return np.float32(1) / np.array(powers, np.float32)


def stretch_like_llama3(frequencies: Array, rope: Settings) -> Array:
    """Slows the waves that are longer than the original context, and blends those near it."""
    factor, original = rope.positive("factor"), rope.count("original_max_position_embeddings")
    low, high = rope.positive("low_freq_factor"), rope.positive("high_freq_factor")
    turns = np.float32(original) / (np.float32(2 * math.pi) / frequencies)
    if high <= low:
        return np.where(turns < low, frequencies / np.float32(factor), frequencies)
    kept = np.clip((turns - np.float32(low)) / np.float32(high - low), 0, 1)
    blended: Array = (1 - kept) * frequencies / np.float32(factor) + kept * frequencies
    return blended
