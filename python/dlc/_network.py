"""An ONNX model taken apart into its weights and the graphs that training needs."""

import fnmatch
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper, inliner, numpy_helper

from ._arrays import Array, aligned_copy
from ._compiler import Source
from ._errors import Error
from ._onnx_file import read_model
from ._opsets import upgraded
from ._step import BATCH
from ._torch import DOMAIN, NOTES_KEY, NOTES_VERSION, updated_name

#: The first opset in which batch-norm and dropout both have a switch for training.
_TRAINING_OPSET = 14
#: For each op, the first of its inputs that are settings rather than weights.
_FIRST_SETTING = {"Clip": 1, "Dropout": 1, "OneHot": 1, "Pad": 1, "Pow": 1, "Range": 0}
_FIRST_SETTING |= {"Resize": 1, "Upsample": 1}


def _nodes(graph: onnx.GraphProto, op: str) -> Iterator[onnx.NodeProto]:
    return (node for node in graph.node if node.op_type == op)


def _keep(entries: Any, wanted: Iterable[bool]) -> None:
    for index, kept in reversed(list(enumerate(wanted))):
        if not kept:
            del entries[index]


def _unmerge(graph: onnx.GraphProto) -> None:
    """PyTorch's older exporter stores equal parameters once, and the others as its Identity."""
    stored = {tensor.name: tensor for tensor in graph.initializer}
    copies = [node.op_type == "Identity" and node.input[0] in stored for node in graph.node]
    for node, is_copy in zip(graph.node, copies, strict=True):
        if is_copy:
            graph.initializer.append(stored[node.input[0]])
            graph.initializer[-1].name = node.output[0]
    _keep(graph.node, [not is_copy for is_copy in copies])


def _set_batch_norm_mode(node: onnx.NodeProto, new_statistics: list[str]) -> None:
    _keep(node.attribute, [each.name != "training_mode" for each in node.attribute])
    node.output[1:] = new_statistics
    if new_statistics:
        node.attribute.append(helper.make_attribute("training_mode", 1))


def _set_dropout_mode(graph: onnx.GraphProto, training: bool) -> None:
    dropouts = list(_nodes(graph, "Dropout"))
    for node in dropouts:
        data, ratio = [*node.input, ""][:2]
        node.input[:] = [data, ratio, "dlc.training"] if training else node.input[:2]
    if training and dropouts:
        graph.initializer.append(numpy_helper.from_array(np.array(True), "dlc.training"))


def _values(tensor: onnx.TensorProto) -> Array:
    try:
        return aligned_copy(numpy_helper.to_array(tensor))
    except ValueError as error:
        raise Error(f"tensor '{tensor.name}' is damaged: {error}") from error


def _weights_of(graph: onnx.GraphProto) -> list[str]:
    settings = {
        name
        for node in graph.node
        for name in node.input[_FIRST_SETTING.get(node.op_type, len(node.input)) :]
    }
    return [
        tensor.name
        for tensor in graph.initializer
        if tensor.data_type in (tensor.FLOAT, tensor.DOUBLE)
        and tensor.dims
        and tensor.name not in settings
    ]


def _lift_constants(graph: onnx.GraphProto) -> None:
    """Some exporters, such as Paddle's, write every weight as a Constant node."""
    lifted = [
        node.op_type == "Constant" and [each.name for each in node.attribute] == ["value"]
        for node in graph.node
    ]
    for node, is_lifted in zip(graph.node, lifted, strict=True):
        if is_lifted:
            graph.initializer.append(node.attribute[0].t)
            graph.initializer[-1].name = node.output[0]
    _keep(graph.node, [not is_lifted for is_lifted in lifted])


def with_ranks(model: bytes, ranks: Mapping[str, int]) -> onnx.ModelProto:
    """The model, in which each of these inputs that had no rank has one, and a batch."""
    parsed = onnx.load_from_string(model)
    for each in parsed.graph.input:
        if each.name in ranks and not each.type.tensor_type.HasField("shape"):
            axes = [BATCH, *[None] * (ranks[each.name] - 1)]
            each.type.CopyFrom(helper.make_tensor_type_proto(each.type.tensor_type.elem_type, axes))
    return parsed


