"""The package's exception, and the checks of arguments that raise it."""

import operator
from typing import Any


class Error(Exception):
    """A mistake in a model, an input or an argument. The message names it."""

    __module__ = "dlc"


def whole_number(name: str, value: Any, lowest: int = 0, highest: int = 2**64 - 1) -> int:
    try:
        if lowest <= (number := operator.index(value)) <= highest:
            return number
    except TypeError:
        pass
    raise Error(f"{name} is {value!r}, but must be a whole number from {lowest} to {highest}")
