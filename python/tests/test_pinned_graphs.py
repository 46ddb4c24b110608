"""Code generation against the reference interpreter, on random graphs of pinned ops."""

import numpy as np
import pytest
from cases import mlir_type
from pinned_graphs import Graph, NarrowGraph

pytestmark = pytest.mark.every_target

# Besides the first few, seeds that once found a fault.
SEEDS = [0, 1, 2, 3, 235, 248, 318, 500, 585, 1080]


@pytest.mark.parametrize(
    "seed",
    [
        *SEEDS,
        *(pytest.param(x, marks=pytest.mark.slow) for x in range(1000, 1200) if x not in SEEDS),
    ],
)
def test_compiled_code_has_the_reference_bits(run_everywhere, seed):
    graph = Graph(seed, ops=14)
    assert run_everywhere(graph.text(), graph.feeds())


@pytest.mark.integer_targets
@pytest.mark.parametrize(
    "seed", [0, 6, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(7, 100))]
)
def test_narrow_products_have_the_reference_bits(run_everywhere, seed):
    graph = NarrowGraph(seed, ops=10)
    assert run_everywhere(graph.text(), graph.feeds())


@pytest.mark.parametrize(("rows", "depth", "columns"), [(1, 520, 1100), (3, 72, 700), (61, 9, 90)])
def test_each_way_of_reading_a_fed_matrix(run_everywhere, rows, depth, columns):
    a, b, y = (
        f"tensor<{m}x{n}xf32>" for m, n in [(rows, depth), (depth, columns), (rows, columns)]
    )
    text = f"""func.func @main(%a: {a} {{dlc.name = "a"}}, %b: {b} {{dlc.name = "b"}}) -> {y} {{
      %y = dlc.gemm %a, %b : ({a}, {b}) -> {y}
      return %y : {y}
    }}"""
    random = np.random.default_rng(0)
    left, right = random.random((rows, depth), "f"), random.random((depth, columns), "f")
    (product,) = run_everywhere(text, {"a": left, "b": right}).values()
    np.testing.assert_allclose(product, left.astype("d") @ right, rtol=2e-6)


@pytest.mark.parametrize(
    ("height", "width", "pads"),
    [(14, 13, [1, 1, 1, 1]), (7, 9, [1, 1, 1, 1]), (12, 19, [0, 2, 3, 0])],
)
def test_winograd_matches_a_float64_convolution(run_everywhere, height, width, pads):
    random = np.random.default_rng(0)
    x = random.standard_normal((2, 35, height, width), "f")
    w = random.standard_normal((33, 35, 3, 3), "f")
    padded = np.pad(x, [(0, 0), (0, 0), pads[0::2], pads[1::2]])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
    expected = np.einsum("nchwij,kcij->nkhw", windows.astype("d"), w, optimize=True)
    tx, tw, ty = (mlir_type(array.shape, "f") for array in (x, w, expected))
    text = f"""func.func @main(%x: {tx} {{dlc.name = "x"}}) -> {ty} {{
      %w = dlc.constant dense<"0x{w.tobytes().hex()}"> : {tw}
      %y = dlc.conv %x, %w pads {pads} : ({tx}, {tw}) -> {ty}
      return %y : {ty}
    }}"""
    (y,) = run_everywhere(text, {"x": x}).values()
    assert np.linalg.norm(y - expected) <= 1.5e-6 * np.linalg.norm(expected)


@pytest.mark.parametrize("width", [32, 64])
def test_the_high_half_of_a_product(run_everywhere, width):
    x = np.random.default_rng(0).integers(0, 2**width, 37, f"uint{width}")
    tensor, same = mlir_type(x.shape, x.dtype), "affine_map<(i) -> (i)>"
    text = f"""func.func @main(%x: {tensor} {{dlc.name = "x"}}) -> {tensor} {{
      %y = dlc.map(%x) loops [37] reads [{same}] writes {same} {{
      ^bb0(%v: i{width}):
        %low, %high = arith.mului_extended %v, %v : i{width}
        dlc.yield %high : i{width}
      }} : ({tensor}) -> {tensor}
      return %y : {tensor}
    }}"""
    (y,) = run_everywhere(text, {"x": x}).values()
    assert y.tolist() == [value * value >> width for value in x.tolist()]
