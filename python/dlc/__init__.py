"""Compiles neural networks to native code that gives the same bits everywhere."""

from . import backend
from ._errors import Error
from ._model import Model, compile
from ._runtime import VERSION as __version__

__all__ = ["Error", "Model", "__version__", "backend", "compile"]
