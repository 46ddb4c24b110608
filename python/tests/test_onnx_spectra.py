"""DFT, STFT and MelWeightMatrix, against NumPy in float64 and ONNX Runtime."""

import numpy as np
import pytest
from onnx_models import first, network, on_reference, one_node, relative_error, run, run_onnxruntime
from onnx_ranges import FROM_ZERO, WIDE, assert_same_bits, at_fixed_shapes, check_compiled, over

import dlc
from dlc._errors import SizesRefused

#: A few roundings for each stage of a transform.
ERROR = {np.float32: 5e-7, np.float64: 1e-15}


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(0).standard_normal(shape).astype(dtype)


def joined(x):
    return x[..., 0] + 1j * x[..., 1:].sum(-1, np.float64)


def parts(z):
    return np.stack([z.real, z.imag], -1)


# One matrix, two factors, a prime's matrix and a chirp.
@pytest.mark.parametrize("n", [1, 2, 21, 400, 131, 521])
def test_every_kind_of_transform_matches_numpy(n):
    z, x = normal(3, n, 2), normal(3, n, 1)
    half = z[:, : n // 2 + 1]
    for got, expected in [
        (on_reference("DFT", z), parts(np.fft.fft(joined(z)))),
        (on_reference("DFT", z, inverse=1), parts(np.fft.ifft(joined(z)))),
        (on_reference("DFT", x, onesided=1), parts(np.fft.rfft(joined(x).real))),
        (
            on_reference("DFT", half, n, onesided=1, inverse=1),
            np.fft.irfft(joined(half), n)[..., None],
        ),
    ]:
        assert relative_error(got, expected) < ERROR[np.float32]


@pytest.mark.parametrize(("n", "dtype"), [(2 * 523, np.float64), (6000, np.float32)])
def test_compiled_transforms_have_the_reference_s_bits(n, dtype):
    z = normal(2, n, 2, dtype=dtype)
    assert relative_error(first("DFT", z), parts(np.fft.fft(joined(z)))) < ERROR[dtype]


@pytest.mark.parametrize("length", [4, 9])
def test_an_inner_axis_is_cut_or_padded(length):
    z = normal(2, 6, 3, 2)
    expected = parts(np.fft.fft(joined(z), length, 1))
    for y in on_reference("DFT", z, length, opset=17), on_reference("DFT", z, length, -3):
        assert relative_error(y, expected) < ERROR[np.float32]
    y = on_reference("DFT", z, length, 1, inverse=1, onesided=1)
    assert relative_error(y[..., 0], np.fft.irfft(joined(z), length, 1)) < ERROR[np.float32]


@pytest.mark.parametrize("n", [20, 400])
def test_the_real_bins_of_a_real_signal_have_no_phase(n):
    y = on_reference("DFT", normal(5, n, 1), onesided=1)
    assert not y[:, [0, -1], 1].any()


def test_a_transform_of_a_fixed_length_takes_signals_of_any():
    model = network("(float[b,n,1] x) => (float[?,?,?] y)", "y = DFT(x, size)", 20, size=96)
    feed_sets = [{"x": normal(*shape, 1)} for shape in [(3, 200), (1, 7), (0, 96), (2, 0)]]
    check_compiled(model, {"b": FROM_ZERO, "n": FROM_ZERO}, feed_sets)


@pytest.mark.parametrize(
    ("length", "step", "tail", "onesided"), [(20, 5, [], 1), (400, 160, [1], 1), (7, 9, [2], 0)]
)
def test_stft_over_a_range_of_lengths(length, step, tail, onesided):
    window = normal(length)
    model = network(
        f"(float[{','.join(['b', 'n', *map(str, tail)])}] x) => (float[?,?,?,?] y)",
        f"y = STFT<onesided={onesided}>(x, step, window)",
        step=step,
        window=window,
    )
    ranged = over(model, {"b": (1, 8), "n": WIDE}, "host")
    for shape in [(2, length + 6 * step + 3), (1, length)]:
        feeds = {"x": normal(*shape, *tail)}
        signal = joined(feeds["x"].reshape(*shape, -1))
        frames = np.lib.stride_tricks.sliding_window_view(signal, length, 1)[:, ::step]
        expected = parts(np.fft.fft(frames * window))[:, :, : length // 2 + 1 if onesided else None]
        assert relative_error(ranged(feeds)[0], expected) < ERROR[np.float32]
        assert_same_bits(ranged(feeds), at_fixed_shapes(model, feeds))
    with pytest.raises(SizesRefused, match=f"a frame has {length} samples"):
        ranged({"x": normal(1, length - 1, *tail)})


@pytest.mark.parametrize(
    "numbers", [(80, 400, 16000, 0, 7600), (128, 256, 22050, 20, 11000), (1, 15, 8000, 300, 3400)]
)
def test_the_mel_matrix_matches_onnx_runtime(numbers):
    model, feeds = one_node("MelWeightMatrix", *numbers[:3], *np.float32(numbers[3:]), fed=0)
    np.testing.assert_array_equal(run(model, feeds)[0], run_onnxruntime(model, feeds)[0])


@pytest.mark.parametrize(
    ("op", "inputs", "cause"),
    [
        ("DFT", [normal(1, 4, 3)], "last axis of 1 or 2"),
        ("DFT", [normal(1, 4, 2), 4, -1], "real and imaginary"),
        ("DFT", [normal(1, 4, 2), 0], "length of the transform is 0"),
        ("DFT", [normal(1, 4, 2), 2**30], "computed at compile time"),
        ("STFT", [normal(1, 9, 1), 0, None, 4], "step between frames is 0"),
        ("STFT", [normal(1, 9, 1), 1, normal(3), 4], r"\[3\] but needs \[4\]"),
    ],
)
def test_what_does_not_fit_is_refused(op, inputs, cause):
    with pytest.raises(dlc.Error, match=f"the_node.*{cause}"):
        first(op, *inputs)
