"""Hugging Face's and timm's models, unmodified, with their own masks, labels and loss."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch
import transformers
from networks import digest, mpirun

import dlc

SMALL = {"vocab_size": 50, "num_hidden_layers": 2, "num_attention_heads": 2, "pad_token_id": 0}
WIDTHS = {"hidden_size": 16, "intermediate_size": 24}
T5 = {"d_model": 16, "d_kv": 8, "d_ff": 24, "num_decoder_layers": 1, "decoder_start_token_id": 0}
DROPOUTS = ("dropout", "pdrop", "drop_path")
#: The class, its settings, and whether each token has a label.
MODELS = {
    "bert": ("BertForMaskedLM", SMALL | WIDTHS, True),
    "distilbert": (
        "DistilBertForSequenceClassification",
        SMALL | {"dim": 16, "hidden_dim": 24},
        False,
    ),
    "answers": ("RobertaForQuestionAnswering", SMALL | WIDTHS, False),
    "t5": ("T5ForConditionalGeneration", SMALL | T5, True),
    "gpt2": ("GPT2LMHeadModel", SMALL | {"n_embd": 16}, True),
    "gpt2-classifier": ("GPT2ForSequenceClassification", SMALL | {"n_embd": 16}, False),
    "llama": ("LlamaForCausalLM", SMALL | WIDTHS | {"num_key_value_heads": 1}, True),
    "convnext": (
        "ConvNextForImageClassification",
        {"num_stages": 2, "hidden_sizes": [8, 16], "depths": [1, 2], "layer_scale_init_value": 0.5},
        False,
    ),
}
QUICK = {("gpt2", 0), ("convnext", 0), ("bert", 0.2)}


def build(name, dropout):
    kind, settings, _ = MODELS[name]
    kind = getattr(transformers, kind)
    config = kind.config_class(**settings)
    for key, value in config.to_dict().items():
        if any(part in key for part in DROPOUTS) and isinstance(value, float | int):
            setattr(config, key, dropout)
    torch.manual_seed(0)
    module = kind(config).train()
    axes = {"pixel_values": {2: "height", 3: "width"}} if name == "convnext" else None
    example = batch(name, 0)
    axes = axes or {key: {1: "length"} for key, x in example.items() if x.ndim == 2}
    return module, dlc.from_torch(module, example, dynamic_axes=axes)


def batch(name, step):
    random = torch.Generator().manual_seed(step)
    count, length = 6 + step % 3, 5 + step * 3 % 7
    classes = torch.randint(2, (count,), generator=random)
    if name == "convnext":
        images = torch.randn(count, 3, 16 + length, 24, generator=random)
        return {"pixel_values": images, "labels": classes}
    mask = torch.arange(length) < torch.randint(2, length + 1, (count, 1), generator=random)
    ids = torch.randint(1, 50, mask.shape, generator=random) * mask
    labels = ids.masked_fill(~mask, -100) if MODELS[name][2] else classes
    # Some answers end past the text, and are ignored.
    answers = {"start_positions": classes, "end_positions": classes * 8}
    targets = answers if name == "answers" else {"labels": labels}
    return {"input_ids": ids, "attention_mask": mask.long(), **targets}


def cases(dropout):
    return [
        pytest.param(name, marks=() if (name, dropout) in QUICK else pytest.mark.slow)
        for name in MODELS
    ]


@pytest.mark.parametrize("name", cases(0))
def test_ten_steps_follow_pytorch(name):
    module, source = build(name, 0.0)
    trainer = dlc.Trainer(source, None, dlc.AdamW(3e-3), micro_batch=4, target="reference")
    optimizer = torch.optim.AdamW(module.parameters(), 3e-3)
    for step in range(10):
        optimizer.zero_grad()
        (loss := module(**batch(name, step)).loss).backward()
        optimizer.step()
        assert trainer.step(batch(name, step)) == pytest.approx(loss.item(), 1e-4)


def trained_digest(name, source, **options):
    trainer = dlc.Trainer(source, None, dlc.AdamW(3e-3), seed=5, **options)
    losses = [trainer.step(batch(name, step)) for step in range(3)]
    assert np.isfinite(losses).all()
    return f"{digest(trainer)} {losses}"


@pytest.mark.parametrize("name", cases(0.2))
def test_dropout_gives_one_digest_however_the_work_is_split(name, tmp_path):
    onnx.save(build(name, 0.2)[1], path := tmp_path / "model.onnx")
    expected = trained_digest(name, path, threads=1)
    assert trained_digest(name, path, threads=3) == expected
    assert trained_digest(name, path, micro_batch=2, target="reference") == expected
    command = [*mpirun(2), sys.executable, __file__, name, path]
    ranks = subprocess.run(command, check=True, capture_output=True, text=True, timeout=600)
    assert ranks.stdout.strip() == expected


@pytest.mark.slow
def test_a_timm_model_passes_the_check():
    import timm

    torch.manual_seed(0)
    module = timm.create_model(
        "test_convnext", num_classes=3, drop_path_rate=0.3, ls_init_value=1.0
    )
    source = dlc.from_torch(module, torch.randn(2, 3, 32, 32), check=True)
    assert source.training_info


if __name__ == "__main__":
    from mpi4py import MPI

    result = trained_digest(*sys.argv[1:], comm=MPI.COMM_WORLD, target="reference")
    if MPI.COMM_WORLD.rank == 1:
        print(result)
