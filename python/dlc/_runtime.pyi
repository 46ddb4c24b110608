from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

VERSION: str
MAX_THREADS: int

class DeviceArray:
    dtype: str
    address: int
    shape: tuple[int, ...]
    def __init__(self, capsule: object, /) -> None: ...

class StreamEvent:
    def done(self) -> bool: ...
    def wait(self) -> None: ...

class Executable:
    def inputs(self) -> list[tuple[str, str, list[int]]]: ...
    def outputs(self) -> list[tuple[str, str, list[int]]]: ...
    def dims(self) -> list[tuple[str, int, int]]: ...
    def at(self, sizes: list[int], /) -> Sized: ...

class Sized:
    def inputs(self) -> list[tuple[str, str, list[int]]]: ...
    def outputs(self) -> list[tuple[str, str, list[int]]]: ...
    def memory(self) -> dict[str, int]: ...
    def prepare(self) -> None: ...
    def run(
        self,
        inputs: list[NDArray[Any]],
        outputs: list[NDArray[Any]],
        seed: int,
        step: int,
        first_sample: int,
        /,
    ) -> None: ...
    def enqueue(
        self, addresses: list[int], seed: int, step: int, stream: int, /
    ) -> StreamEvent: ...

class DirectCall:
    def __init__(
        self,
        sized: Sized,
        input_types: tuple[np.dtype[Any], ...],
        output_types: tuple[tuple[tuple[int, ...], np.dtype[Any]], ...],
        seed: int,
        next_step: Callable[[], int],
        /,
    ) -> None: ...
    def run(self, inputs: tuple[Any, ...], /) -> Any: ...

class Session:
    def __init__(self, threads: int, checked: bool, memory_limit: int, device: int, /) -> None: ...
    def open(self, model: bytes, weights: bytes, server: list[bytes], /) -> Executable: ...
