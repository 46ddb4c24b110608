"""A PyTorch module as an ONNX model that keeps its parameters, batch-norms and dropouts."""

from __future__ import annotations

import contextlib
import copy
import importlib
import itertools
import json
import logging
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ._errors import Error

if TYPE_CHECKING:
    import onnx

#: The metadata entry that tells a trainer what the ONNX graph cannot.
NOTES_KEY = "dlc.torch"
NOTES_VERSION = 1

#: Earlier exporters lack `optimize`, or fail on batch-norm with a current onnxscript.
_OLDEST_TORCH = (2, 7)
_REMEDY = "`pip install 'dlc[torch]'` installs what it needs"


#: The names of each input's symbolic axes, by the input's position or argument name.
AxisNames = dict[int | str, dict[int, str]]


def from_torch(
    module: Any, example_inputs: Any, *, dynamic_axes: Any = None, trainable: bool = True
) -> onnx.ModelProto:
    """Exports `module` for `dlc.compile` or `dlc.Trainer`, and leaves it untouched.

    `example_inputs` is a tensor, a tuple of them, or a dict by argument name. Axis 0 of each is
    the batch, which stays symbolic. The model computes what the module does in evaluation mode.
    If `trainable`, it also carries what the module does in training mode, for `dlc.Trainer`.

    `dynamic_axes` names further symbolic axes. It has the form of `example_inputs`, with a dict
    such as `{1: "sequence"}` in the place of each tensor.
    """
    _check_installation()
    import torch

    if not isinstance(module, torch.nn.Module):
        raise Error(f"from_torch takes a torch.nn.Module, not {type(module).__name__}")
    examples = _examples(example_inputs)
    axes = _axis_names(example_inputs, examples, dynamic_axes)
    model = _export(_stand_in(module).eval(), examples, axes)
    tensors = _own_tensors(module)
    _take_own_tensors(model.graph, module)
    model.graph.initializer.extend(_initializer(name, tensor) for name, tensor in tensors.items())

    norms = {prefix: norm for prefix, norm in module.named_modules() if _is_batch_norm(norm)}
    notes: dict[str, Any] = {
        "version": NOTES_VERSION,
        "parameters": [name for name, _ in module.named_parameters()],
        "frozen": [name for name, each in module.named_parameters() if not each.requires_grad],
        # The running means of the batch-norms that are in evaluation mode on purpose.
        "fixed_norms": [
            _member(prefix, "running_mean")
            for prefix, norm in norms.items()
            if module.training and not norm.training and norm.running_mean is not None
        ],
    }
    try:
        if not trainable:
            raise Error("it was exported with trainable=False")
        _add_training_graph(model, module, norms, examples, axes)
    except Error as error:
        # The model still compiles; only a trainer raises this.
        notes["untrainable"] = str(error)
    model.metadata_props.add(key=NOTES_KEY, value=json.dumps(notes))
    return model


def _check_installation() -> None:
    for name in ("torch", "onnxscript"):
        try:
            importlib.import_module(name)
        except ImportError as error:
            raise Error(f"from_torch cannot import {name} ({error}); {_REMEDY}") from error
    import torch

    if tuple(map(int, torch.__version__.split(".")[:2])) < _OLDEST_TORCH:
        oldest = ".".join(map(str, _OLDEST_TORCH))
        raise Error(
            f"from_torch needs PyTorch {oldest} or later, not {torch.__version__}; {_REMEDY}"
        )


def _is_batch_norm(module: Any) -> bool:
    import torch

    return isinstance(module, torch.nn.modules.batchnorm._BatchNorm)


