"""Small graphs in the dlc dialect, checked for their values and for their bits."""

import re
import string
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

# Wider than f64 on both x86 and AArch64, so it can judge f64 results too.
WIDE = np.longdouble

float_types = st.sampled_from([np.float32, np.float64])

# The number of graphs that a property test draws.
efforts = pytest.mark.parametrize(
    "graphs", [pytest.param(2, id="quick"), pytest.param(30, id="long", marks=pytest.mark.slow)]
)


def sve_cpu(length):
    """The environment in which qemu has SVE vectors of `length` bits."""
    return {"QEMU_CPU": f"max,sve-default-vector-length={length // 8}"}


def mlir_type(shape, dtype):
    dtype = np.dtype(dtype)
    prefix = {"f": "f", "i": "i", "u": "ui"}.get(dtype.kind)
    element = f"{prefix}{8 * dtype.itemsize}" if prefix else "i1"
    return "tensor<" + "".join(f"{extent}x" for extent in shape) + element + ">"


@dataclass
class Case:
    """Ops that compute `%y`, and what it should be.

    In `text`, `$a`, `$b`... are the inputs and `$A`, `$B`... their types; `$Y` is the
    result's type and `$sig` the whole signature. An element may be off by `ulps` times the
    type's epsilon times `scale`, which defaults to the element's own size.
    """

    text: str
    inputs: list
    expected: np.ndarray
    ulps: float = 0
    scale: np.ndarray | None = None
    dtype: type | None = None
    # The positions of the inputs that are constants of the graph.
    constants: tuple = ()

    def __post_init__(self):
        self.inputs = [np.asarray(array) for array in self.inputs]
        self.expected = np.asarray(self.expected)
        self.dtype = np.dtype(self.dtype or self.inputs[0].dtype)

    @property
    def type(self):
        return mlir_type(self.expected.shape, self.dtype)

    def lines(self, tag):
        types = [mlir_type(array.shape, array.dtype) for array in self.inputs]
        names = {"Y": self.type, "sig": f"({', '.join(types)}) -> {self.type}"}
        lines = []
        for position, (letter, array) in enumerate(zip("abcdefgh", self.inputs, strict=False)):
            names[letter], names[letter.upper()] = f"%in{position}", types[position]
            if position in self.constants:
                value = array.tolist() if array.dtype == bool else f'"0x{array.tobytes().hex()}"'
                literal = str(value).lower() if array.size else ""
                lines.append(f"%in{position} = dlc.constant dense<{literal}> : {types[position]}")
        lines.append(string.Template(self.text).substitute(names))
        return re.sub(r"%(\w+)", rf"%\1_{tag}", "\n".join(lines))

    def check_values(self, actual):
        assert (actual.shape, actual.dtype) == (self.expected.shape, self.dtype), self.lines("")
        with np.errstate(all="ignore"):
            rounded = self.expected.astype(self.dtype)
            right = (actual == rounded) | ((actual != actual) & (rounded != rounded))
            if self.ulps:
                info = np.finfo(self.dtype)
                scale = np.maximum(
                    abs(self.expected if self.scale is None else self.scale), info.tiny
                )
                error = abs(actual.astype(WIDE) - self.expected)
                right |= np.isfinite(rounded) & (error <= self.ulps * WIDE(info.eps) * scale)
        assert right.all(), f"{self.lines('')}\ngot {actual[~right]}\nnot {self.expected[~right]}"


def graph_of(cases):
    """One graph for all the cases, which saves starting the compiler, and its feeds."""
    feeds = {
        f"in{position}_{tag}": array
        for tag, case in enumerate(cases)
        for position, array in enumerate(case.inputs)
        if position not in case.constants
    }
    arguments = ", ".join(
        f'%{name}: {mlir_type(array.shape, array.dtype)} {{dlc.name = "{name}"}}'
        for name, array in feeds.items()
    )
    results = ", ".join(f'{case.type} {{dlc.name = "y_{tag}"}}' for tag, case in enumerate(cases))
    body = "\n".join(case.lines(tag) for tag, case in enumerate(cases))
    values = ", ".join(f"%y_{tag}" for tag in range(len(cases)))
    types = ", ".join(case.type for case in cases)
    text = (
        f"func.func @main({arguments}) -> ({results}) {{\n{body}\nreturn {values} : {types}\n}}\n"
    )
    return text, feeds


def bits(array):
    """The array's bytes, with all NaNs alike."""
    if array.dtype.kind == "f":
        array = np.where(np.isnan(array), array.dtype.type(np.nan), array)
    return array.shape, array.tobytes()


def for_random_graphs(strategy, check, graphs, cases_each=12):
    @settings(
        max_examples=graphs + 1,  # The first is always the smallest.
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],  # Each failure names its own small case.
        suppress_health_check=list(HealthCheck),
    )
    @given(st.lists(strategy, min_size=cases_each, max_size=cases_each))
    def run(cases):
        check(cases)

    run()


def normal(shape, dtype, seed=0):
    shape = tuple(shape)
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def shapes(min_rank=0, max_rank=4):
    """Mostly small extents, and some that pass a vector or a block."""
    extents = st.integers(1, 5) | st.integers(1, 19) | st.sampled_from([33, 70, 300])
    return st.lists(extents, min_size=min_rank, max_size=max_rank).map(_within_size)


def _within_size(shape):
    while np.prod(shape) > 30_000:
        shape[shape.index(max(shape))] = 2
    return tuple(shape)


@st.composite
def broadcasting_to(draw, shape):
    kept = shape[draw(st.integers(0, len(shape))) :]
    return tuple(1 if draw(st.booleans()) else extent for extent in kept)


def constant_inputs(count):
    """Any inputs but the first may be constants, which code generation treats apart."""
    return st.sets(st.integers(1, max(count - 1, 1))).map(tuple)
