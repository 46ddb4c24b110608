"""Checkpoints: safetensors files that carry a hash of their contents. See docs/training.md."""

import json
import os
from collections.abc import Mapping
from typing import Any

from ._arrays import Array, digest_of
from ._errors import Error, whole_number
from ._files import FilePath, read_part, write_atomically

_KEY = "dlc.checkpoint"
_VERSION = 2


def write(path: FilePath, tensors: dict[str, Array], step: int, seed: int) -> None:
    import safetensors.numpy

    notes = {"version": _VERSION, "step": step, "seed": seed}
    # One entry, because the library writes several in any order.
    entry = json.dumps(notes | {"sha256": digest_of(tensors, notes)})
    write_atomically(path, safetensors.numpy.save(tensors, {_KEY: entry}))


def _verify(path: FilePath, tensors: Mapping[str, Array], notes: Any) -> None:
    if not isinstance(notes, dict) or "version" not in notes:
        raise Error(f"{path} is damaged, or is not a checkpoint from Trainer.save")
    if notes["version"] not in (1, _VERSION):
        raise Error(
            f"{path} is damaged, or comes from a later dlc: it has version "
            f"{notes['version']!r}, and this dlc reads versions 1 and {_VERSION}"
        )
    if notes["version"] == 1 and "sha256" not in notes:
        return
    hashed = {key: value for key, value in notes.items() if key != "sha256"}
    if notes.get("sha256") != digest_of(tensors, hashed):
        raise Error(f"{path} is damaged: its contents do not have the hash that was saved")


def read(path: FilePath, like: Mapping[str, Array]) -> tuple[dict[str, Array], int, int]:
    """The tensors, the step and the seed. The tensors must be those of `like`."""
    import safetensors

    # This names a missing file or an LFS pointer, which the library would call damaged.
    read_part(path, length=0)
    try:
        with safetensors.safe_open(os.fspath(path), "numpy") as file:
            notes = json.loads((file.metadata() or {}).get(_KEY, "{}"))
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (AttributeError, OSError, TypeError, ValueError, safetensors.SafetensorError) as error:
        raise Error(
            f"{path} cannot be read as a checkpoint; it is damaged or of another kind: {error}"
        ) from error
    _verify(path, tensors, notes)
    for name in sorted(tensors.keys() | like.keys()):
        found, needed = (
            f"{side[name].dtype}{list(side[name].shape)}" if name in side else "absent"
            for side in (tensors, like)
        )
        if found != needed:
            raise Error(f"'{name}' is {found} in {path}, but {needed} in this trainer")
    step, seed = (whole_number(f"the {key} in {path}", notes.get(key)) for key in ("step", "seed"))
    return tensors, step, seed
