"""SmolLM2 as ONNX with `past` and `present`: dlc with `state=`, beside ONNX Runtime."""

import os
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from decoder_export import export_decoder, feeds_for, state_of
from engines import Call, Feeds, onnxruntime_session
from language_files import smollm_folder
from report import print_table
from worker import race_openers
from workloads import Workload, save_feeds

LAYERS, KEY_HEADS, HEAD_SIZE = 30, 3, 64
PIECE = 128


def _write(folder: Path) -> None:
    import torch
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(smollm_folder(), dtype=torch.float32)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        export_decoder(model, folder / "model.onnx")
    save_feeds(folder, {"tokens": np.random.default_rng(0).integers(100, 40_000, (1, 2049))})


def _open_dlc(known: int, folder: Path, feeds: Feeds, threads: int) -> Call:
    import dlc

    stream = dlc.compile(folder / "model.onnx", threads=threads, state=state_of(LAYERS)).stream()
    for first in range(0, known, PIECE):
        stream.run(feeds_for(feeds["tokens"][:, first : first + PIECE], first))
    step = feeds_for(feeds["tokens"][:, known : known + 1], known)

    def call() -> np.ndarray:
        # The last state is the length. Every call is to be at the same one.
        stream._arrays[-1][...] = known
        return stream.run(step)["logits"]

    return call


def _open_onnxruntime(known: int, folder: Path, feeds: Feeds, threads: int) -> Call:
    from onnxruntime import OrtValue

    session = onnxruntime_session(folder / "model.onnx", threads)
    past = dict.fromkeys(state_of(LAYERS), np.zeros((1, KEY_HEADS, 0, HEAD_SIZE), np.float32))
    for first in range(0, known, PIECE):
        piece = feeds_for(feeds["tokens"][:, first : first + PIECE], first)
        past = dict(zip(past, session.run(None, piece | past)[1:], strict=True))
    step = feeds_for(feeds["tokens"][:, known : known + 1], known) | past
    # Its own values spare it any copy on the way in or out.
    values = {name: OrtValue.ortvalue_from_numpy(array) for name, array in step.items()}
    return lambda: session.run_with_ort_values(None, values)[0].numpy()


def print_exported_decoder(models: Path, threads: int) -> None:
    folder, rows = Workload("smollm2-onnx", "language", (), _write).prepare(models), []
    with tempfile.TemporaryDirectory() as cache:
        os.environ["DLC_CACHE_DIR"] = cache
        for known in (128, 2048):
            openers = [partial(each, known) for each in (_open_dlc, _open_onnxruntime)]
            ours, theirs = (each.seconds for each in race_openers(openers, folder, threads))
            rows.append(
                [str(known), f"{1 / ours:.1f}", f"{1 / theirs:.1f}", f"{theirs / ours:.2f}"]
            )
    print(f"\nSmolLM2's ONNX export, in tokens a second on {threads} threads:\n")
    print_table(["Tokens before", "dlc", "ONNX Runtime", "Ratio"], rows)
