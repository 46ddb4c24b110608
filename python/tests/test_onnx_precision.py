"""Values keep their bits: 16-bit floats between nodes, and integers that meet floats."""

from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from onnx_models import first, network, one_node, parse, run

X = np.float16([-300, 300])


def test_a_layer_norm_written_out_does_not_overflow():
    model = network(
        "(float16[2] x) => (float16[2] y)",
        """mean = ReduceMean(x)  centred = Sub(x, mean)  squares = Pow(centred, two)
           variance = ReduceMean(squares)  deviation = Sqrt(variance)
           y = Div(centred, deviation)""",
        two=np.float16(2),
    )
    np.testing.assert_array_equal(run(model, {"x": X})[0], np.float16([-1, 1]), strict=True)


def root_of_moved_square(nodes):
    """`nodes` turn `a`, which is 90000 and so no f16, into `b`."""
    model = parse(
        f"""g (float16[2] x, int64[2] i) => (float16 y) {{ a = Mul(x, x)  {nodes}  y = Sqrt(b) }}
        <domain: "local"> Pass (p) => (q) {{ q = Identity(p) }}""",
        26,
        zero=[0],
        one=[1],
        pads=[1, 1],
        yes=True,
    )
    (y,) = run(model, {"x": X, "i": np.int64([1, 0])})
    assert y.dtype == np.float16
    return y.max()


@pytest.mark.parametrize(
    "nodes",
    [
        "c = Unsqueeze(a, zero)  d = Transpose(c)  b = Expand(d, one)",
        "c = Abs(x)  b = Concat<axis = 0>(c, a)",
        "b, c = Split<num_outputs = 2>(a)",
        "b = Pad(a, pads)",
        "b = Gather(a, i)",
        "b = ScatterElements(x, i, a)",
        "b = Where(yes, a, x)",
        "b = Dropout(a)",
        "c = SplitToSequence(a)  b = SequenceAt(c, one)",
        "b = local.Pass(a)",
        """b = If(yes) <then_branch = t () => (float16 r) { r = Abs(a) },
                        else_branch = e () => (float16 r) { r = Neg(a) }>""",
        """b = Scan(a) <num_scan_inputs = 1,
                        body = s (float16 p) => (float16 q) { q = Abs(p) }>""",
        "c = RMSNormalization(x, a)  b = Abs(c)",
    ],
)
def test_a_half_stays_unrounded_wherever_it_goes(nodes):
    assert root_of_moved_square(nodes) == 300


@pytest.mark.parametrize(
    "nodes",
    [
        "b = Cast<to = 10>(a)",
        "b = CastLike(a, x)",
        "c = Cast<to = 1>(a)  d = Sqrt(c)  b = Cast<to = 10>(d)",
        "c = Cast<to = 1>(x)  d = Mul(c, c)  e = Cast<to = 10>(d)  b = Tile(e, one)",
        "b = BitCast<to = 10>(a)",
    ],
)
def test_a_cast_rounds(nodes):
    assert root_of_moved_square(nodes) == np.inf


def test_an_output_is_rounded_but_its_readers_see_all_of_it():
    model = network(
        "(bfloat16 x, bfloat16 e) => (bfloat16 sum, bfloat16 back, bool more)",
        "sum = Add(x, e)  back = Sub(sum, x)  more = Greater(sum, x)",
    )
    feeds = {"x": np.array(1, ml_dtypes.bfloat16), "e": np.array(2**-12, ml_dtypes.bfloat16)}
    assert [float(y) for y in run(model, feeds)] == [1, 2**-12, 1]


def test_constant_halves_are_computed_as_fed_ones():
    model = network("() => (float16[2] y)", "a = Mul(x, x)  b = Identity(a)  y = Sqrt(b)", x=X)
    assert run(model, {})[0].tolist() == [300, 300]


@pytest.mark.parametrize("fed", [1, 2])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_an_integer_exponent_keeps_its_parity(dtype, fed):
    exponents = np.int64([2**24 + 1, 2**24, 2**53 + 1, -(2**60) - 1, 2**63 - 1, -(2**63)])
    y = first("Pow", np.array([[-1], [-0.0], [1]], dtype), exponents, fed=fed)
    assert y[0].tolist() == [-1, 1, -1, -1, -1, 1]
    assert np.signbit(y[1]).tolist() == np.signbit(y[0]).tolist()
    assert y[2].tolist() == [1] * 6


