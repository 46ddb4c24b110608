"""The sums over a batch that is taken in pieces."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from ._arrays import Array
from ._batch_tree import BatchTree
from ._program import Sized
from ._ranks import Alone, Ranks

_ALIGNMENT = 64


class Sums:
    """All sums of a piece lie in one buffer of bytes, which is what ranks send each other."""

    def __init__(
        self, tree: BatchTree, adder: Sized, sizes: Mapping[str, Array], ranks: Alone
    ) -> None:
        self._tree, self._adder, self._sizes, self._ranks = tree, adder, sizes, ranks
        self._places, self._size = {}, 0
        for name, shape, dtype in adder.outputs:
            self._places[name.removeprefix("new.")] = (shape, dtype, self._size)
            self._size += -(-math.prod(shape) * dtype.itemsize // _ALIGNMENT) * _ALIGNMENT
        # Taken now, because a rank that has run out of memory must still receive.
        self._inbox = np.empty(self._size if ranks.size > 1 else 0, np.uint8)

    def _views(self, buffer: Array, prefix: str = "") -> dict[str, Array]:
        return {
            prefix + name: np.ndarray(shape, dtype, buffer, offset)
            for name, (shape, dtype, offset) in self._places.items()
        }

    def _filled(self, write: Callable[[Mapping[str, Array]], None]) -> Array:
        """A new buffer of sums, or an empty one if this rank has failed."""

        def fill() -> Array:
            buffer = np.empty(self._size, np.uint8)
            write(self._views(buffer, "new."))
            return buffer

        buffer = self._ranks.attempt(fill)
        return self._inbox[:0] if buffer is None else buffer

    def total(self, sum_piece: Callable[[int, int, Mapping[str, Array]], None]) -> dict[str, Array]:
        """The sums by name. They mean nothing until the ranks agree that none has failed.

        `sum_piece` takes a piece's first sample, its count, and the arrays to write.
        """

        def compute(first: int, count: int) -> Array:
            return self._filled(lambda sums: sum_piece(first, count, sums))

        def merge(left: Array, right: Array) -> Array:
            return self._filled(
                lambda sums: self._adder.run_into(
                    {**self._sizes, **self._views(left), **self._views(right, "more.")}, sums, 0, 0
                )
            )

        others = self._ranks if isinstance(self._ranks, Ranks) else None
        return self._views(self._tree.total(compute, merge, self._inbox, others))
