"""A model's files, whichever of the two formats they have."""

import contextlib
import functools
import os
from collections.abc import Iterator

from .._errors import Error, whole_number
from . import hugging_face
from .architecture import Architecture
from .files import locate
from .gguf_file import GgufFile
from .gguf_text import read_text
from .text import Text

Name = str | os.PathLike[str]

_DEFAULT_CONTEXT = 4096
MAX_CONTEXT = 2**20


class Source:
    def __init__(self, name: Name) -> None:
        if not isinstance(name, str | os.PathLike):
            raise Error(
                f"a model is a Hub name, a folder or a GGUF file, not {type(name).__name__}"
            )
        self._name = os.fspath(name)
        with self.blamed():
            self._folder, file = locate(name)
            self._gguf = GgufFile(self._folder, file) if file else None

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except Error as error:
            raise Error(f"{self._name}: {error}") from error.__cause__

    @functools.cached_property
    def architecture(self) -> Architecture:
        with self.blamed():
            if self._gguf:
                return self._gguf.architecture()
            return hugging_face.read_architecture(self._folder)

    @functools.cached_property
    def stop_tokens(self) -> frozenset[int]:
        with self.blamed():
            if self._gguf:
                return self._gguf.stop_tokens()
            return hugging_face.read_stop_tokens(self._folder)

    @functools.cached_property
    def text(self) -> Text:
        with self.blamed():
            if self._gguf:
                return read_text(self._gguf.values)
            return hugging_face.read_text(self._folder)

    def context(self, wanted: int | None) -> int:
        most = min(self.architecture.context, MAX_CONTEXT)
        if wanted is None:
            return min(most, _DEFAULT_CONTEXT)
        return whole_number("context", wanted, 1, most)
