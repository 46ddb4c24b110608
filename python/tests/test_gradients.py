"""`--dlc-autodiff` against finite differences and against PyTorch, in f64."""

import os
import subprocess

import numpy as np
import oracle
import pytest
import test_layer_ops as layers
import torch
import torch.nn.functional as F
from cases import Case, efforts, for_random_graphs, graph_of, mlir_type, normal

import dlc


def with_gradients(cases):
    """The graph of all the cases, differentiated with respect to every float input."""
    text, feeds = graph_of(cases)
    arguments, body = text.partition(" -> (")[0], text.splitlines()[1:-2]
    parts = [mlir_type([case.expected.size], case.dtype) for case in cases]
    whole = mlir_type([sum(case.expected.size for case in cases)], cases[0].dtype)
    for tag, case in enumerate(cases):
        body.append(f"%flat{tag} = dlc.reshape %y_{tag} : {case.type} -> {parts[tag]}")
    flats = ", ".join(f"%flat{tag}" for tag in range(len(cases)))
    body.append(f"%y = dlc.concat {flats} axis 0 : ({', '.join(parts)}) -> {whole}")
    lines = [f'{arguments} -> ({whole} {{dlc.name = "y"}}) {{', *body, f"return %y : {whole}", "}"]
    command = ["dlc-opt", "--dlc-autodiff"]
    done = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout, feeds


@pytest.fixture
def gradients(tmp_path, run_everywhere):
    """For each case, the gradient that its result was given and those of its inputs."""

    def run(cases, smooth=True):
        for case in cases:
            case.inputs = [x.astype(np.float64) if x.dtype.kind == "f" else x for x in case.inputs]
            case.dtype, case.constants = np.dtype(np.float64), ()
        text, feeds = with_gradients(cases)
        seeds = [normal(case.expected.shape, np.float64, 7) for case in cases]
        feeds["grad.y"] = np.concatenate([seed.ravel() for seed in seeds])
        results = run_everywhere(text, feeds)

        (tmp_path / "gradients.mlir").write_text(text)
        model = dlc.compile(tmp_path / "gradients.mlir", "reference")
        ends = np.cumsum([seed.size for seed in seeds])[:-1]
        for position in range(max(len(case.inputs) for case in cases) if smooth else 0):
            moved = [n for n in feeds if n.startswith(f"in{position}_") and f"grad.{n}" in results]
            ways = {name: normal(feeds[name].shape, np.float64, 8) for name in moved}
            above, below = (
                model.run(feeds | {name: feeds[name] + step * way for name, way in ways.items()})
                for step in (1e-7, -1e-7)
            )
            with np.errstate(invalid="ignore"):
                slopes = np.split(np.nan_to_num(above["y"] - below["y"]) / 2e-7, ends)
            for name, way in ways.items():
                tag = int(name.partition("_")[2])
                terms = slopes[tag] * seeds[tag].ravel()
                difference = terms.sum() - np.vdot(results[f"grad.{name}"], way)
                assert abs(difference) < 1e-6 * (1 + abs(terms).sum()), cases[tag].lines(position)
        return [
            (seed, [results.get(f"grad.in{i}_{tag}") for i in range(len(case.inputs))])
            for tag, (case, seed) in enumerate(zip(cases, seeds, strict=True))
        ]

    return run


def r(*shape, seed=0):
    return normal(shape, np.float64, seed)


def unary(name, function=None, x=None):
    return f"dlc.{name} $a : $A", function or getattr(torch, name), r(3, 5) if x is None else x


def binary(name, function=None, a=None):
    a = r(2, 1, 5) if a is None else a
    return f"dlc.{name} $a, $b : $sig", function or getattr(torch, name), a, r(3, 5, seed=1)


def reduce(kind, function, x):
    return f"dlc.reduce {kind} $a [1] : $A -> $Y", lambda x: function(x, 1), x


