"""Import rules, where the onnx package's own cases leave something untested."""

import numpy as np
import onnx.reference
import pytest
from onnx_models import first, one_node, parse, run, run_onnxruntime

import dlc

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def recurrent(op, gates, states, **attributes):
    weights = [normal(2, gates * 4, 3), normal(2, gates * 4, 4), normal(2, gates * 8)]
    initial = [normal(2, 2, 4) for _ in range(states)]
    peepholes = [normal(2, 12)] if op == "LSTM" else []
    inputs = [normal(5, 2, 3), *weights, np.int32([5, 2]), *initial, *peepholes]
    attributes |= {"direction": "bidirectional", "hidden_size": 4, "outputs": 1 + states}
    return one_node(op, *inputs, fed=5, **attributes)


IMAGE = normal(2, 4, 7, 6)
AGAINST_ONNXRUNTIME = {
    "lstm": recurrent("LSTM", 4, 2),
    "lstm_coupled": recurrent("LSTM", 4, 2, input_forget=1, clip=0.8),
    "gru": recurrent("GRU", 3, 1),
    "gru_reset_last": recurrent("GRU", 3, 1, linear_before_reset=1),
    "rnn": recurrent(
        "RNN",
        1,
        1,
        activations=["Affine"] * 2,
        activation_alpha=[0.3, 0.2],
        activation_beta=[0.1, -0.4],
    ),
    "softmax_11": one_node("Softmax", IMAGE, axis=2, opset=11),
    "hardmax_11": one_node("Hardmax", IMAGE, opset=11),
    "slice_9": one_node("Slice", IMAGE, starts=[1, -4], ends=[99, -1], axes=[1, 3], opset=9),
    "slice_backwards": one_node("Slice", IMAGE, [-1], [-(2**63)], [2], [-3]),
    "pad_10": one_node("Pad", IMAGE, pads=[0, 0, 1, -2, 0, 1, 0, 2], value=1.5, opset=10),
    "pad_reflect_crop": one_node("Pad", IMAGE, [0, 0, -1, 2, 0, 0, 3, -1], mode="reflect"),
    "clip_10": one_node("Clip", IMAGE, min=-0.5, opset=10),
    "split_11": one_node("Split", IMAGE, split=[1, 3], axis=1, outputs=2, opset=11),
    "top_k_9": one_node("TopK", IMAGE, k=3, axis=2, outputs=2, opset=9),
    "upsample_7": one_node("Upsample", IMAGE, scales=[1, 1, 2.0, 1.5], mode="linear", opset=7),
    "resize_10": one_node("Resize", IMAGE, np.float32([1, 1, 0.6, 2.5]), opset=10),
    "resize_ties": one_node(
        "Resize",
        normal(1, 1, 10, 10),
        None,
        np.float32([1, 1, 0.7, 0.6]),
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    ),
    "conv_transpose": one_node(
        "ConvTranspose",
        IMAGE,
        normal(4, 3, 3, 2),
        normal(6),
        group=2,
        strides=[2, 3],
        dilations=[2, 1],
        pads=[1, 0, 2, 1],
        output_padding=[1, 2],
    ),
    "max_pool_indices": one_node(
        "MaxPool",
        IMAGE,
        kernel_shape=[3, 2],
        strides=[2, 2],
        pads=[1, 0, 1, 1],
        storage_order=1,
        outputs=2,
    ),
    "global_lp_pool": one_node("GlobalLpPool", IMAGE, p=3),
    "gather_nd": one_node("GatherND", IMAGE, RANDOM.integers(-4, 4, (2, 3, 5, 2)), batch_dims=1),
    "gather": one_node("Gather", IMAGE, RANDOM.integers(-7, 7, (3, 2)), axis=2, fed=2),
    "integer_mat_mul": one_node("MatMul", *RANDOM.integers(-9, 9, (2, 3, 4, 4)), fed=2),
}


@pytest.mark.parametrize("name", AGAINST_ONNXRUNTIME)
def test_agrees_with_onnxruntime(name):
    model, feeds = AGAINST_ONNXRUNTIME[name]
    for got, expected in zip(run(model, feeds), run_onnxruntime(model, feeds), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-5, strict=True)


LINE = np.float32([[[1, 2, 3, 4, 5]]])


def test_windows_that_other_systems_misplace():
    pool = {"kernel_shape": [2], "strides": [2], "ceil_mode": 1, "count_include_pad": 1}
    assert first("AveragePool", LINE, **pool).tolist() == [[[1.5, 3.5, 5]]]
    three, two = np.ones((1, 1, 3), np.float32), np.ones((1, 1, 2), np.float32)
    dilated = first("Conv", LINE, three, dilations=[2], auto_pad="SAME_UPPER")
    assert dilated.tolist() == [[[4, 6, 9, 6, 8]]]
    assert first("Conv", LINE[..., :3], two, auto_pad="SAME_UPPER").tolist() == [[[3, 5, 3]]]
    assert first("Conv", LINE[..., :3], two, auto_pad="SAME_LOWER").tolist() == [[[1, 3, 5]]]


