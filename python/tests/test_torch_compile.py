"""`torch.compile(backend="dlc")`, exported programs, and inputs and outputs by name."""

from typing import NamedTuple

import numpy as np
import pytest
import torch
from torch import nn
from torch_oracle import Formula

import dlc


@pytest.fixture(autouse=True)
def _fresh():
    torch.compiler.reset()
    torch.manual_seed(0)


def compiled_with_dlc(module, **options):
    return torch.compile(module, backend="dlc", **options)


def assert_same(fast, module, *inputs):
    with torch.no_grad():
        torch.testing.assert_close(fast(*inputs), module(*inputs))


def small_cnn():
    return nn.Sequential(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.ReLU(True), nn.Flatten()).eval()


def test_shapes_may_change(compiled):
    module = small_cnn()
    fast = compiled_with_dlc(module)
    for count in range(2, 9):
        assert_same(fast, module, torch.randn(count, 2, 4 + count, 5))
    assert compiled == ["model", "model", "model over ranges"]


def test_no_result_is_stale():
    module, x = small_cnn(), torch.randn(2, 2, 5, 5)
    fast = compiled_with_dlc(module)
    for change in [
        lambda: None,
        lambda: module[0].weight.mul_(2),
        lambda: module[1].running_mean.add_(1),
        lambda: module.load_state_dict(small_cnn().state_dict()),
        lambda: setattr(module[0], "bias", nn.Parameter(torch.ones(3))),
        lambda: setattr(module[1].weight, "data", torch.full([3], 4.0)),
    ]:
        with torch.no_grad():
            change()
        assert_same(fast, module, x)
    other = small_cnn()
    assert_same(compiled_with_dlc(other), other, x)
    assert_same(fast, module, x)


def test_backward_points_to_the_trainer():
    module, x = nn.Linear(3, 2), torch.randn(4, 3)
    y = compiled_with_dlc(module)(x)
    torch.testing.assert_close(y, module(x))
    with pytest.raises(dlc.Error, match=r"dlc\.Trainer"):
        y.sum().backward()
    with pytest.raises(Exception, match=r"call module\.eval\(\)"):
        compiled_with_dlc(small_cnn().train())(torch.randn(2, 2, 5, 5))


def test_numbers_breaks_and_writes_keep_their_meaning():
    def awkward(m, x, scale, count):
        y = m.layer(x) * scale
        m.total.add_(y.sum())
        if y.sum() > 0:
            y.neg_()
        x.mul_(2)
        return {"y": y[:, :count], "size": x.shape[0] + 1, "picks": y.argmax(1), "none": None}

    module = Formula(awkward, ("total",), layer=nn.Linear(3, 4), total=0.0)
    twin = Formula(awkward, ("total",), layer=module.layer, total=0.0)
    fast = compiled_with_dlc(module, dynamic=True)
    for size, scale, count in [(2, 0.5, 2), (5, -1.5, 3), (3, 2.5, 2)]:
        x = torch.randn(size, 3)
        copy = x.clone()
        with torch.inference_mode(size == 3), torch.no_grad():
            torch.testing.assert_close(fast(x, scale, count), twin(copy, scale, count))
        torch.testing.assert_close((x, module.total), (copy, twin.total))


def test_a_language_model_with_tied_weights():
    import transformers

    config = transformers.GPT2Config(vocab_size=30, n_embd=16, n_layer=1, n_head=2)
    module = transformers.GPT2LMHeadModel(config).eval()
    fast = compiled_with_dlc(module, options={"target": "reference"})
    for length in (4, 7):
        ids = torch.randint(30, (2, length))
        given = {"input_ids": ids, "attention_mask": (ids > 3).long() | (torch.arange(length) == 0)}
        torch.testing.assert_close(fast(**given).logits, module(**given).logits)


class Parts(NamedTuple):
    total: torch.Tensor
    more: dict


class Named(nn.Module):
    def forward(self, first, second):
        return {"add": first * second, "parts": Parts(first + second, {"x": first - second})}


def test_inputs_and_outputs_go_by_name():
    a, b = torch.randn(2, 3), torch.randn(2, 3)
    names = ("add", "parts.total", "parts.more.x")
    program = torch.export.export(Named(), (a, b))
    for source in (program, dlc.from_torch(Named(), (a, b), named_outputs=True)):
        model = dlc.compile(source, "reference")
        assert model.output_names == names
        for outputs in (model(second=b, first=a), model(a, second=b)):
            assert np.array_equal(outputs, [a * b, a + b, a - b])
    assert dlc.compile(dlc.from_torch(Named(), (a, b))).output_names[1] not in names[1:]
    with pytest.raises(dlc.Error, match="'first' is given both in order and by name"):
        model(a, first=a)
    with pytest.raises(dlc.Error, match="no input 'third'"):
        model(a, b, third=a)
    with pytest.raises(dlc.Error, match="from_torch"):
        dlc.Trainer(program)
