"""Sums over a batch in pieces, with the bits of the sum in one piece.

The compiled step adds its samples as a pairwise tree. A piece is a subtree of that tree, and
the pieces are joined by the same tree, on whichever ranks they were computed.
"""

from collections.abc import Callable

from ._arrays import Array
from ._ranks import Ranks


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
        inbox: Array,
        ranks: Ranks | None,
    ) -> Array:
        """On every rank, the bytes of the sums over the batch.

        `compute` takes a piece's first sample and its count. `inbox` receives other ranks' sums.
        MPI only moves bytes, because its own sums have no fixed order.
        """
        rank = ranks.rank if ranks else 0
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
            if left is not None and right is not None:
                return merge(left, right)
            assert ranks
            if left is not None:
                ranks.receive(inbox, self._owner(middle))
                return merge(left, inbox)
            if right is not None:
                sends.extend(ranks.send(right, len(inbox), self._owner(first)))
            return None

        sums = visit(0, self._root)
        for request in sends:
            request.Wait()
        # The first rank has no sums either if it has failed.
        if sums is None or (ranks and not sums.size):
            sums = inbox
        if ranks:
            ranks.broadcast(sums)
        return sums
