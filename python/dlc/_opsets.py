"""Raises a model's opset. ONNX's converter refuses some files that the compiler takes."""

import graphlib
from collections.abc import Iterator

import onnx
from onnx import version_converter

_DEFAULT_DOMAINS = ("", "ai.onnx")


def _nested(node: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
    yield node
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _nested(inner)


def _sort_nodes(graph: onnx.GraphProto) -> None:
    makers = {name: index for index, node in enumerate(graph.node) for name in node.output if name}
    needs = {
        index: sorted(makers[x] for each in _nested(node) for x in each.input if x in makers)
        for index, node in enumerate(graph.node)
    }
    # An order that is valid stays, because it numbers the random ops.
    if any(earlier and earlier[-1] >= index for index, earlier in needs.items()):
        nodes = [graph.node[index] for index in graphlib.TopologicalSorter(needs).static_order()]
        graph.ClearField("node")
        graph.node.extend(nodes)


def upgraded(model: onnx.ModelProto, opset: int) -> onnx.ModelProto:
    """The model at `opset` or later. It may change `model`."""
    imports = [each for each in model.opset_import if each.domain in _DEFAULT_DOMAINS]
    version = max((each.version for each in imports), default=0)
    if version >= opset:
        return model
    for each in imports:
        model.opset_import.remove(each)
    model.opset_import.add(domain="", version=version)
    for node in model.graph.node:
        for inner in _nested(node):
            if inner.domain in _DEFAULT_DOMAINS:
                inner.ClearField("domain")
    _sort_nodes(model.graph)
    return version_converter.convert_version(model, opset)
