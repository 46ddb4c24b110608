"""Elementwise and data-movement ops, over random shapes and types."""

import numpy as np
import oracle
import pytest
from cases import (
    WIDE,
    Case,
    broadcasting_to,
    constant_inputs,
    efforts,
    float_types,
    for_random_graphs,
    normal,
    shapes,
)
from hypothesis import strategies as st

integer_types = st.sampled_from([np.dtype(kind + size) for size in "4812" for kind in "iu"])
any_types = float_types | integer_types | st.just(bool)


def values(shape, dtype, seed=0):
    """Ordinary numbers, and among them the type's corner cases."""
    dtype, random = np.dtype(dtype), np.random.default_rng([seed, *shape])
    if dtype.kind == "b":
        return np.asarray(random.random(shape) < 0.5)
    if dtype.kind == "f":
        info = np.finfo(dtype)
        corners = [0, 0.5, 1, 2.5, 3e9, 2**31, 2**63, info.max, info.tiny / 4, np.inf, np.nan]
        corners = np.array(
            [sign * corner for corner in map(float, corners) for sign in (1, -1)], dtype
        )
        plain = (random.standard_normal(shape) * 10).astype(dtype)
    else:
        info = np.iinfo(dtype)
        corners = np.array([0, 1, info.min, info.max, -1 if info.min else 2, info.bits], dtype)
        plain = random.integers(-70, 70, shape).astype(dtype)
    return np.where(random.random(shape) < 0.3, random.choice(corners, shape), plain)


def exactly(function):
    """`function` on Python's unbounded integers, wrapped around to the operands' type."""

    def wrapped(a, b):
        width = 8 * a.dtype.itemsize
        each = np.vectorize(lambda x, y: function(int(x), int(y), width) % 2**width, [np.uint64])
        return each(a, b).astype(a.dtype)

    return wrapped


def quotient(a, b, _width):
    return 0 if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


ARITHMETIC = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "max": np.maximum}
FLOAT_BINARY = {**ARITHMETIC, "min": np.minimum, "div": np.divide}
INTEGER_BINARY = {
    **FLOAT_BINARY,
    "div": exactly(quotient),
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "shift_left": exactly(lambda a, b, width: a << b if 0 <= b < width else 0),
    "shift_right": exactly(lambda a, b, width: a % 2**width >> b if 0 <= b < width else 0),
}
COMPARISONS = {"eq": "equal", "ne": "not_equal", "lt": "less", "le": "less_equal"}
COMPARISONS |= {"gt": "greater", "ge": "greater_equal"}
SIGNS = {"neg": np.negative, "abs": np.abs, "relu": lambda x: np.maximum(x, 0)}
FLOAT_UNARY = {**SIGNS, "floor": np.floor, "ceil": np.ceil, "round": np.rint, "sqrt": np.sqrt}
INTEGER_UNARY = {**SIGNS, "not": np.invert}


def cast(x, dtype):
    if x.dtype.kind != "f" or np.dtype(dtype).kind not in "iu":
        return x.astype(dtype)
    info = np.iinfo(dtype)
    return np.clip(np.nan_to_num(x.astype(WIDE)), WIDE(info.min), WIDE(info.max)).astype(dtype)


@st.composite
def operands(draw, *dtypes):
    shape = draw(shapes())
    own = [shape] + [draw(broadcasting_to(shape)) for _ in dtypes[1:]]
    return [values(*pair, seed) for seed, pair in enumerate(zip(own, dtypes, strict=True))]


@st.composite
def arithmetic(draw):
    dtype = np.dtype(draw(float_types | integer_types))
    is_float = dtype.kind == "f"
    a, b = draw(operands(dtype, dtype))
    kind = draw(st.sampled_from(["binary", "binary", "unary", "compare"]))
    constants = draw(constant_inputs(2))
    if kind == "unary":
        name, function = draw(
            st.sampled_from([*(FLOAT_UNARY if is_float else INTEGER_UNARY).items()])
        )
        return Case(f"%y = dlc.{name} $a : $A", [a], function(a))
    if kind == "compare":
        name, function = draw(st.sampled_from([*COMPARISONS.items()]))
        expected = getattr(np, function)(a, b)
        return Case(f"%y = dlc.compare {name} $a, $b : $sig", [a, b], expected, dtype=bool)
    name, function = draw(
        st.sampled_from([*(FLOAT_BINARY if is_float else INTEGER_BINARY).items()])
    )
    return Case(f"%y = dlc.{name} $a, $b : $sig", [a, b], function(a, b), constants=constants)


@st.composite
def conversions(draw):
    source, target = draw(any_types), draw(any_types)
    if draw(st.integers(0, 3)) == 3:
        inputs = draw(operands(bool, source, source))
        return Case("%y = dlc.select $a, $b, $c : $sig", inputs, np.where(*inputs), dtype=source)
    (x,) = draw(operands(source))
    return Case("%y = dlc.cast $a : $A -> $Y", [x], cast(x, target), dtype=target)


