"""State: inputs that a model's outputs replace from one call to the next."""

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ._arrays import Array, as_input
from ._errors import Error, whole_number
from ._program import Program, Sized, Tensor
from ._shapes import ShapePolicy, Shapes, fork_count
from ._state import Buffer

if TYPE_CHECKING:
    from ._model import Model


def read_state(state: Any, inputs: Sequence[str], outputs: Sequence[str]) -> dict[str, str]:
    """Checks the `state` that a user gives."""
    if not isinstance(state, Mapping):
        raise Error(f"state must be a dict from inputs to outputs, not {type(state).__name__}")
    for source, result in state.items():
        if source not in inputs:
            raise Error(f"there is no input {source!r} to keep as state")
        if result not in outputs:
            raise Error(f"there is no output {result!r} to give the state '{source}'")
    return dict(state)


class PolicyByOnes:
    """For state that grows: a policy for each way in which sizes are 1.

    A decoder takes a long prompt once, and then single tokens, which deserve code of their own.
    """

    def __init__(self, open_policy: Callable[[], ShapePolicy[Program, Sized]]) -> None:
        self._open_policy = open_policy
        self._policies: dict[tuple[bool, ...], ShapePolicy[Program, Sized]] = {}

    def find(self, shapes: Shapes, is_question: bool = False) -> Sized:
        ones = tuple([size == 1 for _, shape in shapes for size in shape])
        policy = self._policies.get(ones) or self._policies.setdefault(ones, self._open_policy())
        return policy.find(shapes, is_question)


class Stream:
    """What `Model.stream` returns: a series of calls with a state of their own."""

    __module__ = "dlc"

    def __init__(self, model: "Model") -> None:
        self._model = model
        self._locks: dict[int, threading.Lock] = {}
        self.reset()

    def reset(self) -> None:
        """Goes back to the state before the first call, and to step 0."""
        with self._lock():
            self._form: list[Tensor] | None = None
            self._arrays: list[Buffer] = []
            self._step = 0

    def run(self, feeds: Mapping[str, Any], step: int | None = None) -> dict[str, Array]:
        """As `Model.run`. A call that is refused leaves the state as it was."""
        return dict(zip(self._model.output_names, self._run(feeds, step), strict=True))

    def __call__(self, /, *inputs: Any, step: int | None = None, **named: Any) -> Any:
        outputs = self._run(self._model._name_inputs(inputs, named), step)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _lock(self) -> threading.Lock:
        return self._locks.setdefault(fork_count(), threading.Lock())

    def _run(self, feeds: Mapping[str, Any], step: int | None) -> list[Array]:
        variant, shapes, arrays = self._model._bind(feeds, as_input)
        with self._lock():
            taken = self._step if step is None else whole_number("step", step)
            is_first = self._form is None
            try:
                outputs = self._model._execute(variant, shapes, arrays, taken, self._state_for)
            except Error:
                if is_first:
                    self._form = None
                raise
            self._step += step is None
            return outputs

    def _state_for(self, variant: Sized) -> list[Buffer]:
        if self._form is None:
            self._arrays = variant.zero_state()
        elif variant.state is not self._form and variant.state != self._form:
            raise Error(
                "these inputs need a state of another shape than the stream's earlier inputs, "
                "as with another batch size; reset the stream first"
            )
        self._form = variant.state
        return self._arrays
