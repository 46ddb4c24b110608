"""Sums over a batch in pieces, with the bits of the sum in one piece.

The compiled step adds its samples as a pairwise tree. A piece is a subtree of that tree, and
the pieces are joined by the same tree, on whichever ranks they were computed.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ._arrays import Array


class BatchTree:
    """A node is the first sample and the width of a subtree, which may run past the batch."""

    def __init__(self, batch: int, unit: int, group: int, limit: int, ranks: int) -> None:
        """`unit` samples always stay together, and a piece has at most `limit`. A piece is whole
        groups of `group` samples, or else the one short group at the end."""
        self._batch, self._unit, self._group = batch, unit, group
        self._limit, self._ranks = limit, ranks
        self._units = -(-batch // unit)
        self._root = unit << (self._units - 1).bit_length()

    def _owner(self, sample: int) -> int:
        return sample // self._unit * self._ranks // self._units

    def _count(self, first: int, width: int) -> int:
        return min(width, self._batch - first)

    def _is_piece(self, first: int, width: int) -> bool:
        count = self._count(first, width)
        return (
            count <= self._limit
            and self._owner(first) == self._owner(first + count - 1)
            and (count < self._group or count % self._group == 0)
        )

    @property
    def first_piece(self) -> int:
        """The number of samples in the first piece."""
        width = self._root
        while not self._is_piece(0, width):
            width //= 2
        return self._count(0, width)

    def total(
        self,
        compute: Callable[[int, int], Array],
        merge: Callable[[Array, Array], Array],
        size: int,
        comm: Any,
    ) -> Array:
        """On every rank, the `size` bytes of the sums over the batch.

        `compute` takes a piece's first sample and its count. MPI only moves bytes, because its
        own sums have no fixed order.
        """
        rank = 0 if comm is None else comm.Get_rank()
        sends = []

        def visit(first: int, width: int) -> Array | None:
            """The subtree's sums on the rank of its first sample, and elsewhere nothing."""
            count = self._count(first, width)
            if not self._owner(first) <= rank <= self._owner(first + count - 1):
                return None
            if self._is_piece(first, width):
                return compute(first, count)
            middle = first + width // 2
            left = visit(first, width // 2)
            if middle >= self._batch:
                return left
            right = visit(middle, width // 2)
            if left is None:
                if right is not None:
                    sends.append((comm.Isend(right, self._owner(first)), right))
                return None
            if right is None:
                right = np.empty(size, np.uint8)
                comm.Recv(right, self._owner(middle))
            return merge(left, right)

        sums = visit(0, self._root)
        for request, _ in sends:
            request.Wait()
        if sums is None:
            sums = np.empty(size, np.uint8)
        if comm is not None:
            comm.Bcast(sums, 0)
        return sums
