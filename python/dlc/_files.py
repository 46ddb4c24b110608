"""What the files that a trainer reads and writes have in common."""

import os
import secrets
import shutil
from pathlib import Path

from ._errors import Error

FilePath = str | os.PathLike[str]

_LFS_POINTER = b"version https://git-lfs"


def read_part(path: FilePath, offset: int = 0, length: int = -1) -> bytes:
    """At most `length` bytes, by default all, of a file that is no Git LFS pointer."""
    try:
        with open(path, "rb") as file:
            if file.peek().startswith(_LFS_POINTER):
                raise Error(f"{path} is a Git LFS pointer, not the file itself; run `git lfs pull`")
            if offset:
                file.seek(offset)
            return file.read(length)
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}") from error


def write_atomically(path: FilePath, data: bytes) -> None:
    """A kill, a full disk or a power cut leaves the old file or the new one."""
    target = Path(os.path.realpath(path))
    unfinished = target.parent / f".dlc-{secrets.token_hex(8)}.tmp"
    try:
        if target.exists() and not target.is_file():
            raise Error(f"cannot write {path}: it is not a regular file")
        try:
            with unfinished.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, unfinished)
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            unfinished.replace(target)
        finally:
            unfinished.unlink(missing_ok=True)
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}") from error