def _member(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _examples(inputs: Any) -> tuple[Any, ...] | dict[str, Any]:
    import torch

    def batched(value: Any) -> Any:
        try:
            tensor = torch.as_tensor(value).detach()
        except (RuntimeError, TypeError, ValueError) as error:
            raise Error(f"an example input is not a tensor: {error}") from error
        # The exporter takes a batch of one for a constant.
        return torch.cat([tensor, tensor]) if tensor.shape[:1] == (1,) else tensor

    if isinstance(inputs, dict):
        return {name: batched(value) for name, value in inputs.items()}
    return tuple(map(batched, inputs if isinstance(inputs, tuple | list) else [inputs]))


def _by_key(inputs: Any) -> dict[int | str, Any]:
    return dict(inputs.items() if isinstance(inputs, dict) else enumerate(inputs))


def _axis_names(given: Any, examples: Any, dynamic_axes: Any) -> AxisNames:
    if not isinstance(given, dict | tuple | list):
        dynamic_axes = [dynamic_axes]
    if not isinstance(dynamic_axes, dict | tuple | list | None):
        raise Error(f"dynamic_axes is {dynamic_axes!r}, but must have the form of example_inputs")
    tensors = _by_key(examples)
    names: AxisNames = {key: {0: "batch"} if x.ndim else {} for key, x in tensors.items()}
    for key, further in _by_key(dynamic_axes or ()).items():
        if key not in tensors or not isinstance(further, dict | None):
            raise Error(f"dynamic_axes has {further!r} for {key!r}, but needs a dict for an input")
        for axis, name in (further or {}).items():
            if axis not in range(tensors[key].ndim) or not isinstance(name, str) or not name:
                raise Error(f"dynamic_axes cannot name axis {axis!r} of input {key!r} {name!r}")
            if axis == 0 and name != "batch":
                raise Error(f"axis 0 of input {key!r} is named 'batch', not {name!r}")
            names[key][axis] = name
    return names


def _stand_in(module: Any) -> Any:
    """A copy whose modes may change. It shares the parameters, which exporting only reads."""
    return copy.deepcopy(module, {id(each): each for each in module.parameters()})


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns of training mode and of its own internals."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(before)


def _export(
    module: Any, examples: tuple[Any, ...] | dict[str, Any], axes: AxisNames
) -> onnx.ModelProto:
    import torch

    positional, named = ((), examples) if isinstance(examples, dict) else (examples, {})
    shapes = torch.export.ShapesCollection()
    for key, tensor in _by_key(examples).items():
        if axes[key]:
            shapes[tensor] = dict.fromkeys(axes[key], torch.export.Dim.DYNAMIC)
    try:
        with _quietly():
            # The optimizer would fold batch-norm and merge equal parameters.
            program = torch.onnx.export(
                module,
                positional,
                kwargs=named,
                dynamic_shapes=shapes.dynamic_shapes(module, positional, named),
                dynamo=True,
                optimize=False,
                verbose=False,
            )
    except ImportError as error:
        # Each PyTorch imports a module of its own from onnxscript, which an older one lacks.
        raise Error(f"PyTorch's exporter lacks a module ({error}); {_REMEDY}") from error
    except Exception as error:
        cause = str(error.__cause__ or error).strip()
        raise Error(f"PyTorch cannot export the module with symbolic axes: {cause}") from error
    model: onnx.ModelProto = program.model_proto
    # Stack traces and the exporter's own symbols would make equal modules give unequal files.
    graph = model.graph
    for each in itertools.chain([graph], graph.node, graph.input, graph.output, graph.initializer):
        each.ClearField("metadata_props")
    graph.ClearField("value_info")
    _name_symbols(graph, axes)
    return model


def _name_symbols(graph: onnx.GraphProto, axes: AxisNames) -> None:
    names = {
        value.type.tensor_type.shape.dim[axis].dim_param: name
        for position, value in enumerate(graph.input)
        for axis, name in axes.get(value.name, axes.get(position, {})).items()
    }
    for value in (*graph.input, *graph.output):
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param and dim.dim_param in names:
                dim.dim_param = names[dim.dim_param]


def _own_tensors(module: Any) -> dict[str, Any]:
    """The parameters and running statistics, each under its first name."""
    statistics = {
        _member(prefix, name): tensor
        for prefix, norm in module.named_modules()
        if _is_batch_norm(norm)
        for name, tensor in norm.named_buffers(recurse=False)
        if name in ("running_mean", "running_var")
    }
    return dict(module.named_parameters()) | statistics


def _initializer(name: str, tensor: Any) -> onnx.TensorProto:
    import onnx
    import torch

    tensor = tensor.detach().cpu().contiguous()
    if tensor.dtype != torch.bfloat16:
        return onnx.numpy_helper.from_array(tensor.numpy(), name)
    data = tensor.view(torch.int16).numpy().tobytes()
    return onnx.helper.make_tensor(name, onnx.TensorProto.BFLOAT16, tensor.shape, data, raw=True)


def _take_own_tensors(graph: onnx.GraphProto, module: Any) -> None:
    """Drops the graph's copies of the module's tensors; a tied one goes by its first name."""
    first_names = {id(tensor): name for name, tensor in _own_tensors(module).items()}
    aliases = itertools.chain(
        module.named_parameters(remove_duplicate=False),
        module.named_buffers(remove_duplicate=False),
    )
    names = {alias: first_names[id(each)] for alias, each in aliases if id(each) in first_names}
    for node in graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name in names:
            del graph.initializer[index]


def _add_training_graph(
    model: onnx.ModelProto,
    module: Any,
    norms: dict[str, Any],
    examples: tuple[Any, ...] | dict[str, Any],
    axes: AxisNames,
) -> None:
    """Batch-norms are exported in evaluation mode: that keeps each a single node."""
    import onnx
    import torch

    trained = _stand_in(module)
    if not module.training:
        trained.train()
    momenta = {}
    for prefix, norm in norms.items():
        copied = trained.get_submodule(prefix).eval()
        if norm.running_mean is None:
            dtype = next(module.parameters(), torch.empty(0)).dtype
            copied.running_mean = torch.zeros(norm.num_features, dtype=dtype)
            copied.running_var = torch.ones(norm.num_features, dtype=dtype)
        elif norm.momentum is None:
            raise Error(f"batch-norm '{prefix}' has momentum=None; give it a number")
        else:
            momenta[_member(prefix, "running_mean")] = 1 - norm.momentum

    graph = _export(trained, examples, axes).graph
    _take_own_tensors(graph, module)
    for node in graph.node:
        if node.op_type == "BatchNormalization" and node.input[3] in momenta:
            others = [each for each in node.attribute if each.name != "momentum"]
            node.ClearField("attribute")
            momentum = onnx.helper.make_attribute("momentum", float(momenta[node.input[3]]))
            node.attribute.extend([*others, momentum])
    model.training_info.add().algorithm.CopyFrom(graph)
