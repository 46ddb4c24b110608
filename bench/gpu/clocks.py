"""Times the bundle's workloads: beside PyTorch, with each tile, and on each number of threads."""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
from library import Runtime, buffers
from replay import CASES, Replay

_ROUNDS, _ROUND_SECONDS, _MOST_SECONDS = 7, 0.02, 1.0
#: Relative L2 distance. Sums in another order stay far below it, and TF32 does not.
_AGREEMENT = 1e-4


def _seconds(run: Callable[[int], None], times: int) -> float:
    start = time.perf_counter()
    run(times)
    return (time.perf_counter() - start) / times


def _milliseconds(*runs: Callable[[int], None]) -> list[float]:
    """Each takes a number of calls and waits for them. They take turns, and get their medians."""
    counts = []
    for run in runs:
        run(1)
        counts.append(1 + int(_ROUND_SECONDS / _seconds(run, 1)))
    rounds, start = [], time.perf_counter()
    while len(rounds) < _ROUNDS and time.perf_counter() - start < _MOST_SECONDS:
        rounds.append(list(map(_seconds, runs, counts)))
    return [1000 * statistics.median(each) for each in zip(*rounds, strict=True)]


class _OnDevice(Replay):
    def __init__(self, runtime: Runtime, name: str, target: str) -> None:
        super().__init__(runtime, CASES[name]["calls"][0], target)
        arrays = {id(each): each for each in self.inputs + self.outputs}
        self._places = places = {key: runtime.on_device(each) for key, each in arrays.items()}
        self.buffers = [buffers(x, lambda a: places[id(a)]) for x in (self.inputs, self.outputs)]

    def __call__(self, times: int) -> None:
        self.runtime.run_on_stream(self.model, *self.buffers, times)

    def has_the_bits(self) -> bool:
        for y in self.outputs:
            self.runtime.copy(y.ctypes.data, self._places[id(y)], y.nbytes)
        return not self.wrong_outputs()


def beside_pytorch(name: str, target: str) -> dict[str, Any]:
    import peers
    import torch

    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    device = "cuda" if torch.cuda.is_available() else "cpu"
    case = CASES[name]
    maker, *arguments = case["peer"]
    peer = getattr(peers, maker)(*arguments).to(device)
    with Runtime() as runtime:
        ours = _OnDevice(runtime, name, target)
        inputs = [torch.from_numpy(each).to(device) for each in ours.inputs]

        def theirs(times: int) -> None:
            for _ in range(times):
                peer(*inputs)
            torch.get_device_module(device).synchronize()

        own_time, peer_time = _milliseconds(ours, theirs)
        is_right, expected = ours.has_the_bits(), peer(*inputs).cpu().numpy()
    distance = float(np.linalg.norm(ours.outputs[0] - expected) / np.linalg.norm(expected))
    result = {"status": "passed" if is_right and distance < _AGREEMENT else "failed"}
    result |= {"dlc_ms": own_time, "pytorch_ms": peer_time, "ratio": peer_time / own_time}
    result |= {"pytorch": torch.__version__, "pytorch_device": device}
    if case["goal"] and device == "cuda":
        result |= {"goal": case["goal"], "meets_goal": result["ratio"] >= case["goal"]}
    return result | {"has_the_bits": is_right, "distance": distance}


def by_launch(name: str, target: str) -> dict[str, Any]:
    """A launch's time includes one wait for the device, which is the same for every tile."""
    with Runtime() as runtime:
        ours = _OnDevice(runtime, name, target)
        (whole,) = _milliseconds(ours)
        is_right, seconds, last = ours.has_the_bits(), defaultdict(list), [0.0]

        def note(launch: int, _: int) -> None:
            seconds[launch].append(time.perf_counter() - last[0])
            last[0] = time.perf_counter()

        for _ in range(3):
            last[0] = time.perf_counter()
            runtime.observe(ours.model, *ours.buffers, note)
        launches = [
            {key: launch[key] for key in ("name", "kernel", "shape", "flops", "tasks")}
            | {"microseconds": 1e6 * statistics.median(seconds[number])}
            for number, launch in enumerate(ours.launches())
            if number in seconds
        ]
    return {"status": "passed" if is_right else "failed", "dlc_ms": whole, "launches": launches}


def by_threads(name: str, target: str) -> dict[str, Any]:
    with Runtime() as runtime:
        counts = {runtime.cores, *(1 << n for n in range(runtime.cores.bit_length()))}
    times, is_right = {}, True
    for threads in sorted(counts):
        with Runtime(threads=threads) as runtime:
            replay = Replay(runtime, CASES[name]["calls"][0], target)

            def run(count: int, replay: Replay = replay) -> None:
                for _ in range(count):
                    replay.runtime.run(replay.model, *replay.buffers)

            (times[threads],) = _milliseconds(run)
            is_right &= not replay.wrong_outputs()
    return {"status": "passed" if is_right else "failed", "ms_by_threads": times}