class Network:
    """`initial` holds the parameters and the buffers that a step updates; the graphs hold none."""

    def __init__(self, source: Source) -> None:
        model, self.file, self.data_files = read_model(source)
        metadata = {entry.key: entry.value for entry in model.metadata_props}
        notes: dict[str, Any] = json.loads(metadata.get(NOTES_KEY, "{}"))
        if notes.get("version", NOTES_VERSION) not in range(1, NOTES_VERSION + 1):
            raise Error("the model comes from a later dlc.from_torch; export it again")
        if "untrainable" in notes:
            raise Error(f"the module cannot be trained: {notes['untrainable']}")
        self.is_from_torch = bool(notes)
        self._model = model if notes else self._standardize(model)
        graph = self._model.graph
        stored = {tensor.name: tensor for tensor in graph.initializer}
        norms = list(_nodes(self._training, "BatchNormalization"))
        statistics = [name for node in norms for name in node.input[3:] if name in stored]
        self._buffers: list[str] = notes.get("buffers", [])
        self.parameters: list[str] = (
            notes["parameters"] if notes else [n for n in _weights_of(graph) if n not in statistics]
        )
        self.frozen = set(notes.get("frozen", ()))
        self._fixed_norms = set(notes.get("fixed_norms", ()))
        self.initial: dict[str, Array] = {
            name: _values(stored[name]) for name in (*self.parameters, *statistics, *self._buffers)
        }
        self._types = {
            name: helper.make_tensor_type_proto(stored[name].data_type, stored[name].dims)
            for name in self.initial
        }
        _keep(graph.input, [each.name not in stored for each in graph.input])
        _keep(graph.initializer, [each.name not in self.initial for each in graph.initializer])
        #: The element type of each input that is fed.
        self.inputs = {
            each.name: helper.tensor_dtype_to_np_dtype(each.type.tensor_type.elem_type)
            for each in graph.input
        }
        sizes = {dim.dim_value for x in graph.input for dim in x.type.tensor_type.shape.dim[:1]}
        #: The batch size that the file states, or 0.
        self.stated_batch: int = max(sizes, default=0)
        # A message frees what was deleted from it only when it goes as a whole.
        self._model = onnx.load_from_string(self._model.SerializeToString())

    @property
    def _training(self) -> onnx.GraphProto:
        return self._model.training_info[0].algorithm if self.is_from_torch else self._model.graph

    @staticmethod
    def _standardize(model: onnx.ModelProto) -> onnx.ModelProto:
        """The model in inference mode, at an opset that can be switched to training."""
        try:
            if model.functions:
                model = inliner.inline_local_functions(model)
            if not _weights_of(model.graph):
                _lift_constants(model.graph)
            _unmerge(model.graph)
            for node in _nodes(model.graph, "BatchNormalization"):
                _set_batch_norm_mode(node, [])
            ops = {node.op_type for node in model.graph.node}
            if ops & {"BatchNormalization", "Dropout"}:
                model = upgraded(model, _TRAINING_OPSET)
        except Exception as error:
            raise Error(f"the model cannot be prepared for training: {error}") from error
        _set_dropout_mode(model.graph, training=False)
        model.graph.ClearField("value_info")
        return model

    def matching(self, pattern: str, option: str) -> list[str]:
        """The parameters that have this name or prefix, or that fit it."""
        matches = [
            name
            for name in self.parameters
            if name == pattern
            or name.startswith(f"{pattern}.")
            or fnmatch.fnmatchcase(name, str(pattern))
        ]
        if not matches:
            raise Error(f"{option} has {pattern!r}, which names no parameter")
        return matches

    def freeze(self, patterns: str | Iterable[str]) -> None:
        for pattern in [patterns] if isinstance(patterns, str) else patterns:
            self.frozen.update(self.matching(pattern, "frozen"))

    def argument(self, name: str) -> str:
        """The name by which a graph takes a parameter or a running statistic."""
        trained = name in self.parameters and name not in self.frozen
        return f"trained.{name}" if trained else f"fixed.{name}"

    def exported(self, weights: Mapping[str, Array]) -> bytes:
        model = self._copy(self._model.graph)
        _keep(model.metadata_props, [each.key != NOTES_KEY for each in model.metadata_props])
        _keep(model.opset_import, [each.domain != DOMAIN for each in model.opset_import])
        size = model.ByteSize() + sum(array.nbytes for array in weights.values())
        if size > onnx.checker.MAXIMUM_PROTOBUF:
            raise Error(f"the model has {size} bytes, but an ONNX file holds less than 2 GiB")
        model.graph.initializer.extend(numpy_helper.from_array(a, n) for n, a in weights.items())
        data: bytes = model.SerializeToString()
        return data

    def for_inference(self) -> onnx.ModelProto:
        return self._fed(self._copy(self._model.graph))

    def for_training(self, freeze_bn: bool) -> tuple[onnx.ModelProto, bool]:
        """The graph that gives the prediction and new statistics, and whether it has any norm
        that uses the batch's statistics."""
        model = self._copy(self._training)
        graph = model.graph
        del graph.output[1:]
        if not self.is_from_torch:
            _set_dropout_mode(graph, training=True)
        norms = [
            node
            for node in _nodes(graph, "BatchNormalization")
            if not freeze_bn and node.input[3] not in self._fixed_norms
        ]
        # A module that is called twice updates its statistics twice.
        latest: dict[str, str] = {}
        for index, node in enumerate(norms):
            names = list(node.input[3:])
            node.input[3:] = [latest.get(name, name) for name in names]
            _set_batch_norm_mode(node, [f"dlc.mean.{index}", f"dlc.variance.{index}"])
            latest.update(zip(names, node.output[1:], strict=True))
        latest.update({name: updated_name(name) for name in self._buffers})
        for name, value in latest.items():
            if name in self._types:
                graph.node.append(helper.make_node("Identity", [value], [f"new.fixed.{name}"]))
                graph.output.append(helper.make_value_info(f"new.fixed.{name}", self._types[name]))
        return self._fed(model), bool(norms)

    def _copy(self, graph: onnx.GraphProto) -> onnx.ModelProto:
        model = onnx.ModelProto()
        model.CopyFrom(self._model)
        model.ClearField("training_info")
        model.graph.CopyFrom(graph)
        return model

    def _fed(self, model: onnx.ModelProto) -> onnx.ModelProto:
        """Makes the weights inputs and the batch symbolic, under names that cannot clash."""
        graph = model.graph
        arguments = {each.name: f"fed.{each.name}" for each in graph.input}
        for each in graph.input:
            each.name = arguments[each.name]
            for dim in each.type.tensor_type.shape.dim[:1]:
                dim.dim_param = BATCH
        for name, kind in self._types.items():
            arguments[name] = self.argument(name)
            graph.input.append(helper.make_value_info(arguments[name], kind))
        for each in graph.output:
            each.type.tensor_type.ClearField("shape")
        nodes = [helper.make_node("Identity", [new], [old]) for old, new in arguments.items()]
        nodes += graph.node
        graph.ClearField("node")
        graph.node.extend(nodes)
        return model
