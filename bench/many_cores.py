"""Replays task times that were measured on one core on many simulated ones.

It knows nothing of memory bandwidth, or of data that lies in another core's cache.
"""

import heapq
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from report import print_table
from workloads import WORKLOADS, vision

CORES = (8, 32, 96)
BARRIER_NANOSECONDS, TASK_NANOSECONDS = 2000, 100
#: With the runs of a process, and the processes, that each task's time is taken from.
REPLAYED = [
    (vision("resnet50"), 6, 5),
    (next(each for each in WORKLOADS if each.name == "minilm"), 6, 5),
    (vision("resnet50", batch=96), 4, 1),
]


def replay(launch: np.ndarray, cores: int) -> float:
    """A core takes the next task as soon as it is free."""
    outside, *tasks = launch.tolist()
    if not tasks:
        return outside
    ends = [0] * cores
    for task in tasks:
        heapq.heapreplace(ends, ends[0] + task + TASK_NANOSECONDS)
    return outside + max(ends) + BARRIER_NANOSECONDS


def build_timer(folder: Path) -> Path:
    from dlc._compiler import TOOLS

    bench, timer = Path(__file__).parent, folder / "task_times"
    library = TOOLS.resolve().parent / "lib/Runtime/libdlc_runtime.a"
    sources = [bench / "task_times.c", library]
    subprocess.run(["cc", "-O2", "-I", bench.parent / "include", *sources, "-o", timer], check=True)
    return timer


def measure(source: Path, runs: int, turns: int, timer: Path) -> dict[int, list[np.ndarray]]:
    """By cores, each launch's times. Whatever else runs only adds to one, so the least counts."""
    model, inputs = timer.with_name("model.so"), []
    subprocess.run(["dlc-compile", source / "model.onnx", "--emit=so", "-o", model], check=True)
    for number, array in enumerate(np.load(source / "feeds.npz").values()):
        inputs.append(timer.with_name(f"input{number}"))
        array.tofile(inputs[-1])
    lines: dict[int, list[bytes]] = {cores: [] for cores in (1, *CORES)}
    for _ in range(turns):
        for cores, printed in lines.items():
            command = [timer, model, str(cores), str(runs), *inputs]
            printed += subprocess.check_output(command).splitlines()

    def least(printed: list[bytes]) -> list[np.ndarray]:
        launches = len(printed) // (runs * turns)
        return [
            np.array([line.split() for line in printed[launch::launches]], np.int64).min(0)
            for launch in range(launches)
        ]

    return {cores: least(printed) for cores, printed in lines.items()}


def print_many_cores(models: Path) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        timer = build_timer(Path(folder))
        for workload, runs, turns in REPLAYED:
            launches = measure(workload.prepare(models), runs, turns, timer)
            alone = sum(int(launch.sum()) for launch in launches[1])
            gains = [alone / sum(replay(each, n) for each in launches[n]) for n in CORES]
            barriers = len(launches[CORES[-1]]) - 1
            cells = [f"{alone / 1e6:.4g}", str(barriers), *(f"{x:.1f}" for x in gains)]
            rows.append([workload.name, *cells])
    print("\nA simulation of many cores, as multiples of one core's speed:\n")
    print_table(["Workload", "One core, ms", "Barriers", *(f"{n} cores" for n in CORES)], rows)
