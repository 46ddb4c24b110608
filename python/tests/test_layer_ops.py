"""Ops that sum, over random shapes and attributes."""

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

# In units of epsilon times the sum of the terms' magnitudes.
SUM_ULPS = 4


@st.composite
def windows(draw):
    """A window, and spatial extents that hold it."""
    rank = draw(st.sampled_from([2, 1, 2, 3]))

    def each(low, high):
        return draw(st.lists(st.integers(low, high), min_size=rank, max_size=rank))

    window = oracle.Window(each(1, 4), each(1, 3), each(1, 2), each(0, 2), each(0, 2))
    smallest = np.maximum(window.spans - window.before - window.after, 1)
    return window, (smallest + each(0, {1: 40, 2: 12, 3: 3}[rank])).tolist()


@st.composite
def channel_counts(draw):
    """Groups, and the input and output channels of each."""
    few = st.integers(1, 17)
    dense = st.tuples(st.just(1), few | st.sampled_from([32, 70, 270]), few | st.just(40))
    depthwise = st.tuples(st.integers(2, 20), st.just(1), st.integers(1, 2))
    return draw(dense | depthwise | st.tuples(st.integers(2, 3), few, few))


@st.composite
def convs(draw, transposed=False):
    dtype, (window, extents) = draw(float_types), draw(windows())
    groups, channels, filters = draw(channel_counts())
    x = normal([draw(st.integers(1, 3)), groups * channels, *extents], dtype)
    if transposed:
        name, function = "conv_transpose", oracle.conv_transpose
        w = normal([groups * channels, filters, *window.kernel], dtype, 1)
        full = (np.array(extents) - 1) * window.strides + window.spans
        window.before = np.minimum(window.before, (full - 1) // 2).tolist()
        window.after = np.minimum(np.array(window.after) - 1, (full - 1) // 2).tolist()
    else:
        name, function = "conv", oracle.conv
        w = normal([groups * filters, channels, *window.kernel], dtype, 1)
    expected = function(x.astype(WIDE), w.astype(WIDE), window, groups)
    scale = function(abs(x), abs(w), window, groups)
    inputs, operands = [x, w], "$a, $b"
    if draw(st.booleans()):
        bias = normal([groups * filters], dtype, 2)
        spread = bias.reshape(-1, *[1] * len(extents))
        inputs, operands = [x, w, bias], "$a, $b, $c"
        expected, scale = expected + spread, scale + abs(spread)
    text = f"%y = dlc.{name} {operands} {window} groups {groups} : $sig"
    return Case(text, inputs, expected, SUM_ULPS, scale, constants=draw(constant_inputs(3)))


@st.composite
def gemms(draw):
    dtype, batch = draw(float_types), draw(st.lists(st.integers(1, 3), max_size=2))
    m, n = draw(st.integers(1, 20)), draw(st.integers(1, 70))
    k = draw(st.integers(1, 40) | st.sampled_from([256, 257, 600, 8300]))
    if k > 1000:
        m, n, batch = min(m, 3), min(n, 17), []
    a = normal([*draw(broadcasting_to(batch)), m, k], dtype)
    b = normal([*draw(broadcasting_to(batch)), k, n], dtype, 1)
    expected, scale = a.astype(WIDE) @ b.astype(WIDE), abs(a) @ abs(b)
    inputs, flags = [a, b], []
    for position, side in enumerate(["lhs", "rhs"]):
        if draw(st.booleans()):
            inputs[position] = inputs[position].swapaxes(-1, -2)
            flags.append(f"transpose_{side}")
    text = f"%y = dlc.gemm $a, $b {{{', '.join(flags)}}} : $sig"
    return Case(text, inputs, expected, SUM_ULPS, scale, constants=draw(constant_inputs(2)))


@st.composite
def pools(draw):
    dtype, (window, extents) = draw(float_types), draw(windows())
    x = normal([draw(st.integers(1, 2)), draw(st.integers(1, 19)), *extents], dtype)
    # Every window then starts before the input's end.
    window.after = np.minimum(window.after, window.spans - 1).tolist()
    ceil_mode, padding_counts = draw(st.booleans()), draw(st.booleans())
    flags = ["ceil_mode"] * ceil_mode
    if draw(st.booleans()):
        name, expected, ulps, scale = "max", oracle.max_pool(x, window, ceil_mode), 0, None
    else:
        name, ulps = "average", SUM_ULPS
        flags += ["count_include_pad"] * padding_counts
        expected = oracle.average_pool(x.astype(WIDE), window, ceil_mode, padding_counts)
        scale = oracle.average_pool(abs(x), window, ceil_mode, padding_counts)
    text = f"%y = dlc.{name}_pool $a kernel {window.kernel} {window} {{{', '.join(flags)}}}"
    return Case(text + " : $A -> $Y", [x], expected, ulps, scale)


@st.composite
def reductions(draw):
    x = normal(draw(shapes(min_rank=1)), draw(float_types))
    kind = draw(st.sampled_from(["sum", "mean", "max", "min", "prod"]))
    axes = sorted(draw(st.sets(st.integers(0, x.ndim - 1), min_size=1)))
    keep = draw(st.booleans())

    def reduce(array, **more):
        return getattr(np, kind)(array, tuple(axes), keepdims=keep, **more)

    text = f"%y = dlc.reduce {kind} $a {axes} {'{keep_dims}' * keep} : $A -> $Y"
    if kind != "mean" and draw(st.integers(0, 3)) == 3:
        x = (x * 40).astype(np.int64).astype(draw(st.sampled_from(["i1", "u2", "i4", "i8"])))
        return Case(text, [x], reduce(x).astype(x.dtype))
    if kind == "prod":
        x = 1 + x / 64
        return Case(text, [x], reduce(x.astype(WIDE)), np.prod(np.take(x.shape, axes)))
    ulps = SUM_ULPS if kind in ("sum", "mean") else 0
    return Case(text, [x], reduce(x.astype(WIDE)), ulps, reduce(abs(x)))


@st.composite
def softmaxes(draw):
    x = normal(draw(shapes(min_rank=1)), draw(float_types)) * 3
    axis = draw(st.integers(0, x.ndim - 1))
    shifted = x.astype(WIDE) - x.max(axis, keepdims=True)
    logs = shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))
    # Rounding the shifted input moves its exponential in proportion to the shift.
    growth = 1 - logs
    if draw(st.booleans()):
        return Case(f"%y = dlc.log_softmax $a axis {axis} : $A", [x], logs, SUM_ULPS, growth)
    text = f"%y = dlc.softmax $a axis {axis} : $A"
    return Case(text, [x], np.exp(logs), SUM_ULPS, np.exp(logs) * growth)


