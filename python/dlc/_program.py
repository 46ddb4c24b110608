"""A graph that is compiled at one set of shapes or over ranges, and ready to run."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from . import _runtime
from ._arrays import Array, address_of, borrow, dtype_named
from ._bounds import Bounds
from ._compiler import Compilation, InMemory
from ._errors import BoundPassed, Error, SizesRefused, whole_number
from ._events import Event, StreamEvent
from ._state import Buffer, zero_buffers

#: A name, a shape and a type.
Tensor = tuple[str, tuple[int, ...], np.dtype[Any]]

#: Describing a shape again costs microseconds, so there is no need to keep them all.
REMEMBERED_SHAPES = 1024

#: Whether new sessions poison and guard their buffers and shuffle their tasks. Tests set it.
checked = False


def open_session(
    threads: int | None, memory_limit: int | None = None, device: int = 0
) -> _runtime.Session:
    return _runtime.Session(
        0 if threads is None else whole_number("threads", threads, 1, _runtime.MAX_THREADS),
        checked,
        0 if memory_limit is None else whole_number("memory_limit", memory_limit, 1),
        device,
    )


def _described(tensors: list[tuple[str, str, list[int]]]) -> list[Tensor]:
    return [(name, tuple(shape), dtype_named(dtype)) for name, dtype, shape in tensors]


class Sized:
    """A program at one set of shapes. Each run chooses its own bounds, if there are any."""

    def __init__(
        self, session: _runtime.Session, executable: _runtime.Executable, sizes: list[int]
    ) -> None:
        self._session, self._executable, self._sizes = session, executable, sizes
        #: The lowest and the highest size of each.
        self.bounds = executable.bounds()
        #: Whether it has bounds, or only a run tells the outputs' shapes.
        self.measures = executable.measures()
        self.has_ranges = bool(sizes)
        self._sized = sized = executable.at(sizes + [low for low, _ in self.bounds.values()])
        self._is_prepared = False
        inputs, outputs = _described(sized.inputs()), _described(sized.outputs())
        kept = executable.state_count()
        self.inputs, self.outputs = inputs[: len(inputs) - kept], outputs[: len(outputs) - kept]
        #: What a run takes after its inputs, and changes in place.
        self.state = inputs[len(self.inputs) :]

    def zero_state(self) -> list[Buffer]:
        return zero_buffers(self.state, self._session if "device" in self.memory() else None)

    def first_bounds(self, bounds: Bounds) -> dict[str, int]:
        """The sizes with which a run begins, if memory allows."""
        return self._sized.first_bounds(bounds.fixed, bounds.latest)

    def memory(self, bounds: Mapping[str, int] | None = None) -> dict[str, int]:
        """`bounds` has a size for each of the program's."""
        if not bounds:
            return self._sized.memory()
        return self._executable.at(self._sizes + [bounds[name] for name in self.bounds]).memory()

    def prepare(self) -> None:
        """Refuses shapes that need too much memory, before their outputs are allocated."""
        if not self._is_prepared:
            self._sized.prepare()
            self._is_prepared = True

    def run(
        self,
        feeds: Mapping[str, Array],
        seed: int,
        step: int,
        bounds: Bounds | None = None,
        state: Sequence[Buffer] = (),
    ) -> list[Array]:
        inputs = [*(feeds[name] for name, _, _ in self.inputs), *state]
        if self.measures:
            return self._run_and_measure(inputs, state, seed, step, bounds or Bounds())
        outputs = [np.empty(shape, dtype) for _, shape, dtype in self.outputs]
        self._sized.run(inputs, [*outputs, *state], seed, step, 0)
        return outputs

    def _run_and_measure(
        self, inputs: list[Buffer], state: Sequence[Buffer], seed: int, step: int, bounds: Bounds
    ) -> list[Array]:
        call = _runtime.MeasuredCall(self._sized, bounds.fixed, bounds.latest)
        while True:
            rooms = _described(call.sized.outputs()[: len(self.outputs)])
            outputs = [np.empty(shape, dtype) for _, shape, dtype in rooms]
            try:
                if (shapes := call.run(inputs, [*outputs, *state], seed, step)) is not None:
                    break
            except BoundPassed as passed:
                passed.name = list(self.bounds)[call.passed]
                raise
            del outputs
        bounds.latest = bounds.latest | call.sized.bounds()
        for output, shape in zip(outputs, shapes, strict=False):
            # It keeps the front and frees the rest, where a copy would need both at once.
            output.resize(shape, refcheck=False)
        return outputs

    def run_into(
        self,
        inputs: Mapping[str, Buffer],
        outputs: Mapping[str, Buffer],
        seed: int,
        step: int,
        first_sample: int = 0,
        state: Sequence[Buffer] = (),
    ) -> None:
        """Takes from each mapping the arrays that the graph names."""
        self._sized.run(
            [*(inputs[name] for name, _, _ in self.inputs), *state],
            [*(outputs[name] for name, _, _ in self.outputs), *state],
            seed,
            step,
            first_sample,
        )

    def direct_call(self, seed: int, steps: _runtime.Steps) -> _runtime.DirectCall:
        inputs = tuple(dtype for _, _, dtype in self.inputs)
        outputs = tuple((shape, dtype) for _, shape, dtype in self.outputs)
        return _runtime.DirectCall(self._sized, inputs, outputs, seed, steps)

    def enqueue(
        self,
        feeds: Mapping[str, Any],
        out: Mapping[str, Any],
        seed: int,
        step: int,
        device: int,
        stream: int,
    ) -> Event:
        if self.measures:
            raise Error(
                "the model has sizes that depend on data, so it takes no `stream`, "
                "`out` or GPU tensor: feed arrays to `run` or `submit`"
            )
        buffers = [feeds[name] for name, _, _ in self.inputs]
        outputs = {}
        for name, shape, dtype in self.outputs:
            if name not in out:
                outputs[name] = buffer = np.empty(shape, dtype)
                buffers.append(buffer)
                continue
            outputs[name] = out[name]
            buffers.append(borrow(f"output '{name}'", out[name], dtype, device, stream))
            if buffers[-1].shape != shape:
                raise Error(
                    f"output '{name}' has shape {buffers[-1].shape}, but the model has {shape}"
                )
        pending = self._sized.enqueue(list(map(address_of, buffers)), seed, step, stream)
        return StreamEvent(pending, outputs, buffers)


