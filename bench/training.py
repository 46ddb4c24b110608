"""Training steps, normal numbers and `torch.compile` beside PyTorch's own."""

import importlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from engines import OPENERS, Call, Feeds
from report import Result, print_table
from workloads import Workload, save_feeds

NORMALS = 2**22
MOMENTUM = {"lr": 0.01, "momentum": 0.9, "weight_decay": 5e-4}
Race = Callable[[list[str], Path, int], dict[str, Result]]


def _learner_of(folder: Path) -> str:
    return folder.name.removeprefix("train-")


def _open_dlc_step(folder: Path, feeds: Feeds, threads: int) -> Call:
    import dlc

    optimizer = dlc.SGD(**MOMENTUM) if _learner_of(folder) == "resnet18" else dlc.AdamW(1e-4)
    trainer = dlc.Trainer(folder / "model.onnx", None, optimizer, threads=threads)
    return partial(trainer.step, feeds)


def _open_torch_step(is_channels_last: bool, folder: Path, feeds: Feeds, threads: int) -> Call:
    import torch
    from learners import learner

    torch.set_num_threads(threads)
    module, batch = learner(_learner_of(folder))
    if is_channels_last:
        module.to(memory_format=torch.channels_last)
        batch["x"] = batch["x"].contiguous(memory_format=torch.channels_last)
    trained = [each for each in module.parameters() if each.requires_grad]
    if _learner_of(folder) == "resnet18":
        optimizer = torch.optim.SGD(trained, **MOMENTUM, fused=True)
    else:
        optimizer = torch.optim.AdamW(trained, 1e-4, fused=True)

    def step() -> float:
        optimizer.zero_grad()
        outputs = module(**batch)
        (loss := getattr(outputs, "loss", outputs)).backward()
        optimizer.step()
        return loss.item()

    return step


def _write_learner(name: str, folder: Path) -> None:
    import onnx
    from learners import learner

    import dlc

    module, batch = learner(name)
    onnx.save(dlc.from_torch(module, batch), folder / "model.onnx")
    save_feeds(folder, {key: x.numpy() for key, x in batch.items()})


def _open_normals(library: str, folder: Path, feeds: Feeds, threads: int) -> Call:
    module = importlib.import_module(library)
    if library == "dlc":
        return lambda: module.random.normal(NORMALS, threads=threads).size
    module.set_num_threads(threads)
    return lambda: module.randn(NORMALS).numel()


def _open_compiled(backend: str, is_frozen: bool, folder: Path, feeds: Feeds, threads: int) -> Call:
    import torch

    torch.set_num_threads(threads)
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    if folder.name == "compile-resnet50":
        import torchvision

        module, x = torchvision.models.resnet50(), torch.randn(1, 3, 224, 224)
    else:
        import transformers

        module, x = transformers.BertModel(transformers.BertConfig()), torch.arange(128)[None]
    options = {"freezing": True} if is_frozen else None
    compiled = torch.compile(module.eval(), backend=backend, options=options)
    return lambda: compiled(x)[0].numpy()


# A worker imports this file too, and looks its engine up there.
OPENERS.update(
    {
        "dlc step": _open_dlc_step,
        "PyTorch": partial(_open_torch_step, False),
        "PyTorch, channels last": partial(_open_torch_step, True),
        "dlc normals": partial(_open_normals, "dlc"),
        "torch.randn": partial(_open_normals, "torch"),
        "dlc backend": partial(_open_compiled, "dlc", False),
        "Inductor": partial(_open_compiled, "inductor", False),
        "Inductor, frozen": partial(_open_compiled, "inductor", True),
    }
)


def _write_nothing(folder: Path) -> None:
    save_feeds(folder, {"unused": np.zeros(0)})


#: Their peers begin with dlc's own engine.
TRAINING = [
    *(
        Workload(
            f"train-{name}",
            "training",
            ("dlc step", "PyTorch", *["PyTorch, channels last"] * (name == "resnet18")),
            partial(_write_learner, name),
        )
        for name in [
            "resnet18",
            "minilm",
            "minilm-dropout",
            "minilm-lora",
            "distilgpt2",
            "embedding",
            "lstm",
            "gru",
        ]
    ),
    Workload("normals", "training", ("dlc normals", "torch.randn"), _write_nothing),
    *(
        Workload(
            f"compile-{name}",
            "torch.compile",
            ("dlc backend", "Inductor", "Inductor, frozen"),
            _write_nothing,
        )
        for name in ("resnet50", "bert-base")
    ),
]


def print_training(chosen: list[Workload], models: Path, counts: list[int], race: Race) -> None:
    rows = []
    for workload in chosen:
        folder = workload.prepare(models)
        for threads in counts:
            (_, ours), *peers = race(list(workload.peers), folder, threads).items()
            best = min((each for _, each in peers), key=lambda each: each.seconds)
            rows.append(
                [
                    workload.name,
                    str(threads),
                    f"{ours.seconds * 1e3:.3g}",
                    f"**{best.seconds / ours.seconds:.2f}**",
                    ", ".join(f"{name} {each.seconds * 1e3:.3g}" for name, each in peers),
                    f"{ours.peak_bytes / 2**20:.0f} / {best.peak_bytes / 2**20:.0f}",
                ]
            )
    print("\nBeside PyTorch:\n")
    print_table(["Workload", "Threads", "dlc, ms", "Ratio", "Peers, ms", "Memory, MiB"], rows)
