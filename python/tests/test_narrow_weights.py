"""Weights stay as narrow as they are stored, and give the results of their values."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from onnx import TensorProto
from onnx_models import relative_error, run_onnxruntime
from quantized_models import Fed, Net, levels, normal

import dlc

DEPTH, COLUMNS = 576, 192


def weight_bytes(model):
    return dlc.compile(model).memory_report()["weights"]


def stored_weights(net, random, dtype, block):
    """A node that gives `[DEPTH, COLUMNS]` floats, and their values."""
    if np.dtype(dtype).itemsize == 2:
        stored = normal(random, DEPTH, COLUMNS).astype(dtype)
        return net.Cast(stored, to=TensorProto.FLOAT), stored.astype(np.float32)
    shape = (DEPTH // block, COLUMNS) if block else (COLUMNS,)
    scale = random.uniform(0.5, 2, shape).astype(np.float32)
    if "float" in np.dtype(dtype).name:
        stored, zero = normal(random, DEPTH, COLUMNS).astype(dtype), np.zeros(shape, dtype)
    else:
        stored, zero = levels(random, (DEPTH, COLUMNS), dtype), levels(random, shape, dtype)
    name = net.DequantizeLinear(stored, scale, zero, axis=0 if block else 1, block_size=block)
    if block:
        scale, zero = scale.repeat(block, 0), zero.repeat(block, 0)
    return name, (stored.astype(np.float32) - zero.astype(np.float32)) * scale


@pytest.mark.parametrize(
    ("dtype", "block"),
    [
        (np.float16, 0),
        (ml_dtypes.bfloat16, 0),
        (np.int8, 0),
        (np.uint8, 64),
        (ml_dtypes.int4, 32),
        (ml_dtypes.uint4, 0),
        (ml_dtypes.int2, 64),
        (ml_dtypes.float8_e4m3fn, 0),
        (ml_dtypes.float4_e2m1fn, 32),
    ],
)
def test_a_product_has_the_bits_of_the_widened_weights(run_onnx, dtype, block):
    random, net, plain = np.random.default_rng(0), Net(25), Net(25)
    name, values = stored_weights(net, random, dtype, block)
    inputs = [normal(random, rows, DEPTH) for rows in (1, 37)]
    model = net.model(*(net.MatMul(Fed(x), name) for x in inputs))
    widened = plain.model(*(plain.MatMul(Fed(x), values) for x in inputs))
    expected = dlc.compile(widened).run(plain.feeds).values()
    for x, got, wanted in zip(inputs, run_onnx(model, net.feeds), expected, strict=True):
        assert_array_equal(got, wanted)
        assert relative_error(got, x.astype(np.float64) @ values) < 1e-6
    assert weight_bytes(model) <= 1.05 * model.ByteSize()


@pytest.mark.parametrize("dtype", [np.float16, np.int8])
def test_convolutions_and_tables_stay_narrow(run_onnx, dtype):
    random, net = np.random.default_rng(1), Net()

    def weights(*shape):
        if dtype == np.float16:
            return normal(random, *shape).astype(dtype)
        scale = random.uniform(0.5, 2, shape[0]).astype(np.float32)
        return net.DequantizeLinear(levels(random, shape, dtype), scale, axis=0)

    x = normal(random, 1, 64, 9, 9).astype(np.float16 if dtype == np.float16 else np.float32)
    statistics = [random.uniform(0.5, 2, 128).astype(x.dtype) for _ in range(4)]
    y = net.BatchNormalization(
        net.Conv(Fed(x), weights(128, 64, 3, 3), strides=[2, 2]), *statistics
    )
    model = net.model(y, net.Gather(weights(500, 64), Fed(np.int64([[3, 499, -1, 0]]))))
    expected = run_onnxruntime(model, net.feeds, optimizes=False)
    for got, wanted in zip(run_onnx(model, net.feeds), expected, strict=True):
        assert relative_error(got, wanted) < 8 * np.finfo(x.dtype).eps
    assert weight_bytes(model) <= 1.05 * model.ByteSize()


def packed(values, bits):
    """Along the last axis, the first in the low bits."""
    count = 8 // bits
    values = np.pad(values, [*[(0, 0)] * (values.ndim - 1), (0, -values.shape[-1] % count)])
    shifts = np.arange(count) * bits
    return (values.reshape(*values.shape[:-1], -1, count) << shifts).sum(-1).astype(np.uint8)


class BlockWeights:
    def __init__(self, random, bits, block, depth, columns, has_zeros):
        shape = (columns, -(-depth // block))
        self.values = random.integers(0, 2**bits, (*shape, block))
        self.zeros = (
            random.integers(0, 2**bits, shape) if has_zeros else np.full(shape, 2**bits // 2)
        )
        self.scales = random.uniform(0.5, 2, shape).astype(np.float32)
        self.inputs = [packed(self.values, bits), self.scales]
        self.inputs.append(packed(self.zeros, bits) if has_zeros else None)
        self.attributes = {"bits": bits, "block_size": block, "K": depth, "N": columns}

    def times(self, x, rounds):
        centred = self.values - self.zeros[..., None]
        x = np.pad(x, [*[(0, 0)] * (x.ndim - 1), (0, centred[0].size - x.shape[-1])])
        x = x.reshape(*x.shape[:-1], *centred.shape[1:])
        if rounds:
            steps = abs(x).max(-1, keepdims=True) / np.float32(127)
            x = np.rint(x / np.where(steps == 0, 1, steps)) * steps.astype(np.float64)
        return np.einsum("...bk,nbk->...n", x.astype(np.float64), centred * self.scales[..., None])


@pytest.mark.integer_targets
@pytest.mark.parametrize("level", [0, 4])
@pytest.mark.parametrize(
    ("bits", "block", "depth", "columns", "has_zeros"),
    [
        (4, 32, 576, 192, False),
        (4, 128, 300, 70, True),
        (4, 16, 16, 1, True),
        (8, 32, 160, 33, True),
        (2, 64, 192, 48, False),
    ],
)
def test_matmulnbits(run_onnx, bits, block, depth, columns, has_zeros, level):
    random, net = np.random.default_rng(2), Net()
    weights = BlockWeights(random, bits, block, depth, columns, has_zeros)
    inputs = [normal(random, 1, depth), normal(random, 2, 11, depth)]
    inputs[1][0, 0, :block] = 0
    stored = [net.name_of(each) for each in weights.inputs]
    attributes = weights.attributes | {"accuracy_level": level}
    model = net.model(*(net.ms_MatMulNBits(Fed(x), *stored, **attributes) for x in inputs))
    peers = run_onnxruntime(model, net.feeds)
    for x, got, peer in zip(inputs, run_onnx(model, net.feeds), peers, strict=True):
        assert relative_error(got, weights.times(x, rounds=level == 4)) < 2e-6
        assert relative_error(got, peer) < (2e-2 if level == 4 else 2e-6)


@pytest.mark.integer_targets
@pytest.mark.every_target
def test_block_products_agree_on_every_target(run_onnx):
    random, net = np.random.default_rng(3), Net()
    x = normal(random, 7, 96)
    all_weights = [BlockWeights(random, bits, 32, 96, 40, has_zeros=True) for bits in (4, 8)]
    outputs = [
        net.ms_MatMulNBits(Fed(x), *each.inputs, accuracy_level=4, **each.attributes)
        for each in all_weights
    ]
    for got, weights in zip(run_onnx(net.model(*outputs), net.feeds), all_weights, strict=True):
        assert relative_error(got, weights.times(x, rounds=True)) < 2e-6


@pytest.mark.parametrize("level", [0, 4])
def test_a_row_of_a_block_product_needs_no_wide_weights_and_ignores_the_others(level):
    random, net = np.random.default_rng(4), Net()
    weights, x = BlockWeights(random, 4, 32, 1024, 512, has_zeros=False), normal(random, 50, 1024)
    fed = Fed(x, {0: "rows"})
    y = net.ms_MatMulNBits(fed, *weights.inputs, accuracy_level=level, **weights.attributes)
    source = net.model(y)
    model = dlc.compile(source, threads=1, dims={"rows": (1, 50)})
    together = model(x)
    report = model.memory_report()
    assert report["weights"] <= 1.05 * source.ByteSize()
    assert report["workspace"] < 512 * 1024
    assert_array_equal(model(x[7:8]), together[7:8])
    assert_array_equal(dlc.compile(source, dims={"rows": 1})(x[:1]), together[:1])


@pytest.mark.parametrize("form", ["int4", "uint4", "bytes", "bytes with zero points"])
def test_gather_block_quantized(run_onnx, form):
    random, net = np.random.default_rng(5), Net()
    table, zeros = random.integers(0, 16, (9, 128)), random.integers(0, 16, (9, 4))
    if form.startswith("bytes"):
        table, zeros = packed(table, 4), packed(zeros, 4) if "zero" in form else None
    else:
        table, zeros = (each.astype(getattr(ml_dtypes, form)) for each in (table, zeros))
    indices, scales = Fed(np.int64([[8, 0], [-2, 3]])), normal(random, 9, 4)
    model = net.model(net.ms_GatherBlockQuantized(table, indices, scales, zeros, block_size=32))
    assert_array_equal(run_onnx(model, net.feeds), run_onnxruntime(model, net.feeds))


@pytest.mark.integer_targets
@pytest.mark.every_target
@pytest.mark.parametrize(("block", "level"), [(32, 15), (32, 17), (64, 15), (16, 33)])
def test_a_block_at_full_range_does_not_wrap_around(run_onnx, block, level):
    net, x = Net(), np.float32([[127], [-127]]).repeat(2 * block, 1)
    weights = np.full((9, 2, block), level, np.uint8), np.ones((9, 2), np.float32)
    model = net.model(net.BlockMatMul(Fed(x), *weights))
    model.graph.node[0].domain = "dlc"
    model.opset_import.add(domain="dlc", version=1)
    assert_array_equal(run_onnx(model, net.feeds)[0], (level * x.sum(1))[:, None].repeat(9, 1))
