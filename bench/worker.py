"""An engine in a process of its own, which is stopped while another has its turn.

So every engine keeps its own threading settings, and no idle thread can spin.
"""

import contextlib
import importlib
import multiprocessing
import os
import re
import signal
import statistics
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from engines import OPENERS, Call, Feeds, time_calls
from report import Result

#: Short turns give every engine the same share of whatever else the machine is doing.
TURN_SECONDS = 0.05
LONG_CALL_SECONDS = 0.2
MIN_ROUNDS = 7
#: For each engine.
BUDGET_SECONDS = 2.5
#: An engine that is this many times slower than the fastest peer cannot decide a ratio.
OUT_OF_THE_RACE = 2


Opener = Callable[[Path, Feeds, int], Call]


def _serve(pipe: Connection, engine: str | Opener, folder: Path, threads: int) -> None:
    try:
        feeds = dict(np.load(folder / "feeds.npz"))
        if isinstance(engine, str):
            # Importing a library is not part of opening a model.
            with contextlib.suppress(ImportError):
                importlib.import_module(engine)
            engine = OPENERS[engine]
        start = time.perf_counter()
        call = engine(folder, feeds, threads)
        seconds = time.perf_counter() - start
        pipe.send((seconds, np.array(call())))
    except Exception as error:
        pipe.send(RuntimeError(f"{type(error).__name__}: {error}"))
        return
    while True:
        seconds = pipe.recv()
        # The first call refills the caches and wakes the threads. A long one does that early on.
        samples = time_calls(call, 0)
        pipe.send(samples if samples[0] > LONG_CALL_SECONDS else time_calls(call, seconds))


class Worker:
    def __init__(self, engine: str | Opener, folder: Path, threads: int) -> None:
        os.environ["OMP_NUM_THREADS"] = str(threads)
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, engine, folder, threads))
        self._process.start()
        theirs.close()
        try:
            self.open_seconds, self.output = self._answer()
        except BaseException:
            self.close()
            raise
        self._samples: list[float] = []

    def _answer(self) -> Any:
        answer = self._pipe.recv()
        if isinstance(answer, Exception):
            raise answer
        os.kill(self._process.pid, signal.SIGSTOP)
        return answer

    def take_turn(self) -> None:
        os.kill(self._process.pid, signal.SIGCONT)
        self._pipe.send(TURN_SECONDS)
        self._samples += self._answer()

    @property
    def seconds(self) -> float:
        return statistics.median(self._samples)

    def peak_bytes(self) -> int:
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status)[0])

    def close(self) -> None:
        self._process.kill()
        self._process.join()


def alternate(
    workers: list[Worker], drops_slow_peers: bool = False, budget_seconds: float = BUDGET_SECONDS
) -> None:
    """Gives turns to all in each round. Slow peers of the first may stop after two rounds."""
    spent, rounds = 0.0, 0
    while rounds < MIN_ROUNDS or spent < budget_seconds:
        start = time.perf_counter()
        for worker in workers:
            worker.take_turn()
        spent += (time.perf_counter() - start) / len(workers)
        rounds += 1
        if drops_slow_peers and rounds == 2:
            ours, *peers = workers
            limit = OUT_OF_THE_RACE * min((peer.seconds for peer in peers), default=0)
            workers = [ours, *(peer for peer in peers if peer.seconds <= limit)]


def race_openers(openers: list[Opener], folder: Path, threads: int) -> list[Result]:
    """For calls that `OPENERS` cannot name. All must compute nearly the same."""
    with contextlib.ExitStack() as stack:
        workers = [
            stack.enter_context(contextlib.closing(Worker(each, folder, threads)))
            for each in openers
        ]
        alternate(workers)
        for worker in workers:
            if not np.corrcoef(worker.output.ravel(), workers[0].output.ravel())[0, 1] > 0.98:
                raise RuntimeError(f"the engines disagree on {folder.name}")
        return [Result(each.seconds, each.open_seconds, each.peak_bytes()) for each in workers]
