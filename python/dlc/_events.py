"""Runs that go on after the call that submitted them."""

import atexit
import concurrent.futures
import contextlib
import os
from typing import Any

from . import _runtime
from ._errors import Error

#: What each run on a stream still reads or writes, so that dropping its event frees nothing.
_borrowed: dict[_runtime.StreamEvent, object] = {}
os.register_at_fork(after_in_child=_borrowed.clear)


@atexit.register
def _finish_streams() -> None:
    for pending in list(_borrowed):
        with contextlib.suppress(Error):
            pending.wait()


class Event:
    """The end of one run, as `Model.submit` returns it. Dropping it leaves the run going."""

    __module__ = "dlc"

    def done(self) -> bool:
        """Whether every output can be read, or the run has failed."""
        raise NotImplementedError

    def wait(self) -> dict[str, Any]:
        """Returns the outputs by name once they can be read, or raises the run's error."""
        raise NotImplementedError


class ThreadEvent(Event):
    def __init__(self, future: concurrent.futures.Future[dict[str, Any]]) -> None:
        self._future = future
        self._process = os.getpid()

    def done(self) -> bool:
        return self._process != os.getpid() or self._future.done()

    def wait(self) -> dict[str, Any]:
        if self._process != os.getpid() and not self._future.done():
            raise Error("the run stayed in the parent of a fork")
        return self._future.result()


class StreamEvent(Event):
    def __init__(
        self, pending: _runtime.StreamEvent, outputs: dict[str, Any], borrowed: object
    ) -> None:
        self._pending = pending
        self._outputs = outputs
        earlier = list(_borrowed)
        _borrowed[pending] = borrowed
        # The oldest end first, as a rule, so this asks the driver about few.
        for each in earlier:
            if not each.done():
                break
            _borrowed.pop(each, None)

    def done(self) -> bool:
        return self._pending.done()

    def wait(self) -> dict[str, Any]:
        try:
            self._pending.wait()
        finally:
            _borrowed.pop(self._pending, None)
        return self._outputs
