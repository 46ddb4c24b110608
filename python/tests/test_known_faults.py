"""Small inputs on which other systems have given wrong answers."""

import numpy as np
import oracle
import pytest
from cases import WIDE, Case, graph_of, mlir_type, normal

import dlc


def f32(*values):
    return np.array(values, np.float32)


def ones(*shape):
    return np.ones(shape, np.float32)


def row(*values):
    return f32([values])


def conv(attributes, x, w, expected):
    return Case(f"%y = dlc.conv $a, $b {attributes} : $sig", [x, w], expected, constants=(1,))


def mean_of_all(x, expected, ulps=0):
    return Case(f"%y = dlc.reduce mean $a {list(range(x.ndim))} : $A -> $Y", [x], expected, ulps)


def test_window_geometry(check):
    pool = "%y = dlc.average_pool $a kernel [2] strides [2] {ceil_mode, count_include_pad}"
    rows = np.broadcast_to([6, *[8] * 61, 6, 4], (1, 1, 16, 64))
    check(
        [
            Case(pool + " : $A -> $Y", [row(1, 2, 3, 4, 5)], row(1.5, 3.5, 5)),
            conv("dilations [2] pads [2, 2]", row(1, 2, 3, 4, 5), row(1, 1, 1), row(4, 6, 9, 6, 8)),
            conv("pads [0, 1]", row(1, 2, 3), row(1, 1), row(3, 5, 3)),
            conv("pads [1, 0]", row(1, 2, 3), row(1, 1), row(1, 3, 5)),
            conv("strides [2, 1] pads [0, 1, 0, 2]", ones(1, 1, 32, 64), ones(1, 1, 2, 4), rows),
            conv("pads [1, 0]", row(1, 2), row(np.inf, 1), row(np.nan, np.inf)),
        ]
    )


def test_every_small_channel_count(check):
    window, cases = oracle.Window([3, 3], [2, 1], [1, 1], [1, 1], [1, 1]), []
    for channels in range(1, 18):
        x = normal([2, channels, 5, 6], np.float32)
        w = normal([18 - channels, channels, 3, 3], np.float32)
        case = conv(window, x, w, oracle.conv(x.astype(WIDE), w, window))
        case.ulps, case.scale = 4, oracle.conv(abs(x), abs(w), window)
        cases.append(case)
    check(cases)


def test_gemm_with_every_bias_shape(check):
    cases = []
    for n in range(1, 18):
        bias = normal([[], [n], [1, n], [5, 1], [5, n]][n % 5], np.float32)
        text = "%p = dlc.gemm $a, $b : ($A, $B) -> $Y\n%y = dlc.add %p, $c : ($Y, $C) -> $Y"
        cases.append(Case(text, [ones(5, 768), ones(768, n), bias], 768 * ones(5, n) + bias))
    check(cases)


def test_empty_tensors(check):
    gemm = "%y = dlc.gemm $a, $b : $sig"
    check(
        [
            Case(gemm, [ones(16, 0), ones(0, 16)], np.zeros((16, 16))),
            Case(gemm, [ones(0, 4), ones(4, 3)], ones(0, 3)),
            conv("", ones(0, 2, 5), ones(3, 2, 2), ones(0, 3, 4)),
            *(
                Case(f"%y = dlc.reduce {kind} $a [1] : $A -> $Y", [ones(2, 0)], [value] * 2)
                for kind, value in [("sum", 0), ("prod", 1), ("mean", np.nan), ("max", -np.inf)]
            ),
        ]
    )


@pytest.mark.parametrize("side", [64, pytest.param(192, marks=pytest.mark.slow)])
def test_huge_filter(check, side):
    shape = (1, 32 if side == 192 else 5, side, side, side)
    x, w = (np.random.default_rng(seed).random(shape, np.float32) for seed in (0, 1))
    exact = sum(np.vdot(a.astype(np.float64), b) for a, b in zip(x[0], w[0], strict=True))
    text, result = "%y = dlc.conv $a, $b : $sig", ones(1, 1, 1, 1, 1).astype(np.float64)
    check([Case(text, [x, w], result * exact, ulps=1e-6 / np.finfo(np.float32).eps)])
    x[...] = 1
    check([Case(text, [x, x], result * x.size)])


