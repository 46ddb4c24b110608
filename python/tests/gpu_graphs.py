"""Graphs that are large enough for a GPU's tiles."""

import warnings

import numpy as np
from cases import mlir_type


def gemm(rows, depth, columns):
    a, b, y = (
        mlir_type(shape, "f") for shape in [(rows, depth), (depth, columns), (rows, columns)]
    )
    return f"""func.func @main(%a: {a} {{dlc.name = "a"}}, %b: {b} {{dlc.name = "b"}})
        -> ({y} {{dlc.name = "y"}}) {{
      %y = dlc.gemm %a, %b : ({a}, {b}) -> {y}
      return %y : {y}
    }}"""


def export(network, shape, folder):
    import torch

    path = folder / "network.onnx"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(network, torch.zeros(shape), path, input_names=["x"], dynamo=False)
    return path


_EPILOGUES = [
    "%r = arith.addf %s, %e : f32",
    # Too long to be repeated for each row.
    "%t0 = arith.addf %s, %e : f32\n"
    + "".join(
        f"%t{i + 1} = arith.{'sub' if i % 2 else 'add'}f %t{i}, %s : f32\n" for i in range(12)
    )
    + "%r = arith.mulf %t12, %e : f32",
]


def tiled_graph(seed):
    """A one-dimensional convolution in any order, with an epilogue. Returns it and its feeds."""
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    batch, width, filters = pick(1, 2, 3), pick(9, 32, 45, 68), pick(8, 19, 36, 64, 70)
    taps, channels, stride = pick(1, 2, 3), pick(3, 8, 12, 16, 37, 48), pick(1, 1, 2)
    block, fan_in = [pick(1, 2, taps), pick(4, 5, 8, 16, 32, 256)], pick(2, 3, 32)
    # Each is a size and an index for every axis, in a random order.
    x = [(batch, "n"), (width * stride, f"i * {stride} + t - {taps // 2}"), (channels, "c")]
    w = [(filters, "k"), (taps, "t"), (channels, "c"), *pick([], [], [(batch, "n")])]
    y = [(batch, "n"), (width, "i"), (filters, "k")]
    e = pick(y, y[1:2], y[2:]).copy()
    for axes in (x, w, y):
        random.shuffle(axes)
    shapes = [[size for size, _ in axes] for axes in (x, w, e, y)]
    tx, tw, te, ty = (mlir_type(shape, "f") for shape in shapes)
    feeds = {
        name: random.standard_normal(shape, "f") for name, shape in zip("xwe", shapes, strict=False)
    }
    # A padded term must not meet this.
    feeds["w"].flat[-1] = pick(1, np.inf)

    def at(axes, loops="n, i, k"):
        return f"affine_map<({loops}) -> ({', '.join(index for _, index in axes)})>"

    order = ", ".join(index for _, index in y)
    return (
        f"""func.func @main(%x: {tx} {{dlc.name = "x"}}, %w: {tw} {{dlc.name = "w"}},
        %extra: {te} {{dlc.name = "e"}}) -> {ty} {{
      %sum = dlc.contract %x, %w loops {[batch, width, filters]} over {[taps, channels]}
          reads [{at(x, "n, i, k, t, c")}, {at(w, "n, i, k, t, c")}] writes {at(y)}
          order <block = {block}, fan_in = {fan_in}> : ({tx}, {tw}) -> {ty}
      %y = dlc.map (%sum, %extra) loops {shapes[-1]}
          reads [{at(y, order)}, {at(e, order)}] writes {at(y, order)} {{
        ^bb0(%s: f32, %e: f32):
          {pick(*_EPILOGUES)}
          dlc.yield %r : f32
      }} : ({ty}, {te}) -> {ty}
      return %y : {ty}
    }}""",
        feeds,
    )