POSITIVE = abs(r(3, 5)) + 0.1
STATISTICS = [r(3), r(3, seed=1), r(3, seed=2), abs(r(3, seed=3))]
PICKS = np.array([[[2], [0], [2]], [[1], [2], [3]]])
ROWS = np.array([[3, 0, 3]])

ELEMENTWISE = [
    *map(unary, ["neg", "abs", "relu", "floor", "ceil", "round", "exp", "expm1", "tanh"]),
    *map(unary, ["sigmoid", "erf", "sin", "cos", "atan"]),
    *(unary(name, x=POSITIVE) for name in ["sqrt", "log", "log1p"]),
    *map(binary, ["add", "sub", "mul", "div"]),
    binary("max", torch.maximum),
    binary("min", torch.minimum),
    binary("remainder", torch.fmod),
    binary("pow", a=POSITIVE[:1]),
    ("dlc.fma $a, $b, $c : $sig", lambda a, b, c: a * b + c, r(3, 5), r(5), r()),
    ("dlc.select $a, $b, $c : $sig", torch.where, r(3, 5) > 0, r(5), r(3, 1)),
]
MOVEMENT = [
    ("dlc.transpose $a [2, 0, 1] : $A -> $Y", lambda x: x.permute(2, 0, 1), r(2, 3, 4)),
    ("dlc.broadcast $a : $A -> $Y", lambda x: x.expand(2, 3, 4), r(3, 1)),
    ("dlc.concat $a, $b axis 1 : $sig", lambda a, b: torch.cat([a, b], 1), r(2, 3), r(2, 1)),
    ("dlc.slice $a starts [1] sizes [3] steps [1] : $A -> $Y", lambda x: x[1:4], r(6)),
    ("dlc.slice $a starts [5] sizes [3] steps [-2] : $A -> $Y", lambda x: x[1::2].flip(0), r(7)),
    (
        "dlc.pad $a, $b before [2] after [-1] : $sig",
        lambda x, v: F.pad(x - v, (2, -1)) + v,
        r(5),
        r(),
    ),
    ("dlc.gather $a[$b] axis 1 : $sig", lambda x, i: x[0, i[..., 0]], r(1, 4, 3), PICKS),
    ("dlc.gather $a[$b] axis 1 : $sig", lambda x, i: x.gather(1, i), r(2, 4), PICKS[..., 0]),
    (
        "dlc.scatter_rows add $a[$b], $c : $sig",
        lambda x, i, u: x.index_add(1, i[0], u),
        *(r(1, 4, 2), ROWS, r(1, 3, 2)),
    ),
    (
        "dlc.scatter_rows $a[$b], $c : $sig",
        lambda x, i, u: x.index_copy(1, i[0, 1:], u[:, 1:]),
        *(r(1, 4, 2), ROWS, r(1, 3, 2)),
    ),
]
WITH_ZEROS = np.array([[2.0, 3, 4, 5], [2, 0, 4, 3], [0, 3, 0, 2], [3, 2, 0, 0]])
LAYERS = [
    reduce("sum", torch.sum, r(3, 5)),
    reduce("mean", torch.mean, r(3, 5)),
    reduce("max", torch.amax, r(3, 5)),
    reduce("min", torch.amin, r(3, 5)),
    reduce("prod", torch.prod, np.array([[2.0, 3, 4], [2, 0, 4], [0, 3, 0]])),
    ("dlc.prefix add $a axis 0 : $A", lambda x: x.cumsum(0), r(40, 2)),
    ("dlc.prefix add $a axis 1 reverse : $A", lambda x: x.flip(1).cumsum(1).flip(1), r(2, 5)),
    ("dlc.prefix mul $a axis 1 : $A", lambda x: x.cumprod(1), WITH_ZEROS),
    ("dlc.prefix mul $a axis 0 reverse : $A", lambda x: x.flip(0).cumprod(0).flip(0), WITH_ZEROS),
    ("dlc.softmax $a axis 0 : $A", lambda x: x.softmax(0), r(3, 5)),
    ("dlc.log_softmax $a axis 1 : $A", lambda x: x.log_softmax(1), r(3, 5)),
    ("dlc.gemm $a, $b {transpose_rhs} : $sig", lambda a, b: a @ b.T, r(2, 3, 5), r(4, 5)),
    (
        "dlc.conv $a, $b, $c strides [2, 1] pads [1, 0, 1, 0] groups 2 : $sig",
        lambda x, w, b: F.conv2d(x, w, b, (2, 1), (1, 0), groups=2),
        *(r(2, 4, 6, 5), r(6, 2, 3, 2), r(6)),
    ),
    (
        "dlc.conv_transpose $a, $b strides [2] pads [0, -1] : $sig",
        lambda x, w: F.conv_transpose1d(x, w, stride=2, output_padding=1),
        *(r(2, 3, 5), r(3, 2, 3)),
    ),
    (
        "dlc.average_pool $a kernel [2] strides [2] : $A -> $Y",
        lambda x: F.avg_pool1d(x, 2),
        r(2, 3, 7),
    ),
    (
        "dlc.batch_norm $a, $b, $c, $d, $e epsilon 1.0e-5 : $sig",
        lambda x, g, b, mean, variance: (x - mean) / (variance + 1e-5).sqrt() * g + b,
        *(r(4, 3), *STATISTICS),
    ),
    (
        "dlc.batch_norm_training $a, $b, $c, $d, $e epsilon 1.0e-5 momentum 0.9"
        " : ($A, $B, $C, $D, $E) -> ($Y, $B, $B)",
        lambda x, g, b, *_: F.batch_norm(x, None, None, g, b, training=True),
        *(r(4, 3, 5), *STATISTICS),
    ),
]
# No finite difference can check these.
TIES = [
    unary("relu", x=r(9).round()),
    unary("abs", x=r(9).round()),
    ("dlc.max $a, $b : $sig", torch.maximum, r(19).round(), r(19, seed=1).round()),
    reduce("max", torch.amax, r(4, 9).round()),
    (
        "dlc.max_pool $a kernel [3, 3] strides [2, 2] pads [1, 1, 1, 1] : $A -> $Y",
        lambda x: F.max_pool2d(x, 3, 2, 1),
        r(2, 3, 7, 8).round().clip(0),
    ),
]


