"""A model, compiled for the input shapes that it meets."""

import functools
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from . import _runtime
from ._arrays import Array, as_input, borrow, dtype_named, is_on_gpu
from ._bounds import Bounds, check_bound_names, read_bounds
from ._compiler import Compilation, InMemory, Source, hold
from ._errors import BoundPassed, Error, SizesRefused, whole_number
from ._events import Event, ThreadEvent
from ._program import Program, Sized, open_session
from ._shapes import ShapePolicy, Shapes, fork_count, range_text, read_dims
from ._state import Buffer
from ._stream import PolicyByOnes, Stream, read_state

_MAX_DECIDING_ELEMENTS = 64
#: How both CUDA and DLPack name the legacy default stream.
_DEFAULT_STREAM = 1


def _elements_as_text(name: str, array: Array) -> str:
    if array.size > _MAX_DECIDING_ELEMENTS:
        raise Error(
            f"input '{name}' decides a shape, so it may have at most "
            f"{_MAX_DECIDING_ELEMENTS} elements, not {array.size}"
        )
    number = int if array.dtype.kind in "biu" else float
    return ",".join(str(number(element)) for element in array.flat)


def _compile_program(
    session: _runtime.Session,
    source: Path | InMemory,
    digest: str,
    flags: list[str],
    shape_flags: list[str],
) -> Program:
    compilation = Compilation(source, [*flags, *shape_flags])
    if compilation.digest != digest:
        raise Error(f"{source} has changed since dlc.compile read it")
    program = Program(session, compilation)
    fed = {name for name, _, _ in program.inputs}
    for dim, (name, _) in program.dims.items():
        if name not in fed:
            raise Error(f"only state has the dimension '{dim}' and it does not grow: give one size")
    return program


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
        device: int | None = None,
        dims: Mapping[str, int | tuple[int, int]] | None = None,
        bounds: int | Mapping[str, int] | None = None,
        dynamic_range: str = "tensor",
        state: Mapping[str, str] | None = None,
    ) -> None:
        if dynamic_range not in ("tensor", "row"):
            raise Error(f"dynamic_range is {dynamic_range!r}, but must be 'tensor' or 'row'")
        if conv_algorithm not in ("auto", "direct"):
            raise Error(f"conv_algorithm is {conv_algorithm!r}, but must be 'auto' or 'direct'")
        if not isinstance(target, str) or not target:
            raise Error(f"target is {target!r}, but must be a name such as 'host'")
        self._seed = whole_number("seed", seed)
        if device is not None and not target.startswith("sm_"):
            raise Error(f"device chooses a GPU, but the target is {target}")
        self._device = 0 if device is None else whole_number("device", device, 0, 2**31 - 1)
        session = open_session(threads, memory_limit, self._device)
        held = hold(source)
        flags = [f"--target={target}", f"--conv-algorithm={conv_algorithm}"]
        flags.append(f"--dynamic-range={dynamic_range}")
        self._bounds = Bounds(read_bounds(bounds))
        self._steps = _runtime.Steps()
        # One for each process: a fork leaves the parent's thread behind.
        self._workers: dict[int, ThreadPoolExecutor] = {}

        first = Compilation(held, flags + self._bounds.flags() + ["--signature-only"] * bool(state))
        axes = {each["name"]: each["axes"] for each in first.inputs}
        self._state = read_state({} if state is None else state, list(axes), first.outputs)
        inputs = [each for each in first.inputs if each["name"] not in self._state]
        self._dtypes = {each["name"]: dtype_named(each["dtype"]) for each in inputs}
        self._required = {each["name"]: each["shape"] for each in inputs if not each["has_default"]}
        self._deciders = {each["name"] for each in inputs if each["decides_shapes"]}
        self._output_names = tuple(n for n in first.outputs if n not in self._state.values())
        self._latest: Sized | None = None
        self._direct: _runtime.DirectCall | None = None

        given = first.ranges | read_dims({} if dims is None else dims, axes)
        own = {axis for name in self._state for axis in axes[name] or () if isinstance(axis, str)}
        own -= {axis for name in self._dtypes for axis in axes[name] or ()}
        flags += [f"--state={source}={result}" for source, result in self._state.items()]
        for name in sorted(own & given.keys()):
            lowest, highest = given.pop(name)
            if name not in first.ranges:
                # What grows begins empty.
                lowest *= lowest == highest
            flags.append(f"--dim={name}={range_text(lowest, highest)}")
        compile_program = functools.partial(_compile_program, session, held, first.digest)

        def open_policy(bound_flags: list[str]) -> ShapePolicy[Program, Sized]:
            compile_shapes = functools.partial(compile_program, flags + bound_flags)
            return ShapePolicy(
                axes, compile_shapes, Program.at, given, may_have_bounds=True, will_vary=bool(own)
            )

        def open_programs(bound_flags: list[str]) -> ShapePolicy[Program, Sized] | PolicyByOnes:
            opener = functools.partial(open_policy, bound_flags)
            return PolicyByOnes(opener) if own and not given else opener()

        self._open_programs = open_programs
        self._programs = policy = open_programs(self._bounds.flags())
        needs_values = bool(self._deciders & self._required.keys())
        if self._state and None not in self._required.values() and not needs_values:
            self._make_latest(self._variant_for(None))
        elif isinstance(policy, ShapePolicy) and first.is_compiled:
            program = Program(session, first)
            policy.adopt(tuple((name, shape) for name, shape, _ in program.inputs), program)
            self._make_latest(program.at({}))
        elif isinstance(policy, ShapePolicy) and given and not needs_values:
            policy.compile_ahead(self.input_names)

    @property
    def input_names(self) -> tuple[str, ...]:
        """The inputs that must be fed, in the order in which a call takes them."""
        return tuple(self._required)

    @property
    def output_names(self) -> tuple[str, ...]:
        return self._output_names

    @property
    def bounds(self) -> dict[str, int]:
        """The size of each bound in the latest run. Empty until the inputs' shapes are known."""
        return dict(self._bounds.latest)

    def run(self, feeds: Mapping[str, Any], step: int | None = None) -> dict[str, Array]:
        """Returns the outputs by name.

        Each run takes the next step, so random ops draw afresh. Giving `step` replays that
        step, and leaves the count as it is. So does a run that fails.
        """
        return dict(zip(self._output_names, self._run(feeds, step), strict=True))

    def __call__(self, /, *inputs: Any, step: int | None = None, **named: Any) -> Any:
        """Takes the inputs in order or by name. Returns the output, or a tuple of several."""
        if step is None and self._direct and not named:
            try:
                if (result := self._direct.run(inputs)) is not None:
                    return result
            except SizesRefused:
                # The longer way may find other code for these shapes.
                pass
        outputs = self._run(self._name_inputs(inputs, named), step)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def stream(self) -> Stream:
        """Begins a series of calls with a state of its own: zeros, or empty where it grows."""
        return Stream(self)

    def submit(
        self,
        feeds: Mapping[str, Any],
        step: int | None = None,
        *,
        out: Mapping[str, Any] | None = None,
        stream: int | None = None,
    ) -> Event:
        """Starts what `run` does, and returns its event. Leave the arrays alone until it is done.

        A GPU model also takes GPU tensors through DLPack, as feeds and by output name in `out`,
        and the handle of a CUDA `stream`, which for such tensors is the default one otherwise.
        """
        on_gpu = isinstance(feeds, Mapping) and any(map(is_on_gpu, feeds.values()))
        if stream is None and out is None and not on_gpu:
            variant, shapes, arrays = self._bind_alone(feeds, as_input)
            taken = self._take_step(step)

            def run() -> dict[str, Array]:
                outputs = self._run_step(variant, shapes, arrays, taken, step is None)
                return dict(zip(self._output_names, outputs, strict=True))

            worker = self._workers.get(fork_count()) or self._workers.setdefault(
                fork_count(), ThreadPoolExecutor(1, "dlc-submit")
            )
            return ThreadEvent(worker.submit(run))

        handle = whole_number("stream", stream or _DEFAULT_STREAM)
        if not isinstance(out, Mapping | None):
            raise Error(f"out must be a dict by output name, not {type(out).__name__}")
        for name, tensor in (out or {}).items():
            if name not in self._output_names or not is_on_gpu(tensor):
                raise Error(f"out['{name}'] must be a GPU tensor for one of {self._output_names}")

        def convert(name: str, value: Any, dtype: np.dtype[Any]) -> Any:
            if is_on_gpu(value) and name not in self._deciders:
                return borrow(f"input '{name}'", value, dtype, self._device, handle)
            return as_input(name, value, dtype)

        variant, shapes, arrays = self._bind_alone(feeds, convert)
        taken = self._take_step(step)
        try:
            return variant.enqueue(arrays, out or {}, self._seed, taken, self._device, handle)
        except BaseException:
            if step is None:
                self._steps.give_back(taken)
            raise

    def memory_report(
        self,
        shapes: Mapping[str, Sequence[int]] | None = None,
        bounds: int | Mapping[str, int] | None = None,
    ) -> dict[str, int]:
        """The bytes that one run needs, as `dlc-compile --memory-report=json` gives them.

        `shapes` names the shapes of the inputs, and `bounds` gives sizes to bounds. By default
        both are those of the latest run.
        """
        chosen = read_bounds(bounds)
        variant = self._variant_for(shapes)
        self._meet_bounds(variant)
        check_bound_names(chosen, self._bounds.latest)
        return variant.memory(variant.first_bounds(self._bounds.overridden_by(chosen)))

    def _variant_for(self, shapes: Mapping[str, Sequence[int]] | None) -> Sized:
        if shapes is None and self._latest is not None:
            return self._latest
        given = {name: shape for name, shape in self._required.items() if shape is not None}
        given.update(shapes or {})
        self._check_names(given, "has a symbolic shape, so memory_report needs it in `shapes`")
        key = tuple(
            (name, tuple(whole_number(f"a size of '{name}'", n, 0, 2**62) for n in given[name]))
            for name in self._dtypes
            if name in given
        )
        return self._programs.find(key, is_question=True)

    def _name_inputs(self, inputs: Sequence[Any], named: dict[str, Any]) -> dict[str, Any]:
        if len(inputs) > len(self._required) or (len(inputs) < len(self._required) and not named):
            raise Error(f"the model takes {self._listed_inputs()}, but got {len(inputs)} inputs")
        feeds = dict(zip(self._required, inputs, strict=False))
        if twice := feeds.keys() & named.keys():
            raise Error(f"input '{min(twice)}' is given both in order and by name")
        return feeds | named

    def _run(
        self, feeds: Mapping[str, Any], step: int | None, places: Mapping[str, Buffer] | None = None
    ) -> list[Array]:
        """A feed whose values lie in one of `places` gives only its shape."""
        variant, shapes, arrays = self._bind_alone(feeds, as_input)
        arrays.update(places or ())
        return self._run_step(variant, shapes, arrays, self._take_step(step), step is None)

    def _take_step(self, step: int | None) -> int:
        return self._steps.take() if step is None else whole_number("step", step)

    def _run_step(
        self, variant: Sized, shapes: Shapes, arrays: dict[str, Array], step: int, is_counted: bool
    ) -> list[Array]:
        try:
            return self._execute(variant, shapes, arrays, step)
        except BaseException:
            if is_counted:
                self._steps.give_back(step)
            raise

    def _execute(
        self,
        variant: Sized,
        shapes: Shapes,
        arrays: dict[str, Array],
        step: int,
        state_for: Callable[[Sized], Sequence[Buffer]] | None = None,
    ) -> list[Array]:
        while True:
            state = state_for(variant) if state_for else ()
            try:
                return variant.run(arrays, self._seed, step, self._bounds, state)
            except (BoundPassed, SizesRefused) as refusal:
                if (other := self._find_better(variant, shapes, refusal)) is None:
                    raise
            self._make_latest(variant := other)

    def _find_better(self, variant: Sized, shapes: Shapes, refusal: Error) -> Sized | None:
        """Other code, which may get past what `variant` refused half way."""
        if not isinstance(refusal, BoundPassed):
            if variant.has_ranges and isinstance(self._programs, ShapePolicy):
                return self._programs.find_fixed(shapes)
            return None
        _, highest = variant.bounds[refusal.name]
        if self._bounds.is_fixed(refusal.name) or highest != _runtime.WIDE_BOUND:
            return None
        if self._bounds.highest == highest:
            self._bounds.highest = _runtime.WIDEST_BOUND
            self._programs = self._open_programs(self._bounds.flags())
        wider = self._programs.find(shapes)
        return wider if wider.bounds != variant.bounds else None

    def _meet_bounds(self, variant: Sized) -> None:
        bounds = self._bounds
        if not variant.bounds.keys() <= bounds.latest.keys():
            bounds.latest = bounds.latest | variant.first_bounds(bounds)

    def _make_latest(self, variant: Sized) -> None:
        self._meet_bounds(variant)
        variant.prepare()
        takes_the_required = [name for name, _, _ in variant.inputs] == list(self._required)
        self._latest, self._direct = (
            variant,
            (
                variant.direct_call(self._seed, self._steps)
                if takes_the_required and not (self._deciders or variant.measures or variant.state)
                else None
            ),
        )

    def _bind_alone(
        self,
        feeds: Mapping[str, Any],
        convert: Callable[[str, Any, np.dtype[Any]], Any],
    ) -> tuple[Sized, Shapes, dict[str, Any]]:
        if self._state or (bound := self._bind(feeds, convert))[0].state:
            raise Error("the model has state, so it runs through `model.stream()`")
        return bound

    def _bind(
        self,
        feeds: Mapping[str, Any],
        convert: Callable[[str, Any, np.dtype[Any]], Any],
    ) -> tuple[Sized, Shapes, dict[str, Any]]:
        if type(feeds) is not dict and not isinstance(feeds, Mapping):
            raise Error(f"the feeds must be a dict by input name, not {type(feeds).__name__}")
        if feeds.keys() != self._required.keys():
            self._check_names(feeds, "was not fed")
        arrays = {}
        shapes: list[tuple[str, tuple[int, ...] | str]] = []
        for name, dtype in self._dtypes.items():
            if name in feeds:
                arrays[name] = array = convert(name, feeds[name], dtype)
                shapes.append((name, array.shape))
                if name in self._deciders:
                    shapes.append((name, _elements_as_text(name, array)))
        key = tuple(shapes)
        if (variant := self._programs.find(key)) is not self._latest:
            self._make_latest(variant)
        return variant, key, arrays

    def _listed_inputs(self) -> str:
        return ", ".join(f"'{name}'" for name in self._required) or "no input"

    def _check_names(self, given: Mapping[str, Any], if_missing: str) -> None:
        for name in given:
            if name in self._state:
                raise Error(f"input '{name}' is state, so it takes no value")
            if name not in self._dtypes:
                raise Error(f"the model has no input '{name}'; it takes {self._listed_inputs()}")
        for name in self._required:
            if name not in given:
                raise Error(f"input '{name}' {if_missing}")


