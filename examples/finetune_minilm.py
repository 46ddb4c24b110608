"""Fine-tunes MiniLM as a classifier of sentences, and exports it to ONNX.

    python examples/finetune_minilm.py classifier.onnx [--data sentences.csv]

The file has the columns `text` and `label`. Without one, the task is to tell which package of
Python's standard library a docstring comes from. Needs `dlc[torch]`, transformers and tqdm.
"""

import argparse
import ast
import csv
import sys
import sysconfig
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import dlc

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
PACKAGES = ("asyncio", "email", "importlib", "logging")
BATCH, LONGEST = 32, 48
PEAK_RATE, WARM_UP = 1e-4, 0.1


def docstrings() -> dict[str, str]:
    """By the first paragraph of each, its package."""
    library = Path(sysconfig.get_path("stdlib"))
    return {
        text.split("\n\n")[0]: package
        for package in PACKAGES
        for file in sorted((library / package).rglob("*.py"))
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and (text := ast.get_docstring(node))
    }


def read_table(path: Path) -> dict[str, str]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = csv.DictReader(file, restval="")
        if not {"text", "label"} <= set(rows.fieldnames or ()):
            raise ValueError(f"{path} needs the columns 'text' and 'label'")
        return {row["text"]: row["label"] for row in rows}


def shuffled(count: int, stream: int) -> np.ndarray:
    return np.argsort(dlc.random.bits(count, stream=stream), kind="stable")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--epochs", type=int, default=2)
    arguments = parser.parse_args()

    examples = read_table(arguments.data) if arguments.data else docstrings()
    texts = np.array(list(examples))
    classes, labels = np.unique(list(examples.values()), return_inverse=True)
    if len(classes) < 2 or len(texts) < 5:
        raise ValueError("the data needs at least two labels and five different texts")
    test, train = np.split(shuffled(len(texts), stream=0), [len(texts) // 5])
    tokenizer = AutoTokenizer.from_pretrained(MODEL)

    def tokens(rows: np.ndarray) -> dict[str, np.ndarray]:
        options = {"padding": True, "truncation": True, "max_length": LONGEST}
        return dict(tokenizer(texts[rows].tolist(), return_tensors="np", **options))

    torch.manual_seed(0)
    module = AutoModelForSequenceClassification.from_pretrained(MODEL, num_labels=len(classes))
    example = tokens(train[:2])
    axes = {name: {1: "length"} for name in example}
    source = dlc.from_torch(module, example, dynamic_axes=axes, named_outputs=True)
    undecayed = {pattern: {"weight_decay": 0} for pattern in ("*.bias", "*.LayerNorm.*")}
    trainer = dlc.Trainer(source, optimizer=dlc.AdamW(PEAK_RATE, groups=undecayed), clip_norm=1)

    batches = [
        train[order[start : start + BATCH]]
        for order in (shuffled(len(train), 1 + epoch) for epoch in range(arguments.epochs))
        for start in range(0, len(train), BATCH)
    ]
    for step, rows in enumerate(progress := tqdm(batches)):
        done = (step + 0.5) / len(batches)
        rate = PEAK_RATE * min(done / WARM_UP, (1 - done) / (1 - WARM_UP))
        progress.set_postfix(loss=f"{trainer.step(tokens(rows), labels[rows], lr=rate):.3f}")

    trainer.export(arguments.output)
    classifier = dlc.compile(arguments.output)
    pieces = np.array_split(test, -(-len(test) // BATCH))
    guesses = np.concatenate([classifier(**tokens(rows)).argmax(1) for rows in pieces])
    print(f"{arguments.output} has the classes {', '.join(classes)}")
    print(f"test accuracy: {np.mean(guesses == labels[test]):.1%} of {len(test)} sentences")


if __name__ == "__main__":
    try:
        main()
    except (dlc.Error, OSError, ValueError) as error:
        sys.exit(f"error: {error}")
