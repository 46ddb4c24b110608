"""The buffers that hold a model's state between calls: in the host's memory, or in its GPU's."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ._arrays import Array, aligned_zeros
from ._runtime import DeviceSpan, Session

Buffer = Array | DeviceSpan

#: As the memory report places them.
_ALIGNMENT = 64


def zero_buffers(
    tensors: Sequence[tuple[str, tuple[int, ...], np.dtype[Any]]], gpu: Session | None
) -> list[Buffer]:
    if gpu is None or not tensors:
        return [aligned_zeros(shape, dtype) for _, shape, dtype in tensors]
    sizes = [math.prod(shape) * dtype.itemsize for _, shape, dtype in tensors]
    starts = np.cumsum([0, *(size + -size % _ALIGNMENT for size in sizes)]).tolist()
    memory = DeviceSpan(gpu, starts[-1])
    return [memory.part(start, size) for start, size in zip(starts, sizes, strict=False)]


def shares_of(buffer: Buffer, first: int, count: int, shares: int) -> Buffer:
    """Some of the equal shares into which its first axis falls."""
    if isinstance(buffer, DeviceSpan):
        each = buffer.nbytes // shares
        return buffer.part(first * each, count * each)
    each = len(buffer) // shares
    return buffer[first * each : (first + count) * each]


def copy_front(target: Buffer, source: Buffer, length: int) -> None:
    """At least `length` positions of the second axis."""
    if isinstance(target, DeviceSpan) and isinstance(source, DeviceSpan):
        target.copy_from(source)
    else:
        np.asarray(target)[:, :length] = np.asarray(source)[:, :length]
