"""Each engine at its best f32 settings. An opener returns the call to time."""

import ctypes
import ctypes.util
import statistics
import subprocess
import sys
import time
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from workloads import AXIS_NAMES

Feeds = dict[str, np.ndarray]
Call = Callable[[], Any]


def time_calls(call: Call, seconds: float) -> list[float]:
    """At least one timing, and as many more as fit."""
    samples: list[float] = []
    end = time.perf_counter() + seconds
    while not samples or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        samples.append(time.perf_counter() - start)
    return samples


def open_dlc(folder: Path, feeds: Feeds, threads: int) -> Call:
    import dlc

    return partial(dlc.compile(folder / "model.onnx", threads=threads), *feeds.values())


def open_dlc_over(ranged: set[str] | None, folder: Path, feeds: Feeds, threads: int) -> Call:
    """With the ranges that the package chooses by itself, for these dimensions or for all."""
    import dlc

    shape = next(iter(feeds.values())).shape
    dims: dict[str, int | tuple[int, int]] = {
        name: (1, 2**16) if ranged is None or name in ranged else shape[axis]
        for axis, name in AXIS_NAMES[len(shape)].items()
    }
    return partial(dlc.compile(folder / "model.onnx", threads=threads, dims=dims), *feeds.values())


def open_dlc_for_all(folder: Path, feeds: Feeds, threads: int) -> Call:
    """With the ranges that the package chooses by itself, and the first of several outputs."""
    import onnx

    import dlc

    inputs = onnx.load(folder / "model.onnx").graph.input
    names = {dim.dim_param for each in inputs for dim in each.type.tensor_type.shape.dim} - {""}
    dims = dict.fromkeys(names, (1, 2**16))
    model = dlc.compile(folder / "model.onnx", threads=threads, dims=dims)
    return lambda: next(iter(model.run(feeds).values()))


def onnxruntime_session(model: Path, threads: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(model, options)


def open_onnxruntime(folder: Path, feeds: Feeds, threads: int) -> Call:
    session = onnxruntime_session(folder / "model.onnx", threads)
    return lambda: session.run(None, feeds)[0]


def open_openvino(folder: Path, feeds: Feeds, threads: int) -> Call:
    import openvino

    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
    }
    model = openvino.Core().compile_model(folder / "model.onnx", "CPU", settings)
    request = model.create_infer_request()
    return lambda: request.infer(feeds, share_inputs=True, share_outputs=True)[0]


def open_pytorch(folder: Path, feeds: Feeds, threads: int) -> Call:
    """The faster of a frozen graph on channels-last tensors and one on oneDNN's own layouts."""
    import torch

    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    inputs = [torch.from_numpy(array) for array in feeds.values()]
    last = [x.to(memory_format=torch.channels_last) if x.ndim == 4 else x for x in inputs]
    load = partial(torch.jit.load, folder / "model.pt")
    calls = [
        partial(torch.jit.freeze(load().to(memory_format=torch.channels_last)), *last),
        partial(torch.jit.optimize_for_inference(load()), *inputs),
    ]
    # TorchScript optimizes a graph during its first calls.
    for call in calls * 2:
        call()
    return min(calls, key=lambda call: statistics.median(time_calls(call, 0.2)))


def compile_for_iree(folder: Path) -> Path:
    import iree.compiler

    flags = ["--iree-llvmcpu-target-cpu=host", "--iree-opt-level=O3", "--iree-opt-data-tiling"]
    # Without this, ResNet-18 takes nine times as long.
    flags.append("--iree-global-opt-use-im2col-for-convs")
    # Layer normalization needs more than the default.
    flags.append("--iree-llvmcpu-stack-allocation-limit=262144")
    compiled = folder / f"model-{zlib.crc32(str(flags).encode()):x}.vmfb"
    if not compiled.exists():
        imported = folder / "iree.mlir"
        importer = [sys.executable, "-m", "iree.compiler.tools.import_onnx"]
        subprocess.run([*importer, folder / "model.onnx", "-o", imported], check=True)
        code = iree.compiler.compile_file(
            str(imported), target_backends=["llvm-cpu"], extra_args=flags
        )
        imported.write_bytes(code)
        imported.rename(compiled)
    return compiled


def open_iree(folder: Path, feeds: Feeds, threads: int) -> Call:
    import iree.runtime

    iree.runtime.flags.parse_flags(f"--task_topology_group_count={threads}")
    driver = "local-task" if threads > 1 else "local-sync"
    module = iree.runtime.load_vm_flatbuffer_file(str(compile_for_iree(folder)), driver=driver)
    return lambda: module.main_graph(*feeds.values()).to_host()


def open_blas(library: str, folder: Path, feeds: Feeds, threads: int) -> Call:
    """The thread count comes from OMP_NUM_THREADS."""
    row_major, as_stored = 101, 111
    gemm = ctypes.CDLL(ctypes.util.find_library(library) or f"lib{library}.so").cblas_sgemm
    a, b = feeds.values()
    (rows, depth), columns = a.shape, b.shape[1]
    y = np.empty((rows, columns), np.float32)
    left, right, result = (ctypes.c_void_p(matrix.ctypes.data) for matrix in (a, b, y))
    shape = (row_major, as_stored, as_stored, rows, columns, depth)
    data = (ctypes.c_float(1), left, depth, right, columns, ctypes.c_float(0), result, columns)

    def call() -> np.ndarray:
        gemm(*shape, *data)
        return y

    return call


OPENERS: dict[str, Callable[[Path, Feeds, int], Call]] = {
    "dlc": open_dlc,
    "dlc-over-batch": partial(open_dlc_over, {"batch"}),
    "dlc-for-all": open_dlc_for_all,
    "dlc-over-all": partial(open_dlc_over, None),
    "onnxruntime": open_onnxruntime,
    "openvino": open_openvino,
    "pytorch": open_pytorch,
    "iree": open_iree,
    "mkl": partial(open_blas, "mkl_rt"),
    "openblas": partial(open_blas, "openblas"),
    "blis": partial(open_blas, "blis"),
}
