"""Sorts, prefixes and suppression: NumPy's values, and the reference's bits on every target."""

import numpy as np
import pytest
import sort_graphs
from cases import WIDE, Case, bits, graph_of, normal
from extents import Extent, declarations, tensor_type
from sort_graphs import ORDERS, argsort, keys, prefix, random_cases, suppress

import dlc

every_target = pytest.mark.every_target


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(0, marks=every_target),
        1,
        2,
        *(pytest.param(seed, marks=[pytest.mark.slow, every_target]) for seed in range(3, 40)),
    ],
)
def test_random_cases(check, seed):
    check(random_cases(seed))


M, N, K = (Extent(1, f"#{name}") for name in "mnk")


def ranged_graph(inputs, ops):
    """`inputs` has a type for each name, and `ops` the text and the type of each result."""
    arguments = ", ".join(
        f'%{name}: {kind} {{dlc.name = "{name}"}}' for name, kind in inputs.items()
    )
    types = ", ".join(kind for _, kind in ops)
    return "\n".join(
        [
            *declarations({"m": (0, 100), "n": (0, 2**16), "k": (0, 2**16)}),
            f"func.func @main({arguments}) -> ({types}) {{",
            *(f"%y{number} = {text}" for number, (text, _) in enumerate(ops)),
            f"return {', '.join(f'%y{number}' for number in range(len(ops)))} : {types}\n}}",
        ]
    )


def sorts_over_ranges():
    rows = {name: tensor_type((M, N), name) for name in ("f32", "ui64", "i1")}
    result = tensor_type((M, K), "i64")
    ops = [(f"dlc.argsort descending %{name} : {rows[name]} -> {result}", result) for name in rows]
    return ranged_graph(rows | {"k": tensor_type((K,), "f32")}, ops)


def sort_feeds(random, rows, length, count, order):
    types = {"f32": np.float32, "ui64": np.uint64, "i1": np.bool_}
    feeds = {name: keys(random, (rows, length), dtype, order) for name, dtype in types.items()}
    return feeds | {"k": np.zeros(count, np.float32)}


@every_target
def test_sorts_of_any_size(run_at_sizes):
    random = np.random.default_rng(0)
    sizes = [(0, 5, 2), (2, 0, 0), (2, 9, 0), (1, 1, 1), (40, 110, 3), (3, 17, 17), (1, 4200, 9)]
    sizes += [(1, *size) for size in [(50, 45), (333, 2), (333, 60), (300, 300)] for _ in ORDERS]
    all_feeds = [sort_feeds(random, *size, ORDERS[i % 6]) for i, size in enumerate(sizes)]
    for feeds, results in zip(all_feeds, run_at_sizes(sorts_over_ranges(), all_feeds), strict=True):
        for x, order in zip(feeds.values(), results.values(), strict=False):
            np.testing.assert_array_equal(order, argsort(x, len(feeds["k"]), descending=True))


@pytest.mark.parametrize("target", ["host", "reference"])
def test_a_sort_gives_no_more_than_it_has(tmp_path, target):
    path = tmp_path / "graph.mlir"
    path.write_text(sorts_over_ranges())
    model = dlc.compile(path, target, dims=dict.fromkeys("mnk", (0, 9)))
    with pytest.raises(dlc.Error, match="cannot take"):
        model.run(sort_feeds(np.random.default_rng(0), 1, 3, 4, "random"))


@every_target
def test_a_prefix_keeps_its_bits_at_any_length(run_at_sizes):
    """So does one from the end, if zeros follow."""
    x = tensor_type((N, M), "f32")
    row = tensor_type((N,), "f32")
    ops = [
        (f"dlc.prefix add %{name} axis 0 {direction} : {kind}", kind)
        for direction in ("", "reverse")
        for name, kind in (("x", x), ("row", row))
    ]
    whole = normal((2100, 19), np.float32)
    whole[1030:] = 0
    sizes = [(2100, 19), (1030, 19), (1024, 1), (33, 17), (32, 2), (1, 8), (0, 3), (5, 0)]
    all_feeds = [{"x": whole[:n, :m], "row": whole[:n, 0]} for n, m in sizes]
    text = ranged_graph({"x": x, "row": row}, ops)
    longest, *others = (list(each.values()) for each in run_at_sizes(text, all_feeds))
    for (n, m), results in zip(sizes[1:], others, strict=True):
        assert bits(results[0]) == bits(longest[0][:n, :m])
        assert bits(results[1]) == bits(longest[0][:n, 0])
    assert bits(others[0][2]) == bits(longest[2][:1030])
    assert bits(others[0][3]) == bits(longest[2][:1030, 0])
    np.testing.assert_allclose(longest[2], prefix(whole, "add", 0, reverse=True), atol=1e-4)


def test_the_order_of_a_prefix(check):
    """The stored format fixes it, so it is written out here once more."""
    x = normal((3, 32, 32), np.float32)

    def before(members):
        return np.concatenate([0 * members[..., :1], members.cumsum(-1)[..., :-1]], -1)

    chains = x.cumsum(2)
    groups = chains[..., -1]
    expected = (before(groups.cumsum(1)[:, -1])[:, None] + before(groups))[..., None] + chains
    zeros = np.full(40, -0.0, np.float32)
    text = "%y = dlc.prefix add $a axis 0 : $A"
    _, sums = check([Case(text, [x.ravel()], expected.ravel()), Case(text, [zeros], zeros)])
    assert np.signbit(sums).all()


@every_target
def test_suppression_of_no_boxes(check):
    check([sort_graphs.suppress_case(np.random.default_rng(0), (2, 1, 0), 0, 3, np.float32)])


def test_a_long_prefix_is_accurate(tmp_path):
    """One chain of these would be off by a percent."""
    x = np.full(2**21, 0.1, np.float32)
    case = Case("%y = dlc.prefix add $a axis 0 : $A", [x], x.cumsum(dtype=WIDE), ulps=16)
    text, feeds = graph_of([case])
    (tmp_path / "graph.mlir").write_text(text)
    case.check_values(dlc.compile(tmp_path / "graph.mlir")(*feeds.values()))


@every_target
def test_suppression_of_any_size(run_at_sizes):
    inputs = {
        "boxes": tensor_type((2, N, 4), "f32"),
        "order": tensor_type((2, M, N), "i64"),
        "above": "tensor<f32>",
    }
    kept = tensor_type((2, M, K), "i64")
    op = f"dlc.suppress %boxes[%order] above %above : ({', '.join(inputs.values())}) -> {kept}"
    text = ranged_graph(inputs | {"k": tensor_type((K,), "f32")}, [(op, kept)])
    random = np.random.default_rng(0)
    all_feeds = [
        {
            "boxes": sort_graphs.boxes(random, 2, count, np.float32),
            "order": random.integers(-1, count + 1, (2, classes, count)),
            "above": np.float32(0.25),
            "k": np.zeros(most, np.float32),
        }
        for classes, count, most in [(0, 3, 2), (1, 0, 2), (1, 3, 0), (20, 110, 4), (1, 140, 140)]
    ]
    for feeds, results in zip(all_feeds, run_at_sizes(text, all_feeds), strict=True):
        *operands, most = feeds.values()
        np.testing.assert_array_equal(*results.values(), suppress(*operands, len(most)))
