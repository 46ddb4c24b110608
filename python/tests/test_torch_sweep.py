"""Values and gradients of PyTorch's layers, activations and losses, beside float64 autograd."""

import copy

import pytest
import torch
from torch import nn
from torch_catalog import CATALOG
from torch_oracle import dlc_gradients, exact_gradients, is_close

import dlc

SHAPE = (5, 4, 6, 6)
QUICK = ("activations", "norms", "losses")


def inputs():
    def normal(seed):
        return torch.randn(SHAPE, generator=torch.Generator().manual_seed(seed))

    return {
        "ordinary": normal(0),
        "zero": torch.zeros(SHAPE),
        # These are also at the kinks of the activations.
        "tied": (normal(1) * 2).round().clamp(-6, 6) * torch.tensor([1, 1, 0.5, 3])[:, None, None],
        "saturated": normal(2).sign() * 120 + normal(3),
    }


class Each(nn.Module):
    """Applies each function to the input plus a parameter of its own, which starts at zero."""

    def __init__(self, functions):
        super().__init__()
        self.functions = {k: f for k, f in functions.items() if not isinstance(f, nn.Module)}
        self.layers = nn.ModuleDict(
            {f"of_{name}": f for name, f in functions.items() if isinstance(f, nn.Module)}
        )
        self.shifts = nn.ParameterDict({f"of_{n}": torch.zeros(SHAPE[1:]) for n in functions})

    def forward(self, x):
        results = [
            (self.functions.get(key.removeprefix("of_")) or self.layers[key])(x + shift)
            for key, shift in self.shifts.items()
        ]
        # Other weights for each element, so that no gradient cancels.
        weighted = (
            y.flatten() * (torch.arange(y.numel()) * 37 % 11 - 4).to(y.dtype) for y in results
        )
        return sum(y.sum() for y in weighted), *results


def differences(functions):
    module, found = Each(functions), []
    source = dlc.from_torch(module, torch.ones(SHAPE))
    model, exact = dlc.compile(source), copy.deepcopy(module).double().eval()
    for kind, x in inputs().items():
        for key, y, expected in zip(
            module.shifts, model(x)[1:], exact(x.double())[1:], strict=True
        ):
            if not is_close(y, expected.detach()):
                found.append(f"the value {key} at {kind} inputs")
        gradients = dlc_gradients(source, [x])[1]
        for name, expected in exact_gradients(module, [x])[1].items():
            if not is_close(gradients[name], expected, 1e-4):
                found.append(f"the gradient of {name} at {kind} inputs")
    return found


@pytest.mark.parametrize(
    "group", [pytest.param(x, marks=() if x in QUICK else pytest.mark.slow) for x in CATALOG]
)
def test_a_group_agrees_with_float64(group):
    assert differences(CATALOG[group]) == []