@pytest.mark.parametrize("bias", [(), (3,), (1, 3), (5, 1), (5, 3)])
def test_gemm_takes_any_bias(bias):
    a, b, c = np.ones((5, 768), np.float32), np.ones((768, 3), np.float32), normal(*bias)
    np.testing.assert_array_equal(first("Gemm", a, b, c), np.broadcast_to(768 + c, (5, 3)))


def test_an_empty_gemm_is_its_scaled_bias():
    y = first("Gemm", normal(4, 0), normal(0, 4), np.ones(4, np.float32), beta=2.0)
    np.testing.assert_array_equal(y, np.full((4, 4), 2))


def test_layer_norm_survives_a_large_mean():
    y = first("LayerNormalization", np.float32([[0, 1, 2, 3]]) + 10000, np.ones(4, np.float32))
    np.testing.assert_allclose(y, [[-1.3416354, -0.4472118, 0.4472118, 1.3416354]], rtol=2e-7)


def test_group_norm_18_scales_each_group():
    scale, shift = normal(2), normal(2)
    old = first("GroupNormalization", IMAGE, scale, shift, num_groups=2, opset=18)
    new = first("GroupNormalization", IMAGE, scale.repeat(2), shift.repeat(2), num_groups=2)
    np.testing.assert_array_equal(old, new)


def test_half_precision_is_summed_in_single():
    assert first("ReduceSum", np.ones(4096, np.float16)).tolist() == [4096]


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bqhk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("ij,jk,kl", [(2, 3), (3, 4), (4, 5)]),
        ("...ij,...jk->k...i", [(4, 1, 2, 3), (5, 3, 2)]),
        ("iji,jk->ki", [(3, 2, 3), (2, 4)]),
        ("ab,cd->db", [(2, 3), (4, 5)]),
        ("ij,ij->", [(2, 1), (2, 3)]),
        ("bA", [(2, 3)]),
    ],
)
def test_einsum(equation, shapes):
    inputs = [RANDOM.standard_normal(shape) for shape in shapes]
    y = first("Einsum", *inputs, fed=len(inputs), equation=equation)
    np.testing.assert_allclose(y, np.einsum(equation, *inputs), atol=1e-13, strict=True)


@pytest.mark.parametrize(("length", "k"), [(1, 1), (5, 0), (9, 9), (37, 1), (100, 5)])
@pytest.mark.parametrize("largest", [0, 1])
def test_top_k_is_a_stable_sort_with_nan_on_top(length, k, largest):
    pool = np.float32([-np.inf, -2, -1, -0.0, 0, 1, 2, np.inf, np.nan])
    picks = RANDOM.integers(len(pool), size=(3, length))
    rank = np.where(picks == 3, 4, picks)
    order = np.argsort(-rank if largest else rank, kind="stable")[:, :k]
    values, indices = run(*one_node("TopK", pool[picks], [k], largest=largest, outputs=2))
    np.testing.assert_array_equal(indices, order)
    np.testing.assert_array_equal(values, np.take_along_axis(pool[picks], order, 1))


def test_a_running_sum_does_not_depend_on_what_follows():
    x = normal(300)
    whole = first("CumSum", x, 0)
    np.testing.assert_allclose(whole, np.cumsum(x, dtype=np.float64), atol=1e-5)
    np.testing.assert_array_equal(first("CumSum", x[:100], 0), whole[:100])


def test_arg_max_finds_nan():
    assert first("ArgMax", np.float32([1, np.nan, 3, np.nan])).tolist() == [1]


def test_integer_powers_and_remainders():
    y = first("Pow", np.int64([3, -1, 2, 1, 0]), np.int64([39, -3, -1, -2, 0]), fed=2)
    assert y.tolist() == [3**39, -1, 0, 1, 1]
    lowest = np.iinfo(np.int32).min
    y = first("Mod", np.int32([7, -7, 7, lowest]), np.int32([-2, 2, 0, -1]), fed=2)
    assert y.tolist() == [-1, 1, 0, 0]


def test_an_index_out_of_range_reads_zero_and_writes_nothing():
    x = np.float32([[1, 2], [3, 4]])
    assert first("Gather", x, [2, -3, 2**62], fed=2).tolist() == [[0, 0]] * 3
    assert first("GatherND", x, [[0, 2], [1, -1]], fed=2).tolist() == [0, 4]
    y = first("ScatterElements", x, [[2], [0]], np.float32([[8], [9]]), axis=1, fed=3)
    assert y.tolist() == [[1, 2], [9, 4]]


