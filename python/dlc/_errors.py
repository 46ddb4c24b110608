"""The package's exception, and the checks of arguments that raise it."""

import math
import numbers
import operator
from collections.abc import Sequence
from typing import Any


class Error(Exception):
    """A mistake in a model, an input or an argument. The message names it."""

    __module__ = "dlc"


class SizesRefused(Error):
    """A program over ranges cannot run at these sizes."""


class BoundPassed(Error):
    """The data needs more than a bound that is fixed, or than the code was compiled for."""

    name = ""


class HasBounds(Error):
    """The compiler was told to stop if the model has bounds."""


class NeedsFixedSizes(Error):
    """A node cannot follow the ranges of `dims`."""

    dims: Sequence[str] = ()


def whole_number(name: str, value: Any, lowest: int = 0, highest: int = 2**64 - 1) -> int:
    try:
        if lowest <= (number := operator.index(value)) <= highest:
            return number
    except TypeError:
        pass
    raise Error(f"{name} is {value!r}, but must be a whole number from {lowest} to {highest}")


def real_number(name: str, value: Any, highest: float = math.inf) -> float:
    if isinstance(value, numbers.Real) and math.isfinite(value) and 0 <= float(value) <= highest:
        return float(value)
    limit = "of 0 or more" if highest == math.inf else f"from 0 to {highest:g}"
    raise Error(f"{name} is {value!r}, but must be a finite number {limit}")
