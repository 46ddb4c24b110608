"""What only PyTorch's autograd knows reaches the trainer, or the module is refused by name."""

import copy
import random

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch_oracle import Formula, assert_gradients, feeds_for

import dlc

X = torch.randn(5, 3, generator=torch.Generator().manual_seed(0))
W = [0.5, -1.5, 2.0]


class Negated(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.view_as(x)

    @staticmethod
    def backward(ctx, gradient):
        return -gradient


class Pair(torch.autograd.Function):
    """Two results and a constant one, with a backward that is not linear."""

    @staticmethod
    def forward(x, w, limit):
        return x * w, (x + w).sign(), x.argmax(1)

    @staticmethod
    def setup_context(ctx, inputs, outputs):
        ctx.save_for_backward(*inputs[:2])
        ctx.limit = inputs[2]

    @staticmethod
    def backward(ctx, first, second, _):
        x, w = ctx.saved_tensors
        return (first * w + second).clamp(-ctx.limit, ctx.limit), (first * x).sum(0), None


bound_early = Negated.apply


def under(mode):
    def function(m, x):
        with mode():
            fixed = m.w * x
        return fixed.clone() * m.w

    return function


def pair(m, x):
    product, sign, best = Pair.apply(x * m.v, m.w, 0.1)
    return product * sign + best[:, None]


def detached_in_place(m, x):
    y = m.w * x
    y.detach_()
    return y * m.w


MEANINGS = {
    "detach": lambda m, x: (m.w * x).detach() * m.w,
    "data": lambda m, x: (m.w * x).data * m.w,
    "detach_": detached_in_place,
    "no_grad": under(torch.no_grad),
    "inference_mode": under(torch.inference_mode),
    "straight_through": lambda m, x: m.w * x + ((m.w * x).round() - m.w * x).detach(),
    "function": lambda m, x: bound_early(m.w * x) * m.v,
    "function_of_two": pair,
    "checkpoint": lambda m, x: checkpoint(lambda y: y * m.w, x * m.v, use_reentrant=True),
    "cond": lambda m, x: torch.cond(
        x.sum() < 99, lambda y: F.elu(y) * y.detach(), lambda y: y * 2, (m.w * x,)
    ),
}


@pytest.mark.parametrize("name", MEANINGS)
def test_autograd_is_followed(name):
    module = Formula(lambda m, x: (MEANINGS[name](m, x) ** 2).sum(1), w=W, v=W[::-1])
    source = dlc.from_torch(module, X)
    whole = assert_gradients(module, [X], source, target="reference")
    if name != "cond":
        assert assert_gradients(module, [X], source, target="reference", micro_batch=2) == whole


def one_step(module, x, target):
    trainer = dlc.Trainer(dlc.from_torch(module, x), "mse", dlc.SGD(lr=0.1), target="reference")
    loss = trainer.step(x, np.float32(target))
    return loss, next(iter(trainer.parameters().values())).ravel().tolist()


def test_the_padding_row_stays():
    table = nn.Embedding.from_pretrained(torch.zeros(2, 1), freeze=False, padding_idx=0)
    assert one_step(table, torch.tensor([0, 0, 1, 1]), [[1]] * 4)[1] == pytest.approx([0, 0.1])


def test_a_norm_has_a_gradient_at_zero():
    module = Formula(lambda m, x: (m.w * x).norm(dim=1), w=[1, 1])
    x = torch.tensor([[0.0, 0], [3, 4]])
    assert one_step(module, x, [0, 0])[1] == pytest.approx([0.1, -0.6], abs=1e-6)


def test_the_first_of_equal_maxima_gets_the_gradient():
    module = Formula(lambda m, x: (m.w * x).max(1).values, w=[1, 1])
    assert one_step(module, torch.ones(1, 2), [0])[1] == pytest.approx([0.8, 1])


def test_a_parameter_without_a_gradient_does_not_decay():
    module = Formula(lambda m, x: (m.w * x * m.v.detach()).sum(1), w=W, v=W, unused=W)
    trainer = dlc.Trainer(dlc.from_torch(module, X), None, dlc.AdamW(0.1, weight_decay=0.5))
    trainer.step(X)
    assert {name: x.tolist() == W for name, x in trainer.parameters().items()} == {
        "w": False,
        "v": True,
        "unused": True,
    }


def test_attention_drops_out():
    def attend(m, x):
        zeros = x.new_zeros(x.shape[0], 1, 4000, 1)
        values = m.w.expand_as(zeros)
        return F.scaled_dot_product_attention(x[:, None, None], zeros, values, dropout_p=0.25)

    module = Formula(lambda m, x: attend(m, x).flatten(), w=torch.ones(4000, 1))
    _, weights = one_step(module, torch.ones(1, 1), [100])
    assert np.mean(np.array(weights) == 1) == pytest.approx(0.25, abs=0.03)


def averaging(m, x):
    y = m.layer(x)
    if m.training:
        m.calls += 1
        m.average.lerp_(y.detach().mean(0), 1 / m.calls)
    return ((y - m.average) ** 2).sum(1)


@pytest.mark.parametrize("micro_batch", [None, 2])
def test_buffers_are_updated(micro_batch, tmp_path):
    layer = nn.utils.parametrizations.spectral_norm(nn.Linear(3, 3))
    module = Formula(averaging, ("calls", "average"), layer=layer, calls=1, average=torch.ones(3))
    source = dlc.from_torch(module, X)
    trainer = dlc.Trainer(source, None, dlc.SGD(0.1), micro_batch)
    optimizer = torch.optim.SGD(module.parameters(), 0.1)
    for _ in range(3):
        optimizer.zero_grad()
        (loss := module(X).mean()).backward()
        optimizer.step()
        assert trainer.step(X) == pytest.approx(loss.item(), 1e-5)
    state = module.state_dict()
    assert trainer.parameters().keys() == state.keys()
    for name, array in trainer.parameters().items():
        np.testing.assert_allclose(array, state[name], atol=1e-5, err_msg=name)
    trainer.export(tmp_path / "model.onnx")
    expected = module.eval()(X).detach()
    np.testing.assert_allclose(dlc.compile(tmp_path / "model.onnx")(X), expected, atol=1e-5)


def clamping(m, x):
    m.w.data.clamp_(-1, 1)
    return m.w * x


def rounding(m, x):
    y = m.w * x
    with torch.no_grad():
        y.round_()
    return y


def stale(m, x):
    y = m.w * x
    fixed = y.detach()
    return y.relu_() * fixed


def hooking(m, x):
    y = m.w * x
    if y.requires_grad:
        y.register_hook(torch.neg)
    return y


def counting(m, x):
    m.calls = getattr(m, "calls", 0) + 1
    return m.w * x * m.calls


LINE = r" at .*(torch_oracle|test_torch_meaning).py:\d+ "
REFUSALS = {
    "clamping": (clamping, LINE + "changes a parameter"),
    "rounding": (rounding, LINE + "changes a parameter, or a tensor behind autograd's back"),
    "stale": (stale, LINE + "reads a detached tensor whose source changed"),
    "hooking": (hooking, LINE + "registers a hook"),
    "untraceable": (
        lambda m, x: torch.ops.aten.multilabel_margin_loss(m.w * x, (x > 0).long()),
        LINE + "needs the gradient of aten.multilabel_margin_loss",
    ),
    "counting": (counting, " changes its attribute 'calls'"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_a_refusal_names_the_module_and_the_line(name):
    function, message = REFUSALS[name]
    module = nn.Sequential(nn.Linear(3, 3), Formula(function, w=W))
    module[1].calls = 0
    before = copy.deepcopy(module.state_dict())
    with pytest.raises(dlc.Error, match=r"module '1' \(Formula\)" + message):
        dlc.Trainer(dlc.from_torch(module, X), "mse")
    assert all(torch.equal(x, before[key]) for key, x in module.state_dict().items())


def hooked(attach):
    attach(layer := nn.Linear(3, 3))
    return nn.Sequential(layer), X


@pytest.mark.parametrize(
    ("module", "x", "message"),
    [
        (*hooked(lambda m: m.register_full_backward_hook(print)), "'0' .Linear. has a backward"),
        (*hooked(lambda m: m.bias.register_hook(torch.neg)), "parameter '0.bias' has a hook"),
        (nn.Embedding(3, 2, scale_grad_by_freq=True), X.gt(0).long(), "scale_grad_by_freq"),
        (Formula(lambda m, x: m.w * x * random.random(), w=W), X, "Python's `random`"),
    ],
)
def test_what_no_graph_holds_is_refused(module, x, message):
    with pytest.raises(dlc.Error, match=message):
        dlc.Trainer(dlc.from_torch(module, x), "mse")


def test_the_check_passes_with_randomness():
    def noisy(m, x):
        y = m.layers(x + torch.randn_like(x) * m.w)
        return F.gumbel_softmax(y, hard=True) * torch.bernoulli(torch.full_like(y, 0.5)) + y

    layers = nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.AlphaDropout())
    module = Formula(noisy, layers=layers, w=W)
    before = torch.get_rng_state()
    source = dlc.from_torch(module, X, check=True)
    assert torch.equal(torch.get_rng_state(), before)
    assert all(x.grad is None for x in module.parameters())
    trainer = dlc.Trainer(source, "mse", dlc.SGD(lr=0))
    assert len({trainer.step(feeds_for(source, [X]), torch.ones(5, 8)) for _ in range(2)}) == 2


@pytest.mark.parametrize(
    ("when_exported", "message"),
    [(lambda y: y * 1.01, "output 0 differs"), (torch.detach, "the gradient of 'v' differs")],
)
def test_the_check_names_the_first_difference(when_exported, message):
    def two_faced(m, x):
        y = m.v * x
        return m.w * (when_exported(y) if torch.compiler.is_exporting() else y)

    with pytest.raises(dlc.Error, match=message):
        dlc.from_torch(Formula(two_faced, w=W, v=W), X, check=True)
