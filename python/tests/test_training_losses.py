"""Losses, graphs that join their samples, and groups of parameters."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from networks import digest, linear
from onnx_models import network
from torch import nn
from torch_oracle import Formula, assert_gradients, dlc_gradients

import dlc

RANDOM = torch.Generator().manual_seed(0)
X = torch.randn(7, 5, 3, generator=RANDOM)
MASK = torch.arange(5) < torch.tensor([5, 1, 3, 0, 2, 5, 4])[:, None]
W = torch.randn(3, 4, generator=RANDOM)


def scores(m, x):
    return (x @ m.w).tanh()


def standardized(m, x, mask):
    y = scores(m, x)
    return ((y - y.mean(0)) / y.std((0, 1))).sin().mean()


SPLIT = {
    "masked_mean": lambda m, x, mask: (scores(m, x).sum(2) * mask).sum() / mask.sum(),
    "ignored_labels": lambda m, x, mask: F.cross_entropy(
        scores(m, x).flatten(0, 1), torch.where(mask, 2, -100).flatten()
    ),
    "time_first": lambda m, x, mask: scores(m, x).transpose(0, 1).flatten().square().mean().sqrt(),
    "statistics": standardized,
    "own_index": lambda m, x, mask: scores(m, x)[torch.arange(x.shape[0]), mask.sum(1) - 1].sum(1),
    "index_as_number": lambda m, x, mask: scores(m, x).sum((1, 2)) * torch.arange(x.shape[0]),
    "index_over_tokens": lambda m, x, mask: (
        scores(m, x).sum(2).t().flatten() * torch.arange(mask.numel())
    ).mean(),
}


@pytest.mark.parametrize("name", SPLIT)
def test_sums_over_the_batch_keep_their_bits_in_pieces(name):
    module = Formula(SPLIT[name], w=W)
    source = dlc.from_torch(module, (X, MASK))
    whole = assert_gradients(module, [X, MASK], source)
    assert assert_gradients(module, [X, MASK], source, micro_batch=2, target="reference") == whole


def contrastive(m, x, _):
    a, b = (F.normalize(scores(m, x[:, view])) for view in (0, 1))
    return F.cross_entropy(a @ b.t() / 0.1, torch.arange(x.shape[0]))


JOINED = {
    "contrastive": contrastive,
    "neighbours": lambda m, x, mask: (scores(m, x) * scores(m, x).roll(1, 0)).sum((1, 2)),
    "selection": lambda m, x, mask: scores(m, x)[mask].square().mean(),
}


@pytest.mark.parametrize("name", JOINED)
def test_joined_samples_train_whole(name, targets):
    module = Formula(JOINED[name], w=W)
    source = dlc.from_torch(module, (X, MASK))
    expected = assert_gradients(module, [X, MASK], source, target="reference")
    for target in targets():
        assert assert_gradients(module, [X, MASK], source, target=target) == expected
    with pytest.raises(dlc.Error, match=r"node '.*' .*splitting the batch would change the result"):
        dlc_gradients(source, [X, MASK], micro_batch=4)


def train(module, batches, lr, **options):
    source = dlc.from_torch(module, batches[0])
    trainer = dlc.Trainer(source, None, dlc.AdamW(lr), **options)
    names = [each.name for each in source.graph.input]
    return [trainer.step(dict(zip(names, batch, strict=True))) for batch in batches]


def points_on_a_circle(count):
    angle = torch.rand(count, 1, generator=RANDOM) * 2 * torch.pi
    return torch.cat([(angle * turns).sin() for turns in (1, 2)] + [angle.cos()] * 2, 1)


def test_a_contrastive_model_learns_to_pair_its_views():
    def pairing(m, a, b):
        logits = F.normalize(m.left(a)) @ F.normalize(m.right(b)).t() * m.scale.exp()
        labels = torch.arange(a.shape[0])
        return (F.cross_entropy(logits, labels) + F.cross_entropy(logits.t(), labels)) / 2

    torch.manual_seed(0)
    module = Formula(pairing, left=nn.Linear(4, 8), right=nn.Linear(4, 8), scale=1)
    views = [torch.randn(16 + step % 3, 4, generator=RANDOM) for step in range(150)]
    losses = train(module, [(x, x.flip(1) * 2) for x in views], 0.05)
    assert losses[0] > 2.5 and np.mean(losses[-10:]) < 0.2


def test_a_variational_autoencoder_learns_with_any_split():
    def bound(m, x):
        mean, log_variance = m.encoder(x).chunk(2, 1)
        code = mean + (log_variance / 2).exp() * torch.randn_like(mean)
        divergence = (mean**2 + log_variance.exp() - 1 - log_variance).sum() / 2
        return (20 * F.mse_loss(m.decoder(code), x, reduction="sum") + divergence) / x.shape[0]

    def two_layers(inputs):
        return nn.Sequential(nn.Linear(inputs, 32), nn.ELU(), nn.Linear(32, 4))

    torch.manual_seed(0)
    module = Formula(bound, encoder=two_layers(4), decoder=two_layers(2))
    batches = [(points_on_a_circle(32),) for _ in range(300)]
    losses = train(module, batches, 0.01)
    twin, theirs = copy.deepcopy(module), []
    optimizer = torch.optim.AdamW(twin.parameters(), 0.01)
    for batch in batches:
        optimizer.zero_grad()
        (loss := twin(*batch)).backward()
        optimizer.step()
        theirs.append(loss.item())
    # The two draw different noise.
    assert np.mean(losses[-100:]) == pytest.approx(np.mean(theirs[-100:]), 0.05)
    assert np.mean(losses[-100:]) < losses[0] / 4
    assert train(module, batches[:5], 0.01, micro_batch=8) == losses[:5]


CLASSES = torch.tensor([0, 3, -100, 1, 1, 2, 0])
SHARES = torch.rand(7, 4, generator=RANDOM).double()


@pytest.mark.parametrize(
    ("loss", "labels", "smoothing", "scale"),
    [
        ("bce", SHARES, 0, 0),
        ("bce", SHARES, 0, 200),
        ("bce", SHARES > 0.5, 0.2, 1),
        ("cross_entropy", CLASSES, 0.1, 1),
        ("cross_entropy", SHARES.softmax(1), 0.3, 1),
    ],
)
def test_a_built_in_loss_is_pytorchs(loss, labels, smoothing, scale):
    x, w = X[:, 0].double(), (W.double() * scale).requires_grad_()
    trainer = dlc.Trainer(
        linear(w.detach().numpy()), loss, dlc.SGD(1), 3, "reference", label_smoothing=smoothing
    )
    if loss == "bce":
        soft = labels.double() * (1 - smoothing) + smoothing / 2
        expected = F.binary_cross_entropy_with_logits(x @ w, soft)
    else:
        expected = F.cross_entropy(x @ w, labels, label_smoothing=smoothing)
    expected.backward()
    assert trainer.step(x, labels) == pytest.approx(expected.item(), 1e-12)
    np.testing.assert_allclose(trainer.parameters()["w"], (w - w.grad).detach(), atol=1e-12)


def test_a_loss_and_its_labels_must_fit():
    model, x = linear(W.numpy()), X[:, 0]
    for loss, labels, message in [
        (None, None, r"must be a scalar or one value a sample, but its shape is \[7, 4\]"),
        (None, CLASSES, "labels go in the batch"),
        ("bce", None, "needs labels"),
    ]:
        with pytest.raises(dlc.Error, match=message):
            dlc.Trainer(model, loss).step(x, labels)
    with pytest.raises(dlc.Error, match=r"label_smoothing is 0\.1"):
        dlc.Trainer(model, "mse", label_smoothing=0.1)
    fixed = network("(float[4,3] x) => (y)", "h = MatMul(x, w) y = ReduceSum(h)", w=W.numpy())
    with pytest.raises(dlc.Error, match="the model's loss is for 4"):
        dlc.Trainer(fixed, None).step(x)


@pytest.mark.parametrize("name", ["SGD", "AdamW"])
def test_groups_follow_pytorchs_under_a_schedule(name):
    torch.manual_seed(0)
    module = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2)).double()
    groups = {"*.bias": {"weight_decay": 0}, "2": {"lr": 0.5}, "2.weight": {"weight_decay": 0.3}}
    ours = getattr(dlc, name)(0.1, weight_decay=0.1, groups=groups)
    x, y = X[:, 0].double(), X[:, 1, :2].double()
    trainer = dlc.Trainer(dlc.from_torch(module, x), "mse", ours)
    own = [
        {},
        {"weight_decay": 0},
        {"lr": 0.5, "weight_decay": 0.3},
        {"lr": 0.5, "weight_decay": 0},
    ]
    listed = [{"params": p, **each} for p, each in zip(module.parameters(), own, strict=True)]
    theirs = getattr(torch.optim, name)(listed, 0.1, weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.ExponentialLR(theirs, 0.5)
    for step in range(3):
        theirs.zero_grad()
        F.mse_loss(module(x), y).backward()
        theirs.step()
        schedule.step()
        trainer.step(x, y, lr=0.1 * 0.5**step)
    for key, array in trainer.parameters().items():
        np.testing.assert_allclose(array, module.state_dict()[key], atol=1e-12, err_msg=key)


def test_bad_groups_are_named():
    with pytest.raises(dlc.Error, match="may set lr and weight_decay"):
        dlc.SGD(groups={"w": {"momentum": 0}})
    with pytest.raises(dlc.Error, match=r"groups has '\*.bias', which names no parameter"):
        dlc.Trainer(linear(W.numpy()), optimizer=dlc.SGD(groups={"*.bias": {"lr": 1}}))


def test_weights_in_constant_nodes_train():
    def after_a_step(body, **weights):
        trainer = dlc.Trainer(network("(float[n,1] x) => (y)", body, **weights), "mse")
        trainer.step([[1.0]], [[0.0]])
        return digest(trainer)

    product = "y = Mul(x, w)"
    constant = "w = Constant<value = float[1] {3}>() "
    assert after_a_step(constant + product) == after_a_step(product, w=np.float32([3]))
