"""Models whose data decides the course of a run: detectors, a voice and recurrent layers."""

import json
import os
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from detectors import DETECTORS, export_detector, photographs
from report import Result, print_table
from workloads import Workload, save_feeds

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
#: "The quick brown fox jumps over the lazy dog."
PHONEMES = "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps ˌoʊvɚ ðə lˈeɪzi dˈɑːɡ."  # noqa: RUF001


def _write_detector(name: str, photograph: int, folder: Path) -> None:
    export_detector(name, folder / "model.onnx")
    save_feeds(folder, {"image": photographs()[photograph]})


def _write_voice(folder: Path) -> None:
    """Without noise, so that both engines speak for equally long."""
    from huggingface_hub import hf_hub_download

    voice, settings = (
        hf_hub_download("rhasspy/piper-voices", VOICE + end) for end in ("", ".json")
    )
    (folder / "model.onnx").write_bytes(Path(voice).read_bytes())
    numbers = json.loads(Path(settings).read_bytes())["phoneme_id_map"]
    ids = np.array([[numbers[symbol][0] for symbol in "_".join(f"^{PHONEMES}$")]])
    scales = np.array([0, 1, 0], np.float32)
    save_feeds(folder, {"input": ids, "input_lengths": np.array([ids.size]), "scales": scales})


def _write_recurrent(kind: str, width: int, batch: int, folder: Path) -> None:
    import torch

    torch.manual_seed(0)
    x = torch.randn(300, batch, width)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            getattr(torch.nn, kind)(width, width),
            (x,),
            folder / "model.onnx",
            input_names=["x"],
            dynamic_axes={"x": {0: "time"}},
            dynamo=False,
        )
    save_feeds(folder, {"x": x.numpy()})


def _course(name: str, write: Callable[[Path], None]) -> Workload:
    return Workload(name, "courses", ("onnxruntime",), write)


COURSES = [
    *(
        _course(f"{name}-{size}", partial(_write_detector, name, photograph))
        for name in DETECTORS
        for photograph, size in [(1, "512x512"), (2, "400x600")]
    ),
    _course("piper", _write_voice),
    *(
        _course(f"{kind.lower()}-{width}x{batch}", partial(_write_recurrent, kind, width, batch))
        for kind in ("LSTM", "GRU")
        for width, batch in [(128, 1), (256, 1), (256, 16)]
    ),
]
Race = Callable[[list[str], Path, int], dict[str, Result]]


def print_courses(chosen: list[Workload], models: Path, counts: list[int], race: Race) -> None:
    rows = []
    for workload in chosen:
        folder = workload.prepare(models)
        with tempfile.TemporaryDirectory() as cache:
            os.environ["DLC_CACHE_DIR"] = cache
            raced = [race(["dlc-for-all", *workload.peers], folder, each) for each in counts]
        compile_seconds = raced[0]["dlc-for-all"].open_seconds
        for threads, (ours, peer) in zip(counts, map(dict.values, raced), strict=True):
            times = [f"{each.seconds * 1e3:.3g}" for each in (ours, peer)]
            ratio = f"**{peer.seconds / ours.seconds:.2f}**"
            rows.append([workload.name, str(threads), *times, ratio, f"{compile_seconds:.1f}"])
    print("\nOne compile for all sizes:\n")
    print_table(["Workload", "Threads", "dlc, ms", "ONNX Runtime, ms", "Ratio", "Compile, s"], rows)
