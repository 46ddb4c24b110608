"""A transformer with a symbolic sequence length trains as it does in PyTorch."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from test_training_torch import assert_follows
from torch import nn

import dlc

WORDS, WIDTH, HEADS = 11, 8, 2


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(WORDS, WIDTH), nn.Embedding(16, WIDTH)
        self.norm = nn.LayerNorm(WIDTH)
        self.project, self.mix = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.head = nn.Linear(WIDTH, WORDS)

    def forward(self, tokens):
        x = self.words(tokens) + self.places(torch.arange(tokens.shape[1]))
        heads = self.project(self.norm(x)).unflatten(2, (3 * HEADS, -1)).transpose(1, 2)
        attended = F.scaled_dot_product_attention(*heads.chunk(3, 1), is_causal=True, scale=0.25)
        x = x + F.gelu(self.mix(attended.transpose(1, 2).flatten(2)))
        return self.head(x.mean(1))


def test_steps_follow_pytorch_at_two_lengths():
    torch.manual_seed(0)
    module = Transformer().double()
    source = dlc.from_torch(module, torch.randint(WORDS, (2, 4)), dynamic_axes={1: "sequence"})
    dims = source.graph.input[0].type.tensor_type.shape.dim
    assert [dim.dim_param for dim in dims] == ["batch", "sequence"]

    before = copy.deepcopy(module.words.weight.detach().numpy())
    trainer = dlc.Trainer(source, "cross_entropy", dlc.SGD(momentum=0.9))
    optimizer = torch.optim.SGD(module.parameters(), momentum=0.9)
    tokens = [torch.randint(WORDS, (4, length)) for length in (5, 7, 5)]
    batches = [(x, x[:, 0]) for x in tokens]
    assert_follows(trainer, module, optimizer, F.cross_entropy, batches)
    assert np.abs(trainer.parameters()["words.weight"] - before).max() > 1e-3


@pytest.mark.parametrize("axes", [{2: "sequence"}, {1: 7}, {0: "rows"}, [1]])
def test_bad_dynamic_axes_are_refused(axes):
    with pytest.raises(dlc.Error, match=r"input 0|for 0"):
        dlc.from_torch(Transformer(), torch.randint(WORDS, (2, 4)), dynamic_axes=axes)
