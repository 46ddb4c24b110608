"""The backend of `torch.compile(module, backend="dlc")`."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ._arrays import Array, dtype_named
from ._errors import Error
from ._model import Model
from ._onnx_file import with_weights
from ._torch import AxisNames, check_installation
from ._torch_export import for_inference

#: Modules of one class share a graph. It keeps code for so many sets of weights.
_MOST_MODELS = 64


def _as_array(tensor: Any) -> Array:
    if tensor.device.type != "cpu":
        raise Error(f"the dlc backend takes CPU tensors, but one is on {tensor.device}")
    tensor = tensor.detach().contiguous()
    if tensor.dtype == torch.bfloat16:
        return np.asarray(tensor.view(torch.int16).numpy()).view(dtype_named("bfloat16"))
    return np.asarray(tensor.numpy())


def _as_tensor(array: Array) -> Any:
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


class _WithoutBackward(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(_: Any, run: Callable[[], list[Any]], source: Any) -> tuple[Any, ...]:
        return tuple(run())

    @staticmethod
    def backward(*_: Any) -> None:
        raise Error(
            'torch.compile(backend="dlc") is for inference; to train, use '
            "dlc.Trainer(dlc.from_torch(module, example))"
        )


@dataclass
class _Number:
    """Stands for the tensor in which PyTorch passes a float."""

    value: float

    def item(self) -> float:
        return self.value


class _OnTensors(torch.nn.Module):  # type: ignore[misc]
    """A graph as a function of its tensors. It also returns those that it has overwritten."""

    def __init__(self, graph: "_Graph", numbers: Mapping[int, Any]) -> None:
        super().__init__()
        self.run, self.tensors, self.sizes = graph.traced.forward, graph.tensors, graph.sizes
        self.numbers = numbers
        #: Takes what a trace has found, since the exporter resets attributes.
        self.note: Callable[[list[Any], list[int]], None] = lambda *_: None

    def forward(self, *tensors: Any) -> list[Any]:
        given = {place: x.clone() for place, x in zip(self.tensors, tensors, strict=True)}
        versions = {place: x._version for place, x in given.items()}
        sizes = {place: given[x].shape[axis] for place, (x, axis) in self.sizes.items()}
        arguments = given | sizes | dict(self.numbers)
        outputs = list(self.run(*(arguments[place] for place in sorted(arguments))))
        written = [place for place, x in given.items() if x._version != versions[place]]
        self.note(outputs, written)
        return [*outputs, *(given[place] for place in written)]


class _Exported:
    """A graph in ONNX, at one value of each number that is no size."""

    def __init__(self, graph: "_Graph", numbers: Mapping[int, Any], inputs: Sequence[Any]) -> None:
        def note(outputs: list[Any], written: list[int]) -> None:
            symbolic = (torch.Tensor, torch.SymInt, torch.SymFloat, torch.SymBool)
            self._outputs = [type(y) if isinstance(y, symbolic) else (y,) for y in outputs]
            self._written = written

        module = _OnTensors(graph, numbers)
        module.note = note
        # Tied weights are one tensor, which the exporter would take for one input.
        examples = tuple(inputs[place].detach().view_as(inputs[place]) for place in graph.tensors)
        with torch.inference_mode(False):
            self._onnx, _ = for_inference(module, examples, graph.axes)
        names = dict(zip(graph.tensors, (x.name for x in self._onnx.graph.input), strict=True))
        self._weights = {n: p for p, n in names.items() if p in graph.weights - set(self._written)}
        self._fed = {name: place for place, name in names.items() if name not in self._weights}
        self._options = graph.options
        #: By the weights' addresses: their versions, and the code, which keeps them alive.
        self._models: dict[tuple[int, ...], tuple[list[int], Model, list[Any]]] = {}
        self._lock = threading.Lock()

    def _model_for(self, inputs: Sequence[Any]) -> Model:
        weights = [inputs[place] for place in self._weights.values()]
        key, versions = tuple(x.data_ptr() for x in weights), [x._version for x in weights]
        with self._lock:
            if key not in self._models or self._models[key][0] != versions:
                self._models = {
                    other: entry
                    for other, entry in list(self._models.items())[-_MOST_MODELS:]
                    if not set(other) & set(key)
                }
                arrays = dict(zip(self._weights, map(_as_array, weights), strict=True))
                model = Model(with_weights(self._onnx, arrays), **self._options)
                self._models[key] = (versions, model, [x.detach() for x in weights])
            return self._models[key][1]

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        feeds = {name: _as_array(inputs[place]) for name, place in self._fed.items()}
        results = map(_as_tensor, self._model_for(inputs).run(feeds).values())
        outputs = [
            kind[0]
            if isinstance(kind, tuple)
            else (next(results) if issubclass(kind, torch.Tensor) else next(results).item())
            for kind in self._outputs
        ]
        with torch.no_grad():
            for place, value in zip(self._written, results, strict=True):
                inputs[place].copy_(value)
        return outputs


class _Graph:
    """What PyTorch calls. Its inputs are tensors, weights among them, sizes and other numbers."""

    def __init__(self, traced: Any, inputs: Sequence[Any], options: Mapping[str, Any]) -> None:
        self.traced, self.options = traced, dict(options)
        arguments = traced.graph.find_nodes(op="placeholder")
        values = [each.meta["example_value"] for each in arguments]
        is_float = [getattr(x.meta.get("grapharg"), "pass_arg_as_tensor", False) for x in arguments]
        self.tensors = [
            place
            for place, x in enumerate(values)
            if isinstance(x, torch.Tensor) and not is_float[place]
        ]
        self.weights = {
            place
            for place in self.tensors
            if isinstance(inputs[place], torch.nn.Parameter)
            or getattr(inputs[place], "_dynamo_static_input_type", None)
            # Nothing tracks the changes of such a tensor.
            if not inputs[place].is_inference()
        }
        symbols = {
            (place, axis): str(size)
            for place in self.tensors
            for axis, size in enumerate(values[place].shape)
            if not str(size).isdigit()
        }
        self.axes: AxisNames = {
            number: {axis: name for (own, axis), name in symbols.items() if own == place}
            for number, place in enumerate(self.tensors)
        }
        sources = {name: source for source, name in symbols.items()}
        others = [place for place in range(len(values)) if place not in self.tensors]
        #: By its place: the tensor and the axis that a number is the size of.
        self.sizes = {p: sources[str(values[p])] for p in others if str(values[p]) in sources}
        self._numbers = [place for place in others if place not in self.sizes]
        self._exported: dict[tuple[Any, ...], _Exported] = {}

    def __call__(self, *inputs: Any) -> Sequence[Any]:
        given = [inputs[place] for place in self._numbers]
        key = tuple(x.item() if isinstance(x, torch.Tensor) else x for x in given)
        if (exported := self._exported.get(key)) is None:
            numbers = {
                place: _Number(value) if isinstance(x, torch.Tensor) else value
                for place, x, value in zip(self._numbers, given, key, strict=True)
            }
            self._exported[key] = exported = _Exported(self, numbers, inputs)
        trained = (inputs[place] for place in self.tensors if inputs[place].requires_grad)
        if torch.is_grad_enabled() and (source := next(trained, None)) is not None:
            results: Sequence[Any] = _WithoutBackward.apply(lambda: exported.run(inputs), source)
            return results
        return exported.run(inputs)


def _refuse_batch_statistics(traced: Any) -> None:
    """PyTorch does not track the change to the running statistics, so it would be lost."""
    norms = (torch.nn.functional.batch_norm, torch.nn.functional.instance_norm)
    for call in traced.graph.nodes:
        if call.target in norms:
            given = dict(
                zip(("x", "running_mean", "", "", "", "training"), call.args, strict=False)
            )
            given |= call.kwargs
            if given.get("running_mean") is not None and (
                given.get("training") or given.get("use_input_stats")
            ):
                raise Error(
                    'torch.compile(backend="dlc") is for inference, but a norm is in training '
                    "mode; call module.eval(), or train with dlc.Trainer"
                )


def backend(
    traced: Any, example_inputs: Sequence[Any], options: Mapping[str, Any] | None = None
) -> Callable[..., Sequence[Any]]:
    """`options` are keyword arguments of `dlc.compile`."""
    check_installation()
    _refuse_batch_statistics(traced)
    return _Graph(traced, example_inputs, {"threads": torch.get_num_threads(), **(options or {})})
