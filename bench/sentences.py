"""A whole job, opening included: sixty sentences of many lengths through MiniLM."""

import importlib
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from engines import Feeds, onnxruntime_session
from report import print_table

ROUNDS = 5
#: The seconds of opening and the first pass together, those of a second pass, and the results.
Timing = tuple[float, float, np.ndarray]


def _sentences() -> list[Feeds]:
    """Speed depends only on their lengths, so the tokens are random."""
    random = np.random.default_rng(0)
    lengths = random.permutation([5, 120, *random.integers(5, 121, 58)])
    return [
        {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        for ids in (random.integers(1000, 30_000, (1, length)) for length in lengths)
    ]


def _open(engine: str, model: Path, threads: int) -> Callable[[Feeds], Any]:
    if engine == "onnxruntime":
        session = onnxruntime_session(model, threads)
        return lambda feeds: session.run(None, feeds)[0]
    import dlc

    compiled = dlc.compile(model, threads=threads)
    return lambda feeds: compiled.run(feeds)["last_hidden_state"]


def _job(engine: str, model: Path, threads: int) -> Timing:
    importlib.import_module(engine)
    sentences = _sentences()
    start = time.perf_counter()
    embed = _open(engine, model, threads)
    results = [embed(feeds) for feeds in sentences]
    middle = time.perf_counter()
    for feeds in sentences:
        embed(feeds)
    return middle - start, time.perf_counter() - middle, np.concatenate(results, axis=1)


def _in_fresh_process(engine: str, model: Path, threads: int) -> Timing:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_job, (engine, model, threads))


def _measure(model: Path, threads: int) -> list[list[str]]:
    rounds = []
    for _ in range(ROUNDS):
        with tempfile.TemporaryDirectory() as cache:
            os.environ["DLC_CACHE_DIR"] = cache
            empty, theirs, full = (
                _in_fresh_process(engine, model, threads)
                for engine in ("dlc", "onnxruntime", "dlc")
            )
        np.testing.assert_allclose(full[2], theirs[2], atol=1e-3)
        rounds.append([(empty[0], theirs[0]), (full[0], theirs[0]), (full[1], theirs[1])])
    rows = []
    jobs = [("empty cache", 1 / 6), ("full cache", 1), ("second pass", 1.15)]
    for (job, goal), pairs in zip(jobs, zip(*rounds, strict=True), strict=True):
        ours, peer = map(statistics.median, zip(*pairs, strict=True))
        figures = [f"{ours:.3f}", f"{peer:.3f}", f"**{peer / ours:.2f}**", f"{goal:.2f}"]
        rows.append([job, str(threads), *figures])
    return rows


def print_sentences(thread_counts: list[int]) -> None:
    from huggingface_hub import hf_hub_download

    model = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    rows = [row for threads in thread_counts for row in _measure(model, threads)]
    print(f"\nSixty sentences of 5 to 120 tokens through MiniLM, medians of {ROUNDS}:\n")
    print_table(["Job", "Threads", "dlc, s", "ONNX Runtime, s", "Ratio", "Goal"], rows)
