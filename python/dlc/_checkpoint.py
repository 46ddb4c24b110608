"""Checkpoints: safetensors files that a crash leaves either old or new."""

import json
import os
import secrets
from collections.abc import Mapping
from pathlib import Path

from ._arrays import Array
from ._errors import Error, whole_number

FilePath = str | os.PathLike[str]

_KEY = "dlc.checkpoint"
_VERSION = 1


def write_atomically(path: FilePath, data: bytes) -> None:
    target = Path(os.path.realpath(path))
    unfinished = target.with_name(f".dlc-{secrets.token_hex(8)}.tmp")
    try:
        try:
            with unfinished.open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            unfinished.replace(target)
        finally:
            unfinished.unlink(missing_ok=True)
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}") from error


def write(path: FilePath, tensors: dict[str, Array], step: int, seed: int) -> None:
    import safetensors.numpy

    # One entry, because the library writes several in any order.
    notes = json.dumps({"version": _VERSION, "step": step, "seed": seed})
    write_atomically(path, safetensors.numpy.save(tensors, {_KEY: notes}))


def read(path: FilePath, like: Mapping[str, Array]) -> tuple[dict[str, Array], int, int]:
    """The tensors, the step and the seed. The tensors must be those of `like`."""
    import safetensors

    try:
        with safetensors.safe_open(os.fspath(path), "numpy") as file:
            notes = json.loads((file.metadata() or {}).get(_KEY, "{}"))
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, TypeError, ValueError, safetensors.SafetensorError) as error:
        raise Error(f"{path} cannot be read as a checkpoint: {error}") from error
    if not isinstance(notes, dict) or notes.get("version") != _VERSION:
        raise Error(f"{path} is not a checkpoint of version {_VERSION} from Trainer.save")
    for name in sorted(tensors.keys() | like.keys()):
        found, needed = (
            f"{side[name].dtype}{list(side[name].shape)}" if name in side else "absent"
            for side in (tensors, like)
        )
        if found != needed:
            raise Error(f"'{name}' is {found} in {path}, but {needed} in this trainer")
    step, seed = (whole_number(f"the {key} in {path}", notes.get(key)) for key in ("step", "seed"))
    return tensors, step, seed