@st.composite
def movements(draw):
    x = values(draw(shapes(min_rank=1)), draw(any_types))
    axis = draw(st.integers(0, x.ndim - 1))
    kind = draw(st.sampled_from(["transpose", "broadcast", "slice", "pad", "gather", "concat"]))
    if kind == "transpose":
        order = draw(st.permutations(range(x.ndim)))
        return Case(f"%y = dlc.transpose $a {list(order)} : $A -> $Y", [x], x.transpose(order))
    if kind == "broadcast":
        small = values(draw(broadcasting_to(x.shape)), x.dtype)
        return Case("%y = dlc.broadcast $a : $A -> $Y", [small], np.broadcast_to(small, x.shape))
    if kind == "slice":
        starts = [draw(st.integers(0, extent - 1)) for extent in x.shape]
        steps = [draw(st.sampled_from([1, 2, -1, -3])) for _ in x.shape]
        y = x[tuple(map(slice, starts, [None] * x.ndim, steps))]
        text = f"%y = dlc.slice $a starts {starts} sizes {list(y.shape)} steps {steps} : $A -> $Y"
        return Case(text, [x], y)
    if kind == "pad":
        before, after = ([draw(st.integers(-(n // 3), 3)) for n in x.shape] for _ in range(2))
        value = np.array(draw(st.sampled_from([7, 0])), x.dtype)
        text = f"%y = dlc.pad $a, $b before {before} after {after} : $sig"
        expected = oracle.pad(x, before, after, value)
        return Case(text, [x, value], expected, constants=draw(constant_inputs(2)))
    other = [*x.shape[:axis], draw(st.integers(1, 9)), *x.shape[axis + 1 :]]
    if kind == "concat":
        more = values(other, x.dtype, 1)
        expected = np.concatenate([x, more], axis)
        return Case(f"%y = dlc.concat $a, $b axis {axis} : $sig", [x, more], expected)
    other = [n if i == axis or draw(st.booleans()) else 1 for i, n in enumerate(other)]
    indices = np.random.default_rng(other).integers(-1, x.shape[axis] + 1, other)
    picked = np.take_along_axis(x, indices.clip(0, x.shape[axis] - 1), axis)
    expected = np.where((indices >= 0) & (indices < x.shape[axis]), picked, x.dtype.type(0))
    return Case(f"%y = dlc.gather $a[$b] axis {axis} : $sig", [x, indices], expected)


@efforts
@pytest.mark.parametrize("family", [arithmetic, conversions, movements])
def test_family(check, family, graphs):
    with np.errstate(all="ignore"):
        for_random_graphs(family(), check, graphs, cases_each=20)


def test_rows_that_an_index_picks(check):
    """With a tail, longer than a kernel's buffer of zeros, and of narrow elements."""
    rows = np.int64([2, -1, 0, 3, 2**61, 1])
    cases = []
    for width, dtype in [(37, np.float32), (5003, np.float64), (70, np.bool_)]:
        x = values([3, width], dtype)
        expected = np.concatenate([x, np.zeros_like(x[:1])])[[2, 3, 0, 3, 3, 1]]
        cases.append(Case("%y = dlc.gather $a[$b] axis 0 : $sig", [x, rows[:, None]], expected))
    check(cases)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fma_rounds_once(check, dtype):
    a = 1 + np.finfo(dtype).eps * np.arange(1, 20, dtype=dtype)
    # The product is 1 + 2d + d^2, and its last term is lost to a separate rounding.
    check([Case("%y = dlc.fma $a, $b, $c : $sig", [a, a, 1 - 2 * a], (a - 1) ** 2)])


def test_integer_corner_cases(check):
    corners = np.array([0, 1, -1, 7, -7, 31, 32, -(2**31), 2**31 - 1], np.int32)
    a, b = corners[:, None], corners
    check(
        [
            Case(f"%y = dlc.{name} $a, $b : $sig", [a, b], INTEGER_BINARY[name](a, b))
            for name in ("div", "shift_left", "shift_right")
        ]
    )


def test_max_and_min_order_the_zeros(check):
    zeros = np.array([0.0, -0.0], np.float32)
    tail = "\n%y = dlc.bitcast %z : tensor<2x2xf32> -> $Y"
    check(
        [
            Case(
                f"%z = dlc.{name} $a, $b : ($A, $B) -> tensor<2x2xf32>{tail}",
                [zeros[:, None], zeros],
                np.array(signs) * 2**31,
                dtype=np.uint32,
            )
            for name, signs in [("max", [[0, 0], [0, 1]]), ("min", [[0, 1], [1, 1]])]
        ]
    )


def test_iota(check):
    expected = np.broadcast_to(np.arange(19)[:, None], (2, 19, 3))
    text = "%i = dlc.iota axis 1 : $Y\n%y = dlc.add %i, $a : ($Y, $A) -> $Y"
    check([Case(text, [np.int64(5)], expected + 5)])


def test_chain_of_maps(check):
    x, bias = normal([3, 17, 5], np.float32), normal([17], np.float32, 1)
    text = """%t = dlc.transpose $a [0, 2, 1] : $A -> $Y
              %s = dlc.add %t, $b : ($Y, $B) -> $Y
              %r = dlc.relu %s : $Y
              %y = dlc.mul %r, %s : ($Y, $Y) -> $Y"""
    total = x.transpose(0, 2, 1) + bias
    check([Case(text, [x, bias], np.maximum(total, 0) * total)])
