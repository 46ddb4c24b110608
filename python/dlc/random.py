"""Random arrays that are the same on every machine and thread count.

An element is a function of the seed, the stream and its position, which is `offset` plus its
flat index. The generator is Philox4x32-10: the key is the seed, counter words 0 and 1 are the
position over four, and words 2 and 3 are the stream. A float64 takes two words, so there the
position is divided by two.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ._arrays import Array
from ._errors import Error, real_number, whole_number
from ._program import Program, open_session

__all__ = ["bernoulli", "bits", "normal", "uniform"]

Shape = int | Sequence[int]

#: Any length is drawn in runs of this many blocks, so few graphs are ever compiled.
_RUNS = (2**18, 2**12, 2**6)
_ELEMENTS = {"uint32": "ui32", "float32": "f32", "float64": "f64", "bool": "f32"}

_session = functools.cache(open_session)


def _per_block(dtype: np.dtype[Any]) -> int:
    return 2 if dtype == np.float64 else 4


@functools.cache
def _program(
    kind: str, dtype: np.dtype[Any], blocks: int, target: str, threads: int | None
) -> Program:
    # A block stands as a sample, so that the run's first sample is the offset.
    shape = f"{blocks}x{_per_block(dtype)}"
    drawn = f"tensor<{shape}x{_ELEMENTS[dtype.name]}>"
    draw = f"dlc.random {kind} number 0 {{per_sample}} : {drawn}"
    argument, result, body = "", drawn, f"%y = {draw}"
    if dtype.kind == "b":
        argument, result = '%p: tensor<f32> {dlc.name = "p"}', f"tensor<{shape}xi1>"
        body = f"%u = {draw}\n%y = dlc.compare lt %u, %p : ({drawn}, tensor<f32>) -> {result}"
    graph = f"""func.func @main({argument}) -> ({result} {{dlc.name = "y"}}) {{
                  {body}
                  return %y : {result}
                }}"""
    return Program.of_graph(_session(threads), graph, [f"--target={target}"])


def _draw(
    kind: str,
    dtype: np.dtype[Any],
    shape: Shape,
    start: tuple[int, int, int],
    target: str,
    threads: int | None,
    **inputs: Array,
) -> Array:
    seed, stream, offset = map(whole_number, ("seed", "stream", "offset"), start)
    sizes = shape if isinstance(shape, Sequence) else [shape]
    extents = [whole_number("a size", size, 0, 2**40) for size in sizes]
    count = whole_number("the number of elements", math.prod(extents), 0, 2**40)
    per_block = _per_block(dtype)
    first, skipped = divmod(offset, per_block)
    runs = -(-(skipped + count) // (per_block * _RUNS[-1]))
    blocks = np.empty((runs * _RUNS[-1], per_block), dtype)
    done = 0
    for run in _RUNS:
        while len(blocks) - done >= run:
            program = _program(kind, dtype, run, target, threads)
            program.run_into(inputs, {"y": blocks[done : done + run]}, seed, stream, first + done)
            done += run
    return blocks.reshape(-1)[skipped : skipped + count].reshape(extents)


def _float_type(dtype: DTypeLike) -> np.dtype[Any]:
    for choice in (np.dtype(np.float32), np.dtype(np.float64)):
        if dtype in (choice, choice.type, choice.name):
            return choice
    raise Error(f"dtype is {dtype!r}, but must be float32 or float64")


def bits(
    shape: Shape,
    seed: int = 0,
    stream: int = 0,
    offset: int = 0,
    *,
    target: str = "host",
    threads: int | None = None,
) -> Array:
    """The generator's words, as uint32."""
    return _draw("bits", np.dtype(np.uint32), shape, (seed, stream, offset), target, threads)


def uniform(
    shape: Shape,
    seed: int = 0,
    stream: int = 0,
    offset: int = 0,
    *,
    dtype: DTypeLike = np.float32,
    target: str = "host",
    threads: int | None = None,
) -> Array:
    """Multiples of 2^-24 in [0, 1), or of 2^-53 in float64."""
    return _draw("uniform", _float_type(dtype), shape, (seed, stream, offset), target, threads)


def normal(
    shape: Shape,
    seed: int = 0,
    stream: int = 0,
    offset: int = 0,
    *,
    dtype: DTypeLike = np.float32,
    target: str = "host",
    threads: int | None = None,
) -> Array:
    """Standard normal numbers, all finite."""
    return _draw("normal", _float_type(dtype), shape, (seed, stream, offset), target, threads)


def bernoulli(
    shape: Shape,
    p: float = 0.5,
    seed: int = 0,
    stream: int = 0,
    offset: int = 0,
    *,
    target: str = "host",
    threads: int | None = None,
) -> Array:
    """True where `uniform` is below `p`."""
    level = np.array(real_number("p", p, 1), np.float32)
    return _draw("uniform", np.dtype(bool), shape, (seed, stream, offset), target, threads, p=level)