def batch_norm(x, scale, shift, mean, variance):
    """The result, and the size of its terms."""
    scale, shift, mean, variance = (
        v.astype(WIDE).reshape(-1, *[1] * (x.ndim - 2)) for v in (scale, shift, mean, variance)
    )
    factor = scale / np.sqrt(variance + WIDE(1e-5))
    return (x - mean) * factor + shift, (abs(x) + abs(mean)) * abs(factor) + abs(shift)


def statistics(channels, dtype):
    return [normal([channels], dtype, seed) ** power for seed, power in enumerate([1, 1, 1, 2])]


@st.composite
def batch_norms(draw):
    x = normal(draw(shapes(min_rank=2)), draw(float_types), 9)
    fixed = statistics(x.shape[1], x.dtype)
    expected, scale = batch_norm(x, *fixed)
    text = "%y = dlc.batch_norm $a, $b, $c, $d, $e epsilon 1.0e-5 : $sig"
    return Case(text, [x, *fixed], expected, 3, scale, constants=draw(constant_inputs(5)))


@st.composite
def folded_batch_norms(draw):
    conv = draw(convs(transposed=draw(st.booleans())))
    fixed = statistics(conv.expected.shape[1], conv.dtype)
    count = len(conv.inputs)
    types = ", ".join(f"${letter}" for letter in "ABC"[:count])
    names = "cdefg"[count - 2 :][:4]
    text = conv.text.replace("%y", "%c").replace("$sig", f"({types}) -> $Y")
    text += f"\n%y = dlc.batch_norm %c, {', '.join('$' + name for name in names)} epsilon 1.0e-5"
    text += f" : ($Y, {', '.join('$' + name.upper() for name in names)}) -> $Y"
    expected, scale = batch_norm(conv.expected, *fixed)[0], batch_norm(conv.scale, *fixed)[1]
    return Case(text, conv.inputs + fixed, expected, SUM_ULPS + 2, scale, constants=range(1, 7))


FAMILIES = {
    "conv": convs(),
    "conv_transpose": convs(transposed=True),
    "gemm": gemms(),
    "pool": pools(),
    "reduce": reductions(),
    "softmax": softmaxes(),
    "batch_norm": batch_norms(),
    "folded_batch_norm": folded_batch_norms(),
}
# One transposed convolution is a kernel for each phase of its strides.
CASES_EACH = {"conv_transpose": 3, "folded_batch_norm": 2, "softmax": 5, "batch_norm": 5}


@efforts
@pytest.mark.parametrize("family", FAMILIES)
def test_family(check, family, graphs):
    for_random_graphs(FAMILIES[family], check, graphs, CASES_EACH.get(family, 12))


@pytest.mark.parametrize("kind", ["sum", "prod"])
@pytest.mark.parametrize(
    ("shape", "padded", "axes"),
    [
        ([64, 8, 20], [64, 8, 24], [1, 2]),
        ([3, 70, 250], [3, 90, 300], [1, 2]),
        ([2, 5, 7, 1], [2, 5, 9, 70], [2, 3]),
        ([9, 3, 30, 11], [70, 3, 31, 17], [0, 2, 3]),
    ],
)
def test_padding_any_reduced_axis_changes_no_bit(check_bits, kind, shape, padded, axes):
    x = 1 + normal(shape, "f") / 64
    widths = [(0, more - own) for own, more in zip(shape, padded, strict=True)]
    inputs = x, np.pad(x, widths, constant_values=kind == "prod")
    text = f"%y = dlc.reduce {kind} $a {axes} : $A -> $Y"
    plain, with_padding = check_bits([Case(text, [each], x.sum(tuple(axes))) for each in inputs])
    assert plain.tobytes() == with_padding.tobytes()