class Program:
    def __init__(self, session: _runtime.Session, compilation: Compilation) -> None:
        self._session = session
        self._executable = executable = compilation.open(session)
        #: In the graph's order. Over ranges, the extents are only bounds: ask `at`.
        inputs, outputs = _described(executable.inputs()), _described(executable.outputs())
        kept = executable.state_count()
        self.inputs, self.outputs = inputs[: len(inputs) - kept], outputs[: len(outputs) - kept]
        #: For each dimension with a range, an input and an axis that have its size.
        self.dims = {name: (inputs[i][0], axis) for name, i, axis in executable.dims()}
        self._sized: dict[tuple[tuple[int, ...], ...], Sized] = {}
        self._only = None if self.dims else Sized(session, executable, [])
        if self._only:
            self._only.prepare()

    @classmethod
    def of_graph(cls, session: _runtime.Session, graph: str, flags: list[str]) -> "Program":
        return cls(session, Compilation(InMemory(graph.encode(), "graph.mlir"), flags))

    def at(self, shapes: Mapping[str, tuple[int, ...]]) -> Sized:
        """Takes the inputs' shapes by name, unless they are fixed. May raise `SizesRefused`."""
        if self._only:
            return self._only
        key = tuple(shapes[name] for name, _, _ in self.inputs)
        if sized := self._sized.get(key):
            return sized
        for name, bound, _ in self.inputs:
            if len(shapes[name]) != len(bound):
                raise SizesRefused(f"input '{name}' must have {len(bound)} axes")
        sized = Sized(
            self._session, self._executable, [shapes[i][axis] for i, axis in self.dims.values()]
        )
        for name, shape, _ in sized.inputs:
            if shapes[name] != shape:
                raise SizesRefused(
                    f"input '{name}' has shape {list(shapes[name])}, but must have {list(shape)}"
                )
        if len(self._sized) >= REMEMBERED_SHAPES:
            self._sized.clear()
        self._sized[key] = sized
        return sized

    def at_sizes(self, sizes: Mapping[str, int]) -> Sized:
        """Takes the sizes by the name of a dimension. May raise `SizesRefused`."""
        return self._only or Sized(
            self._session, self._executable, [sizes[name] for name in self.dims]
        )

    def run(self, feeds: Mapping[str, Array], seed: int, step: int) -> list[Array]:
        return self._prepared_for(feeds).run(feeds, seed, step)

    def run_into(
        self,
        inputs: Mapping[str, Array],
        outputs: Mapping[str, Array],
        seed: int,
        step: int,
        first_sample: int = 0,
    ) -> None:
        self._prepared_for(inputs).run_into(inputs, outputs, seed, step, first_sample)

    def _prepared_for(self, feeds: Mapping[str, Array]) -> Sized:
        sized = self._only or self.at({name: feeds[name].shape for name, _, _ in self.inputs})
        sized.prepare()
        return sized
