"""Runs on three MPI ranks, of which one goes wrong. Each writes what it saw to a folder."""

import contextlib
import json
import signal
import sys
from pathlib import Path
from unittest import mock

import numpy as np
from mpi4py import MPI
from networks import cnn, cnn_batch, digest
from onnx import helper

import dlc
from dlc import _ranks
from dlc._program import Sized
from dlc._step import StepGraphs

WORLD = MPI.COMM_WORLD
FOLDER = Path(sys.argv[2])
X, LABELS = cnn_batch(12)
seen = {}


def make(**options):
    usual = {"source": cnn(), "bn_group": 2, "micro_batch": 2, "threads": 1, "comm": WORLD}
    return dlc.Trainer(**usual | options)


def see(name, work):
    try:
        work()
        seen[name] = "nothing"
    except BaseException as error:
        seen[name] = f"{type(error).__name__}: {error}"
    (FOLDER / f"{WORLD.rank}.json").write_text(json.dumps(seen))


def failing(owner, method, call, fault):
    """Runs `fault` before that call of the method."""
    real, calls = getattr(owner, method), iter(range(10**6))

    def replacement(*arguments, **options):
        if next(calls) == call:
            fault()
        return real(*arguments, **options)

    return mock.patch.object(owner, method, replacement)


def out_of_memory():
    raise MemoryError("none left")


def interrupt():
    signal.raise_signal(signal.SIGINT)


def constructors():
    other = cnn()
    other.graph.node[1].attribute.append(helper.make_attribute("epsilon", 0.1))
    for name, options in {
        "loss": {"loss": "mse"},
        "optimizer": {"optimizer": dlc.SGD(0.01, weight_decay=0.1)},
        "clip_norm": {"clip_norm": 1},
        "conv_algorithm": {"conv_algorithm": "direct"},
        "frozen": {"frozen": "b"},
        "freeze_bn": {"freeze_bn": True},
        "bn_group": {"bn_group": 4},
        "bn_rule": {"bn_rule": "pytorch"},
        "sample_group": {"sample_group": 2},
        "model": {"source": other},
        "missing file": {"source": FOLDER / "missing.onnx"},
        "bad target": {"target": "vax"},
    }.items():
        see(name, lambda options=options: make(**options if WORLD.rank == 1 else {}))


def steps():
    # The gradients and the weights then take many messages, of which the last is short.
    _ranks.MESSAGE_BYTES = 100
    own = [{}, {"target": "reference", "seed": 5}, {"threads": 2, "micro_batch": None}]
    source = cnn()
    source.graph.initializer[-2].raw_data = np.full(300, WORLD.rank / 8, "f").tobytes()
    trainer, twin = make(source=source, **own[WORLD.rank]), make()
    trainer.step(X, LABELS)
    expected = digest(trainer)

    def refuse(name, odd_step=None, fault=None, rank=1):
        is_odd = WORLD.rank == rank
        with fault if fault and is_odd else contextlib.nullcontext():
            see(name, odd_step if odd_step and is_odd else lambda: trainer.step(X, LABELS))
        assert (digest(trainer), trainer.step_count) == (expected, 1), name

    refuse("batch", lambda: trainer.step(X[::-1], LABELS))
    refuse("labels", lambda: trainer.step(X, LABELS[::-1]))
    refuse("batch shape", lambda: trainer.step(X[:11], LABELS[:11]))
    refuse("lr", lambda: trainer.step(X, LABELS, lr=0.5))
    refuse("bad label", lambda: trainer.step(X, LABELS + 9))
    refuse("another trainer", lambda: twin.step(X, LABELS))
    refuse("a new trainer", make)
    refuse("compile", fault=failing(StepGraphs, "programs", 0, out_of_memory))
    # These are all the runs of a step before its update: of pieces and of merges.
    for rank, runs in enumerate((5, 3, 1)):
        for run in range(runs):
            fault = failing(Sized, "run_into", run, out_of_memory)
            refuse(f"memory {rank} {run}", fault=fault, rank=rank)
    refuse("interrupt in a run", fault=failing(Sized, "run_into", 0, interrupt))
    refuse("interrupt in a message", fault=failing(_ranks.Ranks, "send", 0, interrupt))
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler

    good, bad = FOLDER / f"good{WORLD.rank}", FOLDER / f"bad{WORLD.rank}"
    trainer.save(good)
    twin.save(bad)
    twin.step(X, LABELS)
    # The others have overwritten their weights by then, so all must load.
    with (
        failing(Sized, "run_into", 3, out_of_memory) if WORLD.rank == 1 else contextlib.ExitStack()
    ):
        see("update", lambda: trainer.step(X, LABELS))
    see("after the update", lambda: trainer.step(X, LABELS))
    assert "step count" in seen["after the update"]
    trainer.load(good)
    for name in ("step count", "weights"):
        if WORLD.rank == 1:
            trainer.load(bad)
        see(name, lambda: trainer.step(X, LABELS))
        see(f"{name} again", lambda: trainer.step(X, LABELS))
        twin.save(bad)
    # One rank may load what the others have already.
    if WORLD.rank == 1:
        trainer.load(good)
    trainer.step(X, LABELS)

    source.graph.initializer[-2].raw_data = bytes(1200)
    alone = make(source=source, comm=None)
    for _ in range(2):
        alone.step(X, LABELS)
    see("the end", lambda: np.testing.assert_equal(trainer.parameters(), alone.parameters()))


def in_calls():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    constructors()
    steps()


def between_steps(how):
    trainer = make()
    trainer.step(X, LABELS)
    if WORLD.rank != 1:
        for name in ("next", "again"):
            see(name, lambda: trainer.step(X, LABELS))
        # Their work is not lost.
        trainer.save(FOLDER / f"saved{WORLD.rank}")
    elif how == "raises":
        raise ValueError("the program's own")
    elif how == "exits":
        sys.exit(0)
    elif how == "finalizes":
        MPI.Finalize()


def before_a_barrier(how):
    _ranks.GRACE_SECONDS = 0.1
    make()
    if WORLD.rank == 1 and how == "raises":
        raise ValueError("the program's own")
    if WORLD.rank == 1:
        sys.exit(3)
    WORLD.Barrier()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[3:])
