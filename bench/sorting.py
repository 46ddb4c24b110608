"""TopK and CumSum beside ONNX Runtime, on data in several orders."""

import contextlib
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from report import print_table
from worker import Worker, alternate

#: Rows, their length, and k.
TOP_K = [(1, 49_152, 50), (1, 672_000, 300), (1, 49_152, 49_152), (1, 672_000, 672_000)]
TOP_K += [(1024, 1000, 5), (4096, 64, 8), (4096, 32, 32)]
#: The order that is asked for is "descending".
ORDERS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "random": lambda x: x,
    "descending": lambda x: -np.sort(-x),
    "ascending": np.sort,
    "equal": np.ones_like,
}


def _write(folder: Path, op: str, x: np.ndarray, operand: np.ndarray) -> None:
    outputs = {"y": TensorProto.FLOAT} | ({"places": TensorProto.INT64} if op == "TopK" else {})
    graph = helper.make_graph(
        [helper.make_node(op, ["x", "operand"], list(outputs))],
        op,
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, x.shape)],
        [helper.make_tensor_value_info(name, kind, None) for name, kind in outputs.items()],
        [numpy_helper.from_array(operand, "operand")],
    )
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)])
    onnx.save(model, folder / "model.onnx")
    np.savez(folder / "feeds.npz", x=x)


def _race(op: str, x: np.ndarray, operand: np.ndarray, threads: int) -> str:
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        _write(Path(name), op, x, operand)
        ours, theirs = (
            stack.enter_context(contextlib.closing(Worker(engine, Path(name), threads)))
            for engine in ("dlc", "onnxruntime")
        )
        alternate([ours, theirs], budget_seconds=0)
    if op == "TopK" and not np.array_equal(ours.output[0], theirs.output):
        raise RuntimeError(f"the engines disagree on TopK of {x.shape}")
    return f"{ours.seconds * 1e3:.3g} ms, **{theirs.seconds / ours.seconds:.1f}**"


def print_sorting(thread_counts: list[int]) -> None:
    random = np.random.default_rng(0)
    rows = []
    for count, length, k in TOP_K:
        x = random.standard_normal((count, length), np.float32)
        for threads in thread_counts:
            cells = [_race("TopK", order(x), np.array([k]), threads) for order in ORDERS.values()]
            rows.append([f"TopK, {k:,} of {count:,} x {length:,}", str(threads), *cells])
    for shape, axis in [((1, 672_000), 1), ((1024, 1000), 0)]:
        x = random.standard_normal(shape, np.float32)
        for threads in thread_counts:
            name = f"CumSum of {shape[0]:,} x {shape[1]:,}, axis {axis}"
            rows.append(
                [name, str(threads), _race("CumSum", x, np.array(axis), threads), *[""] * 3]
            )
    print("\ndlc's time, and ONNX Runtime's as a multiple of it:\n")
    print_table(["Op", "Threads", *(f"{name.capitalize()} data" for name in ORDERS)], rows)
