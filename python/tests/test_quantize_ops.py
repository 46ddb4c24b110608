"""QuantizeLinear, DequantizeLinear and Cast on every narrow type, against NumPy and ml_dtypes."""

import subprocess

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from onnx import helper
from onnx_models import run_onnxruntime, save
from quantized_models import Fed, Net, levels, normal

import dlc

INTEGERS = [np.int8, np.uint8, np.int16, np.uint16]
INTEGERS += [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.uint2]
FLOATS = [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e5m2]
FLOATS += [ml_dtypes.float8_e5m2fnuz, ml_dtypes.float4_e2m1fn]


def code(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def every_value(dtype):
    bits = ml_dtypes.finfo(dtype).bits
    return np.arange(2**bits).astype(np.uint16 if bits > 8 else np.uint8).view(dtype)


def assert_same_floats(got, expected):
    with np.errstate(invalid="ignore"):
        got, expected = got.astype(np.float32), expected.astype(np.float32)
    assert_array_equal(got, expected)
    is_number = ~np.isnan(expected)
    assert_array_equal(np.signbit(got[is_number]), np.signbit(expected[is_number]))


def nearest_levels(x, scale, zero):
    info = ml_dtypes.iinfo(zero.dtype)
    with np.errstate(over="ignore"):
        steps = np.rint(x / scale) + zero.astype(np.int32)
    return np.clip(np.nan_to_num(steps, nan=info.min), info.min, info.max).astype(np.int32)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_by_tensor_axis_and_block(run_onnx, dtype):
    random, net = np.random.default_rng(0), Net(25)
    x = normal(random, 3, 22, 5) * ml_dtypes.iinfo(dtype).max
    x[0, :3, 0] = [np.inf, -np.inf, np.nan]
    forms = [
        ((), {}, lambda p: p),
        ((22,), {}, lambda p: p[:, None]),
        ((5,), {"axis": -1}, lambda p: p),
        ((3, 6, 5), {"block_size": 4}, lambda p: p.repeat(4, 1)[:, :22]),
        ((3, 22, 1), {"block_size": 8, "axis": 2}, lambda p: p),
    ]
    outputs, expected = [], []
    for number, (shape, attributes, spread) in enumerate(forms):
        scale = np.asarray(random.uniform(0.5, 2, shape), np.float32)
        zero = levels(random, shape, dtype)
        given = [net.name_of(Fed(each) if number % 2 else each) for each in (scale, zero)]
        quantized = net.QuantizeLinear(Fed(x), *given, **attributes)
        outputs += [quantized, net.DequantizeLinear(quantized, *given, **attributes)]
        steps = nearest_levels(x, spread(scale), spread(zero))
        centred = (steps - spread(zero).astype(np.int32)).astype(np.float32)
        expected += [steps.astype(dtype), centred * spread(scale)]
    for got, wanted in zip(run_onnx(net.model(*outputs), net.feeds), expected, strict=True):
        assert_array_equal(got, wanted, strict=True)


@pytest.mark.parametrize("count", [12, pytest.param(400, marks=pytest.mark.slow)])
def test_a_known_scale_rounds_as_a_division_does_next_to_every_tie(run_onnx, count):
    random, net = np.random.default_rng(1), Net()
    scales = np.exp(random.uniform(-30, 30, count)).astype(np.float32)
    scales[:3] = [np.nextafter(np.float32(2), 0), np.nextafter(np.float32(1), 2), 1e-30]
    outputs, expected = [], []
    for scale in scales:
        ties = ((np.arange(-(2**15), 2**15) + 0.5) * scale).astype(np.float32)
        x = (ties.view(np.int32)[:, None] + np.int32([-2, -1, 0, 1, 2])).view(np.float32)
        zero = random.integers(-3, 4, ()).astype(np.int16)
        outputs.append(net.QuantizeLinear(Fed(x), scale, zero))
        expected.append(nearest_levels(x, scale, zero))
    for got, wanted in zip(run_onnx(net.model(*outputs), net.feeds), expected, strict=True):
        assert_array_equal(got, wanted)


@pytest.mark.every_target
def test_every_narrow_float_widens_exactly(run_onnx):
    net = Net(25)
    values = [every_value(dtype) for dtype in (*FLOATS, ml_dtypes.float8_e8m0fnu, np.float16)]
    outputs = [net.Cast(Fed(each), to=code(np.float32)) for each in values]
    for got, wanted in zip(run_onnx(net.model(*outputs), net.feeds), values, strict=True):
        assert_same_floats(got, wanted)


@pytest.mark.parametrize("dtype", FLOATS)
def test_floats_round_to_nearest_even(run_onnx, dtype):
    net, x = Net(25), every_value(np.float16).astype(np.float32)
    x = x[~np.isnan(x)]
    x = np.concatenate([x, np.nextafter(x, np.inf), np.nextafter(x, -np.inf)])
    if dtype != ml_dtypes.float4_e2m1fn:
        x[1] = np.nan
    name, most = net.name_of(Fed(x)), float(ml_dtypes.finfo(dtype).max)
    outputs = [net.Cast(name, to=code(dtype), saturate=each) for each in (0, 1)]
    outputs.append(net.QuantizeLinear(name, np.float32(0.5), output_dtype=code(dtype)))
    with np.errstate(all="ignore"):
        expected = [x, np.clip(x, -most, most), np.clip(2 * x, -most, most)]
        expected = [each.astype(dtype) for each in expected]
    for got, wanted in zip(run_onnx(net.model(*outputs), net.feeds), expected, strict=True):
        assert got.dtype == dtype
        assert_same_floats(got, wanted)


@pytest.mark.parametrize(
    ("mode", "expected"),
    [("up", [1, 2, 2, 2, 4]), ("down", [1, 1, 1, 1, 2]), ("nearest", [1, 1, 2, 2, 4])],
)
def test_powers_of_two_round_as_asked(run_onnx, mode, expected):
    net, x = Net(25), np.float32([1, 1.4, 1.5, 1.9, 3, 0, np.inf, np.nan])
    y = net.Cast(Fed(x), to=code(ml_dtypes.float8_e8m0fnu), round_mode=mode)
    (got,) = run_onnx(net.model(y), net.feeds)
    assert_array_equal(got.astype(np.float64), [*expected, 2.0**-127, 2.0**127, np.nan])


def test_narrow_tensors_move_and_pass_through_files(tmp_path):
    net, x = Net(25), levels(np.random.default_rng(2), (3, 5), ml_dtypes.int4)
    stored = levels(np.random.default_rng(3), (3, 3), ml_dtypes.int4)
    y = net.Transpose(net.Concat(Fed(x), stored, np.full((3, 1), -3, x.dtype), axis=1))
    path = save(net.model(y), tmp_path / "net.onnx")
    np.savez(tmp_path / "in.npz", **net.feeds)
    command = ["dlc-run", path, "--inputs", "in.npz", "--output", "out.npz", "--check"]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True)
    expected = np.concatenate([x, stored, np.full((3, 1), -3, x.dtype)], 1).T
    assert f"int4[9, 3]\n  values [{expected[0, 0]}, {expected[0, 1]}," in printed
    assert_array_equal(np.load(tmp_path / "out.npz")[y].view(x.dtype), expected)


