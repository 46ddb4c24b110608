"""Ops that sample an image or spread blocks over one, against ONNX Runtime and PyTorch."""

import itertools

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from onnx_models import first, network, on_reference, one_node, run_onnxruntime
from onnx_ranges import FROM_ZERO, WIDE, check_compiled

import dlc


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def assert_close(got, expected):
    np.testing.assert_allclose(got, expected, 1e-5, 1e-5, strict=True)


def boxes(count):
    """For an image of 9 by 13 at a scale of 0.5. Many cross its edges, and two have no area."""
    random = np.random.default_rng(count)
    low = random.uniform(-8, 24, (count, 2))
    corners = np.hstack([low, low + random.uniform(0, 30, (count, 2))]).astype(np.float32)
    corners[1:2, 2:] = corners[1:2, :2]
    corners[2:3, 2:] = corners[2:3, :2] - 3
    return corners, random.integers(2, size=count)


ALIGN = {"output_height": 3, "output_width": 2, "spatial_scale": 0.5}


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize(
    ("opset", "ratio", "options"),
    [
        (10, 2, {}),
        (10, 0, {}),
        (16, 0, {}),
        (16, 5, {}),
        (16, 3, {"coordinate_transformation_mode": "output_half_pixel"}),
    ],
)
def test_roi_align_matches_onnx_runtime(mode, opset, ratio, options):
    inputs = normal(2, 19, 9, 13), *boxes(23)
    options = options | ALIGN | {"opset": opset, "mode": mode, "sampling_ratio": ratio}
    (expected,) = run_onnxruntime(*one_node("RoiAlign", *inputs, fed=3, **options))
    assert_close(on_reference("RoiAlign", *inputs, fed=3, **options), expected)


@pytest.mark.parametrize("ratio", [2, 0])
def test_roi_align_over_ranges_and_without_boxes(ratio):
    model = network(
        "(float[2,c,h,w] x, float[n,4] b, int64[n] i) => (float[?,?,?,?] y)",
        f"y = RoiAlign<output_height=3, output_width=2, sampling_ratio={ratio}>(x, b, i)",
    )
    sizes = [(19, 9, 13, 5), (1, 1, 1, 1), (32, 4, 3, 0)]
    feed_sets = [
        dict(zip("xbi", (normal(2, *x), *boxes(count)), strict=True)) for *x, count in sizes
    ]
    check_compiled(model, {"c": (1, 512), "h": (1, 999), "w": (1, 999), "n": (0, 1000)}, feed_sets)


@pytest.mark.parametrize("ratio", [2, 0])
def test_a_bad_box_or_pixel_spoils_no_other_result(ratio):
    x = np.ones((1, 1, 8, 8), np.float32)
    x[0, 0, 0, 0] = np.inf
    inside, outside = [3, 3, 7, 7], [-90, -90, -80, -80]
    corners = np.float32([inside, outside, inside, inside, [np.nan, 3, 7, 7]])
    images = np.int64([0, 0, 1, -(2**63), 0])
    y = first("RoiAlign", x, corners, images, fed=3, sampling_ratio=ratio)
    np.testing.assert_array_equal(y.ravel(), [1, 0, 0, 0, np.nan])


@pytest.mark.parametrize("mode", ["avg", "max"])
def test_boxes_far_larger_than_the_image_lose_no_sample_and_change_no_other_box(mode):
    x = normal(1, 2, 9, 13) - 5
    corners = np.float32([[2, 3, 9, 8], [-900, 2, 700, 6], [1, -50, 9, 300], [0, 0, 13.1, 9.1]])
    inputs, options = (x, corners, [0] * 4), {"fed": 3, "opset": 16, "mode": mode}
    y = on_reference("RoiAlign", *inputs, **options)
    (expected,) = run_onnxruntime(*one_node("RoiAlign", *inputs, **options))
    np.testing.assert_allclose(y, expected, 1e-5)
    vast = np.float32([corners[0], [-1e9, -1e9, 1e9, 1e9]])
    np.testing.assert_array_equal(on_reference("RoiAlign", x, vast, [0, 0], **options)[0], y[0])


MODES = ["nearest", "linear", "cubic"]
PADDINGS = ["zeros", "border", "reflection"]


@pytest.mark.parametrize(
    ("mode", "padding", "aligned", "image"),
    [
        *itertools.product(MODES, PADDINGS, [0, 1], [(5, 7)]),
        ("nearest", "border", 1, (3, 4, 5)),
        ("linear", "zeros", 0, (3, 4, 5)),
        ("cubic", "reflection", 1, (1, 2)),
    ],
)
def test_grid_sample_matches_pytorch(mode, padding, aligned, image):
    x, grid = normal(2, 3, *image), 1.5 * normal(2, *[4] * len(image), len(image), seed=1)
    name = mode if mode == "nearest" else f"bi{mode}"
    expected = F.grid_sample(torch.tensor(x), torch.tensor(grid), name, padding, bool(aligned))
    options = {"mode": mode, "padding_mode": padding, "align_corners": aligned}
    assert_close(on_reference("GridSample", x, grid, fed=2, **options), expected.numpy())


