"""Every test gets this build's tools on the PATH, a cache of its own run, and checked buffers."""

import os
import tempfile
from pathlib import Path

import pytest

import dlc
import dlc._compiler
import dlc._model


@pytest.fixture(scope="session", autouse=True)
def _environment():
    with (
        tempfile.TemporaryDirectory(prefix="dlc-tests-") as cache,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("DLC_CACHE_DIR", cache)
        patch.setenv("PATH", str(dlc._compiler.TOOLS), prepend=os.pathsep)
        patch.setenv("PYTHONPATH", str(Path(dlc.__file__).parents[1]), prepend=os.pathsep)
        patch.setattr(dlc._model, "checked", True)
        yield


@pytest.fixture
def unchecked(monkeypatch):
    """Runs as users do: for a test of memory, or of tensors too large to copy."""
    monkeypatch.setattr(dlc._model, "checked", False)
