"""The bounds of sizes that depend on data: those that a user fixes, and those that runs found."""

from collections.abc import Collection, Mapping
from typing import Any

from ._errors import Error, whole_number
from ._runtime import WIDE_BOUND, WIDEST_BOUND

#: As a key, it stands for every bound that has none of its own.
_ALL = ""


def read_bounds(bounds: Any) -> dict[str, int]:
    """Checks the `bounds` that a user gives."""
    if bounds is None:
        return {}
    if not isinstance(bounds, Mapping):
        return {_ALL: whole_number("bounds", bounds, 1, WIDEST_BOUND)}
    for name in bounds:
        if not isinstance(name, str) or name == _ALL:
            raise Error(f"bounds has the key {name!r}, but must have the names of bounds")
    return {
        name: whole_number(f"bounds['{name}']", size, 1, WIDEST_BOUND)
        for name, size in bounds.items()
    }


def check_bound_names(given: Mapping[str, int], known: Collection[str]) -> None:
    for name in given:
        if name != _ALL and name not in known:
            listed = ", ".join(f"'{each}'" for each in known) or "none"
            raise Error(f"the model has no bound '{name}'; it has {listed}")


class Bounds:
    """Those of one model, in all its programs."""

    def __init__(self, fixed: Mapping[str, int] | None = None) -> None:
        self.fixed = dict(fixed or {})
        #: The size at which each was last used, or will first be.
        self.latest: dict[str, int] = {}
        #: What code is compiled for, where a bound is not fixed by name.
        self.highest = WIDE_BOUND if self.fixed.get(_ALL, 0) <= WIDE_BOUND else WIDEST_BOUND

    def flags(self) -> list[str]:
        named = [f"--bound={name}={size}" for name, size in self.fixed.items() if name != _ALL]
        return [f"--bound={self.highest}", *named]

    def is_fixed(self, name: str) -> bool:
        return name in self.fixed or _ALL in self.fixed

    def overridden_by(self, given: Mapping[str, int]) -> "Bounds":
        other = Bounds(given if _ALL in given else {**self.fixed, **given})
        other.latest = self.latest
        return other