@pytest.mark.parametrize(
    "table",
    [ELEMENTWISE, MOVEMENT, LAYERS, TIES],
    ids=["elementwise", "movement", "layers", "ties"],
)
def test_each_op_against_pytorch(gradients, table):
    cases, traces = [], []
    for text, function, *inputs in table:
        tensors = [torch.tensor(x, requires_grad=x.dtype.kind == "f") for x in inputs]
        traces.append((function(*tensors), tensors))
        results = "%y, %mean, %variance" if "training" in text else "%y"
        cases.append(Case(f"{results} = {text}", inputs, traces[-1][0].detach().numpy()))
    results = gradients(cases, smooth=table is not TIES)
    for case, (y, tensors), (seed, actual) in zip(cases, traces, results, strict=True):
        y.backward(torch.tensor(seed))
        for tensor, gradient in zip(tensors, actual, strict=True):
            if tensor.requires_grad:
                expected = 0 if tensor.grad is None else tensor.grad.numpy()
                np.testing.assert_allclose(gradient, expected, 1e-12, 1e-13, err_msg=case.text)


@efforts
@pytest.mark.parametrize("family", ["conv", "conv_transpose", "gemm", "pool"])
def test_random_layers_against_finite_differences(gradients, family, graphs):
    for_random_graphs(layers.FAMILIES[family], gradients, graphs, 2 if "conv" in family else 4)


