"""One compile over ranges has the reference's bits at every size, on every target."""

import random

import numpy as np
import pytest
from cases import bits, normal
from extents import Extent, declarations, size_at, tensor_type
from pinned_graphs import Graph

import dlc

pytestmark = pytest.mark.every_target

# On each side of a vector, of a tile's rows and columns, and of the lanes of a sum.
EDGES = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 13, 15, 16, 17, 23, 24, 25, 31, 32, 33, 63, 64, 65]
# The last has a sum over two loops, of which the inner one never fills its lanes.
QUICK_SEEDS = [0, 1, 2, 1020]


@pytest.mark.parametrize(
    "seed",
    [
        *QUICK_SEEDS,
        *(
            pytest.param(seed, marks=pytest.mark.slow)
            for seed in range(1000, 1100)
            if seed not in QUICK_SEEDS
        ),
    ],
)
def test_random_pinned_graphs(run_at_sizes, seed):
    draw = random.Random(seed)
    ranges = {"m": (draw.choice([0, 1]), draw.choice([9, 20])), "n": (draw.choice([0, 1, 2]), 70)}
    graph = Graph(seed, ops=10, ranges=ranges)
    choices = {
        name: [size for size in EDGES if low <= size <= high]
        for name, (low, high) in ranges.items()
    }
    points = [{name: draw.choice(each) for name, each in choices.items()} for _ in range(8)]
    points += [{name: ends[end] for name, ends in ranges.items()} for end in (0, 1)]
    assert all(run_at_sizes(graph.text(), [graph.feeds(**sizes) for sizes in points]))


class Layer:
    """Ops from `%a` and `%b` to `%y`, over ranges or at any one set of sizes."""

    def __init__(self, text, shapes, points, weights=None):
        self.text, self.shapes, self.points, self.weights = text, shapes, points, weights
        self.ranges = {
            name: (min(p[name] for p in points), max(p[name] for p in points)) for name in points[0]
        }

    def graph(self, sizes=None):
        dims = {name: Extent(high, f"#{name}") for name, (_, high) in self.ranges.items()}
        *inputs, result = (tensor_type(shape, "f32") for shape in self.shapes(**(sizes or dims)))
        names = "ab"[: len(inputs)]
        arguments = [f'%{n}: {t} {{dlc.name = "{n}"}}' for n, t in zip(names, inputs, strict=True)]
        lines = []
        if self.weights is not None:
            inputs.append(tensor_type(self.weights.shape, "f32"))
            data = self.weights.tobytes().hex()
            lines.append(f'%b = dlc.constant dense<"0x{data}"> : {inputs[-1]}')
        text = self.text.replace("$sig", f"({', '.join(inputs)}) -> {result}")
        lines.append(text.replace("$A", inputs[0]).replace("$Y", result))
        return "\n".join(
            [
                *declarations(self.ranges),
                f"func.func @main({', '.join(arguments)}) -> {result} {{",
                *lines,
                f"return %y : {result}\n}}",
            ]
        )

    def feeds(self, sizes):
        shapes = self.shapes(**sizes)[:-1]
        return {
            name: normal([size_at(extent, sizes) for extent in shape], "f", seed)
            for seed, (name, shape) in enumerate(zip("ab", shapes, strict=False))
        }


def points(names, *rows):
    return [dict(zip(names, row, strict=True)) for row in rows]


IMAGES = points("nhw", (0, 1, 1), (1, 1, 9), (2, 2, 18), (1, 4, 4), (1, 5, 5), (1, 8, 8), (3, 9, 9))
IMAGES += points("nhw", (1, 2, 16), (1, 3, 33), (1, 13, 6), (1, 7, 17))
LAYERS = {
    "gemm": Layer(
        "%y = dlc.gemm %a, %b : $sig",
        lambda m, k, n: [(m, k), (k, n), (m, n)],
        points("mkn", (0, 0, 0), (5, 0, 3), (1, 1, 1), (6, 256, 16), (7, 257, 17), (13, 255, 9))
        + points("mkn", (193, 3, 33), (2, 8193, 7), (11, 513, 65)),
    ),
    "gemm by weights": Layer(
        "%y = dlc.gemm %a, %b : $sig",
        lambda m: [(m, 300), (m, 40)],
        points("m", *((m,) for m in [0, 1, 5, 6, 7, 11, 192, 193])),
        normal([300, 40], "f"),
    ),
    "winograd": Layer(
        "%c = dlc.conv %a, %b pads [1, 1, 1, 1] : $sig\n%y = dlc.relu %c : $Y",
        lambda n, h, w: [(n, 32, h, w), (n, 33, h, w)],
        IMAGES,
        normal([33, 32, 3, 3], "f"),
    ),
    "depthwise": Layer(
        "%y = dlc.conv %a, %b strides [2, 2] pads [1, 1, 1, 1] groups 20 : $sig",
        lambda n, h, w: [(n, 20, h, w), (n, 20, (h + 1) // 2, (w + 1) // 2)],
        IMAGES,
        normal([20, 1, 3, 3], "f"),
    ),
    "transposed": Layer(
        "%y = dlc.conv_transpose %a, %b strides [2, 3] pads [1, 0, 1, 0] : $sig",
        lambda n, h, w: [(n, 3, h, w), (n, 5, h * 2, w * 3)],
        IMAGES,
        normal([3, 5, 4, 3], "f"),
    ),
    "mean": Layer(
        "%y = dlc.reduce mean %a [2, 3] : $A -> $Y",
        lambda n, h, w: [(n, 9, h, w), (n, 9)],
        [*IMAGES, *points("nhw", (1, 65, 64), (2, 0, 3))],
    ),
    "softmax": Layer(
        "%y = dlc.softmax %a axis 1 : $A",
        lambda m, n: [(m, n), (m, n)],
        points("mn", (0, 3), (3, 0), (1, 1), (2, 15), (3, 16), (5, 17), (2, 1024), (3, 1025)),
    ),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_has_the_bits_of_its_fixed_shape(run_at_sizes, tmp_path, name):
    layer = LAYERS[name]
    results = run_at_sizes(layer.graph(), [layer.feeds(sizes) for sizes in layer.points])
    for sizes, ranged in zip(layer.points, results, strict=True):
        path = tmp_path / "fixed.mlir"
        path.write_text(layer.graph(sizes))
        fixed = dlc.compile(path, "reference")(*layer.feeds(sizes).values())
        assert bits(np.asarray(fixed)) == bits(*ranged.values()), sizes
