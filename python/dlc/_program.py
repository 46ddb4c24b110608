"""A graph of fixed shapes that writes into arrays of the caller's."""

import threading
from collections.abc import Mapping

from . import _model, _runtime
from ._arrays import Array, dtype_named
from ._compiler import Compilation, InMemory
from ._errors import whole_number


def open_session(threads: int | None) -> _runtime.Session:
    count = 0 if threads is None else whole_number("threads", threads, 1, _runtime.MAX_THREADS)
    return _runtime.Session(count, _model.checked, 0, 0)


class Program:
    def __init__(self, session: _runtime.Session, graph: str, flags: list[str]) -> None:
        compilation = Compilation(InMemory(graph.encode(), "graph.mlir"), flags)
        self._variant = _model.Variant(session, compilation)
        executable = self._variant.executable
        self._inputs = [name for name, _, _ in executable.inputs()]
        #: The shape and type of each output, by name.
        self.outputs = {
            name: (tuple(shape), dtype_named(dtype)) for name, dtype, shape in executable.outputs()
        }

    def run(
        self,
        inputs: Mapping[str, Array],
        outputs: Mapping[str, Array],
        seed: int,
        step: int,
        first_sample: int = 0,
    ) -> None:
        """Takes from each mapping the arrays that the graph names."""
        self._variant.executable.run(
            [inputs[name] for name in self._inputs],
            [outputs[name] for name in self.outputs],
            seed,
            step,
            first_sample,
            threading.current_thread() is threading.main_thread(),
        )
