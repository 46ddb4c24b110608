"""Compiles neural networks to native code that gives the same bits everywhere."""

from . import backend, random
from ._errors import Error
from ._events import Event
from ._language.model import LanguageModel
from ._language.session import Session
from ._model import Model, compile
from ._optimizers import SGD, AdamW
from ._runtime import VERSION as __version__
from ._stream import Stream
from ._torch import from_torch
from ._trainer import Trainer

__all__ = [
    "SGD",
    "AdamW",
    "Error",
    "Event",
    "LanguageModel",
    "Model",
    "Session",
    "Stream",
    "Trainer",
    "__version__",
    "backend",
    "compile",
    "from_torch",
    "random",
]
