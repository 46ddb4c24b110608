"""An engine in a process of its own, which is stopped while another has its turn.

So every engine keeps its own threading settings, and no idle thread can spin.
"""

import contextlib
import importlib
import multiprocessing
import os
import re
import signal
import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from engines import OPENERS, time_calls

ROUNDS = 5
TURN_SECONDS = 0.2


def _serve(pipe: Connection, engine: str, folder: Path, threads: int) -> None:
    try:
        feeds = dict(np.load(folder / "feeds.npz"))
        # Importing a library is not part of opening a model.
        with contextlib.suppress(ImportError):
            importlib.import_module(engine)
        start = time.perf_counter()
        call = OPENERS[engine](folder, feeds, threads)
        seconds = time.perf_counter() - start
        pipe.send((seconds, np.array(call())))
    except Exception as error:
        pipe.send(RuntimeError(f"{type(error).__name__}: {error}"))
        return
    while True:
        seconds = pipe.recv()
        # The first call refills the caches and wakes the threads. A long one does that early on.
        samples = time_calls(call, 0)
        pipe.send(samples if samples[0] > 2 * seconds else time_calls(call, seconds))


class Worker:
    def __init__(self, engine: str, folder: Path, threads: int) -> None:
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
        self.samples: list[float] = []

    def _answer(self) -> Any:
        answer = self._pipe.recv()
        if isinstance(answer, Exception):
            raise answer
        os.kill(self._process.pid, signal.SIGSTOP)
        return answer

    def take_turn(self, seconds: float) -> None:
        os.kill(self._process.pid, signal.SIGCONT)
        self._pipe.send(seconds)
        self.samples += self._answer()

    def peak_bytes(self) -> int:
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status)[0])

    def close(self) -> None:
        self._process.kill()
        self._process.join()


def alternate(workers: list[Worker]) -> None:
    for worker in workers * ROUNDS:
        worker.take_turn(TURN_SECONDS)
