"""Sums over a batch in pieces, with the bits of the sum in one piece.

The compiled step adds its samples as a pairwise tree. A piece is a subtree of that tree, and
the pieces are joined by the same tree, on whichever ranks they were computed.
"""

from collections.abc import Callable
from dataclasses import dataclass

from ._arrays import Array
from ._errors import Error
from ._ranks import Ranks

#: The compiler follows a model's batch up to this size.
MAX_BATCH = 2**31 - 1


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

    def _involves(self, rank: int, first: int, width: int) -> bool:
        return self._owner(first) <= rank <= self._owner(first + self._count(first, width) - 1)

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

    @property
    def is_whole(self) -> bool:
        """Whether one process takes the batch in one piece."""
        return self._ranks == 1 and self.first_piece == self._batch

    def counts(self, rank: int) -> list[int]:
        """The sizes that the pieces of a rank have, largest first."""
        counts, nodes = set(), [(0, self._root)]
        while nodes:
            first, width = nodes.pop()
            if first >= self._batch or not self._involves(rank, first, width):
                continue
            if self._is_piece(first, width):
                counts.add(self._count(first, width))
            else:
                nodes += [(first, width // 2), (first + width // 2, width // 2)]
        return sorted(counts, reverse=True)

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
            if not self._involves(rank, first, width):
                return None
            if self._is_piece(first, width):
                return compute(first, self._count(first, width))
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


@dataclass(frozen=True)
class Splitter:
    """How a trainer cuts its batches. A size of 0 sets no limit."""

    micro_batch: int
    leaf: int
    bn_group: int
    has_batch_statistics: bool
    ranks: int

    def tree(self, size: int) -> BatchTree:
        if size == 0:
            raise Error("the batch is empty")
        if size > MAX_BATCH:
            raise Error(f"the batch has {size} samples, but the limit is {MAX_BATCH}")
        limit = self.micro_batch or size
        is_split = limit < size or (self.ranks > 1 and size > 1)
        if self.has_batch_statistics and not self.bn_group and is_split:
            raise Error(
                "batch-norm takes its statistics over the whole batch, so splitting it would "
                "change the result; set bn_group to take them over fixed groups, or freeze_bn"
            )
        unit = self.bn_group or self.leaf
        if limit < min(unit, size):
            raise Error(
                f"micro_batch is {limit}, but {'bn_group' if self.bn_group else 'sample_group'} "
                f"keeps {unit} samples together; splitting them would change the result"
            )
        return BatchTree(size, unit, self.bn_group or 1, limit, self.ranks)
