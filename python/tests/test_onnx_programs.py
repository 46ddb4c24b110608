"""Loops, branches and sizes that depend on data, held to ONNX Runtime and to the reference."""

import numpy as np
import pytest
from onnx_models import network, one_node, run_onnxruntime
from onnx_ranges import WIDE, assert_same_bits, dims_of
from programs_in_onnx import CONSTANTS, MODELS, i64, normal

import dlc


def ranged(model, target):
    compiled = dlc.compile(model, target, dims=dict.fromkeys(dims_of(model), WIDE))
    return lambda feeds: list(compiled.run(feeds).values())


def check(model, feed_sets, targets):
    reference = ranged(model, "reference")
    expected = [reference(feeds) for feeds in feed_sets]
    for feeds, results in zip(feed_sets, expected, strict=True):
        for ours, theirs in zip(results, run_onnxruntime(model, feeds), strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5, strict=True)
    assert_same_bits(list(dlc.compile(model).run(feed_sets[0]).values()), expected[0], "fixed")
    for target in targets():
        compiled = ranged(model, target)
        for feeds, results in zip(feed_sets, expected, strict=True):
            assert_same_bits(compiled(feeds), results, target)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_takes_the_course_that_its_data_decides(name, targets):
    check(*MODELS[name], targets)


@pytest.mark.parametrize(("op", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_a_recurrent_layer_takes_any_length(op, gates, targets):
    model = network(
        "(float[time,batch,5] x, int32[batch] lengths) => (y, h)",
        f'y, h = {op}<hidden_size=7, direction="bidirectional">(x, w, r, b, lengths)',
        w=normal(2, gates * 7, 5) / 2,
        r=normal(2, gates * 7, 7) / 3,
        b=normal(2, gates * 14),
    )
    feed_sets = [
        {"x": normal(max(lengths), len(lengths), 5), "lengths": np.int32(lengths)}
        for lengths in ([1], [6, 2, 5], [33, 1])
    ]
    check(model, feed_sets, targets)


def test_a_loop_that_does_not_begin_gives_its_inputs_and_no_rows():
    model = dlc.compile(MODELS["count_from_data"][0])
    x = normal(2, 3)
    for count, begin in [(0, True), (-4, True), (5, False)]:
        y, rows = model(x, i64(count), np.asarray(begin))
        assert np.array_equal(y, x)
        assert rows.shape == (0, 2, 3)


def test_a_scan_of_no_rows_gives_its_first_state():
    y, rows = dlc.compile(MODELS["scan_both_ways"][0])(normal(0, 3))
    assert np.array_equal(y, CONSTANTS["w"][0])
    assert rows.shape == (3, 0)


def test_each_iteration_draws_afresh(targets):
    model = network(
        "(int64 count) => (rows)",
        """rows = Loop(count, yes) <body = a (int64 i, bool go) => (bool on, float[2,4] all) {
            on = Identity(go)
            all = Loop(two, yes) <body = b (int64 j, bool g) => (bool o, float[4] row) {
                o = Identity(g) row = RandomUniform<shape = [4]>() }> }>""",
        **CONSTANTS,
    )
    drawn = dlc.compile(model, "reference", seed=3)(i64(50), step=0)
    assert len(np.unique(drawn)) == drawn.size == 400
    assert abs(drawn.mean() - 0.5) < 0.06
    for target in targets():
        compiled = dlc.compile(model, target, seed=3)
        assert np.array_equal(compiled(i64(20), step=0), drawn[:20])
        assert not np.isin(compiled(i64(20), step=1), drawn).any()


def test_only_the_branch_that_runs_has_requirements():
    model = network(
        "(float[n] x, float[1,1] sign) => (y)",
        """positive = Greater(sign, f0)
        y = If(positive) <then_branch = a () => (float[?] u) { [third] u = Gather(x, l2) },
                          else_branch = b () => (float[?] v) { v = Neg(x) }>""",
        **CONSTANTS,
    )
    compiled = dlc.compile(model, dims={"n": WIDE})
    x = np.float32([1, 2])
    assert compiled(x, np.float32([[-1]])).tolist() == [-1, -2]
    with pytest.raises(dlc.Error, match=r"node 'third'.*index 2 is outside"):
        compiled(x, np.float32([[1]]))


@pytest.mark.parametrize("target", ["host", "reference"])
@pytest.mark.parametrize(
    ("op", "inputs"),
    [
        ("Reshape", [normal(4, 3), i64([[5, -1]])]),
        ("Reshape", [normal(4, 3), i64([[-1, -1]])]),
        ("Reshape", [normal(4, 3), i64([[-2, -6]])]),
        ("Expand", [normal(4, 3), i64([[2, 3]])]),
        ("Tile", [normal(4, 3), i64([[1, -1]])]),
        ("Range", [i64([[0]]), i64([[5]]), i64([[0]])]),
        ("Range", [np.float32([[0]]), np.float32([[np.nan]]), np.float32([[1]])]),
    ],
)
def test_a_size_that_makes_no_sense_ends_the_run_by_name(op, inputs, target):
    model, feeds = one_node(op, *inputs, fed=len(inputs))
    with pytest.raises(dlc.Error, match="the_node"):
        dlc.compile(model, target).run(feeds)


def test_a_scatter_leaves_the_parts_of_its_base_to_their_other_readers(targets):
    model = network(
        "(float[2,3] x) => (y, z)",
        """a = Exp(x) b = Sin(x) both = Concat<axis=0>(a, b) at = Unsqueeze(l0, l0)
        row = Slice(w, l0, l1, l0) written = ScatterND(both, at, row)
        y = ReduceSum(written, l0) z = Mul(a, y)""",
        **CONSTANTS,
    )
    check(model, [{"x": normal(2, 3)}], targets)
