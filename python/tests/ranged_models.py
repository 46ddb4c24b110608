"""Small models with symbolic dimensions. Whole numbers keep their results exact."""

import numpy as np
from onnx import helper
from onnx_models import WEIGHTS, model_of

RANGES = ["--dim", "batch=1..4", "--dim", "length=1..50"]


def whole_numbers(*shape):
    return (np.arange(np.prod(shape)).reshape(shape) % 5 - 2).astype(np.float32)


def windows():
    """y[batch, length - 2, 48] sums three neighbouring rows of x[batch, length, 64] @ WEIGHTS."""
    nodes = [
        helper.make_node("Transpose", ["x"], ["t"], name="swap", perm=[0, 2, 1]),
        helper.make_node("Conv", ["t", "w"], ["c"], name="window"),
        helper.make_node("Transpose", ["c"], ["y"], name="back", perm=[0, 2, 1]),
    ]
    filters = np.repeat(WEIGHTS.T[:, :, None], 3, axis=2)
    return model_of(nodes, {"x": ["batch", "length", 64]}, ["y"], {"w": filters})


def windows_output(x):
    return (x[:, 2:] + x[:, 1:-1] + x[:, :-2]) @ WEIGHTS


def spectrum():
    """The factors of its transform are constants, so `length` cannot be a range. `batch` can."""
    nodes = [
        helper.make_node("Unsqueeze", ["x", "last"], ["signal"]),
        helper.make_node("DFT", ["signal"], ["y"], name="steps", axis=0),
    ]
    return model_of(nodes, {"x": ["length", "batch", 3]}, ["y"], {"last": np.int64([3])})


def winograd(channels=64):
    nodes = [
        helper.make_node("Conv", ["x", "v"], ["h"], name="first", pads=[1] * 4),
        helper.make_node("Conv", ["h", "w"], ["y"], name="second", pads=[1] * 4),
    ]
    random = np.random.default_rng(0)
    weights = {name: random.random((channels, channels, 3, 3), np.float32) for name in "vw"}
    return model_of(nodes, {"x": [1, channels, "side", "side"]}, ["y"], weights)


#: y is x[rows, 3] twice over, plus z[2 * rows, 3].
GRAPH = """
#rows = #dlc.dim<"rows", 1, 16>
!x = tensor<?x3xf32, #dlc.extents<#rows, 3>>
!z = tensor<?x3xf32, #dlc.extents<2 * #rows, 3>>
module attributes {dlc.version = 2} {
  func.func @main(%x: !x {dlc.name = "x"}, %z: !z {dlc.name = "z"}) -> (!z {dlc.name = "y"}) {
    %twice = dlc.concat %x, %x axis 0 : (!x, !x) -> !z
    %y = dlc.add %twice, %z : (!z, !z) -> !z
    return %y : !z
  }
}
"""
