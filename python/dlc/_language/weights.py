"""A file's tensors as parts of a graph."""

from dataclasses import replace

from .._errors import Error
from .architecture import Architecture, Stored
from .blocks import FORMATS, Blocks, Rows, quantized
from .graph import BF16, F16, F32, I64, Graph, Value

_FLOATS = {"F32": F32, "F16": F16, "BF16": BF16}
#: Errors in the embedding and the output layer are not averaged out, so they keep this many bits.
OUTER_BITS = 8


def _all(rows: Value) -> Value:
    return rows


def _unpaired(heads: int, head_size: int) -> Rows:
    def reorder(rows: Value) -> Value:
        halves = rows.reshape(heads, head_size // 2, 2, -1).transpose(0, 2, 1, 3)
        return halves.op("Reshape", rows.graph.op("Shape", [rows], I64))

    return reorder


class Weights:
    """Reads tensors by Hugging Face's names. `bits` is the most that a matrix may keep."""

    def __init__(self, graph: Graph, architecture: Architecture, bits: int | None) -> None:
        self._graph, self._architecture, self._bits = graph, architecture, bits
        self._unused = dict(architecture.tensors)

    def has(self, name: str) -> bool:
        return name in self._architecture.tensors

    def vector(self, name: str, size: int, rows: Rows = _all) -> Value:
        return self._decoded(self._read(self._take(name, size), rows))

    def rows(self, name: str, shape: tuple[int, int], indices: Value, is_tied: bool) -> Value:
        """Only the rows that a run takes are decoded. A tied table has the product's levels."""

        def pick(table: Value) -> Value:
            return table.op("Gather", indices)

        stored = self._take(name, *shape)
        picked, whole = (self._matrix(stored, rows, OUTER_BITS) for rows in (pick, _all))
        if is_tied and isinstance(picked, Blocks) and isinstance(whole, Blocks):
            picked = replace(picked, levels=pick(whole.levels))
        return self._decoded(picked)

    def linear(
        self, x: Value, layer: str, shape: tuple[int, int], heads: int = 0, least_bits: int = 0
    ) -> Value:
        """`heads` counts those that the rotary embedding will turn."""
        is_paired = heads and self._architecture.is_paired
        rows = _unpaired(heads, self._architecture.head_size) if is_paired else _all
        with self._graph.named(layer):
            matrix = self._matrix(self._take(f"{layer}.weight", *shape), rows, least_bits)
            if isinstance(matrix, Blocks):
                parts = [matrix.levels, matrix.scales, *filter(None, [matrix.offsets])]
                y = x.op("dlc.BlockMatMul", *parts, zero_point=matrix.zero)
            else:
                y = x.op("Gemm", matrix, transB=1)
            bias = f"{layer}.bias"
            return y + self.vector(bias, shape[0], rows) if self.has(bias) else y

    def refuse_unused(self) -> None:
        for stored in self._unused.values():
            raise Error(f"the tensor '{stored.name}' is no part of this architecture")

    def _take(self, name: str, *shape: int) -> Stored:
        if (stored := self._architecture.tensors.get(name)) is None:
            raise Error(f"the tensor '{name}' is missing")
        if stored.shape != shape:
            raise Error(
                f"the tensor '{stored.name}' has shape {list(stored.shape)}, "
                f"but the configuration gives {list(shape)}"
            )
        kinds = [*_FLOATS, *FORMATS] if len(shape) == 2 else _FLOATS
        if stored.kind not in kinds:
            raise Error(
                f"the tensor '{stored.name}' has the type {stored.kind}, which is not supported; "
                f"dlc reads {', '.join(kinds)}"
            )
        self._unused.pop(name, None)
        return stored

    def _matrix(self, stored: Stored, rows: Rows, least_bits: int) -> Value | Blocks:
        stored_bits = FORMATS[stored.kind].bits if stored.kind in FORMATS else 16
        # A scale for every one or two weights would save nothing.
        if (
            self._bits
            and stored.shape[1] % 4 == 0
            and (bits := max(self._bits, least_bits)) < stored_bits
        ):
            return quantized(self._decoded(self._read(stored, _all)), stored.shape, bits, rows)
        return self._read(stored, rows)

    def _read(self, stored: Stored, rows: Rows) -> Value | Blocks:
        if element := _FLOATS.get(stored.kind):
            whole = self._graph.external(stored.file, stored.offset, element, stored.shape)
            return rows(whole).to(F32)
        form = FORMATS[stored.kind]

        def field(element: int, start: int, count: int) -> Value:
            width = 2 if element == F16 else 1
            shape = [stored.shape[0], stored.shape[1] // form.weights, form.size // width]
            whole = self._graph.external(stored.file, stored.offset, element, shape)
            return rows(whole.slice(2, start // width, start // width + count))

        return form.read(field)

    @staticmethod
    def _decoded(tensor: Value | Blocks) -> Value:
        return tensor.decoded() if isinstance(tensor, Blocks) else tensor
