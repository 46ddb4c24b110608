"""What goes wrong on one MPI rank is an error on all. rank_faults.py has the programs."""

import json
import re
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from networks import mpirun

from dlc import _ranks

PROGRAMS = Path(__file__).with_name("rank_faults.py")


def launch(program, folder, *arguments, flags=()):
    """The launcher's result, and what each rank saw."""
    command = [*mpirun(3), sys.executable, *flags, PROGRAMS, program, folder, *arguments]
    # Unlike a kill, the signal of `timeout` lets the launcher end the ranks of a hang.
    done = subprocess.run(["timeout", "600", *command], capture_output=True, text=True)
    assert done.returncode != 124, f"a hang\n{done.stderr}"
    files = (folder / f"{rank}.json" for rank in range(3))
    return done, [json.loads(file.read_text()) if file.exists() else {} for file in files]


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    done, seen = launch("in_calls", tmp_path_factory.mktemp("ranks"))
    assert done.returncode == 0, done.stderr
    return seen


@pytest.mark.parametrize(
    "name",
    [
        *("loss", "optimizer", "clip_norm", "conv_algorithm", "frozen", "freeze_bn", "bn_group"),
        *("bn_rule", "sample_group", "model", "batch", "labels", "batch shape", "lr"),
        *("step count", "step count again", "weights", "weights again"),
    ],
)
def test_a_difference_is_named_on_every_rank(seen, name):
    subject = name.removesuffix(" again")
    for rank in seen:
        assert re.match(rf"Error: the ranks differ in their [^:]*{subject}.*on rank 1", rank[name])


@pytest.mark.parametrize("name", ["another trainer", "a new trainer"])
def test_ranks_that_are_in_different_calls(seen, name):
    for rank in seen:
        assert rank[name].startswith("Error: the ranks differ in their call: step() of trainer 1")


@pytest.mark.parametrize(
    ("name", "culprit", "error"),
    [
        ("missing file", 1, "Error: cannot read"),
        ("bad target", 1, "vax"),
        ("bad label", 1, "Error: a label is 9"),
        ("compile", 1, "MemoryError: none left"),
        ("update", 1, "MemoryError: none left"),
        ("interrupt in a run", 1, "KeyboardInterrupt"),
        ("interrupt in a message", 1, "KeyboardInterrupt"),
        *(
            (f"memory {rank} {run}", rank, "MemoryError: none left")
            for rank, runs in enumerate((5, 3, 1))
            for run in range(runs)
        ),
    ],
)
def test_a_failure_reaches_every_rank(seen, name, culprit, error):
    for rank, own in enumerate(seen):
        assert error in own[name]
        assert own[name].startswith(f"Error: rank {culprit} failed: ") == (rank != culprit)


def test_after_all_that_the_ranks_have_the_bits_of_one_process(seen):
    assert [rank["the end"] for rank in seen] == ["nothing"] * 3


@pytest.mark.parametrize("how", ["raises", "exits", "finalizes", "takes fewer steps"])
def test_a_rank_that_ends_between_steps(tmp_path, how):
    done, seen = launch("between_steps", tmp_path, how)
    assert (done.returncode != 0) == (how == "raises"), done.stderr
    for rank in (0, 2):
        error = "Error: rank 1 has exited, so the others cannot go on"
        assert seen[rank] == {"next": error, "again": error}
        assert (tmp_path / f"saved{rank}").exists()


@pytest.mark.parametrize(("how", "flags"), [("raises", []), ("exits", ["-m", "mpi4py"])])
def test_a_rank_that_fails_while_the_others_wait_in_a_call_of_their_own(tmp_path, how, flags):
    done, _ = launch("before_a_barrier", tmp_path, how, flags=flags)
    assert done.returncode != 0
    assert "MPI_Abort" in done.stderr


def test_no_count_overflows_an_int():
    ranks = object.__new__(_ranks.Ranks)
    ranks._comm = comm = mock.Mock()
    # Nothing touches it, so it takes no memory.
    data = np.empty(2**29 + 1, np.float64)
    ranks.send(data, data.nbytes, 0)
    ranks.receive(data, 1)
    ranks.broadcast(data)
    for method in (comm.Isend, comm.Recv, comm.Bcast):
        sizes = [call.args[0].nbytes for call in method.call_args_list]
        assert sum(sizes) == data.nbytes
        assert max(sizes) < 2**31
