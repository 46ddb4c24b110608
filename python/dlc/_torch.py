"""A PyTorch module as an ONNX model that keeps its parameters, its modes and its gradients."""

from __future__ import annotations

import copy
import importlib
import itertools
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ._compiler import InMemory
from ._errors import Error

if TYPE_CHECKING:
    import onnx

#: The metadata entry that tells a trainer what the ONNX graph cannot.
NOTES_KEY = "dlc.torch"
#: Version 2 adds `buffers`, and nodes of `DOMAIN` in the training graph.
NOTES_VERSION = 2
DOMAIN = "dlc"

#: Earlier exporters lack `optimize`, or fail on batch-norm with a current onnxscript.
_OLDEST_TORCH = (2, 7)
REMEDY = "`pip install 'dlc[torch]'` installs what it needs"

Examples = tuple[Any, ...] | dict[str, Any]
#: The names of each input's symbolic axes, by its position or name. None for a constant.
AxisNames = dict[int | str, dict[int, str] | None]


def updated_name(buffer: str) -> str:
    """Of the value that the training graph leaves in a buffer."""
    return f"dlc.updated.{buffer}"


def from_torch(
    module: Any,
    example_inputs: Any,
    *,
    dynamic_axes: Any = None,
    trainable: bool = True,
    check: bool = False,
    named_outputs: bool = False,
) -> onnx.ModelProto:
    """Exports `module` for `dlc.compile` or `dlc.Trainer`, and leaves it untouched.

    `example_inputs` is a tensor, a tuple of them, or a dict by argument name. Axis 0 of each is
    the batch, which stays symbolic. The model computes what the module does in evaluation mode.
    If `trainable`, it also carries what the module does in training mode, for `dlc.Trainer`.

    `dynamic_axes` names further symbolic axes. It has the form of `example_inputs`, with a dict
    such as `{1: "sequence"}` in the place of each tensor.

    `check` compares outputs and gradients with the module's own on the example, with randomness
    off, and raises at the first that differs. With `named_outputs`, outputs that the module
    returns in a dict or a named tuple keep those names.
    """
    check_installation()
    import torch

    from . import _torch_export

    if not isinstance(module, torch.nn.Module):
        raise Error(f"from_torch takes a torch.nn.Module, not {type(module).__name__}")
    examples = _examples(example_inputs)
    axes = _axis_names(example_inputs, examples, dynamic_axes)
    model, names = _torch_export.for_inference(stand_in(module).eval(), examples, axes)

    norms = {prefix: norm for prefix, norm in module.named_modules() if _is_batch_norm(norm)}
    notes: dict[str, Any] = {
        "version": NOTES_VERSION,
        "parameters": [name for name, _ in module.named_parameters()],
        "frozen": [name for name, each in module.named_parameters() if not each.requires_grad],
        "buffers": [],
    }
    try:
        if not trainable:
            raise Error("it was exported with trainable=False")
        _add_training_graph(model, notes, module, norms, examples, axes)
    except Error as error:
        # The model still compiles; only a trainer raises this.
        notes["untrainable"] = str(error)
    tensors = _own_tensors(module, notes["buffers"])
    _take_own_tensors(model.graph, module, tensors)
    model.graph.initializer.extend(_initializer(name, tensor) for name, tensor in tensors.items())
    if named_outputs:
        _torch_export.name_outputs(model.graph, names)
    model.metadata_props.add(key=NOTES_KEY, value=json.dumps(notes))
    if check:
        from ._torch_check import compare

        compare(model, module, examples, trainable)
    return model


def from_program(program: Any) -> InMemory:
    """A `torch.export.ExportedProgram`, whose named outputs keep their names."""
    check_installation()
    import torch
    from torch.utils import _pytree

    from . import _torch_export, _torch_trace

    model = _torch_export.of_program(program)
    is_tensor = [
        isinstance(spec.arg, torch.export.graph_signature.TensorArgument)
        for spec in program.graph_signature.output_specs
        if spec.kind.name == "USER_OUTPUT"
    ]
    leaves = [torch.empty(0) if each else None for each in is_tensor]
    outputs = _pytree.tree_unflatten(leaves, program.call_spec.out_spec)
    _torch_export.name_outputs(model.graph, _torch_trace.output_names(outputs))
    return InMemory(model.SerializeToString(), "model.onnx")


