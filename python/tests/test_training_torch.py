"""Modules trained through `dlc.from_torch` follow PyTorch, in f64."""

import copy
import sys
from unittest import mock

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import dlc


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(2, 4, 3, padding=1)
        self.norm = nn.BatchNorm2d(4, momentum=0.3)
        self.plain = nn.BatchNorm2d(4, affine=False)
        self.fixed = nn.BatchNorm2d(4)
        self.stateless = nn.BatchNorm1d(16, track_running_stats=False)
        self.first, self.tied, self.last = nn.Linear(16, 16), nn.Linear(16, 16), nn.Linear(16, 3)
        self.tied.weight = self.first.weight
        self.unused = nn.Parameter(torch.ones(2))
        self.conv.bias.requires_grad_(False)
        self.fixed.eval()

    def forward(self, x):
        x = self.norm(self.conv(x)).relu()
        x = self.fixed(self.plain(F.max_pool2d(self.norm(x), 2)))
        x = self.stateless(x.view(x.size(0), -1))
        return self.last(self.tied(self.first(x).tanh()))


@pytest.fixture(scope="module")
def exported():
    torch.manual_seed(0)
    module = Net().double()
    before = copy.deepcopy(module)
    source = dlc.from_torch(module, torch.randn(1, 2, 4, 4).double())
    assert all(torch.equal(module.state_dict()[k], v) for k, v in before.state_dict().items())
    assert [each.training for each in module.modules()] == [m.training for m in before.modules()]
    return module, source


def assert_follows(trainer, module, optimizer, loss, batches, clip_norm=None, tolerance=1e-9):
    for index, (x, labels) in enumerate(batches):
        rate = optimizer.param_groups[0]["lr"] = 0.05 / (1 + index)
        optimizer.zero_grad()
        expected = loss(module(x), labels)
        expected.backward()
        if clip_norm:
            assert nn.utils.clip_grad_norm_(module.parameters(), clip_norm) > clip_norm
        optimizer.step()
        assert trainer.step(x, labels, lr=rate) == pytest.approx(expected.item(), tolerance)
    state, trained = module.state_dict(), trainer.parameters()
    assert trained.keys() >= dict(module.named_parameters()).keys()
    for name, array in trained.items():
        np.testing.assert_allclose(array, state[name], atol=tolerance, rtol=0, err_msg=name)


LABELS = {
    "classes": lambda: torch.tensor([0, 2, -100, 1, 1, 2]),
    "probabilities": lambda: torch.randn(6, 3).double().softmax(1),
    "values": lambda: torch.randn(6, 3).double(),
}


@pytest.mark.parametrize(
    ("name", "settings", "labels", "clip_norm", "target"),
    [
        ("SGD", {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1}, "classes", None, "host"),
        ("AdamW", {"betas": (0.8, 0.9), "eps": 1e-4}, "values", 0.01, "reference"),
        ("SGD", {}, "probabilities", None, "reference"),
    ],
)
def test_steps_follow_pytorch(exported, name, settings, labels, clip_norm, target):
    module, source = copy.deepcopy(exported[0]), exported[1]
    loss, function = (
        ("mse", F.mse_loss) if labels == "values" else ("cross_entropy", F.cross_entropy)
    )
    ours, theirs = (
        getattr(dlc, name)(**settings),
        getattr(torch.optim, name)(module.parameters(), **settings),
    )
    trainer = dlc.Trainer(source, loss, ours, clip_norm=clip_norm, target=target)
    batches = [(torch.randn(6, 2, 4, 4).double(), LABELS[labels]()) for _ in range(3)]
    assert_follows(trainer, module, theirs, function, batches, clip_norm)
    x = batches[0][0]
    np.testing.assert_allclose(trainer.predict(x), module.eval()(x).detach(), atol=1e-8)


@pytest.mark.parametrize("training", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_dropout_acts_in_training_alone(training):
    module = nn.Sequential(nn.Dropout(0.25), nn.Linear(4000, 1, bias=False)).train(training)
    x = torch.ones(1, 4000)
    source = dlc.from_torch(module, (x,))
    np.testing.assert_allclose(
        dlc.compile(source, "reference")(x), module.eval()(x).detach(), atol=1e-5
    )
    trainer = dlc.Trainer(source, "mse", target="reference")
    trainer.step(x, 100 * x[:, :1])
    unmoved = trainer.parameters()["1.weight"] == module[1].weight.detach().numpy()
    assert unmoved.mean() == pytest.approx(0.25, abs=0.03)


def test_a_module_that_cannot_be_trained_still_compiles():
    source = dlc.from_torch(nn.BatchNorm1d(2, momentum=None), torch.ones(3, 2))
    assert dlc.compile(source, "reference")(torch.ones(5, 2)).shape == (5, 2)
    with pytest.raises(dlc.Error, match="momentum=None"):
        dlc.Trainer(source)


@pytest.mark.parametrize(
    ("lack", "message"),
    [
        (mock.patch.dict(sys.modules, torch=None), "cannot import torch"),
        (mock.patch.dict(sys.modules, onnxscript=None), "cannot import onnxscript"),
        (mock.patch("torch.__version__", "2.6.0+cpu"), "needs PyTorch 2.7 or later, not 2.6.0"),
        (mock.patch("torch.onnx.export", side_effect=ImportError("onnxscript.new")), "onnxscript"),
    ],
)
def test_what_to_install_is_named(lack, message):
    module, x = nn.Linear(2, 2), torch.ones(2, 2)
    with lack, pytest.raises(dlc.Error, match=rf"{message}.*pip install 'dlc\[torch]'"):
        dlc.from_torch(module, x)


def test_the_exporter_is_chosen_as_before_pytorch_2_9(monkeypatch):
    monkeypatch.setitem(torch.onnx.export.__kwdefaults__, "dynamo", False)
    source = dlc.from_torch(nn.ReLU(), torch.ones(2, 2), trainable=False)
    assert dlc.compile(source, "reference")(torch.tensor([[-1.0, 2]])).tolist() == [[0, 2]]


@pytest.mark.slow
def test_resnet18_gradients():
    import torchvision

    torch.manual_seed(0)
    module = torchvision.models.resnet18(num_classes=10).double()
    x, labels = torch.randn(4, 3, 64, 64).double(), torch.arange(4)
    source = dlc.from_torch(module, x)

    # A step of rate r lowers the loss by r times the squared norm of the gradient.
    trainer, rate = dlc.Trainer(source), 1e-10
    before, loss = trainer.parameters(), trainer.step(x, labels, lr=rate)
    after = trainer.parameters()
    moves = sum(((after[n] - before[n]) ** 2).sum() for n, _ in module.named_parameters())
    assert loss - trainer.step(x, labels, lr=0) == pytest.approx(moves / rate, rel=1e-5)

    sgd = torch.optim.SGD(module.parameters())
    assert_follows(dlc.Trainer(source), module, sgd, F.cross_entropy, [(x, labels)])
