"""The digits example learns, and ends in the same weights however it is run."""

import re
import subprocess
import sys
import time
from pathlib import Path

import pytest
from networks import mpirun

EXAMPLE = Path(__file__).parents[2] / "examples" / "train_digits.py"


def digest(folder, *options, launcher=()):
    """The example fails below 98% accuracy."""
    command = [*launcher, sys.executable, EXAMPLE, *options]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr[-2000:]
    return re.findall(r"weights after \d+ steps: \w+", done.stdout)[0]


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    return digest(tmp_path_factory.mktemp("digits"), "--threads=1")


def test_kill_and_resume(tmp_path, expected):
    command = [sys.executable, EXAMPLE, "--checkpoint=run", "--threads=1"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as victim:
        while victim.poll() is None and not (tmp_path / "run").exists():
            time.sleep(0.01)
        victim.kill()
    assert digest(tmp_path, "--checkpoint=run", "--threads=2") == expected
    assert (tmp_path / "loss.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
@pytest.mark.parametrize("option", ["--threads=7", "--micro-batch=8", "--micro-batch=20"])
def test_threads_and_micro_batches(tmp_path, expected, option):
    assert digest(tmp_path, option) == expected


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [1, 2, 3, 4])
def test_ranks(tmp_path, expected, ranks):
    assert digest(tmp_path, "--mpi", "--threads=1", launcher=mpirun(ranks)) == expected


@pytest.mark.slow
def test_first_steps_on_every_target(tmp_path, targets):
    reference = digest(tmp_path, "--steps=3", "--target=reference")
    for target in targets():
        assert digest(tmp_path, "--steps=3", f"--target={target}") == reference
