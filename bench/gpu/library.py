"""The runtime library through ctypes, which works with any version of Python."""

import ctypes
import hashlib
from ctypes import POINTER, byref, c_char, c_int, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

HERE = Path(__file__).parent
#: As dlc_element_type numbers them.
TYPES = {"float32": 1, "uint8": 2, "int8": 3, "uint16": 4, "int16": 5, "int32": 6, "int64": 7}
TYPES |= {"bool": 9, "float16": 10, "float64": 11, "uint32": 12, "uint64": 13}
#: Of every run. Each fills both of its words in the generator's key or counter.
SEED, STEP = 0xFEDC_BA98_7654_3210, 0x123_4567_89AB


def digest(array: Any) -> str:
    """All NaNs hash alike."""
    if array.dtype.kind == "f":
        array = np.where(np.isnan(array), array.dtype.type(np.nan), array)
    return hashlib.sha256(array.tobytes()).hexdigest()


def large_inputs(shapes: list[list[int]]) -> list[Any]:
    """Drawn on both machines, since they would not fit the bundle."""
    random = np.random.RandomState(1)
    return [np.float32(random.uniform(-1, 1, shape)) for shape in shapes]


class _Options(ctypes.Structure):
    _fields_ = (
        *[("size", c_size_t), ("pool", c_void_p), ("threads", c_int), ("checked", c_int)],
        *[("memory_limit", c_uint64), ("device", c_int)],
    )


class _RunOptions(ctypes.Structure):
    """The first fields of a struct that the library owns."""

    _fields_ = (("size", c_size_t), ("seed", c_uint64), ("step", c_uint64))


class _Device(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("name", c_char * 256), ("bytes", c_uint64), ("level", c_int))


class _Buffer(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("type", c_uint64),
        ("rank", c_uint64),
        ("shape", POINTER(c_int64)),
    )


def _buffers(tensors: list[Any]) -> Any:
    """Of NumPy arrays or PyTorch tensors."""
    return (_Buffer * len(tensors))(
        *(
            _Buffer(
                each.ctypes.data if isinstance(each, np.ndarray) else each.data_ptr(),
                TYPES[str(each.dtype).removeprefix("torch.")],
                each.ndim,
                (c_int64 * each.ndim)(*each.shape),
            )
            for each in tensors
        )
    )


class Runtime:
    """A context on the first visible GPU."""

    def __init__(self, checked: bool) -> None:
        self._library = ctypes.CDLL(str(HERE / "libdlc_runtime.so"))
        self._library.dlc_context_error.restype = ctypes.c_char_p
        self._context = c_void_p()
        options = _Options(ctypes.sizeof(_Options), checked=checked)
        self._call("dlc_context_create", byref(options), byref(self._context))
        self._library.dlc_context_run_options.restype = POINTER(_RunOptions)
        run_options = self._library.dlc_context_run_options(self._context).contents
        run_options.seed, run_options.step = SEED, STEP
        device = _Device(ctypes.sizeof(_Device))
        self._call("dlc_device_describe", self._context, 0, byref(device))
        self.name, self.capability = device.name.decode(), device.level

    def _call(self, name: str, *arguments: Any) -> None:
        if getattr(self._library, name)(*arguments) != 0:
            raise SystemExit(f"{name}: {self._library.dlc_context_error(self._context).decode()}")

    def load(self, name: str, target: str) -> c_void_p:
        model = c_void_p()
        paths = (
            bytes(HERE / "cases" / file) for file in (f"{name}.{target}.so", f"{name}.weights")
        )
        self._call("dlc_model_load", self._context, *paths, byref(model))
        return model

    def run(self, model: c_void_p, inputs: list[Any], outputs: list[Any]) -> None:
        self._call("dlc_model_run", model, self._context, _buffers(inputs), _buffers(outputs))

    def enqueue(self, model: c_void_p, inputs: list[Any], outputs: list[Any], stream: int) -> None:
        event = c_void_p()
        buffers = _buffers(inputs), _buffers(outputs)
        self._call(
            "dlc_model_enqueue", model, self._context, *buffers, c_void_p(stream), byref(event)
        )
        self._library.dlc_event_destroy(event)
