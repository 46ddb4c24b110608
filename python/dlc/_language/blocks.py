"""GGUF's quantized types, and dlc's own rounding, as levels with a scale for each block."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from .graph import F16, F32, I8, U8, Value

#: Gives `count` numbers of a type from a byte on, of each stored block: `[rows, blocks, count]`.
Field = Callable[[int, int, int], Value]
#: Picks or reorders the rows of a tensor.
Rows = Callable[[Value], Value]


@dataclass(frozen=True)
class Blocks:
    """A weight is `(level - zero) * scale - offset`."""

    #: uint8 `[rows, blocks, size]`
    levels: Value
    zero: int
    #: f32 `[rows, blocks]`
    scales: Value
    offsets: Value | None = None

    def decoded(self) -> Value:
        weights = (self.levels.to(F32) - self.zero) * self.scales.unsqueeze(2)
        return (weights - self.offsets.unsqueeze(2) if self.offsets else weights).reshape(0, -1)


def _split(packed: Value, bits: int, count: int = 2) -> Value:
    """`[..., n]` as `[..., count, n]`, with the lowest bits first."""
    return (packed.unsqueeze(-2) >> [[bits * i] for i in range(count)]) & ((1 << bits) - 1)


def _scale(field: Field, start: int = 0) -> Value:
    return field(F16, start, 1).reshape(0, 0).to(F32)


def _q8_0(field: Field) -> Blocks:
    return Blocks(field(U8, 2, 32).op("BitwiseXor", 128), 128, _scale(field))


def _q4_0(field: Field) -> Blocks:
    return Blocks(_split(field(U8, 2, 16), 4).reshape(0, 0, 32), 8, _scale(field))


def _q5_0(field: Field) -> Blocks:
    # Two steps, since the compiler folds no op that makes a constant eight times as large.
    nibbles = _split(field(U8, 2, 4).unsqueeze(3), 4)
    high = _split(nibbles, 1, 4).reshape(0, 0, 32)
    return Blocks(_split(field(U8, 6, 16), 4).reshape(0, 0, 32) + high * 16, 16, _scale(field))


def _by_block(whole: Value, parts: Value) -> Value:
    return (whole.to(F32) * parts.to(F32)).reshape(0, -1)


def _with_offsets(field: Field, levels: Value) -> Blocks:
    """Eight blocks share two f16 factors, and have six bits of their own for each."""
    first, second, rest = (field(U8, start, 4) for start in (4, 8, 12))
    scales = (first & 63).op("Concat", (rest & 15) + (first >> 6) * 16, axis=2)
    offsets = (second & 63).op("Concat", (rest >> 4) + (second >> 6) * 16, axis=2)
    return Blocks(
        levels, 0, _by_block(field(F16, 0, 1), scales), _by_block(field(F16, 2, 1), offsets)
    )


def _q4_k(field: Field) -> Blocks:
    return _with_offsets(field, _split(field(U8, 16, 128).reshape(0, -1, 32), 4).reshape(0, -1, 32))


def _q5_k(field: Field) -> Blocks:
    low = _split(field(U8, 48, 128).reshape(0, -1, 32), 4).reshape(0, -1, 32)
    high = _split(_split(field(U8, 16, 32), 4), 1, 4).reshape(0, -1, 32)
    return _with_offsets(field, low + high * 16)


def _q6_k(field: Field) -> Blocks:
    low = _split(field(U8, 0, 128).reshape(0, -1, 64), 4).reshape(0, -1, 16)
    high = _split(field(U8, 128, 64).reshape(0, -1, 32), 2, 4).reshape(0, -1, 16)
    return Blocks(low + high * 16, 32, _by_block(field(F16, 208, 1), field(I8, 192, 16)))


@dataclass(frozen=True)
class Format:
    bits: int
    #: Of a stored block.
    weights: int
    size: int
    read: Callable[[Field], Blocks]


FORMATS = {
    "Q8_0": Format(8, 32, 34, _q8_0),
    "Q4_0": Format(4, 32, 18, _q4_0),
    "Q5_0": Format(5, 32, 22, _q5_0),
    "Q4_K": Format(4, 256, 144, _q4_k),
    "Q5_K": Format(5, 256, 176, _q5_k),
    "Q6_K": Format(6, 256, 210, _q6_k),
}


def quantized(weights: Value, shape: tuple[int, ...], bits: int, rows: Rows) -> Blocks:
    """Rounds an f32 matrix to 8 or 4 bits. The compiler does it, in pinned arithmetic."""
    size, zero = math.gcd(shape[1], 32), 1 << (bits - 1)
    weights = weights.reshape(-1, size)
    if bits == 8:
        scales = weights.op("Abs").reduce("Max", 1) / 127
    else:
        # Four bits cannot spare a level, so the peak takes the one that has no opposite.
        most, least = weights.reduce("Max", 1), weights.reduce("Min", 1)
        scales = least.where(most + least < 0, most) / -zero
    scales = scales.to(F16).reshape(shape[0], -1)
    divisors = scales.to(F32).reshape(-1)
    divisors = divisors.like(1).where(divisors.op("Abs") <= 0, divisors)
    zeros = weights.graph.constant([zero], U8)
    levels = weights.graph.op("QuantizeLinear", [weights, divisors, zeros], U8, axis=0)
    levels = levels if bits == 8 else levels.op("Min", 2 * zero - 1)
    return Blocks(rows(levels.reshape(shape[0], -1, size)), zero, rows(scales).to(F32))
