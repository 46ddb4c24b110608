"""Gradients of embeddings, of loops and of branches: their values, their bits and their memory."""

import numpy as np
import pytest
import torch
from cases import normal
from onnx_models import network
from torch import nn
from torch_oracle import Formula, assert_gradients, dlc_gradients

import dlc

RANDOM = np.random.default_rng(0)


def tree_sum(terms):
    if len(terms) == 1:
        return terms[0]
    half = 1 << (len(terms) - 1).bit_length() - 1
    return tree_sum(terms[:half]) + tree_sum(terms[half:])


def lookup(rows, width, body="e = Gather(w, ids)"):
    signature = f"(int64[n,l] ids, float[n,l,{width}] c) => (y)"
    body += " p = Mul(e, c) y = ReduceSum<keepdims=0>(p)"
    return network(signature, body, w=np.zeros((rows, width), np.float32))


TIME_FIRST = "t = Transpose(ids) g = Gather(w, t) e = Transpose<perm=[1,0,2]>(g)"


@pytest.mark.parametrize(
    ("body", "group"),
    [
        pytest.param("e = Gather(w, ids)", 1, id="plain-1"),
        pytest.param("e = Gather(w, ids)", 4, id="plain-4", marks=pytest.mark.slow),
        pytest.param(TIME_FIRST, 1, id="time_first-1", marks=pytest.mark.slow),
        pytest.param(TIME_FIRST, 4, id="time_first-4"),
    ],
)
def test_a_table_gets_the_tree_of_its_samples_sums(body, group, targets):
    for target in targets():
        options = {"target": target, "sample_group": group}
        whole, split = (
            dlc.Trainer(lookup(9, 19, body), None, dlc.SGD(1), limit, **options)
            for limit in (None, 4)
        )
        expected = np.zeros((9, 19), np.float32)
        for count, length in [(13, 5), (1, 1), (37, 3)]:
            # Skewed, with a row that is never picked and an index that is outside.
            ids = RANDOM.choice([0, 0, 0, 1, 1, 2, 3, 4, 5, 6, -1, 50], (count, length))
            c = normal([count, length, 19], np.float32, seed=count)
            leaves = np.zeros((-(-count // group), 51, 19), np.float32)
            places = np.ndindex(length, count) if body == TIME_FIRST else np.ndindex(count, length)
            for place in places:
                sample, token = place[::-1] if body == TIME_FIRST else place
                leaves[sample // group, ids[sample, token] % 9 + 9 * (ids[sample, token] > 8)] += c[
                    sample, token
                ]
            expected -= tree_sum(leaves)[:9]
            for trainer in (whole, split):
                trainer.step({"ids": ids, "c": c})
                assert trainer.parameters()["w"].tobytes() == expected.tobytes()


def workspace(trainer, feeds):
    trainer.step(feeds)
    return trainer._prepare(feeds, None, None).programs.update.memory()["workspace"]


def test_a_tables_gradient_needs_no_table_for_each_sample(unchecked):
    feeds = {"ids": RANDOM.integers(30_000, size=(256, 8)), "c": normal([256, 8, 384], np.float32)}
    assert workspace(dlc.Trainer(lookup(30_000, 384), None), feeds) < 2 * 30_000 * 384 * 4


def recurrent(layer):
    torch.manual_seed(0)
    module = Formula(lambda m, x: m.layer(x)[0].square().mean((1, 2)), layer=layer)
    return module, dlc.from_torch(module, torch.ones(2, 3, 3), dynamic_axes={1: "time"})


@pytest.mark.parametrize("kind", [nn.LSTM, pytest.param(nn.GRU, marks=pytest.mark.slow)])
def test_a_recurrent_layer_has_one_step_for_all_lengths(kind, targets, compiled):
    module, source = recurrent(kind(3, 17, batch_first=True, bidirectional=True))
    batches = [
        torch.from_numpy(normal([*shape, 3], np.float32)) for shape in [(5, 9), (3, 1), (6, 40)]
    ]
    assert_gradients(module, batches[2:], source, target="reference")

    def run(**options):
        trainer = dlc.Trainer(source, None, dlc.SGD(0.5), **options)
        losses = [trainer.step(x) for x in batches]
        return losses, [x.tobytes() for x in trainer.parameters().values()]

    compiled.clear()
    expected = run(target="reference")
    assert compiled == ["step", "step over ranges"]
    assert run(target="reference", micro_batch=2) == expected
    for target in targets():
        assert run(target=target) == expected


def test_a_loops_memory_is_linear_in_its_length():
    _, source = recurrent(nn.LSTM(3, 32, batch_first=True))
    short, long = (
        workspace(dlc.Trainer(source, None), normal([4, n, 3], np.float32)) for n in (200, 2000)
    )
    assert long < 11 * short


W, TABLE = normal([3, 3], np.float32) / 2, normal([6, 3], np.float32, seed=1)
STEP = "(int64 i, bool go, float[n,3] h) => (bool on, float[n,3] next)"
START = "h0 = ReduceMean<keepdims=0>(x, axis)"


def loop(count, body):
    return f"y = Loop({count}, yes, h0) <body = b {STEP} {{ on = Identity(go) {body} }}>"


def over(count, step):
    def run(m, x):
        h = x.mean(1)
        for i in range(count):
            h = step(m, x, h, i)
        return h

    return run


#: The nodes, the same in PyTorch, and whether the batch can be split.
PROGRAMS = {
    "reads_its_input": (
        loop("four", "r = Gather<axis=1>(x, i) s = Add(h, r) p = MatMul(s, w) next = Tanh(p)"),
        over(4, lambda m, x, h, i: ((h + x[:, i]) @ m.w).tanh()),
        True,
    ),
    "a_weight_for_each_step": (
        loop("four", "r = Gather(table, i) p = MatMul(h, w) s = Mul(p, r) next = Sin(s)"),
        over(4, lambda m, x, h, i: (h @ m.w * m.table[i]).sin()),
        True,
    ),
    "nested": (
        loop(
            "four",
            """next = Loop(i, yes, h) <body = c (int64 j, bool g, float[n,3] k) =>
                (bool o, float[n,3] m) {
                o = Identity(g) p = MatMul(k, w) q = Add(p, h0) m = Sin(q) }>""",
        ),
        over(6, lambda m, x, h, i: (h @ m.w + x.mean(1)).sin()),
        True,
    ),
    "ends_early": (
        f"""y = Loop(four, yes, h0) <body = b {STEP} {{ p = MatMul(h, w) next = Tanh(p)
            s = ReduceSum<keepdims=0>(x) t = Cast<to=1>(i) u = Mul(s, s) v = Add(u, t)
            on = Less(v, u)
        }}>""",
        over(1, lambda m, x, h, i: (h @ m.w).tanh()),
        False,
    ),
    "branch": (
        """p = MatMul(h0, w) s = ReduceMax<keepdims=0>(x) t = ReduceMin<keepdims=0>(x)
        c = Less(t, s)
        y = If(c) <then_branch = a () => (float[n,3] u) { q = MatMul(p, w) u = Sin(q) },
                   else_branch = b () => (float[n,3] v) { v = Cos(p) }>""",
        lambda m, x: (x.mean(1) @ m.w @ m.w).sin(),
        False,
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_has_the_gradients_of_its_steps(name, targets):
    body, function, can_be_split = PROGRAMS[name]
    source = network(
        "(float[n,4,3] x) => (loss)",
        f"{START} {body} z = Mul(y, y) loss = ReduceSum<keepdims=0>(z, axis)",
        w=W,
        table=TABLE,
        axis=np.int64([1]),
        four=np.int64(4),
        yes=np.True_,
    )
    module = Formula(lambda m, x: function(m, x).square().sum(1), w=W, table=TABLE)
    x = [torch.from_numpy(normal([5, 4, 3], np.float32))]
    expected = assert_gradients(module, x, source, target="reference")
    for target in targets():
        assert assert_gradients(module, x, source, target=target) == expected
    if can_be_split:
        assert assert_gradients(module, x, source, target="reference", micro_batch=2) == expected
    else:
        with pytest.raises(dlc.Error, match="splitting the batch would change"):
            dlc_gradients(source, x, micro_batch=2)
