"""A transformer with a symbolic sequence length trains as it does in PyTorch."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from networks import digest, steps_at_fixed_shapes
from test_training_torch import assert_follows
from torch import nn

import dlc

WORDS, WIDTH, HEADS = 11, 8, 2


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(WORDS, WIDTH), nn.Embedding(65, WIDTH)
        self.norm = nn.LayerNorm(WIDTH)
        self.project, self.mix = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.head = nn.Linear(WIDTH, WORDS)

    def forward(self, tokens):
        x = self.words(tokens) + self.places(torch.arange(tokens.shape[1]))
        heads = self.project(self.norm(x)).unflatten(2, (3 * HEADS, -1)).transpose(1, 2)
        attended = F.scaled_dot_product_attention(*heads.chunk(3, 1), is_causal=True, scale=0.25)
        x = x + F.gelu(self.mix(attended.transpose(1, 2).flatten(2)))
        return self.head(x.mean(1))


@pytest.fixture(scope="module")
def exported():
    torch.manual_seed(0)
    module = Transformer().double()
    source = dlc.from_torch(module, torch.randint(WORDS, (2, 4)), dynamic_axes={1: "sequence"})
    dims = source.graph.input[0].type.tensor_type.shape.dim
    assert [dim.dim_param for dim in dims] == ["batch", "sequence"]
    lengths = [5, 7, 1, 2, 3, 4, 6, 8, 9, 12, 13, 15, 16, 17, 24, 31, 32, 33, 64, 65]
    tokens = [torch.randint(WORDS, (4 - i % 4, length)) for i, length in enumerate(lengths)]
    return module, source, [(x, x[:, 0]) for x in tokens]


def test_twenty_lengths_follow_pytorch_after_two_compiles(exported, compiled):
    module, source, batches = copy.deepcopy(exported)
    before = copy.deepcopy(module.words.weight.detach().numpy())
    trainer = dlc.Trainer(source, "cross_entropy", dlc.SGD(momentum=0.9))
    optimizer = torch.optim.SGD(module.parameters(), momentum=0.9)
    assert_follows(trainer, module, optimizer, F.cross_entropy, batches)
    assert np.abs(trainer.parameters()["words.weight"] - before).max() > 1e-3
    assert compiled == ["step", "step over ranges"]


def test_twenty_lengths_have_the_bits_of_fixed_shapes(exported, tmp_path):
    _, source, batches = exported
    options = {"optimizer": dlc.SGD(momentum=0.9)}
    expected = steps_at_fixed_shapes(source, batches, tmp_path, **options)
    for split in ({"threads": 3}, {"micro_batch": 2, "target": "reference"}):
        trainer = dlc.Trainer(source, **options, **split)
        assert [(trainer.step(*batch), digest(trainer)) for batch in batches] == expected


@pytest.mark.parametrize("axes", [{2: "sequence"}, {1: 7}, {0: "rows"}, [1]])
def test_bad_dynamic_axes_are_refused(axes):
    with pytest.raises(dlc.Error, match=r"input 0|for 0"):
        dlc.from_torch(Transformer(), torch.randint(WORDS, (2, 4)), dynamic_axes=axes)
