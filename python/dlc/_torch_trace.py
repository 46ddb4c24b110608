"""Runs a module's `forward` for the exporter, and meets there what a trace would not record."""

import contextlib
import functools
import inspect
import random
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.utils.checkpoint
from torch.utils import _pytree

from ._errors import Error
from ._torch import DOMAIN
from ._torch_layers import REPLACEMENTS

_LIBRARIES = (str(Path(torch.__file__).parent), str(Path(__file__).parent))
_tracing = threading.local()


def where_in_source(error: BaseException | None = None) -> str:
    """The innermost module, and the innermost line outside PyTorch, that runs or has raised."""
    module = line = ""
    raising = reversed(list(traceback.walk_tb(error.__traceback__))) if error else None
    for frame, number in raising or traceback.walk_stack(None):
        if (name := _tracing.names.get(id(frame.f_locals.get("self")))) is not None:
            module = module or name
        if not frame.f_code.co_filename.startswith(_LIBRARIES):
            line = line or f" at {frame.f_code.co_filename}:{number}"
    return f"{module or 'the module'}{line}"


def describe(name: str, kind: str) -> str:
    return f"module '{name}' ({kind})" if name else f"the module ({kind})"


def node(op: str, inputs: Sequence[Any], like: Sequence[Any], **attributes: Any) -> list[Any]:
    """The outputs of a node of dlc's own domain."""
    return list(
        torch.onnx.ops.symbolic_multi_out(
            f"{DOMAIN}::{op}",
            inputs,
            attributes,
            dtypes=[x.dtype for x in like],
            shapes=[x.shape for x in like],
            version=1,
        )
    )


def is_float(x: Any) -> bool:
    return isinstance(x, torch.Tensor) and x.is_floating_point()


def stopped(x: Any) -> Any:
    return node("StopGradient", [x], [x])[0]


def with_gradients(
    values: Sequence[Any], inputs: Sequence[Any], backward: Callable[[list[Any]], Sequence[Any]]
) -> list[Any]:
    """`values`, through which each input gets what `backward` makes of their gradients."""
    seeds = [node("GradientSeed", [value], [value])[0] for value in values]
    pairs = []
    for x, gradient in zip(inputs, backward(seeds), strict=True):
        if gradient is not None:
            pairs += [x, gradient.sum_to_size(x.shape)]
    if not pairs:
        return list(map(stopped, values))
    return node("CustomGradient", [*values, *seeds, *pairs], values)


class _Context:
    """What an `autograd.Function` gets as `ctx`."""

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self.saved_tensors: tuple[Any, ...] = ()
        self._constant: tuple[Any, ...] = ()

    def save_for_backward(self, *tensors: Any) -> None:
        self.saved_tensors = tensors

    def mark_non_differentiable(self, *tensors: Any) -> None:
        self._constant = tensors

    def mark_dirty(self, *_: Any) -> None:
        raise Error(f"{where_in_source()} has an autograd.Function that works in place")

    def set_materialize_grads(self, _: bool) -> None:
        """Zeros give what None would."""


def _apply(function: Any, *arguments: Any, **named: Any) -> Any:
    """Traces an `autograd.Function`, and right after it its `backward`."""
    if function is torch.utils.checkpoint.CheckpointFunction:
        return arguments[0](*arguments[2:])
    needs = tuple(is_float(x) and x.requires_grad and torch.is_grad_enabled() for x in arguments)
    plain = [x.detach() if is_float(x) else x for x in arguments]
    context = _Context(needs)
    with torch.no_grad():
        if function.setup_context is torch.autograd.Function.setup_context:
            result = function.forward(context, *plain, **named)
        else:
            result = function.forward(*plain, **named)
            function.setup_context(context, tuple(plain), result)
    outputs = list(result) if isinstance(result, tuple) else [result]
    places = [
        place
        for place, y in enumerate(outputs)
        if is_float(y) and not any(y is each for each in context._constant)
    ]

    def backward(seeds: list[Any]) -> list[Any]:
        given = [torch.zeros_like(y) if isinstance(y, torch.Tensor) else None for y in outputs]
        for place, seed in zip(places, seeds, strict=True):
            given[place] = seed
        with torch.no_grad():
            gradients = function.backward(context, *given)
        gradients = gradients if isinstance(gradients, tuple) else (gradients,)
        return [gradients[number] for number, is_needed in enumerate(needs) if is_needed]

    if places and any(needs):
        inputs = [x for x, is_needed in zip(arguments, needs, strict=True) if is_needed]
        results = with_gradients([outputs[place] for place in places], inputs, backward)
        for place, y in zip(places, results, strict=True):
            outputs[place] = y
    return tuple(outputs) if isinstance(result, tuple) else outputs[0]


