"""Calls PyTorch's exporters."""

import contextlib
import itertools
import logging
import traceback
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import onnx
import torch
import torch.fx.experimental._config

from ._errors import Error
from ._torch import REMEDY, AxisNames, Examples, by_key
from ._torch_gradients import source_of, with_autograd
from ._torch_layers import OMITTED_INPUT
from ._torch_ops import TRANSLATIONS
from ._torch_trace import watch


def _explain(error: BaseException) -> str:
    """Names the op at which the exporter stopped, if it had got so far."""
    causes = [error]
    while causes[-1].__cause__:
        causes.append(causes[-1].__cause__)
    if own := [cause for cause in causes if isinstance(cause, Error)]:
        return str(own[0])
    calls = [
        value
        for cause in causes
        for frame, _ in traceback.walk_tb(cause.__traceback__)
        if frame.f_code.co_name in ("_translate_fx_graph", "run_node")
        for name, value in frame.f_locals.items()
        if name in ("node", "n") and isinstance(value, torch.fx.Node)
    ]
    if calls and calls[-1].meta.get("stack_trace"):
        reason = str(causes[-1]).strip().partition("\n")[0]
        return (
            f"{source_of(calls[-1])} needs {calls[-1].target}, which cannot be exported: {reason}"
        )
    cause = str(error.__cause__ or error).strip()
    return f"PyTorch cannot export the module with symbolic axes: {cause}"


@contextlib.contextmanager
def _exporting() -> Iterator[None]:
    """The exporter warns of training mode and of its own internals."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        # Otherwise the trace takes each symbolic size for 2 or more.
        oblivious = torch.fx.experimental._config.patch(backed_size_oblivious=True)
        with warnings.catch_warnings(), oblivious:
            warnings.simplefilter("ignore")
            yield
    except Error:
        raise
    except ImportError as error:
        # Each PyTorch imports a module of its own from onnxscript, which an older one lacks.
        raise Error(f"PyTorch's exporter lacks a module ({error}); {REMEDY}") from error
    except Exception as error:
        raise Error(_explain(error)) from error
    finally:
        logging.disable(before)


def _arguments(module: Any, examples: Examples, axes: AxisNames) -> dict[str, Any]:
    positional, named = ((), examples) if isinstance(examples, dict) else (examples, {})
    shapes = torch.export.ShapesCollection()
    for key, tensor in by_key(examples).items():
        if names := axes[key]:
            shapes[tensor] = dict.fromkeys(names, torch.export.Dim.DYNAMIC)
    symbolic = shapes.dynamic_shapes(module, positional, named)
    return {"args": positional, "kwargs": named, "dynamic_shapes": symbolic}


def _translate(source: Any, **arguments: Any) -> onnx.ModelProto:
    # The optimizer would fold batch-norm and merge equal parameters.
    model: onnx.ModelProto = torch.onnx.export(
        source,
        **arguments,
        dynamo=True,
        optimize=False,
        verbose=False,
        custom_translation_table=TRANSLATIONS,
    ).model_proto
    # Stack traces and the exporter's own symbols would make equal modules give unequal files.
    graph = model.graph
    for each in itertools.chain([graph], graph.node, graph.input, graph.output, graph.initializer):
        each.ClearField("metadata_props")
    graph.ClearField("value_info")
    for node in all_nodes(graph):
        for omitted in [each for each in node.attribute if each.name == OMITTED_INPUT]:
            node.input.insert(omitted.i, "")
            node.attribute.remove(omitted)
    return model


def _name_symbols(graph: onnx.GraphProto, axes: AxisNames) -> None:
    by_position = [names for names in axes.values() if names is not None]
    symbols = {
        value.type.tensor_type.shape.dim[axis].dim_param: name
        for value, own in zip(graph.input, by_position, strict=True)
        for axis, name in (axes.get(value.name) or own).items()
    }
    for value in (*graph.input, *graph.output):
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param and dim.dim_param in symbols:
                dim.dim_param = symbols[dim.dim_param]


def all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)


def rename(graph: onnx.GraphProto, names: Mapping[str, str]) -> None:
    for node in all_nodes(graph):
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
    for value in (*graph.input, *graph.output, *graph.initializer):
        value.name = names.get(value.name, value.name)


def name_outputs(graph: onnx.GraphProto, wanted: Sequence[str]) -> None:
    """An output keeps the exporter's name if it has no other, or an input or weight has that."""
    kept = {value.name for value in (*graph.input, *graph.initializer)}
    names = {
        output.name: name
        for output, name in zip(graph.output, wanted, strict=False)
        if name and not kept & {name, output.name}
    }
    rename(graph, {name: f"{name}.inner" for name in names.values()} | names)


def for_inference(
    module: Any, examples: Examples, axes: AxisNames
) -> tuple[onnx.ModelProto, list[str]]:
    """The model of `module`, a copy that this changes, and the names that it gives its outputs."""
    names = watch(module, is_trained=False)
    with _exporting():
        model = _translate(module, **_arguments(module, examples, axes))
    _name_symbols(model.graph, axes)
    return model, names


def for_training(
    module: Any, examples: Examples, axes: AxisNames, frozen: Collection[str]
) -> onnx.ModelProto:
    watch(module, is_trained=True)
    with _exporting(), torch.inference_mode(False), torch.enable_grad():
        program = torch.export.export(module, **_arguments(module, examples, axes), strict=False)
        model = _translate(with_autograd(program, frozen))
    _name_symbols(model.graph, axes)
    return model


def of_program(program: Any) -> onnx.ModelProto:
    with _exporting():
        return _translate(program)