def test_scan_with_axes_and_directions():
    model = parse("""g (float[2] start, float[2,3] x) => (float[2] end, float[2,3] y) {
        end, y = Scan(start, x) <num_scan_inputs = 1, scan_input_axes = [1],
            scan_input_directions = [1], scan_output_axes = [-1], scan_output_directions = [1],
            body = b (float[2] s, float[2] v) => (float[2] t, float[2] o) {
                t = Add(s, v)  o = Identity(t) }> }""")
    end, y = run(model, {"start": np.float32([0, 10]), "x": np.float32([[1, 2, 3], [4, 5, 6]])})
    assert (end.tolist(), y.tolist()) == ([6, 25], [[6, 5, 3], [25, 21, 16]])


def test_a_split_through_a_sequence():
    model = parse("""g (float[5] x) => (float[2] a, float[1] b)
        <int64 two = {2}, int64 second = {1}, int64 last = {-1}> {
        parts = SplitToSequence(x, two)
        a = SequenceAt(parts, second)  b = SequenceAt(parts, last) }""")
    assert [y.tolist() for y in run(model, {"x": LINE.ravel()})] == [[3, 4], [5]]


def test_lrn_with_an_even_window():
    model, feeds = one_node("LRN", normal(5, 5, 2, 3), size=4, alpha=0.5)
    (expected,) = onnx.reference.ReferenceEvaluator(model).run(None, feeds)
    np.testing.assert_allclose(run(model, feeds)[0], expected, rtol=1e-5)


@pytest.mark.parametrize("scale", [0.3, 0.5, 0.7, 1.5])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("coordinates", ["align_corners", "tf_crop_and_resize"])
def test_resize_ends_on_the_corner_whatever_the_scale(coordinates, mode, scale):
    roi, scales = np.float32([0.1, 0.2, 0.9, 0.7]), np.float32([scale, scale])
    attributes = {"coordinate_transformation_mode": coordinates, "mode": mode, "axes": [3, 2]}
    model, feeds = one_node("Resize", IMAGE, roi, scales, **attributes)
    (got,), (expected,) = run(model, feeds), run_onnxruntime(model, feeds)
    np.testing.assert_allclose(got, expected, atol=1e-5, strict=True)


def test_max_unpool_puts_each_maximum_back():
    model = parse("""g (float[1,2,3,3] x) => (float[1,2,3,3] y) {
        largest, places = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)  shape = Shape(x)
        y = MaxUnpool<kernel_shape = [2, 2], strides = [2, 2]>(largest, places, shape) }""")
    x = np.arange(18, dtype=np.float32).reshape(1, 2, 3, 3)
    np.testing.assert_array_equal(run(model, {"x": x})[0], np.where(x % 9 == 4, x, 0))


def test_a_signed_shift_keeps_the_sign():
    x, amounts = np.int8([-7, -7, -7, 7, 7]), np.int8([1, 8, -1, 1, 9])
    y = first("BitShift", x, amounts, direction="RIGHT", fed=2, opset=28)
    assert y.tolist() == [-4, -1, -1, 3, 0]


def test_a_floored_remainder_has_the_sign_of_the_divisor():
    values = np.float32([0, -0.0, 2, -2, 3, -3, np.inf, -np.inf])
    y = first("Mod", values[:6, None], values[2:], fed=2, opset=28)
    assert y.tobytes() == np.mod(values[:6, None], values[2:]).tobytes()


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_space_to_depth_undoes_depth_to_space(mode):
    x = normal(2, 8, 3, 2)
    spread = first("DepthToSpace", x, blocksize=2, mode=mode)
    back = first("SpaceToDepth", spread, blocksize=2, mode=mode, opset=28)
    np.testing.assert_array_equal(back, x)


def test_swiglu():
    gate, value = RANDOM.standard_normal((2, 50))
    y = first("SwiGLU", gate, value, alpha=1.5, fed=2, opset=28)
    np.testing.assert_allclose(y, gate / (1 + np.exp(-1.5 * gate)) * value, rtol=1e-14)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_a_resize_that_keeps_the_shape_is_a_copy(mode):
    y = first("Resize", LINE, None, np.float32([1, 1, 1.19]), mode=mode)
    np.testing.assert_array_equal(y, LINE)


def test_resize_crops_an_axis_that_keeps_its_length():
    crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "mode": "linear", "axes": [-1]}
    y = first("Resize", LINE, np.float32([0.25, 0.75]), None, [5], **crop)
    assert y.tolist() == [[[2, 2.5, 3, 3.5, 4]]]


def test_batch_norm_in_training_refuses_statistics_of_other_channels():
    statistics = [normal(3)] * 4
    model, _ = one_node("BatchNormalization", IMAGE, *statistics, training_mode=1, outputs=3)
    with pytest.raises(dlc.Error, match=r"'the_node' \(BatchNormalization\): the input has 4 chan"):
        dlc.compile(model)