def test_cubic_grid_sample_of_a_volume_is_a_product_of_its_axes():
    lines, grid = [normal(1, 1, n, seed=n) for n in (4, 5, 6)], normal(1, 1, 1, 9, 3)
    along = [
        on_reference(
            "GridSample",
            line[:, :, None],
            grid[0][..., [axis, 0]] * np.float32([1, 0]),
            mode="cubic",
        )
        for line, axis in zip(lines, (2, 1, 0), strict=True)
    ]
    volume = np.einsum("ncd,nch,ncw->ncdhw", *lines)
    y = on_reference("GridSample", volume, grid, mode="cubic")
    assert_close(y[0], along[0] * along[1] * along[2])


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(
    ("padding", "expected"), [("zeros", [np.nan, 0, 0, 0]), ("border", [np.nan, 3, 1, 3])]
)
def test_grid_sample_at_coordinates_that_name_no_pixel(mode, padding, expected):
    x = np.float32([[[[1, 2, 3]]]])
    grid = np.float32([[[[u, 0] for u in (np.nan, np.inf, -np.inf, 1e30)]]])
    y = on_reference("GridSample", x, grid, fed=2, mode=mode, padding_mode=padding)
    np.testing.assert_array_equal(y.ravel(), expected)


def test_grid_sample_keeps_large_integers_whole():
    x = np.int64([[[[2**62 + 1, -5]]]])
    grid = np.float32([[[[-0.5, 0], [0.5, 0], [9, 0]]]])
    assert first("GridSample", x, grid, fed=2, mode="nearest").tolist() == [[[[2**62 + 1, -5, 0]]]]


@pytest.mark.parametrize(("size", "aligned"), [((5, 1), 0), ((5, 7), 1), ((2, 3, 4), 0)])
def test_affine_grid_matches_pytorch(size, aligned):
    theta, shape = normal(2, len(size), len(size) + 1), [2, 3, *size]
    expected = F.affine_grid(torch.tensor(theta), shape, bool(aligned))
    assert_close(on_reference("AffineGrid", theta, shape, align_corners=aligned), expected.numpy())


def test_a_spatial_transformer_over_ranges():
    model = network(
        "(float[n,c,h,w] x, float[n,2,3] theta) => (float[?,?,?,?] y)",
        """size = Shape(x)
           grid = AffineGrid(theta, size)
           y = GridSample<padding_mode="reflection">(x, grid)""",
        opset=20,
    )
    shapes = [(2, 19, 5, 7), (1, 1, 1, 1), (0, 3, 2, 2)]
    feed_sets = [{"x": normal(*shape), "theta": normal(shape[0], 2, 3)} for shape in shapes]
    check_compiled(model, {"n": (0, 9), "c": WIDE, "h": (1, 999), "w": (1, 999)}, feed_sets)


def test_a_spatial_transformer_trains_as_in_pytorch():
    w, gain = 0.2 * normal(32, 6), normal(2, 1, 1)
    model = network(
        "(float[n,2,4,4] x) => (float[n,2,4,4] y)",
        """flat = Flatten(x)
           six = MatMul(flat, w)
           theta = Reshape(six, matrices)
           size = Shape(x)
           grid = AffineGrid(theta, size)
           scaled = Mul(x, gain)
           y = GridSample(scaled, grid)""",
        opset=20,
        w=w,
        gain=gain,
        matrices=np.int64([-1, 2, 3]),
    )
    x, target = torch.tensor(normal(2, 3, 2, 4, 4, seed=1))
    trainer = dlc.Trainer(model, loss="mse", optimizer=dlc.SGD(1.0), target="reference")
    trainer.step(x.numpy(), target.numpy())
    w, gain = (torch.tensor(each, requires_grad=True) for each in (w, gain))
    grid = F.affine_grid((x.flatten(1) @ w).view(-1, 2, 3), x.shape, align_corners=False)
    F.mse_loss(F.grid_sample(x * gain, grid, align_corners=False), target).backward()
    for name, each in {"w": w, "gain": gain}.items():
        assert_close(trainer.parameters()[name], (each - each.grad).detach().numpy())


