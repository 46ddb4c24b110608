"""Ways to start the tools and other programs."""

import functools
import os
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import dlc._compiler

ROOT = Path(__file__).parents[2]
BUILD = dlc._compiler.TOOLS.resolve().parent
DEMO = ROOT / "examples" / "demo.mlir"


def start(*command, env=None, **options):
    """Runs a command to its end. `env` adds to the environment."""
    return subprocess.run(
        [str(word) for word in command],
        env=os.environ | {name: str(value) for name, value in (env or {}).items()},
        capture_output=True,
        text=True,
        timeout=1800,
        **options,
    )


def output_of(*command, **options):
    result = start(*command, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def refusal(tool, *arguments, **options):
    """The one line with which a tool turns down its arguments."""
    result = start(tool, *arguments, **options)
    assert result.returncode == 1, result.stdout + result.stderr
    (line,) = result.stderr.splitlines()
    assert line.startswith(f"{tool}: error: ")
    return line.removeprefix(f"{tool}: error: ")


def python(script, *arguments, **options):
    return output_of(sys.executable, "-c", textwrap.dedent(script), *arguments, **options)


@functools.cache
def _mishaps_library():
    folder = tempfile.TemporaryDirectory(prefix="dlc-tests-")
    source = Path(__file__).with_name("mishaps.c")
    output_of("cc", "-shared", "-fPIC", source, "-ldl", "-o", f"{folder.name}/mishaps.so")
    return folder


def mishaps(**plans):
    """The environment in which a tool meets what mishaps.c describes."""
    return {"LD_PRELOAD": f"{_mishaps_library().name}/mishaps.so", **plans}


def digests(printed):
    """The digests in what dlc-run printed."""
    found = [line.split()[1] for line in printed.splitlines() if line.startswith("  sha256 ")]
    assert found
    return found
