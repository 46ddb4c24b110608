"""Modules that return their loss first, each with a batch to train on."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn

Batch = dict[str, torch.Tensor]


class Classifier(nn.Module):
    def __init__(self, scores: nn.Module) -> None:
        super().__init__()
        self.scores = scores

    def forward(self, x: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return F.cross_entropy(self.scores(x), labels)


class Pooled(nn.Module):
    """The mean over the tokens of a layer's first result."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = self.layer(x)
        return (y[0] if isinstance(y, tuple) else y).mean(1)


def _classifying(scores: nn.Module, x: torch.Tensor) -> tuple[nn.Module, Batch]:
    return Classifier(scores), {"x": x, "labels": torch.arange(len(x)) % 10}


def _resnet18() -> tuple[nn.Module, Batch]:
    import torchvision

    return _classifying(torchvision.models.resnet18(), torch.randn(16, 3, 112, 112))


def _tokens(vocabulary: int, count: int, length: int) -> Batch:
    mask = torch.arange(length) < torch.randint(length // 2, length + 1, (count, 1))
    return {
        "input_ids": torch.randint(1, vocabulary, mask.shape) * mask,
        "attention_mask": mask + 0,
    }


def _minilm(dropout: float, has_adapters: bool = False) -> tuple[nn.Module, Batch]:
    import transformers

    settings = transformers.BertConfig(
        hidden_size=384,
        num_hidden_layers=6,
        num_attention_heads=12,
        intermediate_size=1536,
        hidden_dropout_prob=dropout,
        attention_probs_dropout_prob=dropout,
    )
    module = transformers.BertForSequenceClassification(settings)
    if has_adapters:
        module.bert.requires_grad_(False)
        for attention in (layer.attention.self for layer in module.bert.encoder.layer):
            attention.query, attention.value = Adapted(attention.query), Adapted(attention.value)
    return module, _tokens(settings.vocab_size, 64, 32) | {"labels": torch.arange(64) % 2}


class Adapted(nn.Module):
    """A frozen layer with a LoRA of rank 8."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.layer = layer
        self.down = nn.Linear(layer.in_features, 8, bias=False)
        self.up = nn.Linear(8, layer.out_features, bias=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.layer(x) + self.up(self.down(x))


def _distilgpt2() -> tuple[nn.Module, Batch]:
    import transformers

    settings = transformers.GPT2Config(
        n_layer=6, attn_pdrop=0, embd_pdrop=0, resid_pdrop=0, use_cache=False
    )
    batch = _tokens(settings.vocab_size, 4, 128)
    labels = batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)
    return transformers.GPT2LMHeadModel(settings), batch | {"labels": labels}


def _embedding() -> tuple[nn.Module, Batch]:
    scores = nn.Sequential(Pooled(nn.Embedding(30_000, 384)), nn.Linear(384, 10))
    return _classifying(scores, torch.randint(30_000, (256, 32)))


def _recurrent(kind: Any) -> tuple[nn.Module, Batch]:
    scores = nn.Sequential(Pooled(kind(128, 256, batch_first=True)), nn.Linear(256, 10))
    return _classifying(scores, torch.randn(32, 300, 128))


LEARNERS: dict[str, Callable[[], tuple[nn.Module, Batch]]] = {
    "resnet18": _resnet18,
    "minilm": partial(_minilm, 0),
    "minilm-dropout": partial(_minilm, 0.1),
    "minilm-lora": partial(_minilm, 0, has_adapters=True),
    "distilgpt2": _distilgpt2,
    "embedding": _embedding,
    "lstm": partial(_recurrent, nn.LSTM),
    "gru": partial(_recurrent, nn.GRU),
}


def learner(name: str) -> tuple[nn.Module, Batch]:
    torch.manual_seed(0)
    module, batch = LEARNERS[name]()
    return module.train(), batch