@pytest.mark.parametrize("dtype", [np.int32, np.uint64, np.float64])
def test_a_wide_exponent_is_not_rounded(dtype):
    base, exponent = np.float32([-1 - 2**-19]), np.array([2**24 + 1], dtype)
    expected = base.astype(np.float64) ** (2**24 + 1)
    np.testing.assert_array_equal(first("Pow", base, exponent, fed=2), np.float32(expected))


def test_an_integer_to_a_whole_float_is_exact():
    y = first("Pow", np.int64([3, 2**60 + 1, 49, -1, 2]), np.float32([39, 1, 0.5, -3, -1]), fed=2)
    assert y.tolist() == [3**39, 2**60 + 1, 7, -1, 0]


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64, np.uint64])
def test_an_integer_mean_is_exact(dtype):
    info = np.iinfo(dtype)
    x = np.random.default_rng(0).integers(info.min, info.max, (12, 300), dtype)
    x[0], x[1] = info.max, info.min
    expected = [int(Fraction(sum(row), 300)) for row in x.tolist()]
    assert first("ReduceMean", x, [1], keepdims=0).tolist() == expected


@pytest.mark.parametrize(
    "bounds", [(0, 2**60 + 1, 2**60), (2**60 + 1, 2**60 - 4, -2), (-(2**63), 2**63 - 1, 2**62)]
)
def test_an_integer_range_is_exact(bounds):
    assert first("Range", *np.int64(bounds), fed=0).tolist() == list(range(*bounds))


N = 2**60 + 1
BIG = np.int64([N, -N])


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        (one_node("Shrink", BIG, bias=1.5), [N - 2, 2 - N]),
        (one_node("Clip", BIG, 1 - N, N - 2), [N - 2, 1 - N]),
        (one_node("Mod", BIG, [N - 2]), [2, N - 4]),
        (one_node("CumSum", BIG, 0), [N, 0]),
        (one_node("ReduceL1", BIG), [2 * N]),
        (one_node("ArgMax", [N - 1, N]), [1]),
        (one_node("MatMul", BIG, [[3], [1]]), [2 * N]),
        (one_node("OneHot", 1, 2, BIG), [N, -N]),
        (one_node("Resize", BIG, None, None, [4]), [N, N, -N, -N]),
        (one_node("Resize", BIG, None, None, [2], mode="linear"), [N, -N]),
        (one_node("Gemm", *np.uint32([[[2]], [[3]], [[10]]]), alpha=-1.0), [[4]]),
    ],
)
def test_integers_keep_every_bit(case, expected):
    assert run(*case)[0].tolist() == expected


def test_large_seeds_that_differ_draw_differently():
    ones = np.ones(64, np.float32)
    a, b = (first("Dropout", ones, np.float32(0.5), True, seed=seed) for seed in (N, N + 1))
    assert a.tolist() != b.tolist()


@pytest.mark.every_target
@pytest.mark.parametrize(
    ("source", "to"), [("float16", 1), ("float16", 11), ("float", 11), ("double", 1)]
)
def test_a_clamp_keeps_the_sign_of_a_converted_zero(run_onnx, source, to):
    result = "float" if to == 1 else "double"
    model = parse(f"""g ({source}[3] x) => ({result}[3] y, {result}[3] z) {{
      w = Cast<to = {to}>(x)
      zero = Constant<value_float = 0.0>()
      own_zero = CastLike(zero, x)
      wide_zero = CastLike(zero, w)
      above = Greater(w, wide_zero)
      y = Where(above, wide_zero, w)
      was_above = Greater(x, own_zero)
      z = Where(was_above, wide_zero, w)
    }}""")
    x = np.array([-0.0, 1, -2], {"float": "float32"}.get(source, source))
    for got in run_onnx(model, {"x": x}):
        assert np.signbit(got).tolist() == [True, False, True]
