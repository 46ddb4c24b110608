"""A notation for writing an ONNX graph."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from .._compiler import InMemory

F16, BF16 = TensorProto.FLOAT16, TensorProto.BFLOAT16
F32, F64 = TensorProto.FLOAT, TensorProto.DOUBLE
U8, I8, I64 = TensorProto.UINT8, TensorProto.INT8, TensorProto.INT64

_OPSETS = {"": 24, "dlc": 1}


class Value:
    """A tensor. A Python number or list beside it takes its element type."""

    def __init__(self, graph: "Graph", name: str, element: int) -> None:
        self.graph, self.name, self.element = graph, name, element

    def op(self, kind: str, *others: Any, **attributes: Any) -> "Value":
        return self.graph.op(kind, [self, *map(self.like, others)], self.element, **attributes)

    def like(self, other: Any) -> "Value":
        return other if isinstance(other, Value) else self.graph.constant(other, self.element)

    def __add__(self, other: Any) -> "Value":
        return self.op("Add", other)

    def __sub__(self, other: Any) -> "Value":
        return self.op("Sub", other)

    def __mul__(self, other: Any) -> "Value":
        return self.op("Mul", other)

    def __truediv__(self, other: Any) -> "Value":
        return self.op("Div", other)

    def __matmul__(self, other: "Value") -> "Value":
        return self.op("MatMul", other)

    def __and__(self, other: Any) -> "Value":
        return self.op("BitwiseAnd", other)

    def __rshift__(self, other: Any) -> "Value":
        return self.op("BitShift", other, direction="RIGHT")

    def __lt__(self, other: Any) -> "Value":
        return self.graph.op("Less", [self, self.like(other)], TensorProto.BOOL)

    def __le__(self, other: Any) -> "Value":
        return self.graph.op("LessOrEqual", [self, self.like(other)], TensorProto.BOOL)

    def where(self, condition: "Value", otherwise: Any) -> "Value":
        return self.graph.op("Where", [condition, self, self.like(otherwise)], self.element)

    def to(self, element: int) -> "Value":
        if element == self.element:
            return self
        return self.graph.op("Cast", [self], element, to=element)

    def size(self, axis: int) -> "Value":
        """An extent, as a list of one."""
        return self.graph.op("Shape", [self], I64, start=axis, end=axis + 1)

    def reshape(self, *extents: "int | Value") -> "Value":
        """An extent of 0 stays as it is."""
        return self.op("Reshape", self.graph.integers(*extents))

    def transpose(self, *order: int) -> "Value":
        return self.op("Transpose", perm=order)

    def unsqueeze(self, *axes: int) -> "Value":
        return self.op("Unsqueeze", self.graph.integers(*axes))

    def slice(self, axis: int, start: int, end: "int | Value") -> "Value":
        return self.op("Slice", *map(self.graph.integers, (start, end, axis)))

    def reduce(self, kind: str, axis: int) -> "Value":
        return self.op(f"Reduce{kind}", self.graph.integers(axis))

    def counted(self) -> "Value":
        """0, 1 and so on, up to this list of one."""
        return self.like(0).op("Range", self.op("Squeeze"), 1)


class Graph:
    def __init__(self) -> None:
        self._model = onnx.ModelProto(
            ir_version=onnx.IR_VERSION,
            opset_import=[helper.make_opsetid(*each) for each in _OPSETS.items()],
        )
        self._graph = self._model.graph
        self._scope = "graph"
        self._constants: dict[tuple[int, tuple[int, ...], bytes], Value] = {}
        self._files: dict[Path, str] = {}
        #: What is asked for twice is made once, so that the compiler sees one weight.
        self._made: dict[tuple[Any, ...], list[Value]] = {}

    @contextlib.contextmanager
    def named(self, scope: str) -> Iterator[None]:
        """Errors and profiles call the nodes so."""
        outer, self._scope = self._scope, scope
        yield
        self._scope = outer

    def input(self, name: str, element: int, shape: Sequence[int | str]) -> Value:
        self._graph.input.append(helper.make_tensor_value_info(name, element, shape))
        return Value(self, name, element)

    def output(self, name: str, value: Value) -> None:
        self._graph.node.add(op_type="Identity", input=[value.name], output=[name], name=name)
        self._graph.output.append(helper.make_tensor_value_info(name, value.element, None))

    def op(self, kind: str, inputs: Sequence[Value], element: int, **attributes: Any) -> Value:
        return self.ops(kind, inputs, [element], **attributes)[0]

    def ops(
        self, kind: str, inputs: Sequence[Value], elements: Sequence[int], **attributes: Any
    ) -> list[Value]:
        key = (kind, *inputs, repr(attributes))
        if key in self._made:
            return self._made[key]
        domain, _, kind = kind.rpartition(".")
        number = len(self._graph.node)
        results = [Value(self, f"v{number}.{i}", each) for i, each in enumerate(elements)]
        self._made[key] = results
        self._graph.node.add(
            op_type=kind,
            domain=domain,
            name=self._scope,
            input=[each.name for each in inputs],
            output=[each.name for each in results],
            attribute=[helper.make_attribute(*each) for each in attributes.items()],
        )
        return results

    def constant(self, values: Any, element: int) -> Value:
        array = np.asarray(values, helper.tensor_dtype_to_np_dtype(element))
        key = (element, array.shape, array.tobytes())
        if key not in self._constants:
            self._constants[key] = value = Value(self, self._next_constant(), element)
            self._graph.initializer.append(numpy_helper.from_array(array, value.name))
        return self._constants[key]

    def integers(self, *items: int | Value) -> Value:
        if not any(isinstance(item, Value) for item in items):
            return self.constant(items, I64)
        parts = [item if isinstance(item, Value) else self.integers(item) for item in items]
        return self.op("Concat", parts, I64, axis=0)

    def external(self, file: Path, offset: int, element: int, shape: Sequence[int]) -> Value:
        """A constant that stays in its file."""
        key = (file, offset, element, *shape)
        if key in self._made:
            return self._made[key][0]
        location = self._files.setdefault(file, f"weights{len(self._files)}")
        tensor = self._graph.initializer.add(
            name=self._next_constant(),
            data_type=element,
            dims=shape,
            data_location=TensorProto.EXTERNAL,
        )
        tensor.external_data.add(key="location", value=location)
        tensor.external_data.add(key="offset", value=str(offset))
        return self._made.setdefault(key, [Value(self, tensor.name, element)])[0]

    def source(self, name: str) -> InMemory:
        beside = {location: file for file, location in self._files.items()}
        return InMemory(self._model.SerializeToString(), f"{name}.onnx", beside)

    def _next_constant(self) -> str:
        return f"c{len(self._graph.initializer)}"
