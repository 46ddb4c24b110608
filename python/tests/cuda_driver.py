"""The stand-in for NVIDIA's driver, which test/CudaStandIn builds, and tensors on its GPUs.

Loading it here makes the runtime find it too. It has two GPUs: 0 is sm_90 and 1 is sm_80.
"""

import contextlib
import ctypes
import os
from ctypes import POINTER, byref, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p
from pathlib import Path

import numpy as np

import dlc

FOLDER = Path(dlc.__file__).parents[2] / "lib" / "stand-in"
#: For a child process that is to see this machine's own driver, if it has one.
REAL = {name: os.environ.get(name) for name in ("LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES")}

driver = ctypes.CDLL(str(FOLDER / "libcuda.so.1"))


def real_environment():
    return {name: value for name, value in (os.environ | REAL).items() if value is not None}


def call(name, *arguments):
    assert getattr(driver, name)(*arguments) == 0, name


def calls(name):
    return driver.standInCalls(name.encode())


@contextlib.contextmanager
def without(name):
    """As if the runtime's calls of one function had been deleted."""
    driver.standInIgnore(name.encode())
    try:
        yield
    finally:
        driver.standInIgnore(b"")


class _Tensor(ctypes.Structure):
    """DLPack's DLManagedTensor."""

    _fields_ = (
        *[("data", c_uint64), ("device_type", c_int32), ("device", c_int32), ("rank", c_int32)],
        *[("code", c_uint8), ("bits", c_uint8), ("lanes", c_uint16)],
        *[("shape", POINTER(c_int64)), ("strides", POINTER(c_int64)), ("offset", c_uint64)],
        *[("manager", c_void_p), ("deleter", c_void_p)],
    )


_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
# A capsule borrows its name and its struct.
_CAPSULE_NAME = b"dltensor"
_described = []


class Gpu:
    """What another library would do on a GPU: it has the context, streams and tensors."""

    def __init__(self, index=0):
        self.index, self._context, self._cleanup = index, c_void_p(), contextlib.ExitStack()
        call("cuInit", 0)
        call("cuDevicePrimaryCtxRetain", byref(self._context), index)

    def call(self, name, *arguments):
        call("cuCtxPushCurrent_v2", self._context)
        try:
            call(name, *arguments)
        finally:
            call("cuCtxPopCurrent_v2", byref(c_void_p()))

    def stream(self):
        handle = c_void_p()
        self.call("cuStreamCreate", byref(handle), 1)
        self._cleanup.callback(self.call, "cuStreamDestroy_v2", handle)
        return handle.value

    def pinned(self, array):
        """A copy that the GPU reads and writes only when its turn comes."""
        copy = array.copy()
        self.call("cuMemHostRegister_v2", c_uint64(copy.ctypes.data), c_uint64(copy.nbytes), 0)
        self._cleanup.callback(lambda: self.call("cuMemHostUnregister", c_uint64(copy.ctypes.data)))
        return copy

    @contextlib.contextmanager
    def capturing(self):
        """Yields the stream. Fails if anything has spoilt the capture."""
        stream = self.stream()
        self.call("cuStreamBeginCapture_v2", c_void_p(stream), 0)
        try:
            yield stream
        finally:
            self.call("cuStreamEndCapture", c_void_p(stream), None)

    def tensor(self, array, stream=None):
        """With a `stream`, the copy is only put on it."""
        address = c_uint64()
        self.call("cuMemAlloc_v2", byref(address), c_uint64(array.nbytes))
        self._cleanup.callback(self.call, "cuMemFree_v2", address)
        tensor = GpuTensor(self, address.value, array)
        self.copy(address.value, array.ctypes.data, array.nbytes, stream)
        if stream is None:
            self.call("cuStreamSynchronize", None)
        return tensor

    def copy(self, to, source, size, stream):
        self.call("cuMemcpyAsync", *map(c_uint64, (to, source, size)), c_void_p(stream))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._cleanup.close()
        call("cuDevicePrimaryCtxRelease_v2", self.index)


class GpuTensor:
    def __init__(self, gpu, address, like):
        self.gpu, self.address, self.like = gpu, address, like
        self.consumer_streams = []

    def read(self, stream=None):
        array = np.empty_like(self.like)
        self.gpu.copy(array.ctypes.data, self.address, array.nbytes, stream)
        self.gpu.call("cuStreamSynchronize", c_void_p(stream))
        return array

    def __dlpack_device__(self):
        return 2, self.gpu.index

    def __dlpack__(self, *, stream=None):
        self.consumer_streams.append(stream)
        like = self.like
        vector = c_int64 * like.ndim
        described = _Tensor(
            *(self.address, *self.__dlpack_device__(), like.ndim),
            *("iuf".index(like.dtype.kind), like.itemsize * 8, 1),
            *(vector(*like.shape), vector(*(step // like.itemsize for step in like.strides))),
        )
        _described.append(described)
        return _new_capsule(ctypes.addressof(described), _CAPSULE_NAME, None)