@pytest.mark.parametrize("counts", [[1, 9], pytest.param(range(1, 18), marks=pytest.mark.slow)])
def test_strided_gradients_at_small_channel_counts(run_everywhere, counts):
    window = oracle.Window([3, 3], [2, 2], [1, 1], [1, 1], [1, 1])
    cases, pairs = [], []
    for channels in counts:
        x, w = r(2, channels, 5, 6), r(18 - channels, channels, 3, 3)
        pairs.append([torch.tensor(each, requires_grad=True) for each in (x, w)])
        y = F.conv2d(*pairs[-1], stride=2, padding=1)
        y.sum().backward()
        inputs = [x.astype(np.float32), w.astype(np.float32)]
        cases.append(Case(f"%y = dlc.conv $a, $b {window} : $sig", inputs, y.detach().numpy()))
    text, feeds = with_gradients(cases)
    feeds["grad.y"] = np.ones(sum(case.expected.size for case in cases), np.float32)
    results = run_everywhere(text, feeds)
    for tag, pair in enumerate(pairs):
        for position, tensor in enumerate(pair):
            np.testing.assert_allclose(results[f"grad.in{position}_{tag}"], tensor.grad, atol=1e-5)


def training_norm(x, shift=0):
    channels = np.ones(x.shape[1], np.float32)
    text = "%y, %mean, %variance = " + LAYERS[-1][0]
    return Case(text, [x, channels, channels * shift, channels, channels], x)


def test_batch_norm_known_answers(run_everywhere):
    ramp = np.array([[1], [2], [3], [4]], np.float32)
    constants = [np.full((n, 1), value, np.float32) for n, value in [(9, 100), (15, 1e10)]]
    one = np.ones(1, np.float32)
    frozen = Case("%y = " + LAYERS[-2][0], [ramp, one, one, 0 * one, one], ramp)
    cases = [training_norm(ramp + 9999), frozen, *(training_norm(x, 0.3) for x in constants)]
    text, feeds = with_gradients(cases)
    feeds["grad.y"] = np.array([1, 0, 0, 0] + [1] * 28, np.float32)
    results = run_everywhere(text, feeds)

    def close(actual, expected):
        np.testing.assert_allclose(actual.ravel(), expected, atol=2e-7, rtol=0)

    close(results["y"][:4], [-1.3416354, -0.4472118, 0.4472118, 1.3416354])
    close(results["grad.in0_0"], [0.2683303, -0.3577684, -0.0894434, 0.1788815])
    close(results["grad.in1_0"], [-1.3416354])
    close(results["grad.in2_0"], [1])
    close(results["grad.in0_1"], [0.999995] * 4)
    assert (results["y"][8:] == np.float32(0.3)).all()


@pytest.mark.parametrize("repeats", [2, pytest.param(200, marks=pytest.mark.slow)])
def test_batch_norm_at_every_thread_count(tmp_path, repeats):
    """The pool of a checked run starts every thread, however few the CPUs."""
    x, dy = (normal([2, 192, 56, 56], np.float32, seed) for seed in (0, 1))
    text, feeds = with_gradients([training_norm(x)])
    feeds["grad.y"] = dy.ravel()
    (tmp_path / "norm.mlir").write_text(text)
    first = None
    for threads in [*range(1, 17), 56]:
        before = set(os.listdir("/proc/self/task"))
        model = dlc.compile(tmp_path / "norm.mlir", threads=threads)
        for _ in range(repeats):
            results = model.run(feeds)
            first = first or results
            # `bits` would copy both sides, which takes as long as the run.
            for name, array in first.items():
                assert np.array_equal(results[name].view("u4"), array.view("u4")), (threads, name)
        assert len(set(os.listdir("/proc/self/task")) - before) == threads - 1

    inputs = [torch.tensor(feeds[f"in{i}_0"]).double().requires_grad_() for i in range(3)]
    y = F.batch_norm(inputs[0], None, None, *inputs[1:], training=True)
    y.backward(torch.tensor(dy).double())
    expected = {"y": y.detach().ravel()} | {f"grad.in{i}_0": t.grad for i, t in enumerate(inputs)}
    for name, tensor in expected.items():
        assert np.linalg.norm(first[name] - tensor.numpy()) < 1e-6 * tensor.norm().item()
