"""Files as ONNX Runtime's quantizer and its transformer optimizer write them."""

import subprocess

import numpy as np
import onnx
import pytest
import torch
from numpy.testing import assert_array_equal
from onnx_models import relative_error, run_onnxruntime
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from programs import refusal
from quantized_models import Fed, Net, export, levels, normal, quantize_static
from torch import nn

import dlc

pytestmark = pytest.mark.integer_targets


class Convolutional(nn.Module):
    """One of each layer that quantized image networks have."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 24, 3, 2, 1), nn.ReLU(), nn.MaxPool2d(3, 1, 1))
        self.block = nn.Sequential(
            *[nn.Conv2d(24, 48, 1), nn.ReLU6(), nn.Conv2d(48, 48, 3, padding=1, groups=48)],
            *[nn.SiLU(), nn.Conv2d(48, 24, 3, padding=1, groups=2)],
        )
        self.side = nn.Sequential(nn.Conv2d(24, 10, 3, padding=1), nn.LeakyReLU(0.1))
        self.head = nn.Sequential(nn.AvgPool2d(2), nn.AdaptiveAvgPool2d(1), nn.Flatten())
        self.classes = nn.Linear(34, 20)

    def forward(self, x):
        x = self.stem(x)
        x = torch.cat([x + self.block(x), self.side(x)], 1)
        return self.classes(self.head(x))


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    torch.manual_seed(0)
    feeds = {"x": normal(np.random.default_rng(0), 5, 3, 21, 19)}
    path = tmp_path_factory.mktemp("images") / "net.onnx"
    export(Convolutional(), feeds, path, {"x": {0: "batch"}})
    quantization.quant_pre_process(path, path)
    return path, feeds


def products_in(path, *flags):
    """The element type of each pinned product."""
    command = ["dlc-compile", path, "--emit=pinned", "-o", "-", *flags]
    lines = subprocess.check_output(command, text=True).splitlines()
    return [line.rpartition("x")[2].partition(">")[0] for line in lines if "dlc.contract" in line]


@pytest.mark.parametrize(
    "options",
    [
        {"per_channel": True},
        {"per_channel": True, "activation_type": QuantType.QUInt8, "reduce_range": True},
        {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QUInt8},
        {"extra_options": {"ActivationSymmetric": True, "AddQDQPairToWeight": True}},
        {"weight_type": QuantType.QInt4, "per_channel": True},
        # With 8-bit weights, ONNX Runtime's own operators would saturate on AVX2.
        {
            "quant_format": QuantFormat.QOperator,
            "activation_type": QuantType.QUInt8,
            "reduce_range": True,
        },
        {"quant_format": QuantFormat.QOperator, "per_channel": True},
    ],
    ids=["default", "7-bit", "unsigned", "symmetric", "4-bit", "operators", "signed operators"],
)
def test_static_quantization(tmp_path, run_onnx, images, options):
    source, feeds = images
    path = quantize_static(source, tmp_path / "net.onnx", feeds, **options)
    (got,), (expected,) = run_onnx(path, feeds), run_onnxruntime(path, feeds, optimizes=False)
    step = np.diff(np.unique(expected)).min()
    assert abs(got - expected).max() < 1.01 * step
    assert (got != expected).mean() < 0.1
    assert set(products_in(path, "--dim", "batch=1")) == {"i32"}
    ranged = dlc.compile(path, dims={"batch": (1, 64)})
    assert_array_equal(ranged(feeds["x"][2:3]), got[2:3])


def test_16_bit_levels_stay_floats(tmp_path, run_onnx, images):
    source, feeds = images
    path = quantize_static(source, tmp_path / "net.onnx", feeds, activation_type=QuantType.QUInt16)
    (got,), (expected,) = run_onnx(path, feeds), run_onnxruntime(path, feeds, optimizes=False)
    assert relative_error(got, expected) < 1e-4


@pytest.mark.parametrize("case", ["long sum", "large bias", "other scale"])
def test_what_would_not_fit_32_bits_is_still_right(run_onnx, case):
    net, depth, one = Net(), 70_000 if case == "long sum" else 64, np.float32(1)
    x = net.DequantizeLinear(Fed(np.full((2, depth), 255, np.uint8), {1: "depth"}), one)
    w = Fed(np.full((depth, 3), 127, np.int8), {0: "depth"})
    bias, scale = (2**31 - 9, one) if case == "large bias" else (1000, np.float32(1.5))
    offset = net.DequantizeLinear(np.full(3, bias, np.int32), scale)
    model = net.model(net.Gemm(x, net.DequantizeLinear(w, one), offset))
    (got,) = run_onnx(model, net.feeds)
    assert relative_error(got, np.full((2, 3), 255 * 127 * depth + bias * float(scale))) < 1e-6
    ranged = dlc.compile(model, dims={"depth": (1, 100_000)})
    assert_array_equal(*ranged.run(net.feeds).values(), got)


def test_a_bias_has_the_same_bits_when_the_length_of_the_sum_varies():
    random, net, scale = np.random.default_rng(1), Net(), np.float32(0.013)
    x = net.DequantizeLinear(Fed(levels(random, (9, 50), np.uint8), {1: "depth"}), scale)
    w = net.DequantizeLinear(Fed(levels(random, (50, 30), np.int8), {0: "depth"}), scale)
    bias = net.DequantizeLinear(random.integers(-9999, 9999, 30).astype(np.int32), scale * scale)
    y = net.Gemm(x, w, bias)
    y = [y, net.QuantizeLinear(net.MatMul(x, w), np.float32(0.0007), np.int16(3))]
    fixed, *ranged = (
        dlc.compile(net.model(*y), dims={"depth": depth}).run(net.feeds)
        for depth in (50, (1, 100), (1, 100_000))
    )
    for results in ranged:
        for name in y:
            assert_array_equal(results[name], fixed[name])


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    import transformers

    class Encoder(nn.Module):
        def __init__(self):
            super().__init__()
            sizes = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4}
            sizes |= {"num_hidden_layers": 1, "vocab_size": 300, "max_position_embeddings": 64}
            config = transformers.BertConfig(**sizes, attn_implementation="eager")
            self.model = transformers.BertModel(config, add_pooling_layer=False)

        def forward(self, ids, mask):
            return self.model(ids, mask).last_hidden_state

    torch.manual_seed(0)
    ids = np.random.default_rng(0).integers(0, 300, (3, 12))
    feeds = {"ids": ids, "mask": (np.arange(12) < [[12], [7], [9]]).astype(np.int64)}
    axes = dict.fromkeys(feeds, {0: "batch", 1: "length"})  # noqa: RUF024
    return export(Encoder(), feeds, tmp_path_factory.mktemp("text") / "net.onnx", axes), feeds


def test_a_range_by_row_ignores_the_batch_and_the_padding(tmp_path, run_onnx, encoder):
    (source, feeds), path = encoder, tmp_path / "net.onnx"
    quantization.quantize_dynamic(source, path)
    alone = {name: array[1:2, :7] for name, array in feeds.items()}
    (whole,) = run_onnx(path, feeds)
    assert relative_error(whole, run_onnxruntime(path, feeds, optimizes=False)[0]) < 1e-3
    assert not np.array_equal(dlc.compile(path).run(alone)["y"], whole[1:2, :7])
    (by_row,) = run_onnx(path, feeds, dynamic_range="row")
    assert_array_equal(dlc.compile(path, dynamic_range="row").run(alone)["y"], by_row[1:2, :7])
    (floats,) = run_onnxruntime(source, feeds)
    assert relative_error(by_row, floats) < 1.1 * relative_error(whole, floats)


def test_a_convolution_takes_its_range_by_sample(tmp_path, run_onnx, images):
    (source, feeds), path = images, tmp_path / "net.onnx"
    quantization.quantize_dynamic(source, path, weight_type=QuantType.QUInt8)
    (together,) = run_onnx(path, feeds, dynamic_range="row")
    (alone,) = run_onnxruntime(path, {"x": feeds["x"][3:4]}, optimizes=False)
    assert relative_error(together[3:4], alone) < 2e-3
    assert_array_equal(dlc.compile(path)(feeds["x"][3:4]), together[3:4])


def test_a_range_that_has_no_rows_is_refused():
    net = Net()
    x, _, zero = net.DynamicQuantizeLinear(Fed(np.ones((4, 4), np.float32)), outputs=3)
    with pytest.raises(dlc.Error, match="by row, since it is input 1 of a MatMulInteger"):
        dlc.compile(net.model(net.MatMulInteger(x, x, zero, zero)), dynamic_range="row")


@pytest.mark.parametrize("form", ["f32", "f16", "int8", "static"])
def test_an_optimized_transformer(tmp_path, run_onnx, encoder, form):
    from onnxruntime.transformers.optimizer import optimize_model

    (source, feeds), path = encoder, tmp_path / "net.onnx"
    optimized = optimize_model(str(source), num_heads=4, hidden_size=64, opt_level=0)
    if form == "f16":
        optimized.convert_float_to_float16(keep_io_types=True)
    optimized.save_model_to_file(str(path))
    if form == "int8":
        extra = {"DefaultTensorType": onnx.TensorProto.FLOAT}
        quantization.quantize_dynamic(path, path, extra_options=extra)
    elif form == "static":
        quantize_static(source, path, feeds, op_types_to_quantize=["MatMul", "Gather"])
    assert form == "static" or "SkipLayerNormalization" in str(onnx.load(path).graph.node)
    (got,), (expected,) = run_onnx(path, feeds), run_onnxruntime(path, feeds, optimizes=False)
    assert relative_error(got, expected) < (1e-6 if form == "f32" else 2e-3)


def test_a_quantized_model_has_no_layer_errors(tmp_path):
    net = Net()
    y = net.QuantizeLinear(Fed(np.ones(4, np.float32)), np.float32(0.5))
    onnx.save(net.model(y), tmp_path / "net.onnx")
    message = refusal("dlc-run", tmp_path / "net.onnx", "--random-inputs", "--layer-errors")
    assert "is quantized, so the graph has no float64 form" in message
