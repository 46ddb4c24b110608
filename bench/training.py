"""Times a ResNet-18 training step and normal numbers beside PyTorch, in alternating turns."""

import argparse
import contextlib
import importlib
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from engines import OPENERS, Call, Feeds
from worker import Worker, alternate

BATCH, SIDE = 16, 112
SETTINGS = {"lr": 0.01, "momentum": 0.9, "weight_decay": 5e-4}
NORMALS = 2**22


def resnet18():
    import torch
    import torchvision

    torch.manual_seed(0)
    return torchvision.models.resnet18()


def open_dlc_step(folder: Path, feeds: Feeds, threads: int) -> Call:
    import dlc

    trainer = dlc.Trainer(folder / "model.onnx", optimizer=dlc.SGD(**SETTINGS), threads=threads)
    return partial(trainer.step, feeds["x"], feeds["labels"])


def open_torch_step(layout: str, folder: Path, feeds: Feeds, threads: int) -> Call:
    import torch

    torch.set_num_threads(threads)
    memory_format = getattr(torch, layout)
    module = resnet18().to(memory_format=memory_format)
    x = torch.from_numpy(feeds["x"]).contiguous(memory_format=memory_format)
    labels = torch.from_numpy(feeds["labels"])
    optimizer = torch.optim.SGD(module.parameters(), **SETTINGS)

    def step() -> float:
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(module(x), labels)
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def open_dlc_normals(folder: Path, feeds: Feeds, threads: int) -> Call:
    import dlc

    return lambda: dlc.random.normal(NORMALS, threads=threads)[0]


def open_torch_normals(folder: Path, feeds: Feeds, threads: int) -> Call:
    import torch

    torch.set_num_threads(threads)
    return lambda: torch.randn(NORMALS)[0].item()


def open_nothing(library: str, folder: Path, feeds: Feeds, threads: int) -> Call:
    importlib.import_module(library)
    return int


STEPS = {
    "dlc step": open_dlc_step,
    "PyTorch step, contiguous": partial(open_torch_step, "contiguous_format"),
    "PyTorch step, channels last": partial(open_torch_step, "channels_last"),
}
DRAWS = {"dlc.random.normal": open_dlc_normals, "torch.randn": open_torch_normals}
IMPORTS = {f"import {name}": partial(open_nothing, name) for name in ("dlc", "torchvision")}
# A worker imports this file too, and looks its engine up there.
OPENERS.update(STEPS | DRAWS | IMPORTS)


def prepare(folder: Path) -> None:
    import onnx

    import dlc

    x = dlc.random.normal((BATCH, 3, SIDE, SIDE))
    np.savez(folder / "feeds.npz", x=x, labels=np.arange(BATCH))
    onnx.save(dlc.from_torch(resnet18(), x), folder / "model.onnx")


def race(names: list[str], folder: Path, threads: int) -> list[Worker]:
    """Prints a row for each engine, and how the first compares with the best of the others."""
    with contextlib.ExitStack() as stack:
        workers = [
            stack.enter_context(contextlib.closing(Worker(name, folder, threads))) for name in names
        ]
        alternate(workers)
        medians = [worker.seconds for worker in workers]
        for name, worker, median in zip(names, workers, medians, strict=True):
            print(f"| {name} | {median * 1e3:.1f} | {worker.peak_bytes() / 2**20:.0f} |")
        print(f"| speed of {names[0]} | {min(medians[1:]) / medians[0]:.2f} times | |")
    return workers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        prepare(folder)
        print(f"ResNet-18 at batch {BATCH} and {SIDE}x{SIDE}; {NORMALS} normals.\n")
        print(f"| {arguments.threads} threads | median ms | peak resident MiB |\n|---|--:|--:|")
        trainers = race(list(STEPS), folder, arguments.threads)
        race(list(DRAWS), folder, arguments.threads)
        for engine in IMPORTS:
            with contextlib.closing(Worker(engine, folder, arguments.threads)) as idle:
                print(f"| {engine} alone | | {idle.peak_bytes() / 2**20:.0f} |")
    first_losses = [float(trainer.output) for trainer in trainers]
    if not np.allclose(first_losses, first_losses[0], rtol=1e-4):
        raise SystemExit(f"the engines disagree on the first loss: {first_losses}")


if __name__ == "__main__":
    main()
