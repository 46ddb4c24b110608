"""A model, compiled for each set of input shapes that it meets."""

import itertools
import os
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from . import _runtime
from ._arrays import Array, as_input, dtype_named
from ._compiler import Compilation, Source, hold
from ._errors import Error, whole_number

#: Each fed input's name and shape, in the model's order. One that decides shapes is there
#: a second time, with its elements as text.
Shapes = tuple[tuple[str, tuple[int, ...] | str], ...]

#: Whether new models poison and guard their buffers and shuffle their tasks. Tests set it.
checked = False

_MAX_DECIDING_ELEMENTS = 64

_forks = 0
_main_thread = threading.main_thread().ident


def _after_fork() -> None:
    global _forks, _main_thread
    _forks += 1
    _main_thread = threading.get_ident()


os.register_at_fork(after_in_child=_after_fork)


def _elements_as_text(name: str, array: Array) -> str:
    if array.size > _MAX_DECIDING_ELEMENTS:
        raise Error(
            f"input '{name}' decides a shape, so it may have at most "
            f"{_MAX_DECIDING_ELEMENTS} elements, not {array.size}"
        )
    number = int if array.dtype.kind in "biu" else float
    return ",".join(str(number(element)) for element in array.flat)


def _binding_flag(name: str, bound: tuple[int, ...] | str) -> str:
    if isinstance(bound, str):
        return f"--value={name}={bound}"
    return f"--shape={name}={'x'.join(map(str, bound))}"


class Variant:
    """The model at one set of shapes."""

    def __init__(self, session: _runtime.Session, compilation: Compilation) -> None:
        # It may own temporary files, which a restarted server needs again.
        self._compilation = compilation
        self.executable = session.open(compilation.model, compilation.weights, compilation.server)
        self._inputs = [name for name, _, _ in self.executable.inputs()]
        self._outputs = [
            (tuple(shape), dtype_named(dtype)) for _, dtype, shape in self.executable.outputs()
        ]

    def run(
        self, feeds: Mapping[str, Array], seed: int, step: int, first_sample: int
    ) -> list[Array]:
        inputs = [feeds[name] for name in self._inputs]
        outputs = [np.empty(shape, dtype) for shape, dtype in self._outputs]
        handles_signals = threading.get_ident() == _main_thread
        self.executable.run(inputs, outputs, seed, step, first_sample, handles_signals)
        return outputs


