"""One sequence of tokens, with the cache that spares computing them again."""

import threading
from typing import TYPE_CHECKING, Any

import numpy as np

from .._arrays import Array
from .._errors import Error, whole_number
from .._shapes import fork_count

if TYPE_CHECKING:
    from .engine import Engine


def read_tokens(tokens: Any, vocabulary: int) -> Array:
    try:
        array = np.asarray(tokens)
    except (ValueError, TypeError, OverflowError) as error:
        raise Error(f"the tokens must be a list of whole numbers: {error}") from error
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise Error(
            f"the tokens must be a list of whole numbers, not {array.dtype} of shape {array.shape}"
        )
    if (outside := array[(array < 0) | (array >= vocabulary)]).size:
        raise Error(f"the token {outside[0]} is not in the vocabulary, 0 to {vocabulary - 1}")
    return np.require(array, np.int64, ["C_CONTIGUOUS", "ALIGNED"])


def check_room(tokens: int, context: int) -> None:
    if tokens > context:
        raise Error(f"the context is full: it holds {context} tokens, and this needs {tokens}")


class Session:
    """What `LanguageModel.session` returns. A call that fails leaves it as it was."""

    __module__ = "dlc"

    def __init__(self, engine: "Engine", context: int) -> None:
        self._engine, self._context = engine, context
        self._cache = engine.new_cache(1, context)
        self._tokens: list[int] = []
        self._locks: dict[int, threading.Lock] = {}

    @property
    def length(self) -> int:
        return len(self._tokens)

    @property
    def tokens(self) -> list[int]:
        return list(self._tokens)

    def feed(self, tokens: Any, *, log_probs: bool = False) -> Array:
        """Appends the tokens, and returns the last one's logits or their log-softmax."""
        array = read_tokens(tokens, self._engine.vocabulary)
        if not array.size:
            raise Error("there is no token to feed")
        with self._lock():
            check_room(self.length + len(array), self._context)
            logits = self._engine.feed(self._cache, array, self.length)
            self._tokens += array.tolist()
        return self._engine.log_softmax(logits) if log_probs else logits

    def rewind(self, length: int) -> None:
        """Forgets all but the first `length` tokens."""
        with self._lock():
            del self._tokens[whole_number("length", length, 0, self.length) :]

    def _lock(self) -> threading.Lock:
        return self._locks.setdefault(fork_count(), threading.Lock())
