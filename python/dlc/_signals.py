"""Puts off Python's signal handlers, which could otherwise raise between any two lines."""

import signal
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

_SIGNALS = signal.valid_signals()


class HeldSignals:
    """Inside `with`, handlers run only in `deliver`, and at the end."""

    def __init__(self) -> None:
        self._handlers: dict[int, Callable[[int, FrameType | None], Any]] = {}
        self._arrived: list[tuple[int, FrameType | None]] = []

    def _hold(self, number: int, frame: FrameType | None) -> None:
        self._arrived.append((number, frame))

    def deliver(self) -> None:
        while self._arrived:
            number, frame = self._arrived.pop(0)
            self._handlers[number](number, frame)

    def __enter__(self) -> None:
        # No other thread runs handlers.
        if threading.current_thread() is not threading.main_thread():
            return
        self._handlers = {n: each for n in _SIGNALS if callable(each := signal.getsignal(n))}
        try:
            for number in self._handlers:
                signal.signal(number, self._hold)
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            # A handler may have put another in its place.
            if signal.getsignal(number) == self._hold:
                signal.signal(number, handler)
        self.deliver()
