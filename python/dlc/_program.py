"""A graph that is compiled at one set of shapes, and ready to run."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from . import _runtime
from ._arrays import Array, address_of, borrow, dtype_named
from ._compiler import Compilation, InMemory
from ._errors import Error, whole_number
from ._events import Event, StreamEvent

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


class Program:
    def __init__(self, session: _runtime.Session, compilation: Compilation) -> None:
        self._executable = compilation.open(session)
        #: The name, shape and type of each tensor, in the graph's order.
        self.inputs, self.outputs = (
            [(name, tuple(shape), dtype_named(dtype)) for name, dtype, shape in tensors]
            for tensors in (self._executable.inputs(), self._executable.outputs())
        )

    @classmethod
    def of_graph(cls, session: _runtime.Session, graph: str, flags: list[str]) -> "Program":
        return cls(session, Compilation(InMemory(graph.encode(), "graph.mlir"), flags))

    def memory(self) -> dict[str, int]:
        return self._executable.memory()

    def run(self, feeds: Mapping[str, Array], seed: int, step: int) -> list[Array]:
        outputs = [np.empty(shape, dtype) for _, shape, dtype in self.outputs]
        self._executable.run([feeds[name] for name, _, _ in self.inputs], outputs, seed, step, 0)
        return outputs

    def run_into(
        self,
        inputs: Mapping[str, Array],
        outputs: Mapping[str, Array],
        seed: int,
        step: int,
        first_sample: int = 0,
    ) -> None:
        """Takes from each mapping the arrays that the graph names."""
        self._executable.run(
            [inputs[name] for name, _, _ in self.inputs],
            [outputs[name] for name, _, _ in self.outputs],
            seed,
            step,
            first_sample,
        )

    def direct_call(self, seed: int, next_step: Callable[[], int]) -> _runtime.DirectCall:
        inputs = tuple(dtype for _, _, dtype in self.inputs)
        outputs = tuple((shape, dtype) for _, shape, dtype in self.outputs)
        return _runtime.DirectCall(self._executable, inputs, outputs, seed, next_step)

    def enqueue(
        self,
        feeds: Mapping[str, Any],
        out: Mapping[str, Any],
        seed: int,
        step: int,
        device: int,
        stream: int,
    ) -> Event:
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
        pending = self._executable.enqueue(list(map(address_of, buffers)), seed, step, stream)
        return StreamEvent(pending, outputs, buffers)
