"""The buffers that hold a model's state between calls: in the host's memory, or in its GPU's."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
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
    return [*_zero_spans([math.prod(shape) * dtype.itemsize for _, shape, dtype in tensors], gpu)]


def _zero_spans(sizes: list[int], gpu: Session) -> list[DeviceSpan]:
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


class Tensors(Mapping[str, Array]):
    """Tensors by name, which programs change in place. Reading one fetches it from the GPU."""

    def __init__(
        self, arrays: dict[str, Array], gpu: Session | None, fixed: Collection[str]
    ) -> None:
        """Those that are `fixed` stay with the host."""
        #: They have the right shapes and types, but may have old values.
        self.on_host = arrays
        self._gpu, self._fixed = gpu, set(fixed)
        self._on_gpu: dict[str, DeviceSpan] = {}

    def buffers(self) -> dict[str, Buffer]:
        """For a run. The first call moves them to the GPU."""
        if self._gpu and not self._on_gpu:
            names = [name for name in self.on_host if name not in self._fixed]
            spans = _zero_spans([self.on_host[name].nbytes for name in names], self._gpu)
            for name, span in zip(names, spans, strict=True):
                span.copy_from(self.on_host[name])
            self._on_gpu = dict(zip(names, spans, strict=True))
        return self.on_host | self._on_gpu

    def __getitem__(self, name: str) -> Array:
        if name in self._on_gpu:
            self._on_gpu[name].copy_to(self.on_host[name])
        return self.on_host[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.on_host)

    def __len__(self) -> int:
        return len(self.on_host)
