"""Reads an ONNX model with its external data, by the rules of the compiler's importer.

`onnx.load` has other rules: it guesses a text format from the file's name, and refuses links.
"""

import math
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from ._arrays import Array
from ._compiler import InMemory, Source, hold
from ._errors import Error
from ._files import read_part

_MOST_INLINE_ELEMENTS = 4096


def _tensors_in_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.TensorProto]:
    for node in nodes:
        for attribute in node.attribute:
            yield attribute.t
            yield from _tensors_in_graph(attribute.g)


def _tensors_in_graph(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    yield from _tensors_in_nodes(graph.node)


def _tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    yield from _tensors_in_graph(model.graph)
    for training in model.training_info:
        yield from _tensors_in_graph(training.algorithm)
    for function in model.functions:
        yield from _tensors_in_nodes(function.node)


def _load_external_data(tensor: onnx.TensorProto, folder: Path | None) -> Path:
    """Returns the file that held the data."""
    entries = {entry.key: entry.value for entry in reversed(tensor.external_data)}

    def number(key: str, default: int) -> int:
        if (text := entries.get(key, "")) and not (text.isascii() and text.isdigit()):
            raise Error(f"its external data has the {key} '{text}'")
        return int(text or default)

    # The location is checked as written, and links are followed: model caches keep both files
    # as links into another folder.
    location: str = entries.get("location", "")
    if not location or "\0" in location or location[0] == "/" or ".." in location.split("/"):
        raise Error(
            f"the external data location '{location}' is not a path inside the model's folder"
        )
    if folder is None:
        raise Error(
            f"its external data is in {location}; load that first, or pass the model's path"
        )
    path = folder / location
    if not os.path.isfile(path):
        raise Error(f"its external data is in {path}, which is missing or not a file")
    if tensor.data_type not in onnx.helper.get_all_tensor_dtypes() or min([0, *tensor.dims]) < 0:
        raise Error("its element type or its shape is not valid")

    element = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)
    offset = number("offset", 0)
    length = number("length", math.prod(tensor.dims) * element.itemsize)
    size = path.stat().st_size
    data = read_part(path, min(offset, size), min(length, size))
    if len(data) != length:
        raise Error(
            f"it takes {length} bytes from offset {offset} of {path}, which has only {size}"
        )
    tensor.raw_data = data
    tensor.ClearField("data_location")
    tensor.ClearField("external_data")
    return path


def with_weights(model: onnx.ModelProto, weights: Mapping[str, Array]) -> InMemory:
    """`model`, in which the inputs that `weights` names have become constants.

    The arrays are not copied, and must stay as they are while the result is in use.
    """
    bound = onnx.ModelProto()
    bound.CopyFrom(model)
    graph, files = bound.graph, {}
    graph.ClearField("input")
    graph.input.extend(each for each in model.graph.input if each.name not in weights)
    for number, (name, array) in enumerate(weights.items()):
        tensor = graph.initializer.add(name=name, dims=array.shape)
        tensor.data_type = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        if array.size <= _MOST_INLINE_ELEMENTS:
            tensor.raw_data = array.tobytes()
            continue
        files[location := f"{number}.data"] = array
        tensor.data_location = tensor.EXTERNAL
        tensor.external_data.add(key="location", value=location)
    return InMemory(bound.SerializeToString(), "model.onnx", files)


def read_model(source: Source) -> tuple[onnx.ModelProto, Path | None, set[Path]]:
    """The model with all its data inside, its file if it has one, and the files of its data."""
    if hasattr(source, "graph_signature"):
        raise Error("an ExportedProgram has lost what autograd knows; train from dlc.from_torch")
    held = hold(source)
    name, file = (held.file_name, None) if isinstance(held, InMemory) else (held, held)
    if Path(name).suffix.lower() in (".mlir", ".mlirbc"):
        raise Error(f"{name} is an MLIR graph, but a trainer takes an ONNX model")
    try:
        model = onnx.load_from_string(held.data if isinstance(held, InMemory) else read_part(held))
    except DecodeError as error:
        raise Error(f"{name} cannot be read as an ONNX model: {error}") from error
    if not model.graph.output:
        raise Error(f"{name} has no output to train")
    data_files = set()
    for tensor in _tensors(model):
        if tensor.data_location == tensor.EXTERNAL:
            try:
                data_files.add(_load_external_data(tensor, file.parent if file else None))
            except Error as error:
                raise Error(f"{name}: tensor '{tensor.name}': {error}") from None
    return model, file, data_files
