"""The accuracy of ONNX's math functions, and the conversions of 16-bit floats."""

import ml_dtypes
import numpy as np
import pytest
import scipy.special
from onnx import helper
from onnx_models import one_node

import dlc

# Each function's oracle, and a bound on its error in ulps. docs/math.md has the measured ones.
FUNCTIONS = {
    "Erf": (lambda x: scipy.special.erf(x.astype(np.float64)), 2),
    "Sin": (np.sin, 1.5),
    "Cos": (np.cos, 1.5),
    "Tan": (np.tan, 3),
    "Asin": (np.arcsin, 4),
    "Acos": (np.arccos, 3),
    "Atan": (np.arctan, 2),
    "Sinh": (np.sinh, 4),
    "Cosh": (np.cosh, 4),
    "Asinh": (np.arcsinh, 3),
    "Acosh": (np.arccosh, 4),
    "Atanh": (np.arctanh, 3),
}
FLOATS = pytest.mark.parametrize("dtype", [np.float32, np.float64])
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def run(op, *inputs, **attributes):
    model, _ = one_node(op, *inputs, fed=len(inputs), **attributes)
    compiled, reference = (dlc.compile(model, each)(*inputs) for each in ("host", "reference"))
    assert_identical(compiled, reference)
    return compiled


def assert_identical(got, expected):
    is_number = ~np.isnan(expected)
    np.testing.assert_array_equal(np.isnan(got), ~is_number)
    bits = f"u{got.itemsize}"
    np.testing.assert_array_equal(got[is_number].view(bits), expected[is_number].view(bits))


def assert_within_ulps(got, exact, bound):
    rounded = exact.astype(got.dtype)
    is_special = ~np.isfinite(rounded) | (exact == 0)
    assert_identical(got[is_special], rounded[is_special])
    unit = np.spacing(np.nextafter(abs(rounded), 0))
    assert (abs(got - exact) / unit)[~is_special].max() <= bound


def corners(dtype):
    info = np.finfo(dtype)
    values = [0, 0.5, 1, 2, 3, np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal]
    return np.array([*values, *np.negative(values)], dtype)


def any_bits(dtype, count, seed=0):
    return np.frombuffer(np.random.default_rng(seed).bytes(count * dtype().itemsize), dtype)


@FLOATS
@pytest.mark.parametrize("op", FUNCTIONS)
def test_unary_function(op, dtype):
    random = np.random.default_rng(0)
    spreads = [random.uniform(-reach, reach, 2000) for reach in (1, 7, 100, 720)]
    near_zeros = np.arange(2000) * (np.pi / 2)
    x = np.concatenate([any_bits(dtype, 4000), corners(dtype), *spreads, near_zeros], dtype=dtype)
    oracle, bound = FUNCTIONS[op]
    # SciPy's erf is itself a float64, and this far off.
    slack = 2 if (op, dtype) == ("Erf", np.float64) else 0
    assert_within_ulps(run(op, x), oracle(x.astype(np.longdouble)), bound + slack)


def pairs(dtype, x, y):
    grid = np.meshgrid(corners(dtype), corners(dtype))
    return [np.concatenate([a.ravel(), b], dtype=dtype) for a, b in zip(grid, (x, y), strict=True)]


@FLOATS
def test_pow(dtype):
    random = np.random.default_rng(0)
    x = np.concatenate([abs(any_bits(dtype, 5000)), random.uniform(0.5, 2, 5000)], dtype=dtype)
    reach = np.log(np.finfo(dtype).max) * 1.1
    x, y = pairs(dtype, x, random.uniform(-reach, reach, x.size) / np.log(x))
    assert_within_ulps(run("Pow", x, y), np.power(x.astype(np.longdouble), y), 1)


@FLOATS
def test_exact_powers_are_exact(dtype):
    x, y = (grid.ravel() for grid in np.meshgrid(np.arange(-15, 16), np.arange(7)))
    np.testing.assert_array_equal(run("Pow", x.astype(dtype), y.astype(dtype)), x**y)


@FLOATS
def test_the_remainder_is_exact(dtype):
    near = np.random.default_rng(0).uniform(-50, 50, (2, 2000))
    x, y = pairs(dtype, *(np.r_[any_bits(dtype, 8000, seed), near[seed]] for seed in (0, 1)))
    assert_identical(run("Mod", x, y, fmod=1), np.fmod(x, y))


def cast(x, dtype):
    return run("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


@pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
def test_every_half_widens_exactly(half):
    x = np.arange(2**16, dtype=np.uint16).view(half)
    assert_identical(cast(x, np.float32), x.astype(np.float32))


@FLOATS
@pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
def test_rounding_to_half_at_and_beside_every_tie(half, dtype):
    bits = np.arange(np.array(np.inf, half).view(np.uint16), dtype=np.uint16)
    below = bits.view(half).astype(dtype)
    gaps = np.diff(below)
    ties = below + np.append(gaps, gaps[-1]) / 2
    x = np.concatenate([below, np.nextafter(ties, 0), ties, np.nextafter(ties, np.inf)])
    expected = np.concatenate([bits, bits, bits + (bits & 1), bits + 1]).view(half)
    assert_identical(cast(np.r_[x, -x], half), np.concatenate([expected, -expected]))
    assert_identical(cast(corners(dtype), half), corners(dtype).astype(half))


def test_a_long_integer_is_rounded_once():
    tie = 2**62 + 2**54
    y = cast(np.int64([tie, tie + 1, -tie - 1]), ml_dtypes.bfloat16)
    assert y.astype(np.float64).tolist() == [2**62, 2**62 + 2**55, -(2**62) - 2**55]
