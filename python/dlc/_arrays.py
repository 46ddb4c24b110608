"""Turns what a caller feeds into the dense arrays that compiled code reads."""

import contextlib
import hashlib
import json
import math
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import Error
from ._runtime import DeviceArray

Array = NDArray[Any]

#: DLPack's numbers for CUDA's device and managed memory.
_GPU_MEMORY = (2, 13)
_LINE_BYTES = 64


def dtype_named(name: str) -> np.dtype[Any]:
    if name in np.sctypeDict:
        return np.dtype(name)
    try:
        import ml_dtypes
    except ImportError:
        raise Error(f"{name} tensors need `pip install ml_dtypes`") from None
    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return dtype


def _to_numpy(value: Any, dtype: np.dtype[Any]) -> Array:
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value)
    if hasattr(value, "__dlpack__"):
        return np.from_dlpack(value)
    array = np.asarray(value)
    # Python's numbers have no width of their own, so they take the input's.
    is_python = isinstance(value, list | tuple | int | float)
    if is_python and (
        array.dtype.kind in ("biuf" if dtype.kind in "fV" else "biu") or not array.size
    ):
        return np.asarray(value, dtype)
    return array


def as_input(name: str, value: Any, dtype: np.dtype[Any]) -> Array:
    """`value` itself if it is dense and aligned, or else a copy. No type is converted."""
    if type(value) is np.ndarray and value.dtype == dtype:
        flags = value.flags
        if flags.c_contiguous and flags.aligned:
            return value
    try:
        array = _to_numpy(value, dtype)
    except (BufferError, OverflowError, RuntimeError, TypeError, ValueError) as error:
        raise Error(f"input '{name}' cannot be read as an array: {error}") from error
    if array.dtype.newbyteorder("=") != dtype and array.dtype != dtype:
        raise Error(f"input '{name}' is {array.dtype.name}, but the model takes {dtype.name}")
    return np.require(array, dtype, ["C_CONTIGUOUS", "ALIGNED"])


def aligned_zeros(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """NumPy's own start anywhere in a cache line, so that most vectors would lie in two."""
    memory = np.zeros(math.prod(shape) * dtype.itemsize + _LINE_BYTES, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % _LINE_BYTES)


def aligned_copy(array: Array) -> Array:
    copy = aligned_zeros(array.shape, array.dtype)
    copy[...] = array
    return copy


def digest_of(arrays: Mapping[str, Array], notes: object = None) -> str:
    """The SHA-256 of `notes` and of the arrays, with their names, types and shapes.

    Checkpoints store it, so it must never change.
    """
    names = sorted(arrays)
    listing = [[name, arrays[name].dtype.name, arrays[name].shape] for name in names]
    digest = hashlib.sha256(json.dumps([notes, listing], sort_keys=True).encode())
    for name in names:
        digest.update(arrays[name].reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def is_on_gpu(value: Any) -> bool:
    return hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] in _GPU_MEMORY


def borrow(what: str, value: Any, dtype: np.dtype[Any], device: int, stream: int) -> DeviceArray:
    """A GPU tensor, after its library has made `stream` wait for whatever computes it."""
    if (actual := value.__dlpack_device__()[1]) != device:
        raise Error(f"{what} is on GPU {actual}, but the model is on GPU {device}")
    # PyTorch lends only a tensor on its current GPU.
    torch = sys.modules.get("torch")
    is_torch = torch is not None and isinstance(value, torch.Tensor)
    try:
        with torch.cuda.device(device) if torch and is_torch else contextlib.nullcontext():
            array = DeviceArray(value.__dlpack__(stream=stream))
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise Error(f"{what} cannot be used in place: {error}") from error
    if array.dtype != dtype.name:
        raise Error(f"{what} is {array.dtype}, but the model has {dtype.name}")
    return array


def address_of(array: Array | DeviceArray) -> int:
    return array.address if isinstance(array, DeviceArray) else int(array.ctypes.data)