@contextlib.contextmanager
def _tracing_backwards() -> Iterator[None]:
    # A module may have bound `Function.apply` long ago, but that calls this class's.
    base = torch.autograd.function._SingleLevelFunction
    thread = threading.get_ident()

    def apply(function: Any, *arguments: Any, **named: Any) -> Any:
        if threading.get_ident() == thread and not function.__module__.startswith("torch._"):
            return _apply(function, *arguments, **named)
        return super(base, function).apply(*arguments, **named)

    base.apply = classmethod(apply)
    try:
        yield
    finally:
        del base.apply


@contextlib.contextmanager
def _unvalidated_distributions() -> Iterator[None]:
    """Checking their arguments would need the values in the trace."""
    kind = torch.distributions.Distribution
    before, kind._validate_args = kind._validate_args, False
    try:
        yield
    finally:
        kind._validate_args = before


_UNTRACED = {
    torch.Tensor.register_hook: "registers a hook on a tensor",
    torch.Tensor.backward: "calls backward()",
    torch.autograd.backward: "calls backward()",
    torch.autograd.grad: "calls autograd.grad()",
    torch.Tensor.data.__set__: "sets a tensor's .data",
}


class _Calls(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, is_trained: bool) -> None:
        super().__init__()
        self._is_trained = is_trained

    def __torch_function__(self, call: Any, _: Any, arguments: Any = (), named: Any = None) -> Any:
        if call == torch.Tensor.data.__get__:
            return arguments[0].detach()
        if self._is_trained and call in _UNTRACED:
            raise Error(f"{where_in_source()} {_UNTRACED[call]}, which no graph records")
        named = named or {}
        result = REPLACEMENTS[call](*arguments, **named) if call in REPLACEMENTS else None
        return call(*arguments, **named) if result is None else result


def _python_state(module: Any) -> dict[str, Any]:
    """What a graph would keep as it was in the one call that is traced."""
    numpy_state: Any = np.random.get_state()
    state: dict[str, Any] = {
        "the module draws from Python's `random`": random.getstate(),
        "the module draws from `numpy.random`": (numpy_state[1].tobytes(), numpy_state[2]),
    }
    for name, each in module.named_modules():
        for key, value in vars(each).items():
            if isinstance(value, int | float):
                subject = describe(name, type(each).__name__)
                state[f"{subject} changes its attribute '{key}'"] = repr(value)
    return state


def _output_name(path: Sequence[Any]) -> str:
    keys = (getattr(key, "key", getattr(key, "name", getattr(key, "idx", ""))) for key in path)
    is_named = any(not isinstance(key, _pytree.SequenceKey) for key in path)
    return ".".join(map(str, keys)) if is_named else ""


def output_names(outputs: Any) -> list[str]:
    """For each tensor, its key or field, or else nothing."""
    leaves, _ = _pytree.tree_flatten_with_path(outputs)
    return [_output_name(path) for path, leaf in leaves if isinstance(leaf, torch.Tensor)]


def results_of(outputs: Any) -> tuple[Any, ...]:
    """Without what no graph can give, such as an object that caches keys and values."""
    kinds = (torch.Tensor, torch.SymInt, torch.SymFloat, torch.SymBool)
    return tuple(leaf for leaf in _pytree.tree_leaves(outputs) if isinstance(leaf, kinds))


def watch(module: Any, is_trained: bool) -> list[str]:
    """Prepares `module`, a copy, for one trace. The list will hold the names of its outputs."""
    forward = module.forward
    names: list[str] = []

    @functools.wraps(forward)
    def watched(*arguments: Any, **named: Any) -> Any:
        _tracing.names = {
            id(each): describe(name, type(each).__name__) for name, each in module.named_modules()
        }
        before = _python_state(module) if is_trained else {}
        backwards = _tracing_backwards() if is_trained else contextlib.nullcontext()
        try:
            with _Calls(is_trained), backwards, _unvalidated_distributions():
                outputs = forward(*arguments, **named)
        except (RuntimeError, TypeError, ValueError) as error:
            reason = str(error).strip().partition("\n")[0]
            subject = f"PyTorch cannot export the module with symbolic axes: {reason}"
            raise Error(f"{subject}; that is in {where_in_source(error)}") from error
        after = _python_state(module) if is_trained else {}
        for change, value in before.items():
            if after.get(change) != value:
                source = inspect.getsourcefile(type(module))
                raise Error(f"{change} in forward ({source}), which a graph cannot repeat")
        return outputs

    def flatten(_: Any, __: Any, outputs: Any) -> Any:
        names[:] = output_names(outputs)
        return results_of(outputs)

    module.forward = watched
    module.register_forward_hook(flatten)
    return names
