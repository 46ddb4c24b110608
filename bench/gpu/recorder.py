"""Notes each call that the Python package makes of compiled code, so that C can repeat it."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

import numpy as np
from library import digest

from dlc._compiler import Compilation
from dlc._program import Sized


@dataclass
class Call:
    compilation: Compilation
    dims: list[int]
    inputs: dict[str, Any]
    settings: dict[str, Any]
    #: The sizes that only its state shows.
    state_dims: dict[str, int]
    outputs: list[dict[str, Any]] = field(default_factory=list)


@contextlib.contextmanager
def recording() -> Iterator[list[Call]]:
    """Calling a `Model` as a function takes a short cut past this: use its `run`."""
    calls: list[Call] = []
    origins: dict[int, tuple[Any, Compilation]] = {}
    plain_open, plain_run, plain_run_into = Compilation.open, Sized.run, Sized.run_into

    def open_(compilation: Compilation, session: Any) -> Any:
        executable = plain_open(compilation, session)
        origins[id(executable)] = executable, compilation
        return executable

    @contextlib.contextmanager
    def noting(sized: Sized, feeds: Any, state: Any, **settings: Any) -> Iterator[list[Any]]:
        """Yields a list for the outputs. The bounds are read afterwards, when they have grown."""
        arrays = [*(feeds[name] for name, _, _ in sized.inputs), *state]
        names = [name for name, _, _ in sized.inputs + sized.state]
        before = {name: array.copy() for name, array in zip(names, arrays, strict=True)}
        outputs: list[Any] = []
        yield outputs
        settings["bounds"] = [settings["bounds"].latest[name] for name in sized.bounds]
        dims = sized._sizes + settings["bounds"]
        places = sized._executable.dims()
        own = {name: arrays[i].shape[axis] for name, i, axis in places if i >= len(sized.inputs)}
        call = Call(origins[id(sized._executable)][1], dims, before, settings, own)
        rooms = sized._executable.at(dims).outputs()
        for y, (name, _, room) in zip([*outputs, *state], rooms, strict=True):
            updated = (i for i, x in enumerate(arrays) if np.may_share_memory(x, y))
            facts = {"label": name, "room": room, "shape": y.shape, "dtype": y.dtype.name}
            call.outputs.append(facts | {"updates": next(updated, None), "digest": digest(y)})
        calls.append(call)

    def run(
        sized: Sized, feeds: Any, seed: int, step: int, bounds: Any = None, state: Any = ()
    ) -> list[Any]:
        with noting(sized, feeds, state, seed=seed, step=step, first_sample=0, bounds=bounds) as ys:
            ys += plain_run(sized, feeds, seed, step, bounds, state)
        return ys

    def run_into(
        sized: Sized,
        inputs: Any,
        outputs: Any,
        seed: int,
        step: int,
        first_sample: int = 0,
        state: Any = (),
    ) -> None:
        settings = {"seed": seed, "step": step, "first_sample": first_sample, "bounds": None}
        with noting(sized, inputs, state, **settings) as ys:
            plain_run_into(sized, inputs, outputs, seed, step, first_sample, state)
            ys += [outputs[name] for name, _, _ in sized.outputs]

    with (
        mock.patch.object(Compilation, "open", open_),
        mock.patch.multiple(Sized, run=run, run_into=run_into),
    ):
        yield calls
