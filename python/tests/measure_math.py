"""Prints the rows of docs/math.md: each f32 function's worst error, against PyTorch's float64.

A unary function gets all 2^32 inputs, which takes up to a minute. Arguments name the ops.
"""

import sys

import numpy as np
import torch
from onnx_models import one_node

import dlc
from dlc._compiler import InMemory

CHUNK = 2**16
#: -1 for an odd function, 1 for an even one, and 0 for the rest.
FUNCTIONS = {
    **{"Erf": -1, "Sin": -1, "Cos": 1, "Tan": -1, "Asin": -1, "Acos": 0, "Atan": -1},
    **{"Sinh": -1, "Cosh": 1, "Asinh": -1, "Acosh": 0, "Atanh": -1, "Pow": 0},
    **{"Exp": 0, "Log": 0, "Tanh": -1, "Sigmoid": 0, "Expm1": 0, "Log1p": 0},
}
#: Whatever is past the largest f32 counts as the next power of two, and so does infinity.
OVERFLOW = 2.0**128


def every_float(model, parity):
    """Inputs and their results. What follows from other inputs' errors is left out."""
    low = np.arange(CHUNK, dtype=np.uint32)
    for start in range(0, 2**31, CHUNK):
        x = (low + np.uint32(start)).view(np.float32)
        y, mirrored = model(x), model(-x)
        is_symmetric = parity and (mirrored == parity * y).all()
        for inputs, got in [(x, y)] if is_symmetric else [(x, y), (-x, mirrored)]:
            kept = [0, -1] if is_trivial(inputs, got) else slice(None)
            yield [inputs[kept]], got[kept]


def powers(model):
    """2^26 pairs of any positive base and an exponent that spans the range of results."""
    random = np.random.default_rng(0)
    for _ in range(2**26 // CHUNK):
        x = random.integers(1, 0x7F800000, CHUNK, np.uint32).view(np.float32)
        y = np.float32(random.uniform(-104, 89, CHUNK) / np.log(np.where(x == 1, 2, x)))
        yield [x, y], model(x, y)


def errors_in_ulps(got, exact):
    got, exact = got.double().clamp_(-OVERFLOW, OVERFLOW), exact.clamp_(-OVERFLOW, OVERFLOW)
    binade = (exact.view(torch.int64) & 0x7FF << 52).view(torch.float64).clamp_(2.0**-126, 2.0**127)
    errors = (got - exact).abs_().div_(binade)
    if errors.sum().isnan():
        errors.nan_to_num_(np.inf).masked_fill_(got.isnan() & exact.isnan(), 0)
    return errors.numpy() * 2**23


def is_trivial(x, y):
    """Whether `y` is constant or is `x`: over neighbours, the error then peaks at an end."""
    x, y = x.view(np.uint32), y.view(np.uint32)
    if y[-1] == x[-1]:
        return (y == x).all()
    if np.isnan(y[:1].view(np.float32)):
        return np.isnan(y.view(np.float32)).all()
    return y[-1] == y[0] and (y == y[0]).all()


def graph_of(op):
    if op not in ("Expm1", "Log1p"):
        return one_node(op, *[np.zeros(CHUNK, np.float32)] * (2 if op == "Pow" else 1), fed=2)[0]
    # ONNX has no such ops.
    kind = f"tensor<{CHUNK}xf32>"
    body = f"%y = dlc.{op.lower()} %x : {kind} return %y : {kind}"
    return InMemory(f"func.func @main(%x: {kind}) -> {kind} {{ {body} }}".encode(), "graph.mlir")


def measure(op):
    model = dlc.compile(graph_of(op), threads=1)
    worst, where = 0, None
    for inputs, got in powers(model) if op == "Pow" else every_float(model, FUNCTIONS[op]):
        exact = getattr(torch, op.lower())(*(torch.from_numpy(x).double() for x in inputs))
        errors = errors_in_ulps(torch.from_numpy(got), exact)
        if errors[index := errors.argmax()] > worst:
            worst, where = errors[index], ", ".join(str(x[index]) for x in inputs)
    print(f"| {op} | {np.ceil(worst * 100) / 100:.2f} | {where} |", flush=True)


if __name__ == "__main__":
    torch.set_num_threads(1)
    np.seterr(invalid="ignore")
    for op in sys.argv[1:] or FUNCTIONS:
        measure(op)
