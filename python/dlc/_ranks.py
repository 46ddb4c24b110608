"""MPI ranks that succeed together or fail together.

The ranks meet at votes, where each says whether it has failed and what it is working on. Two
rules keep any rank from waiting for ever:

- A rank that fails between two votes keeps its exception for the second. Until then it does no
  work, but sends and receives every message that it would have.
- A rank that exits casts one last vote, which says so. The others meet it at their next.

All trainers on a communicator share its votes, so ranks that are in different calls meet too.
"""

import atexit
import contextlib
import functools
import hashlib
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

import numpy as np

from ._arrays import Array
from ._errors import Error
from ._signals import HeldSignals

T = TypeVar("T")

#: What the ranks must have in common, under the names that an error uses. Equal means equal repr.
Facts = Mapping[str, object]

#: The most bytes in one message. Before MPI 4, a count is a C int.
MESSAGE_BYTES = 2**30
#: How long a rank that is dying of an exception waits for the others to hear of it.
GRACE_SECONDS = 20.0

#: A ballot is one of these marks, and then a SHA-256.
_NO, _YES, _LEFT = range(3)
_BALLOT_BYTES = 33


class Alone:
    """A process that trains by itself, and so has nothing to agree on."""

    rank, size = 0, 1

    def together(self, call: str) -> contextlib.AbstractContextManager[None]:
        """Surrounds every use of the other methods. All ranks must name the same `call`."""
        return contextlib.nullcontext()

    def attempt(self, work: Callable[[], T]) -> T | None:
        """The result of `work`, or None if this rank has failed, which the next `agree` raises."""
        return work()

    def agree(self, work: Callable[[], T], facts: Callable[[T], Facts] = lambda _: {}) -> T:
        """The result of `work`. If any rank has failed, or has other facts, all raise."""
        return work()

    def any(self, holds: bool) -> bool:
        """Whether `holds` on some rank."""
        return holds


class Ranks(Alone):
    def __init__(self, comm: Any) -> None:
        from mpi4py import MPI

        self._comm = comm.Dup()
        self.rank: int = comm.Get_rank()
        self.size: int = comm.Get_size()
        #: The trainers made so far, which is the same on every rank.
        self.trainers = 0
        # Never freed, since the last vote may outlast the interpreter.
        memory = MPI.Alloc_mem(self.size * _BALLOT_BYTES)
        self._ballots = np.frombuffer(memory, np.uint8).reshape(self.size, _BALLOT_BYTES)
        self._last_vote: Any = None
        self._leaver: int | None = None
        self._lock = threading.Lock()
        self._signals = HeldSignals()
        self._call = ""
        self._failure: BaseException | None = None
        self._all_raise = False

    @contextlib.contextmanager
    def together(self, call: str) -> Iterator[None]:
        with self._lock, self._signals:
            self._call, self._all_raise = call, False
            try:
                yield
            except BaseException:
                if not self._all_raise:
                    # The exchange itself broke, so there is no other way to tell the others.
                    traceback.print_exc()
                    self.abort()
                raise
            finally:
                self._failure = None

    def attempt(self, work: Callable[[], T]) -> T | None:
        if self._failure is None:
            try:
                result = work()
                self._signals.deliver()
                return result
            except BaseException as failure:
                self._failure = failure
        return None

    def agree(self, work: Callable[[], T], facts: Callable[[T], Facts] = lambda _: {}) -> T:
        def describe() -> tuple[T, dict[str, str]]:
            result = work()
            return result, {name: repr(fact) for name, fact in facts(result).items()}

        done = self.attempt(describe)
        stated = done[1] if done else {}
        ballots = self._vote(_YES if done else _NO, repr((self._call, stated)))
        if done and (ballots == ballots[0]).all():
            return done[0]
        failure = "".join(traceback.format_exception_only(self._failure)) if self._failure else ""
        reports = self._comm.allgather((failure.strip(), self._call, stated))
        self._all_raise = True
        raise self._failure or Error(_explain(reports))

    def any(self, holds: bool) -> bool:
        return bool((self._vote(_YES if holds else _NO)[:, 0] == _YES).any())

    def _cast(self, mark: int, subject: str = "") -> Any:
        from mpi4py import MPI

        self._ballots[self.rank] = [mark, *hashlib.sha256(subject.encode()).digest()]
        return self._comm.Iallgather(MPI.IN_PLACE, self._ballots)

    def _vote(self, mark: int, subject: str = "") -> Array:
        if self._leaver is None:
            vote = self._cast(mark, subject)
            # MPI's own wait would spin on a CPU that the awaited rank may need.
            while not vote.Test():
                os.sched_yield()
            if _LEFT not in (marks := list(self._ballots[:, 0])):
                return self._ballots
            self._leaver = marks.index(_LEFT)
        self._all_raise = True
        raise self._failure or Error(f"rank {self._leaver} has exited, so the others cannot go on")

    def leave(self) -> None:
        """Casts the last vote, without waiting for it. A vote with a leaver has no successor."""
        if self._leaver is None:
            self._last_vote, self._leaver = self._cast(_LEFT), self.rank

    def has_left(self) -> bool:
        """After `leave`, whether every rank knows that the votes are over."""
        return not self._last_vote or bool(self._last_vote.Test())

    def abort(self) -> None:
        sys.stdout.flush()
        sys.stderr.flush()
        self._comm.Abort(1)

    def send(self, data: Array, size: int, rank: int) -> list[Any]:
        """Starts to send `size` bytes, and returns the requests. After a failure, `data` may be
        empty."""
        return [self._comm.Isend(part, rank) for part in _messages(data, size)]

    def receive(self, data: Array, rank: int) -> None:
        for part in _messages(data, data.nbytes):
            self._comm.Recv(part, rank)

    def broadcast(self, data: Array) -> None:
        """Gives `data` the contents that it has on the first rank."""
        for part in _messages(data, data.nbytes):
            self._comm.Bcast(part, 0)