def test_means(check):
    big = np.finfo(np.float32).max / 2
    check(
        [
            mean_of_all(np.full(2**22, 0.1, np.float32), np.float32(0.1)),
            mean_of_all(np.full((3, 5), 1e10, np.float32), np.float32(1e10)),
            mean_of_all(np.full(7, big), big),
            mean_of_all(np.full(7, 1e-44, np.float32), np.float32(1e-44)),
            mean_of_all(f32(1, np.inf, 2), np.inf),
            mean_of_all(f32(-np.inf, np.inf), np.nan),
            mean_of_all(f32(3e38, -3e38, 3e38), 1e38, ulps=2),
        ]
    )


def test_more_ones_than_f32_can_count(tmp_path, unchecked):
    """Compiled only: the reference takes seconds over one long sum."""
    x = ones(2**25)
    for kind, expected in [("sum", 2**25), ("mean", 1)]:
        text, feeds = graph_of([Case(f"%y = dlc.reduce {kind} $a [0] : $A -> $Y", [x], expected)])
        (tmp_path / "sum.mlir").write_text(text)
        assert dlc.compile(tmp_path / "sum.mlir").run(feeds)["y_0"] == expected


def test_layer_norm_far_from_zero(check):
    scalar = mlir_type([], np.float32)
    text = f"""%m = dlc.reduce mean $a [0] : $A -> {scalar}
               %d = dlc.sub $a, %m : ($A, {scalar}) -> $A
               %q = dlc.mul %d, %d : ($A, $A) -> $A
               %v = dlc.reduce mean %q [0] : $A -> {scalar}
               %e = dlc.add %v, $b : ($B, $B) -> $B
               %s = dlc.sqrt %e : $B
               %y = dlc.div %d, %s : ($A, $B) -> $A"""
    expected = [-1.3416354, -0.4472118, 0.4472118, 1.3416354]
    check([Case(text, [10000 + f32(0, 1, 2, 3), np.float32(1e-5)], expected, ulps=2)])


def test_softmax_of_extremes(check):
    text = "%y = dlc.softmax $a axis 0 : $A"
    check([Case(text, [ones(17) * -1000], [1 / 17] * 17), Case(text, [f32(0, -np.inf)], [1, 0])])


@pytest.mark.parametrize(
    "lengths", [[1, 7, 8, 17, 33], pytest.param(range(1, 34), marks=pytest.mark.slow)]
)
def test_nan_wins_at_every_position(check, lengths):
    cases = []
    for n in lengths:
        x = np.where(np.eye(n), np.nan, 1).astype(np.float32)
        relu = "%s = dlc.conv $a, $b : $sig\n%y = dlc.relu %s : $Y"
        pool = f"%y = dlc.max_pool $a kernel [{n}] : $A -> $Y"
        cases += [
            Case("%y = dlc.reduce max $a [1] : $A -> $Y", [x], x.max(1)),
            Case(pool, [x[None]], x.max(1)[None, :, None]),
            Case(relu, [x[:, None], ones(1, 1, 1)], x[:, None]),
        ]
    check(cases)


def test_cast_saturates_at_run_time_and_when_folded(check):
    x, info = f32(np.nan, np.inf, -np.inf, 3e9), np.iinfo(np.int32)
    expected = [0, info.max, info.min, info.max]
    text = "%y = dlc.cast $a : $A -> $Y"
    check([Case(text, [x], expected, dtype=np.int32, constants=fixed) for fixed in [(), (0,)]])


@pytest.mark.parametrize("other", ["%c", "%again"])
def test_folding_batch_norm_spares_other_users(check, other):
    text = f"""%c = dlc.conv $a, $b : ($A, $B) -> $Y
               %again = dlc.conv $a, $b : ($A, $B) -> $Y
               %n = dlc.batch_norm %c, $c, $c, $c, $c epsilon 0.0 : ($Y, $C, $C, $C, $C) -> $Y
               %y = dlc.add %n, {other} : ($Y, $Y) -> $Y"""
    x = row(1, 2, 3)
    check([Case(text, [x, row(3), f32(4)], (3 * x - 4) * 2 + 4 + 3 * x, constants=(1, 2))])
