"""When to compile for one shape, and when over ranges.

The first shape gets code of its own, so a program with one shape loses no speed. The next gets
code for wide ranges of every dimension, which then serves nearly all. A model with bounds gets
that at once, since most of its kernels take their sizes at run time anyway; but a size of 1, most
likely a batch, stays fixed until it changes.
"""

import contextlib
import logging
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Generic, TypeVar

from ._errors import Error, HasBounds, NeedsFixedSizes, SizesRefused, whole_number
from ._program import REMEMBERED_SHAPES

#: Each fed input's name and shape, in the model's order. One that decides shapes is there
#: a second time, with its elements as text.
Shapes = tuple[tuple[str, tuple[int, ...] | str], ...]
#: As the file declares them: a size, a dimension's name, or None for any other extent.
Axes = Sequence[int | str | None]
#: The lowest and the highest size of each dimension.
Ranges = Mapping[str, tuple[int, int]]
#: `Shapes` with the declared axes in place of the sizes that a program leaves open.
_Pattern = tuple[tuple[str, tuple[int | str | None, ...] | str], ...]

Compiled = TypeVar("Compiled")
Sized = TypeVar("Sized")

#: Ranges end at one of these, so that other processes find the same code in the cache.
_HIGHEST = (2**16, 2**24, 2**40)

_log = logging.getLogger("dlc")
_forks = 0


def _after_fork() -> None:
    global _forks
    _forks += 1


os.register_at_fork(after_in_child=_after_fork)


def fork_count() -> int:
    """Keys what a fork spoils, such as a lock that it can leave held for ever."""
    return _forks


def read_dims(dims: Any, inputs: Mapping[str, Axes | None]) -> dict[str, tuple[int, int]]:
    """Checks the `dims` that a user gives."""
    if not isinstance(dims, Mapping):
        raise Error(f"dims must be a dict by the name of a dimension, not {type(dims).__name__}")
    known = {axis: None for axes in inputs.values() for axis in axes or () if isinstance(axis, str)}
    ranges = {}
    for name, given in dims.items():
        if name not in known:
            listed = ", ".join(f"'{each}'" for each in known) or "none"
            raise Error(f"the model has no symbolic dimension '{name}'; it has {listed}")
        ends = given if isinstance(given, tuple | list) else (given, given)
        if len(ends) != 2:
            raise Error(f"dims['{name}'] is {given!r}, but must be a size or (lowest, highest)")
        lowest = whole_number(f"the lowest size of '{name}'", ends[0], 0, _HIGHEST[-1])
        highest = whole_number(f"the highest size of '{name}'", ends[1], lowest, _HIGHEST[-1])
        ranges[name] = (lowest, highest)
    return ranges


def range_text(lowest: int, highest: int) -> str:
    return str(lowest) if lowest == highest else f"{lowest}..{highest}"


def _flags(shapes: Shapes, ranges: Ranges) -> list[str]:
    return [
        f"--value={name}={bound}"
        if isinstance(bound, str)
        else f"--shape={name}={'x'.join(map(str, bound))}"
        for name, bound in shapes
    ] + [f"--dim={name}={range_text(*ends)}" for name, ends in ranges.items()]


def _widened(ends: tuple[int, int], size: int) -> tuple[int, int]:
    highest = next((limit for limit in _HIGHEST if size <= limit), _HIGHEST[-1])
    return min(ends[0], size), max(ends[1], highest)