def test_deform_conv_matches_onnx_runtime_over_ranges():
    w, b = normal(6, 6, 3, 2), normal(6)
    model = network(
        """(float[n,12,h,v] x, float[n,36,p,q] offset, float[n,18,p,q] mask)
           => (float[?,?,?,?] y)""",
        """y = DeformConv<group=2, offset_group=3, strides=[2,1], dilations=[1,2], pads=[1,2,1,2]>
               (x, w, offset, b, mask)""",
        opset=19,
        w=w,
        b=b,
    )
    feed_sets = [
        {"x": normal(n, 12, h, v), "offset": 2 * normal(n, 36, p, q), "mask": normal(n, 18, p, q)}
        for n, h, v, p, q in [(2, 7, 5, 4, 7), (1, 1, 1, 1, 3)]
    ]
    results = check_compiled(model, dict.fromkeys("nhvpq", (1, 99)), feed_sets)
    for feeds, (y,) in zip(feed_sets, results, strict=True):
        assert_close(y, run_onnxruntime(model, feeds)[0])


@pytest.mark.parametrize("image", [(9,), (4, 5, 3)])
def test_deform_conv_by_whole_steps_is_a_shifted_convolution(image):
    rank = len(image)
    x, w = normal(1, 2, *image), normal(3, 2, *[2] * rank)
    expected = on_reference("Conv", x, w, pads=[0] * rank + [1] * rank)[
        (..., *[slice(1, None)] * rank)
    ]
    offset = np.ones((1, rank * 2**rank, *expected.shape[2:]), np.float32)
    assert_close(on_reference("DeformConv", x, w, offset, fed=3), expected)


def test_col2im_matches_pytorch_over_ranges():
    model = network(
        "(float[n,18,l] x, float[h,w] like) => (float[?,?,?,?] y)",
        """size = Shape(like)
           y = Col2Im<strides=[2,1], dilations=[1,2], pads=[1,0,1,0]>(x, size, block)""",
        block=np.int64([3, 2]),
    )
    feed_sets = [
        {"x": normal(n, 18, blocks), "like": normal(*image)}
        for n, blocks, image in [(2, 12, (7, 5)), (1, 1, (1, 3))]
    ]
    feed_sets[0]["x"][0, 1, 5] = np.inf
    ranges = {"n": FROM_ZERO, "l": WIDE, "h": (1, 99), "w": (1, 99)}
    for feeds, (y,) in zip(feed_sets, check_compiled(model, ranges, feed_sets), strict=True):
        x, image = torch.tensor(feeds["x"]), feeds["like"].shape
        expected = F.fold(x, image, (3, 2), (1, 2), (1, 0), (2, 1))
        assert_close(y, expected.numpy())


@pytest.mark.parametrize(("kernel", "stride", "pad"), [(16, 8, 4), (600, 256, 100), (3, 7, 1)])
def test_conv_transpose_over_a_range_of_lengths(kernel, stride, pad):
    model = network(
        "(float[1,5,n] x) => (float[?,?,?] y)",
        f"y = ConvTranspose<strides=[{stride}], pads=[{pad},{pad}]>(x, w, b)",
        w=normal(5, 3, kernel),
        b=normal(3),
    )
    feed_sets = [{"x": normal(1, 5, n)} for n in (1, 9)]
    feed_sets[1]["x"][0, 0, 4] = np.inf
    for feeds, (y,) in zip(feed_sets, check_compiled(model, {"n": WIDE}, feed_sets), strict=True):
        assert_close(y, run_onnxruntime(model, feeds)[0])


@pytest.mark.parametrize(
    ("op", "inputs", "options", "cause"),
    [
        ("RoiAlign", [normal(1, 1, 2, 2), normal(3, 5), [0] * 3], {}, r"\[3, 5\] but needs"),
        ("RoiAlign", [normal(1, 1, 2, 2), normal(3, 4), [0] * 2], {}, r"\[2\] but needs \[3\]"),
        ("GridSample", [normal(2, 1, 2, 2), normal(1, 2, 2, 2)], {}, r"needs \[2, 2, 2, 2\]"),
        ("GridSample", [normal(1, 1, 2, 2), normal(1, 2, 2, 2)], {"mode": "area"}, "'area'"),
        ("AffineGrid", [normal(1, 2, 3), [1, 1, 2]], {}, "4 or 5 entries"),
        ("Col2Im", [normal(1, 4, 5), [3, 3], [2, 2]], {}, r"needs \[1, 4, 4\]"),
        ("Col2Im", [normal(1, 4, 1), [1, 3], [2, 2]], {}, "window spans 2"),
        ("DeformConv", [normal(1, 1, 3, 3), normal(1, 1, 2, 2), normal(1, 8, 3, 3)], {}, "needs"),
    ],
)
def test_what_does_not_fit_is_refused(op, inputs, options, cause):
    with pytest.raises(dlc.Error, match=f"the_node.*{cause}"):
        first(op, *inputs, **options)
