"""Small PyTorch modules, and their gradients by dlc and by float64 autograd."""

import copy

import numpy as np
import torch
from torch import nn

import dlc


class Formula(nn.Module):
    """`function(self, *inputs)`, with these parameters, buffers and layers."""

    def __init__(self, function, buffers=(), **members):
        super().__init__()
        self.function = function
        for name, member in members.items():
            if name in buffers:
                self.register_buffer(name, torch.as_tensor(member))
            elif isinstance(member, nn.Module):
                setattr(self, name, member)
            else:
                setattr(self, name, nn.Parameter(torch.as_tensor(member).float()))

    def forward(self, *inputs):
        return self.function(self, *inputs)


def feeds_for(source, inputs):
    return {each.name: x for each, x in zip(source.graph.input, inputs, strict=True)}


def widened(x):
    return x.double() if x.is_floating_point() else x


def dlc_gradients(source, inputs, **options):
    """The loss, which is the mean of the first output, and each parameter's gradient."""
    trainer = dlc.Trainer(source, None, dlc.SGD(lr=0, momentum=0.5), **options)
    loss = trainer.step(feeds_for(source, inputs))
    prefix = "velocity.trained."
    state = trainer._state.items()
    return loss, {key.removeprefix(prefix): x for key, x in state if key.startswith(prefix)}


def exact_gradients(module, inputs):
    twin = copy.deepcopy(module).double()
    outputs = twin(*map(widened, inputs))
    loss = (outputs[0] if isinstance(outputs, tuple) else outputs).mean()
    loss.backward()
    return loss.item(), {
        name: (torch.zeros_like(x) if x.grad is None else x.grad).numpy()
        for name, x in twin.named_parameters()
        if x.requires_grad
    }


def is_close(actual, expected, tolerance=2e-5):
    """Within `tolerance` of the largest value, with infinities and NaNs in their places."""
    expected = np.asarray(expected, np.float64)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return np.shape(actual) == expected.shape and np.allclose(
        actual, expected, rtol=0, atol=tolerance * max(scale, 1e-3), equal_nan=True
    )


def assert_gradients(module, inputs, source=None, **options):
    """Returns the bytes of dlc's results."""
    source = source or dlc.from_torch(module, tuple(inputs))
    loss, gradients = dlc_gradients(source, inputs, **options)
    exact_loss, exact = exact_gradients(module, inputs)
    assert is_close(loss, exact_loss), (loss, exact_loss)
    assert gradients.keys() == exact.keys()
    for name, gradient in gradients.items():
        assert is_close(gradient, exact[name]), (name, gradient, exact[name])
    return loss, [x.tobytes() for x in gradients.values()]