class Model:
    """What `dlc.compile` returns. Any number of threads may call it at once."""

    __module__ = "dlc"

    def __init__(
        self,
        source: Source,
        target: str = "host",
        threads: int | None = None,
        seed: int = 0,
        *,
        conv_algorithm: str = "auto",
        memory_limit: int | None = None,
        _flags: Sequence[str] = (),
    ) -> None:
        if conv_algorithm not in ("auto", "direct"):
            raise Error(f"conv_algorithm is {conv_algorithm!r}, but must be 'auto' or 'direct'")
        if not isinstance(target, str) or not target:
            raise Error(f"target is {target!r}, but must be a name such as 'host'")
        self._seed = whole_number("seed", seed)
        self._session = _runtime.Session(
            0 if threads is None else whole_number("threads", threads, 1, _runtime.MAX_THREADS),
            checked,
            0 if memory_limit is None else whole_number("memory_limit", memory_limit, 1),
        )
        self._source = hold(source)
        self._flags = [f"--target={target}", f"--conv-algorithm={conv_algorithm}", *_flags]
        self._steps = itertools.count()
        self._variants: dict[Shapes, Variant] = {}
        # One lock for each process: a fork can leave the parent's held for ever.
        self._compile_locks: dict[int, threading.Lock] = {}

        first = Compilation(self._source, self._flags)
        self._digest = first.digest
        self._dtypes = {each["name"]: dtype_named(each["dtype"]) for each in first.inputs}
        self._required = {
            each["name"]: each["shape"] for each in first.inputs if not each["has_default"]
        }
        self._deciders = {each["name"] for each in first.inputs if each["decides_shapes"]}
        self._output_names = tuple(first.outputs)
        self._latest: Variant | None = None
        if first.is_compiled:
            self._latest = Variant(self._session, first)
            inputs = self._latest.executable.inputs()
            self._variants[tuple((name, tuple(shape)) for name, _, shape in inputs)] = self._latest

    @property
    def input_names(self) -> tuple[str, ...]:
        """The inputs that must be fed, in the order in which a call takes them."""
        return tuple(self._required)

    @property
    def output_names(self) -> tuple[str, ...]:
        return self._output_names

    def run(self, feeds: Mapping[str, Any], step: int | None = None) -> dict[str, Array]:
        """Returns the outputs by name.

        Each run takes the next step, so random ops draw afresh. Giving `step` replays that
        step, and leaves the count as it is.
        """
        return dict(zip(self._output_names, self._run(feeds, step), strict=True))

    def __call__(self, *inputs: Any, step: int | None = None) -> Any:
        """Takes the inputs in order, and returns the output, or a tuple if there are several."""
        if len(inputs) != len(self._required):
            raise Error(f"the model takes {self._listed_inputs()}, but got {len(inputs)} inputs")
        outputs = self._run(dict(zip(self._required, inputs, strict=True)), step)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def memory_report(self, shapes: Mapping[str, Sequence[int]] | None = None) -> dict[str, int]:
        """The bytes that one run needs, as `dlc-compile --memory-report=json` gives them.

        `shapes` names the shapes of the inputs; by default they are those of the latest run.
        """
        if shapes is None and self._latest is not None:
            return self._latest.executable.memory()
        given = {name: shape for name, shape in self._required.items() if shape is not None}
        given.update(shapes or {})
        self._check_names(given, "has a symbolic shape, so memory_report needs it in `shapes`")
        key = tuple(
            (name, tuple(whole_number(f"a size of '{name}'", n, 0, 2**62) for n in given[name]))
            for name in self._dtypes
            if name in given
        )
        return self._variant(key).executable.memory()

    def _run(
        self, feeds: Mapping[str, Any], step: int | None, first_sample: int = 0
    ) -> list[Array]:
        if type(feeds) is not dict and not isinstance(feeds, Mapping):
            raise Error(f"the feeds must be a dict by input name, not {type(feeds).__name__}")
        if feeds.keys() != self._required.keys():
            self._check_names(feeds, "was not fed")
        arrays = {}
        shapes: list[tuple[str, tuple[int, ...] | str]] = []
        for name, dtype in self._dtypes.items():
            if name in feeds:
                arrays[name] = array = as_input(name, feeds[name], dtype)
                shapes.append((name, array.shape))
                if name in self._deciders:
                    shapes.append((name, _elements_as_text(name, array)))
        self._latest = variant = self._variant(tuple(shapes))
        step = next(self._steps) if step is None else whole_number("step", step)
        return variant.run(arrays, self._seed, step, first_sample)

    def _listed_inputs(self) -> str:
        return ", ".join(f"'{name}'" for name in self._required) or "no input"

    def _check_names(self, given: Mapping[str, Any], if_missing: str) -> None:
        for name in given:
            if name not in self._dtypes:
                raise Error(f"the model has no input '{name}'; it takes {self._listed_inputs()}")
        for name in self._required:
            if name not in given:
                raise Error(f"input '{name}' {if_missing}")

    def _variant(self, shapes: Shapes) -> Variant:
        if variant := self._variants.get(shapes):
            return variant
        with self._compile_locks.setdefault(_forks, threading.Lock()):
            if shapes not in self._variants:
                flags = [_binding_flag(name, bound) for name, bound in shapes]
                compilation = Compilation(self._source, [*self._flags, *flags])
                if compilation.digest != self._digest:
                    raise Error(f"{self._source} has changed since dlc.compile read it")
                self._variants[shapes] = Variant(self._session, compilation)
            return self._variants[shapes]


def compile(
    source: Source,
    target: str = "host",
    threads: int | None = None,
    seed: int = 0,
    *,
    conv_algorithm: str = "auto",
    memory_limit: int | None = None,
) -> Model:
    """Compiles an .onnx or .mlir file, or an `onnx.ModelProto`.

    A model with symbolic dimensions is checked now, and compiled when a run gives it shapes.
    `threads` defaults to the CPUs that the process may use. `seed` keys the random ops.
    `conv_algorithm="direct"` turns Winograd off. A run that needs more than `memory_limit`
    bytes is refused.
    """
    return Model(
        source, target, threads, seed, conv_algorithm=conv_algorithm, memory_limit=memory_limit
    )
