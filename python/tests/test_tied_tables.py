"""A constant that is both looked up and multiplied is stored once, in the product's form."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from onnx import TensorProto
from quantized_models import Fed, Net

import dlc

ROWS, WIDTH = 203, 64
#: The last three are out of bounds. With more axes than one, a Gather reads a reshaped copy.
INDICES = np.array([0, 202, 17, -1, 64, 203, 10**12, -204])


def looked_up(table):
    is_inside = (INDICES >= -ROWS) & (INDICES < ROWS)
    return np.where(is_inside[..., None], table[INDICES % ROWS], 0)


def check(run_onnx, net, outputs, table, expected, stored_bytes):
    model = net.model(*outputs)
    rows, products = run_onnx(model, net.feeds)
    assert_array_equal(rows, looked_up(table))
    assert_array_equal(products, expected)
    report = dlc.compile(model).memory_report()
    assert 0.9 * stored_bytes < report["weights"] < 1.4 * stored_bytes


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("transposes", [False, True])
def test_floats(run_onnx, dtype, transposes):
    random, net = np.random.default_rng(0), Net()
    table, x = (random.integers(-9, 9, (n, WIDTH)).astype(dtype) for n in (ROWS, 3))
    name = net.name_of(table)
    rows = net.Gather(name, Fed(INDICES))
    y = net.MatMul(Fed(x), net.Transpose(name)) if transposes else net.Gemm(Fed(x), name, transB=1)
    outputs = rows, net.Cast(y, to=TensorProto.FLOAT)
    check(run_onnx, net, outputs, table, x @ table.T, table.nbytes)


@pytest.mark.integer_targets
@pytest.mark.parametrize(
    ("bits", "lowest", "highest"), [(8, -128, 127), (6, 0, 63), (4, -8, 7), (2, 0, 3)]
)
def test_integers(run_onnx, bits, lowest, highest):
    random, net = np.random.default_rng(0), Net()
    table = random.integers(lowest, highest + 1, (ROWS, WIDTH), np.int8)
    x, name = random.integers(0, 256, (3, WIDTH), np.uint8), net.name_of(table)
    outputs = net.Gather(name, Fed(INDICES)), net.MatMulInteger(Fed(x), net.Transpose(name))
    check(run_onnx, net, outputs, table, np.int32(x) @ table.T, table.size * bits / 8)
