"""Finds a model's files, in a folder or on the Hugging Face Hub."""

import importlib
import json
import os
import re
from pathlib import Path
from types import ModuleType
from typing import Any

from .._errors import Error
from .._files import read_part

_HUB_NAME = re.compile(
    r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(@(?P<revision>[^/]+))?(/(?P<file>.+\.gguf))?", re.ASCII
)


def extra(package: str) -> ModuleType:
    try:
        return importlib.import_module(package)
    except ImportError as error:
        raise Error(f"{error}; language models need `pip install 'dlc[lm]'`") from error


class Folder:
    def __init__(self, path: Path) -> None:
        self._path = path

    def find(self, name: str) -> Path | None:
        return path if os.path.lexists(path := self._path / name) else None

    def file(self, name: str) -> Path:
        if (path := self.find(name)) is None:
            raise Error(f"there is no {name}")
        return path

    def json(self, name: str) -> dict[str, Any]:
        """Empty if there is no such file."""
        if (path := self.find(name)) is None:
            return {}
        try:
            value = json.loads(read_part(path))
        except (ValueError, RecursionError) as error:
            raise Error(f"{name} is not JSON: {error}") from error
        if not isinstance(value, dict):
            raise Error(f"{name} must hold an object, not {type(value).__name__}")
        return value


class Repository(Folder):
    """What has been downloaded is used as it is, so a model never changes by itself."""

    def __init__(self, name: str, revision: str | None) -> None:
        self._name, self._revision = name, revision
        self._has_files = False

    def find(self, name: str) -> Path | None:
        hub = extra("huggingface_hub")
        try:
            path = hub.try_to_load_from_cache(self._name, name, revision=self._revision)
            path = path or hub.hf_hub_download(self._name, name, revision=self._revision)
        except Exception as error:
            if self._lacks(name):
                return None
            raise Error(
                f"it is no folder here, and the Hub did not give {name}: {error}"
            ) from error
        # Anything else is the cache's note that there is no such file.
        if not isinstance(path, str):
            return None
        # The folder is named after the commit, which the other files must share.
        self._revision = Path(path).parents[len(Path(name).parts) - 1].name
        self._has_files = True
        return Path(path)

    def _lacks(self, name: str) -> bool:
        """Out of the Hub's reach, a model is the files that were downloaded."""
        try:
            files = extra("huggingface_hub").list_repo_files(self._name, revision=self._revision)
        except Exception:
            return self._has_files
        return name not in files


def locate(source: str | os.PathLike[str]) -> tuple[Folder, str | None]:
    """Where the files are, and the name of the GGUF file if it is one."""
    path = Path(source).expanduser().absolute()
    if os.path.isdir(path):
        return Folder(path), None
    if os.path.exists(path):
        return Folder(path.parent), path.name
    name = _HUB_NAME.fullmatch(source) if isinstance(source, str) else None
    if not name or name["repository"].endswith(".gguf"):
        raise Error("there is no such file or folder")
    return Repository(name["repository"], name["revision"]), name["file"]