def check_installation() -> None:
    for name in ("torch", "onnxscript"):
        try:
            importlib.import_module(name)
        except ImportError as error:
            raise Error(f"from_torch cannot import {name} ({error}); {REMEDY}") from error
    import torch

    if tuple(map(int, torch.__version__.split(".")[:2])) < _OLDEST_TORCH:
        oldest = ".".join(map(str, _OLDEST_TORCH))
        raise Error(
            f"from_torch needs PyTorch {oldest} or later, not {torch.__version__}; {REMEDY}"
        )


def _is_batch_norm(module: Any) -> bool:
    import torch

    return isinstance(module, torch.nn.modules.batchnorm._BatchNorm)


def _member(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _examples(inputs: Any) -> Examples:
    import torch

    def batched(value: Any) -> Any:
        if isinstance(value, bool | str | None):
            return value
        try:
            tensor = torch.as_tensor(value).detach()
        except (RuntimeError, TypeError, ValueError) as error:
            raise Error(f"an example input is not a tensor: {error}") from error
        # The exporter takes a batch of one for a constant, and one tensor for one input.
        return torch.cat([tensor, tensor]) if tensor.shape[:1] == (1,) else tensor.clone()

    if isinstance(inputs, Mapping):
        return {name: batched(value) for name, value in inputs.items()}
    return tuple(map(batched, inputs if isinstance(inputs, tuple | list) else [inputs]))


def by_key(inputs: Any) -> dict[int | str, Any]:
    return dict(inputs.items() if isinstance(inputs, Mapping) else enumerate(inputs))


def _axis_names(given: Any, examples: Examples, dynamic_axes: Any) -> AxisNames:
    if not isinstance(given, Mapping | tuple | list):
        dynamic_axes = [dynamic_axes]
    if not isinstance(dynamic_axes, dict | tuple | list | None):
        raise Error(f"dynamic_axes is {dynamic_axes!r}, but must have the form of example_inputs")
    tensors = {key: x for key, x in by_key(examples).items() if hasattr(x, "ndim")}
    names = {key: {0: "batch"} if x.ndim else {} for key, x in tensors.items()}
    for key, further in by_key(dynamic_axes or ()).items():
        if further is not None and (key not in tensors or not isinstance(further, dict)):
            raise Error(f"dynamic_axes has {further!r} for {key!r}, but needs a dict for an input")
        for axis, name in (further or {}).items():
            if axis not in range(tensors[key].ndim) or not isinstance(name, str) or not name:
                raise Error(f"dynamic_axes cannot name axis {axis!r} of input {key!r} {name!r}")
            if axis == 0 and name != "batch":
                raise Error(f"axis 0 of input {key!r} is named 'batch', not {name!r}")
            names[key][axis] = name
    return {key: names.get(key) for key in by_key(examples)}


def stand_in(module: Any) -> Any:
    """A copy whose modes may change. It shares the parameters, which exporting only reads."""
    shared = {id(each): each for each in module.parameters()}
    # What the older weight_norm keeps cannot be copied, and is computed again in each call.
    for each in module.modules():
        kept = (x for x in vars(each).values() if getattr(x, "grad_fn", None) is not None)
        shared.update({id(x): x.detach() for x in kept})
    return copy.deepcopy(module, shared)


def _own_tensors(module: Any, buffers: list[str]) -> dict[str, Any]:
    """The parameters, the running statistics and `buffers`, each under its first name."""
    statistics = {
        _member(prefix, name): tensor
        for prefix, norm in module.named_modules()
        if _is_batch_norm(norm)
        for name, tensor in norm.named_buffers(recurse=False)
        if name in ("running_mean", "running_var")
    }
    updated = {name: module.get_buffer(name) for name in buffers}
    return dict(module.named_parameters()) | statistics | updated


def _initializer(name: str, tensor: Any) -> onnx.TensorProto:
    import onnx
    import torch

    tensor = tensor.detach().cpu().contiguous()
    if tensor.dtype != torch.bfloat16:
        return onnx.numpy_helper.from_array(tensor.numpy(), name)
    data = tensor.view(torch.int16).numpy().tobytes()
    return onnx.helper.make_tensor(name, onnx.TensorProto.BFLOAT16, tensor.shape, data, raw=True)


def _take_own_tensors(graph: onnx.GraphProto, module: Any, own: Mapping[str, Any]) -> None:
    """Drops the graph's copies of `own`; a tied one goes by its first name."""
    from ._torch_export import rename

    first_names = {id(tensor): name for name, tensor in own.items()}
    aliases = itertools.chain(
        module.named_parameters(remove_duplicate=False),
        module.named_buffers(remove_duplicate=False),
    )
    names = {alias: first_names[id(each)] for alias, each in aliases if id(each) in first_names}
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name in names:
            del graph.initializer[index]
    rename(graph, names)


def _refuse_hooks(module: Any) -> None:
    from ._torch_trace import describe

    for name, each in module.named_modules():
        if each._backward_hooks or each._backward_pre_hooks:
            raise Error(f"{describe(name, type(each).__name__)} has a backward hook")
    for name, each in module.named_parameters():
        if each._backward_hooks or each._post_accumulate_grad_hooks:
            raise Error(f"parameter '{name}' has a hook on its gradient")


def _add_training_graph(
    model: onnx.ModelProto,
    notes: dict[str, Any],
    module: Any,
    norms: dict[str, Any],
    examples: Examples,
    axes: AxisNames,
) -> None:
    """Batch-norms are exported in evaluation mode: that keeps each a single node."""
    import onnx
    import torch

    from ._torch_export import for_training

    _refuse_hooks(module)
    trained = stand_in(module)
    if not module.training:
        trained.train()
    # By the running mean of each batch-norm that takes the batch's statistics.
    momenta = {}
    for prefix, norm in norms.items():
        copied = trained.get_submodule(prefix)
        is_training, copied.training = copied.training, False
        if norm.running_mean is None:
            dtype = next(module.parameters(), torch.empty(0)).dtype
            copied.running_mean = torch.zeros(norm.num_features, dtype=dtype)
            copied.running_var = torch.ones(norm.num_features, dtype=dtype)
        elif not is_training:
            continue
        elif norm.momentum is None:
            raise Error(f"batch-norm '{prefix}' has momentum=None; give it a number")
        momenta[_member(prefix, "running_mean")] = 1 - (norm.momentum or 0)

    graph = for_training(trained, examples, axes, notes["frozen"]).graph
    for node in [each for each in graph.node if each.op_type == "Updates"]:
        notes["buffers"] = [name.decode() for name in node.attribute[0].strings]
        for buffer, value in zip(notes["buffers"], node.input[1:], strict=True):
            graph.node.append(onnx.helper.make_node("Identity", [value], [updated_name(buffer)]))
        node.CopyFrom(onnx.helper.make_node("Identity", node.input[:1], node.output))
    _take_own_tensors(graph, module, _own_tensors(module, notes["buffers"]))
    # The running means of the other batch-norms.
    notes["fixed_norms"] = []
    for node in graph.node:
        if node.op_type == "BatchNormalization" and node.input[3] in momenta:
            others = [each for each in node.attribute if each.name != "momentum"]
            node.ClearField("attribute")
            momentum = onnx.helper.make_attribute("momentum", float(momenta[node.input[3]]))
            node.attribute.extend([*others, momentum])
        elif node.op_type == "BatchNormalization":
            notes["fixed_norms"].append(node.input[3])
    model.training_info.add().algorithm.CopyFrom(graph)
    if any(node.domain == DOMAIN for node in graph.node):
        model.opset_import.add(domain=DOMAIN, version=1)