def _messages(data: Array, size: int) -> list[Array]:
    flat = data.reshape(-1).view(np.uint8)
    return [flat[start : start + MESSAGE_BYTES] for start in range(0, size, MESSAGE_BYTES)]


def _explain(reports: list[tuple[str, str, dict[str, str]]]) -> str:
    """Why a vote failed, from each rank's failure, call and facts."""
    for rank, (failure, _, _) in enumerate(reports):
        if failure:
            return f"rank {rank} failed: {failure}"
    first, *others = ({"call": call} | facts for _, call, facts in reports)
    name, rank = next(
        (name, rank)
        for name in first
        for rank, other in enumerate(others, 1)
        if other[name] != first[name]
    )
    here, there = (
        text if len(text) <= 80 else f"{text[:77]}..."
        for text in (first[name], others[rank - 1][name])
    )
    return f"the ranks differ in their {name}: {here} on rank 0, but {there} on rank {rank}"


_joined: list[Ranks] = []


def _leave_all(process: int) -> None:
    # The child of a fork is no rank.
    if os.getpid() != process:
        return
    for ranks in _joined:
        ranks.leave()
    deadline = time.monotonic() + GRACE_SECONDS
    while waiting := [ranks for ranks in _joined if not ranks.has_left()]:
        if time.monotonic() > deadline:
            # Python sets this for an uncaught exception. The others may be waiting for this rank
            # in an MPI call of the program's own.
            if hasattr(sys, "last_value"):
                print("dlc: ending all ranks, because this one failed", file=sys.stderr)
                waiting[0].abort()
            # `python -m mpi4py` aborts on any failing exit status, but only after this returns.
            if "mpi4py.run" in sys.modules:
                return
        time.sleep(0.005)


@functools.cache
def _attribute_key() -> int:
    """The key under which a communicator keeps its `Ranks`. From now on, exits are announced."""
    from mpi4py import MPI

    leave_all = functools.partial(_leave_all, os.getpid())
    atexit.register(leave_all)
    # A program may call MPI.Finalize itself, which begins by deleting these attributes.
    MPI.COMM_SELF.Set_attr(MPI.Comm.Create_keyval(delete_fn=lambda *_: leave_all()), True)
    key: int = MPI.Comm.Create_keyval()
    return key


def ranks_of(comm: Any) -> Alone:
    """The ranks of an mpi4py communicator, or of None. All of them must call this."""
    if comm is None:
        return Alone()
    if not hasattr(comm, "Bcast") or not comm or comm.Is_inter():
        raise Error(f"comm is {comm!r}, but must be an mpi4py intracommunicator")
    if comm.Get_size() == 1:
        return Alone()
    with HeldSignals():
        ranks: Ranks | None = comm.Get_attr(_attribute_key())
        if ranks is None:
            _joined.append(ranks := Ranks(comm))
            comm.Set_attr(_attribute_key(), ranks)
    return ranks
