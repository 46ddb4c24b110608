"""Code for ranges of sizes beside code for one shape: its speed, and the time to compile it."""

import contextlib
import os
import tempfile
import time
from pathlib import Path

import numpy as np
from engines import OPENERS
from report import print_table
from worker import Worker, alternate
from workloads import Workload

#: The first is the measure of the others.
ENGINES = {"dlc": "none", "dlc-over-batch": "batch", "dlc-over-all": "all"}


def _compile_seconds(engine: str, folder: Path) -> float:
    feeds = dict(np.load(folder / "feeds.npz"))
    start = time.perf_counter()
    call = OPENERS[engine](folder, feeds, 1)
    call()
    middle = time.perf_counter()
    call()
    return (middle - start) - (time.perf_counter() - middle)


def _measure(workload: Workload, models: Path, thread_counts: list[int]) -> list[list[str]]:
    folder = workload.prepare(models)
    rows = []
    with contextlib.ExitStack() as stack:
        # Each has its own, since a cache would lend one the kernels of another.
        caches = {engine: stack.enter_context(tempfile.TemporaryDirectory()) for engine in ENGINES}
        compiles = {}
        for engine, cache in caches.items():
            os.environ["DLC_CACHE_DIR"] = cache
            compiles[engine] = _compile_seconds(engine, folder)
        for threads in thread_counts:
            workers = {}
            for engine, cache in caches.items():
                os.environ["DLC_CACHE_DIR"] = cache
                workers[engine] = Worker(engine, folder, threads)
                stack.callback(workers[engine].close)
            alternate(list(workers.values()))
            fixed = workers.pop("dlc")
            for engine, worker in workers.items():
                np.testing.assert_array_equal(worker.output, fixed.output)
                rows.append(
                    [
                        *(workload.name, ENGINES[engine], str(threads)),
                        f"{worker.seconds * 1e3:.3g} / {fixed.seconds * 1e3:.3g}",
                        f"**{fixed.seconds / worker.seconds:.2f}**",
                        f"{compiles[engine]:.1f} / {compiles['dlc']:.1f}",
                        f"**{compiles[engine] / compiles['dlc']:.2f}**",
                    ]
                )
    return rows


def print_ranges(workloads: list[Workload], models: Path, thread_counts: list[int]) -> None:
    rows = [row for each in workloads for row in _measure(each, models, thread_counts)]
    print("\nCode for sizes of 1..65536 / code for the one shape, which has the same bits:\n")
    heads = ["Workload", "Ranges", "Threads", "Run, ms", "Speed", "Compile, s", "Compile time"]
    print_table(heads, rows)