@pytest.mark.parametrize("shift", [0, 9, -9, None])
def test_a_dynamic_range_is_onnx_runtimes(run_onnx, shift):
    net, x = Net(), normal(np.random.default_rng(4), 3, 7, 33)
    x = 0 * x if shift is None else x + np.float32(shift)
    model = net.model(*net.DynamicQuantizeLinear(Fed(x), outputs=3))
    expected = run_onnxruntime(model, net.feeds)
    for got, wanted in zip(run_onnx(model, net.feeds), expected, strict=True):
        assert_array_equal(got, wanted, strict=True)


def test_arithmetic_on_a_storage_type_is_refused():
    net = Net(25)
    x = net.name_of(Fed(np.zeros(2, ml_dtypes.float8_e5m2)))
    with pytest.raises(dlc.Error, match=r"\(Add\).*f8E5M2"):
        dlc.compile(net.model(net.Add(x, x)))


def test_a_scale_that_does_not_fit_is_refused():
    net = Net()
    y = net.QuantizeLinear(Fed(np.zeros((2, 8), np.float32)), np.ones((2, 3), "f"), block_size=4)
    with pytest.raises(dlc.Error, match=r"has shape \[2, 3\] but needs \[2, 2\]"):
        dlc.compile(net.model(y))


def test_training_through_a_quantizer_is_refused():
    net, scale = Net(), np.float32(0.1)
    h = net.MatMul(Fed(np.ones((2, 4), np.float32), {0: "batch"}), np.ones((4, 3), np.float32))
    y = net.DequantizeLinear(net.QuantizeLinear(h, scale), scale)
    with pytest.raises(dlc.Error, match="quantizing has no gradient"):
        dlc.Trainer(net.model(y), loss="mse").step(net.feeds, np.ones((2, 3), np.float32))
