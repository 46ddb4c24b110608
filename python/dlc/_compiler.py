"""Calls the compiler. It is a program, so that its LLVM and protobuf never meet another's."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
import weakref
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from . import _runtime
from ._arrays import Array
from ._errors import Error, HasBounds, NeedsFixedSizes

TOOLS = Path(__file__).parent / "bin"


class Serializable(Protocol):
    """What `onnx.ModelProto` offers, without the need to import it."""

    def SerializeToString(self) -> bytes: ...


@dataclass(frozen=True)
class InMemory:
    """A model that is in no file. `file_name` gives its format, and names it in errors."""

    data: bytes
    file_name: str
    #: Its external data: by the name of a file beside it, the contents or the real file.
    beside: Mapping[str, Array | Path] = field(default_factory=dict, compare=False)


Source = str | os.PathLike[str] | bytes | Serializable | InMemory


def hold(source: Source) -> Path | InMemory:
    """The source in a form that a later change of folder or of the object leaves alone."""
    if isinstance(source, InMemory):
        return source
    if isinstance(source, str | os.PathLike):
        return Path(source).absolute()
    if isinstance(source, bytes):
        return InMemory(source, "model.onnx")
    if not hasattr(source, "SerializeToString"):
        if hasattr(source, "graph_signature"):
            from ._torch import from_program

            return from_program(source)
        raise Error(
            "a model must be a path, an onnx.ModelProto or a torch.export.ExportedProgram, "
            f"not {type(source).__name__}"
        )
    try:
        return InMemory(source.SerializeToString(), "model.onnx")
    except Exception as error:
        raise Error(
            f"the model cannot be serialized ({error}); above 2 GiB, save it with "
            "external data and pass the path"
        ) from error


@contextlib.contextmanager
def as_file(source: Path | InMemory) -> Iterator[Path]:
    if isinstance(source, Path):
        yield source
        return
    with tempfile.TemporaryDirectory(prefix="dlc-") as folder:
        path = Path(folder, source.file_name)
        path.write_bytes(source.data)
        for name, data in source.beside.items():
            if isinstance(data, Path):
                Path(folder, name).symlink_to(data)
            else:
                Path(folder, name).write_bytes(data.reshape(-1).view("u1").data)
        yield path


def _call(arguments: Sequence[str | Path]) -> dict[str, Any]:
    # Standard error stays the caller's, for progress on a terminal.
    with subprocess.Popen(
        [TOOLS / "dlc-compile", "--for-package", *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
    ) as compiler:
        try:
            output, _ = compiler.communicate()
        except BaseException:
            # Unlike a kill, this lets it remove its unfinished files.
            compiler.terminate()
            compiler.wait()
            raise
    if (status := compiler.returncode) != 0:
        ending = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        raise Error(f"dlc-compile failed: {ending}")
    answer: dict[str, Any] = json.loads(output)
    return answer


def _remove_if_owner(folder: bytes, owner: int) -> None:
    if folder and os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


class Compilation:
    """The compiler's answer: the signature, and the compiled files if the shapes are bound."""

    def __init__(self, source: Path | InMemory, flags: Sequence[str]) -> None:
        self._source, self._flags = source, flags
        try:
            with as_file(source) as path:
                answer = _call([*flags, "--", path])
        except (OSError, ValueError) as error:
            raise Error(f"cannot run the compiler: {error}") from error
        if "error" in answer:
            message: str = answer["error"]
            if path is not source:
                message = message.replace(f"{path.parent}/", "")
            if "has_bounds" in answer:
                raise HasBounds(message)
            if "needs_fixed_sizes" not in answer:
                raise Error(message)
            need = NeedsFixedSizes(message)
            need.dims = answer["needs_fixed_sizes"]
            raise need
        self.digest: str = answer["digest"]
        self.inputs: list[dict[str, Any]] = answer["signature"]["inputs"]
        self.outputs: list[str] = answer["signature"]["outputs"]
        #: Those that an MLIR graph gives its dimensions.
        self.ranges: dict[str, tuple[int, int]] = {
            name: (each["lowest"], each["highest"])
            for name, each in answer["signature"]["ranges"].items()
        }
        self.is_compiled = "paths" in answer
        if self.is_compiled:
            paths = bytes.fromhex(answer["paths"]).split(b"\0")
            temporary, self._model, self._weights, *self._server = paths
            self._remove_files = weakref.finalize(self, _remove_if_owner, temporary, os.getpid())

    def open(self, session: _runtime.Session) -> _runtime.Executable:
        """Loads the compiled model, which then needs its files no more."""
        try:
            return self._load(session)
        except Error as error:
            # Only an error that names a file can mean that the cache has lost it since.
            paths = filter(None, (self._model, self._weights))
            if not any(os.path.basename(path).decode() in str(error) for path in paths):
                raise
        again = Compilation(self._source, [*self._flags, "--private-files"])
        if again.digest != self.digest:
            raise Error(f"{self._source} has changed while dlc compiled it")
        return again._load(session)

    def _load(self, session: _runtime.Session) -> _runtime.Executable:
        try:
            return session.open(self._model, self._weights, self._server)
        finally:
            self._remove_files()
