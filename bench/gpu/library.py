"""The runtime library through ctypes, which works with any version of Python."""

import contextlib
import ctypes
import hashlib
import json
import operator
from collections.abc import Callable
from ctypes import POINTER, byref, c_char, c_char_p, c_int, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

HERE = Path(__file__).parent
#: As dlc_element_type numbers them.
TYPES = {"float32": 1, "uint8": 2, "int8": 3, "uint16": 4, "int16": 5, "int32": 6, "int64": 7}
TYPES |= {"bool": 9, "float16": 10, "float64": 11, "uint32": 12, "uint64": 13}
UNSUPPORTED_CPU = 3

_FORMULAS = {"+": operator.add, "*": operator.mul, "floordiv": operator.floordiv}
_FORMULAS |= {"min": min, "max": max}
_Observer = ctypes.CFUNCTYPE(c_int, c_void_p, c_int64, c_void_p)


def digest(array: Any) -> str:
    """All NaNs hash alike."""
    if array.dtype.kind == "f":
        array = np.where(np.isnan(array), array.dtype.type(np.nan), array)
    return hashlib.sha256(array.tobytes()).hexdigest()[:16]


class CallFailed(Exception):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class _Options(ctypes.Structure):
    _fields_ = (
        *[("size", c_size_t), ("pool", c_void_p), ("threads", c_int), ("checked", c_int)],
        *[("memory_limit", c_uint64), ("device", c_int)],
    )


class _RunOptions(ctypes.Structure):
    """The first fields of a struct that the library owns."""

    _fields_ = (
        *[("size", c_size_t), ("seed", c_uint64), ("step", c_uint64), ("pool", c_void_p)],
        *[("first_sample", c_uint64), ("observer", _Observer)],
    )


class _Device(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("name", c_char * 256), ("bytes", c_uint64), ("level", c_int))


class _ModelInfo(ctypes.Structure):
    _fields_ = (("before", c_uint64 * 18), ("manifest", c_char_p))


class _Buffer(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("type", c_uint64),
        ("rank", c_uint64),
        ("shape", POINTER(c_int64)),
    )


def buffers(arrays: list[Any], address_of: Callable[[Any], int] = lambda x: x.ctypes.data) -> Any:
    return (_Buffer * len(arrays))(
        *(
            _Buffer(address_of(x), TYPES[x.dtype.name], x.ndim, (c_int64 * x.ndim)(*x.shape))
            for x in arrays
        )
    )


class Runtime(contextlib.ExitStack):
    """A context, with the models and the device memory that it makes. Its GPU is the first."""

    def __init__(
        self, checked: bool = False, threads: int = 0, path: Path = HERE / "libdlc_runtime.so"
    ) -> None:
        super().__init__()
        self._library = library = ctypes.CDLL(str(path))
        library.dlc_context_error.restype = library.dlc_event_error.restype = c_char_p
        library.dlc_context_run_options.restype = POINTER(_RunOptions)
        library.dlc_model_describe.restype = POINTER(_ModelInfo)
        library.dlc_device_memory_address.restype = c_void_p
        self._context = c_void_p()
        options = _Options(ctypes.sizeof(_Options), threads=threads, checked=checked)
        self._call("dlc_context_create", byref(options), byref(self._context))
        self.callback(library.dlc_context_destroy, self._context)
        self._options = library.dlc_context_run_options(self._context).contents
        self.cores = library.dlc_default_threads()

    def _call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self._library, name)(*arguments):
            reason = self._library.dlc_context_error(self._context).decode()
            raise CallFailed(f"{name}: {reason}", status)

    def gpu(self) -> dict[str, Any]:
        device = _Device(ctypes.sizeof(_Device))
        self._call("dlc_device_describe", self._context, 0, byref(device))
        return {"name": device.name.decode(), "capability": device.level}

    def load(self, code: Path, weights: Path | None = None) -> c_void_p:
        model, paths = c_void_p(), (bytes(code), weights and bytes(weights))
        self._call("dlc_model_load", self._context, *paths, byref(model))
        self.callback(self._library.dlc_model_destroy, model)
        return model

    def launches(self, model: c_void_p, dims: list[int]) -> list[dict[str, Any]]:
        """The manifest's, with numbers for their formulas."""
        text = self._library.dlc_model_describe(model).contents.manifest
        numbers: list[int] = []

        def number(value: Any) -> Any:
            is_formula = isinstance(value, dict) and "formula" in value
            return numbers[value["formula"]] if is_formula else value

        for op, *parts in json.loads(text).get("formulas", ()):
            numbers.append(dims[parts[0]] if op == "dim" else _FORMULAS[op](*map(number, parts)))
        return json.loads(text, object_hook=number)["variants"][0]["launches"]

    def configure(self, seed: int, step: int, first_sample: int, bounds: list[int]) -> None:
        self._options.seed, self._options.step = seed, step
        self._options.first_sample = first_sample
        sizes = (c_int64 * len(bounds))(*bounds)
        self._call("dlc_context_set_bounds", self._context, sizes, c_uint64(len(bounds)))

    def on_device(self, array: Any) -> int:
        memory = c_void_p()
        self._call("dlc_device_memory_create", self._context, c_uint64(array.nbytes), byref(memory))
        self.callback(self._library.dlc_device_memory_destroy, memory)
        address = self._library.dlc_device_memory_address(memory)
        self.copy(address, array.ctypes.data, array.nbytes)
        return address

    def copy(self, to: int, source: int, size: int) -> None:
        self._call("dlc_device_copy", self._context, c_void_p(to), c_void_p(source), c_uint64(size))

    def run(self, model: c_void_p, inputs: Any, outputs: Any) -> None:
        self._call("dlc_model_run", model, self._context, inputs, outputs)

    def observe(
        self, model: c_void_p, inputs: Any, outputs: Any, observer: Callable[[int, int], None]
    ) -> None:
        """Runs, and gives `observer` each launch's number and the address of its result."""
        self._options.observer = _Observer(lambda _, launch, at: observer(launch, at) or 0)
        try:
            self.run(model, inputs, outputs)
        finally:
            self._options.observer = _Observer()

    def run_on_stream(self, model: c_void_p, inputs: Any, outputs: Any, times: int) -> None:
        """Waits only for the last run."""
        event = c_void_p()
        for _ in range(times):
            self._library.dlc_event_destroy(event)
            self._call(
                "dlc_model_enqueue", model, self._context, inputs, outputs, None, byref(event)
            )
        status = self._library.dlc_event_wait(event)
        reason = self._library.dlc_event_error(event).decode()
        self._library.dlc_event_destroy(event)
        if status:
            raise CallFailed(reason, status)