def compile(
    source: Source,
    target: str = "host",
    threads: int | None = None,
    seed: int = 0,
    *,
    conv_algorithm: str = "auto",
    memory_limit: int | None = None,
    device: int | None = None,
    dims: Mapping[str, int | tuple[int, int]] | None = None,
    bounds: int | Mapping[str, int] | None = None,
    dynamic_range: str = "tensor",
    state: Mapping[str, str] | None = None,
) -> Model:
    """Compiles an .onnx or .mlir file, an `onnx.ModelProto` or an `ExportedProgram`.

    A model with symbolic dimensions is checked now, and compiled for the shapes of its first
    run. At the next new shape it is compiled for all. `dims` gives dimensions a size, or a
    `(lowest, highest)`: the model is then compiled now, and refuses other sizes.

    A size that depends on data, and that the graph does not limit, has a bound, which runs grow
    as they need. `bounds` fixes all of them or those it names; a run that passes one then fails.

    `threads` defaults to the CPUs that the process may use. `seed` keys the random ops.
    `conv_algorithm="direct"` turns Winograd off. A run that needs more than `memory_limit`
    bytes is refused. `device` numbers the GPU for `sm_80` and `sm_90`.
    `dynamic_range="row"` gives each row of a DynamicQuantizeLinear a range of its own, so that a
    sample's result depends on neither its batch nor its padding.

    `state` ties inputs to the outputs that give their next values. `Model.stream` then keeps them.
    """
    return Model(
        source,
        target,
        threads,
        seed,
        conv_algorithm=conv_algorithm,
        memory_limit=memory_limit,
        device=device,
        dims=dims,
        bounds=bounds,
        dynamic_range=dynamic_range,
        state=state,
    )
