"""Images pass through layers in bands, and rows through a norm in slices. No seam may show."""

import json
import random

import numpy as np
import onnx
import onnxruntime
import pytest
from cases import bits, normal
from onnx_models import network
from programs import output_of
from test_slices import launches_of

import dlc

#: With so small a cache, small images are cut into bands.
SMALL_CACHES = "@16/128"


def random_layers(seed, shape="1, 3, 75, 83"):
    """A chain of windows, some of them with a way around."""
    draw, lines, weights, channels = random.Random(seed), [], {}, 3

    def conv(source, name, filters, size, stride=1, dilation=1, groups=1, pads=None):
        weights[f"w{name}"] = normal([filters, channels // groups, size, size], "f") / size / 4
        pads = [dilation * (size // 2)] * 4 if pads is None else pads
        options = f"strides = {[stride] * 2}, dilations = {[dilation] * 2}, pads = {pads}"
        lines.append(f"{name} = Conv<{options}, group = {groups}>({source}, w{name})")
        return filters

    channels = conv("x", "t0", 32, 3)
    for number in range(1, 5):
        last, name = f"t{number - 1}", f"t{number}"
        kind = draw.choice(["dense", "dense", "residual", "depthwise", "groups", "pool", "up"])
        if kind == "residual":
            conv(last, f"r{number}", channels, 3)
            lines.append(f"{name} = Add(r{number}, {last})")
        elif kind == "pool":
            size = draw.choice([2, 3])
            options = f"kernel_shape = {[size] * 2}, strides = [2, 1], pads = {[size - 2] * 4}"
            lines.append(f"{name} = MaxPool<{options}>({last})")
        elif kind == "up":
            weights[f"w{name}"] = normal([channels, 32, 4, 3], "f") / 16
            options = "strides = [2, 1], pads = [1, 1, 1, 1]"
            lines.append(f"{name} = ConvTranspose<{options}>({last}, w{name})")
            channels = 32
        else:
            groups = {"dense": 1, "depthwise": channels, "groups": channels // 4}[kind]
            filters = draw.choice([32, 48]) if groups == 1 else channels
            pads = draw.choice([None, None, [draw.randrange(3) for _ in range(4)]])
            steps = [draw.choice([1, 1, 1, 2]) for _ in range(2)]
            channels = conv(last, name, filters, draw.choice([1, 3, 3]), *steps, groups, pads)
    conv("t4", "y", draw.choice([3, 20]), draw.choice([1, 3]))
    return network(f"(float[{shape}] x) => (float[] y)", "\n".join(lines), **weights)


def seeds(quick, slow):
    return [*range(quick), *(pytest.param(n, marks=pytest.mark.slow) for n in range(quick, slow))]


@pytest.mark.parametrize("seed", seeds(4, 80))
def test_bands_have_the_references_bits(seed, targets):
    model, x = random_layers(seed), normal([1, 3, 75, 83], "f")
    expected = dlc.compile(model, "reference")(x)
    (theirs,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})
    assert np.linalg.norm(expected - theirs) < 1e-5 * np.linalg.norm(theirs)
    for target in targets():
        for threads in [1] if target.startswith("sm_") else [1, 2, 5, 48]:
            spelled = target if target.startswith("sm_") else target + SMALL_CACHES
            assert bits(dlc.compile(model, spelled, threads)(x)) == bits(expected), (
                target,
                threads,
            )


@pytest.mark.parametrize("seed", seeds(2, 40))
def test_bands_of_a_range_have_the_references_bits(seed):
    model = random_layers(seed, "n, 3, h, w")
    dims = {"n": (1, 8), "h": (24, 4000), "w": (24, 4000)}
    ranged = dlc.compile(model, "host" + SMALL_CACHES, threads=3, dims=dims)
    for shape in [(1, 3, 131, 45), (3, 3, 64, 37), (2, 3, 40, 40)]:
        x = normal(shape, "f")
        assert bits(ranged(x)) == bits(dlc.compile(model, "reference")(x)), shape


def test_the_random_layers_are_cut_into_bands(tmp_path):
    onnx.save(random_layers(0), tmp_path / "net.onnx")
    launches = launches_of(tmp_path / "net.onnx", "--target=host" + SMALL_CACHES)
    assert any(launch["slices"] > 2 and "side_by_side" in launch for launch in launches)
    output_of(
        "dlc-run",
        tmp_path / "net.onnx",
        "--target=host" + SMALL_CACHES,
        "--random-inputs",
        "--check",
    )


def three_convolutions():
    return network(
        "(float[1, 3, h, w] x) => (float[] y)",
        """a = Conv<pads = [1, 1, 1, 1]>(x, first) b = Relu(a)
           c = Conv<pads = [1, 1, 1, 1]>(b, middle) d = Add(c, b)
           y = Conv<pads = [1, 1, 1, 1]>(d, last)""",
        first=normal([32, 3, 3, 3], "f"),
        middle=normal([32, 32, 3, 3], "f"),
        last=normal([3, 32, 3, 3], "f"),
    )


@pytest.mark.parametrize("lowest", ["", "1.."])
def test_no_map_of_a_large_image_is_stored_whole(tmp_path, lowest):
    onnx.save(three_convolutions(), tmp_path / "net.onnx")
    sizes = [f"--dim=h={lowest}2160", f"--dim=w={lowest}3840"]
    report = output_of("dlc-compile", tmp_path / "net.onnx", *sizes, "--memory-report=json")
    assert json.loads(report)["workspace"] < 2160 * 3840 * 32 * 4 / 5


@pytest.mark.parametrize("dims", [None, {"h": (1, 4000), "w": (1, 4000)}])
def test_wide_bands_have_the_bits_of_a_crop(dims, unchecked):
    model, x = three_convolutions(), normal([1, 3, 1203, 517], "f")
    whole = dlc.compile(model, threads=3, dims=dims)(x)
    # A crop at a multiple of four keeps Winograd's tiles, and its first two meet the padding.
    for columns, kept in [(slice(0, 28), slice(0, 20)), (slice(492, None), slice(8, None))]:
        crop = dlc.compile(model, "reference")(np.ascontiguousarray(x[..., columns]))
        assert bits(whole[..., columns][..., kept]) == bits(crop[..., kept])


ROWS = {
    "a norm": "y = LayerNormalization(x, scale)",
    "a norm with two readers": "a = LayerNormalization(x, scale) b = Softmax(a) y = Add(a, b)",
    "a result that is read whole": "a = Softmax(x) b = ReduceSum(a) y = Sub(a, b)",
    "attention": "y = Attention<is_causal = 1>(x, x, x)",
}


@pytest.mark.parametrize("ranged", [False, True])
@pytest.mark.parametrize("name", ROWS)
def test_chains_of_rows_have_the_references_bits(name, ranged):
    signature = "(float[n, 5, length, 40] x) => (float[] y)"
    model = network(signature, ROWS[name], opset=23, scale=normal([40], "f"))
    dims = {"n": (1, 9), "length": (1, 500)} if ranged else None
    for threads in [2, 7]:
        compiled = dlc.compile(model, threads=threads, dims=dims)
        for shape in [(3, 5, 211, 40), (1, 5, 3, 40)][: 1 + ranged]:
            x = normal(shape, "f")
            assert bits(compiled(x)) == bits(dlc.compile(model, "reference")(x)), (threads, shape)


@pytest.mark.parametrize(
    ("channels", "size", "stride"), [(2, 3, 1), (4, 3, 2), (4, 1, 1), (8, 5, 1)]
)
def test_narrow_groups_share_a_vector(channels, size, stride, run_onnx):
    options = f"group = 11, strides = [{stride}, {stride}], pads = [1, 0, 0, 2]"
    model = network(
        f"(float[2, {11 * channels}, 13, 17] x) => (float[] y)",
        f"a = Conv<{options}>(x, w, bias) y = Relu(a)",
        w=normal([11 * channels, channels, size, size], "f"),
        bias=normal([11 * channels], "f"),
    )
    feeds = {"x": normal([2, 11 * channels, 13, 17], "f")}
    (theirs,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)
    np.testing.assert_allclose(run_onnx(model, feeds)[0], theirs, atol=1e-4)


@pytest.mark.parametrize("filters", [3, 40])
def test_a_transposed_convolution_turns_its_image(filters, run_onnx):
    model = network(
        "(float[1, 20, 37, 29] x) => (float[] y)",
        "y = ConvTranspose<strides = [2, 2], pads = [1, 1, 1, 1]>(x, w)",
        w=normal([20, filters, 4, 4], "f"),
    )
    feeds = {"x": normal([1, 20, 37, 29], "f")}
    (theirs,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)
    np.testing.assert_allclose(run_onnx(model, feeds)[0], theirs, atol=1e-4)


@pytest.mark.parametrize("caches", ["@", "@32", "@32/0", "@48/1024/9", "@-1/512"])
def test_caches_that_no_core_has_are_refused(caches):
    with pytest.raises(dlc.Error, match="KiB of a core's L1"):
        dlc.compile(random_layers(0), "host" + caches)
