"""The commands that an installation puts on the PATH. Each becomes the program it names."""

import os
import signal
import sys

from ._compiler import TOOLS


def _become(name: str) -> None:
    # Python ignores these, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(TOOLS / name, [name, *sys.argv[1:]])


def compile_tool() -> None:
    _become("dlc-compile")


def opt_tool() -> None:
    _become("dlc-opt")


def run_tool() -> None:
    _become("dlc-run")