class ShapePolicy(Generic[Compiled, Sized]):
    """What has been compiled of one model. Any number of threads may use it at once.

    `compile` takes the compiler's flags for shapes and ranges, and may raise `NeedsFixedSizes`,
    or with `may_have_bounds` also `HasBounds`. `at` takes its result and the inputs' shapes, and
    may raise `SizesRefused`. Sizes outside `given` are refused. With `will_vary`, even the first
    shape gets code for ranges, as with bounds.
    """

    def __init__(
        self,
        inputs: Mapping[str, Axes | None],
        compile: Callable[[list[str]], Compiled],
        at: Callable[[Compiled, Mapping[str, tuple[int, ...]]], Sized],
        given: Ranges | None = None,
        may_have_bounds: bool = False,
        will_vary: bool = False,
    ) -> None:
        self._inputs, self._compile, self._at = inputs, compile, at
        self._given = given or {}
        self._locks: dict[int, threading.Lock] = {}
        self._found: dict[Shapes, Sized] = {}
        self._fixed: dict[Shapes, Compiled] = {}
        self._ranged: dict[_Pattern, tuple[Ranges, Compiled]] = {}
        self._first_sizes: dict[str, int] = {}
        #: Empty until a size has changed.
        self._wide: dict[str, tuple[int, int]] = {}
        self._cannot_range: set[str] = set()
        self._ran_what_ranges_refuse = False
        #: None until a compile has told.
        self._has_bounds = will_vary or (None if may_have_bounds else False)

    def find(self, shapes: Shapes, is_question: bool = False) -> Sized:
        """A question about a second shape does not yet show that the runs will vary."""
        if (sized := self._found.get(shapes)) is not None:
            return sized
        with self._locks.setdefault(_forks, threading.Lock()):
            is_alone = is_question and not (self._given or self._ranged) and len(self._fixed) < 2
            sized = self._find_or_compile(shapes, is_alone)
            if len(self._found) >= REMEMBERED_SHAPES:
                self._found.clear()
            self._found[shapes] = sized
            return sized

    def find_fixed(self, shapes: Shapes) -> Sized:
        """The same with code for this shape alone, which later runs then get too."""
        with self._locks.setdefault(_forks, threading.Lock()):
            if shapes not in self._fixed:
                self._fixed[shapes] = self._compile(_flags(shapes, {}))
            self._found[shapes] = sized = self._sized(self._fixed[shapes], shapes)
            return sized

    def adopt(self, shapes: Shapes, compiled: Compiled) -> None:
        self._fixed[shapes] = compiled

    def compile_ahead(self, names: Sequence[str]) -> None:
        """Compiles for these inputs before any shape is known, if the model allows that."""
        declared = {name: axes for name in names if (axes := self._inputs[name]) is not None}
        if len(declared) < len(names):
            return
        lowest = {
            axis: self._given.get(axis, (1, 1))[0]
            for axes in declared.values()
            for axis in axes
            if isinstance(axis, str)
        }
        shapes = tuple(
            (name, tuple(lowest[axis] if isinstance(axis, str) else axis or 0 for axis in axes))
            for name, axes in declared.items()
        )
        ranges = self._ranges_for(lowest, will_vary=True)
        if not ranges:
            if not any(None in axes for axes in declared.values()):
                self.find(shapes)
            return
        try:
            self._over(ranges, shapes)
        except NeedsFixedSizes as need:
            self._compile_by_size(need, ranges)

    def _find_or_compile(self, shapes: Shapes, is_alone: bool) -> Sized:
        if shapes in self._fixed:
            return self._sized(self._fixed[shapes], shapes)
        sizes = self._sizes_in(shapes)
        failure: Error | None = None
        while (self._has_bounds or not is_alone) and (
            ranges := self._covering(shapes, sizes) or self._ranges_for(sizes)
        ):
            try:
                return self._over_ranges(ranges, shapes, sizes)
            except NeedsFixedSizes as need:
                self._compile_by_size(need, ranges)
            except Error as error:
                # Code for this shape alone may run. If not, its error is the clearer one.
                failure = error
                break
        asks = self._has_bounds is None and bool(sizes) and not (self._ranged or failure)
        try:
            compiled = self._compile(_flags(shapes, {}) + ["--unless-bounded"] * asks)
        except HasBounds:
            self._has_bounds = True
            return self._find_or_compile(shapes, is_alone)
        self._fixed[shapes], self._has_bounds = compiled, bool(self._has_bounds)
        self._first_sizes = sizes | self._first_sizes
        if isinstance(failure, SizesRefused):
            self._ran_what_ranges_refuse = True
        elif failure:
            self._stop_ranging(list(ranges), failure)
        return self._sized(compiled, shapes)

    def _over_ranges(self, ranges: Ranges, shapes: Shapes, sizes: Mapping[str, int]) -> Sized:
        try:
            return self._sized(self._over(ranges, shapes), shapes)
        except SizesRefused:
            # Only a fixed size of 1 is broadcast. The other dimensions may still range.
            others = {name: ends for name, ends in ranges.items() if sizes[name] != 1}
            if not self._ran_what_ranges_refuse or len(others) in (0, len(ranges)):
                raise
        try:
            return self._sized(self._over(others, shapes), shapes)
        except Error as error:
            raise SizesRefused(str(error)) from None

    def _sized(self, compiled: Compiled, shapes: Shapes) -> Sized:
        return self._at(compiled, {name: each for name, each in shapes if isinstance(each, tuple)})

    def _axes_of(self, shapes: Shapes) -> Iterator[tuple[str, int | str | None, int]]:
        for name, shape in shapes:
            if isinstance(shape, tuple) and (axes := self._inputs[name]) is not None:
                for axis, size in zip(axes, shape, strict=False):
                    yield name, axis, size

    def _sizes_in(self, shapes: Shapes) -> dict[str, int]:
        """Empty if the shapes are not as declared, which is for the compiler to report."""
        fits = all(
            isinstance(shape, str)
            or (axes := self._inputs[name]) is None
            or len(axes) == len(shape)
            for name, shape in shapes
        )
        sizes: dict[str, int] = {}
        for name, axis, size in self._axes_of(shapes) if fits else ():
            if not isinstance(axis, str):
                fits &= axis in (None, size)
                continue
            fits &= sizes.setdefault(axis, size) == size
            lowest, highest = self._given.get(axis, (size, size))
            if not lowest <= size <= highest:
                raise Error(
                    f"the dimension '{axis}' must be {range_text(lowest, highest)}, "
                    f"but input '{name}' makes it {size}"
                )
        return sizes if fits else {}

    def _covering(self, shapes: Shapes, sizes: Mapping[str, int]) -> Ranges | None:
        """The ranges of a program that has been compiled, and may take `shapes`."""
        for pattern, (ranges, _) in self._ranged.items():
            if (
                all(low <= sizes.get(name, -1) <= high for name, (low, high) in ranges.items())
                and self._pattern(shapes, ranges) == pattern
            ):
                return ranges
        return None

    def _ranges_for(self, sizes: Mapping[str, int], will_vary: bool = False) -> Ranges:
        sizes = {name: size for name, size in sizes.items() if name not in self._cannot_range}
        free = {name: size for name, size in sizes.items() if name not in self._given}
        if self._has_bounds:
            free = {name: size for name, size in free.items() if size != 1 or name in self._wide}
        if (
            will_vary
            or self._has_bounds
            or any(name in self._wide for name in free)
            or any(self._first_sizes.get(name, size) != size for name, size in free.items())
        ):
            for name, size in free.items():
                first = _widened((1, 1), self._first_sizes.get(name, 1))
                self._wide[name] = _widened(self._wide.get(name, first), size)
        known = {**self._wide, **self._given}
        return {
            name: known[name] for name in sizes if name in known and known[name][0] < known[name][1]
        }

    def _pattern(self, shapes: _Pattern, ranges: Ranges) -> _Pattern:
        return tuple(
            (name, shape)
            if isinstance(shape, str) or (axes := self._inputs[name]) is None
            else (
                name,
                tuple(
                    axis if axis is None or axis in ranges else size
                    for axis, size in zip(axes, shape, strict=False)
                ),
            )
            for name, shape in shapes
        )

    def _over(self, ranges: Ranges, shapes: Shapes) -> Compiled:
        pattern = self._pattern(shapes, ranges)
        if (known := self._ranged.get(pattern)) and known[0] == ranges:
            return known[1]
        compiled = self._compile(_flags(shapes, ranges))
        # What it covers goes, since those may have weights in other forms.
        for older in list(self._ranged):
            if self._pattern(older, ranges) == pattern:
                del self._ranged[older]
        for fixed in list(self._fixed):
            if self._pattern(fixed, ranges) == pattern:
                with contextlib.suppress(SizesRefused):
                    self._sized(compiled, fixed)
                    del self._fixed[fixed]
        self._found.clear()
        self._ranged[pattern] = (ranges, compiled)
        self._first_sizes = self._sizes_in(shapes) | self._first_sizes
        return compiled

    def _compile_by_size(self, need: NeedsFixedSizes, ranges: Ranges) -> None:
        free = [name for name in need.dims if name in ranges and name not in self._given]
        if not free:
            listed = ", ".join(f"'{name}'" for name in need.dims)
            raise Error(f"{need}; leave {listed} out of `dims`, or give one size") from None
        self._stop_ranging(free, need)

    def _stop_ranging(self, names: list[str], reason: Error) -> None:
        self._cannot_range.update(names)
        # The other dimensions may never change.
        self._wide.clear()
        listed = ", ".join(f"'{name}'" for name in names)
        _log.warning("dlc compiles for each size of %s: %s", listed, reason)
