from typing import Any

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
    def memory(self) -> dict[str, int]: ...
    def run(
        self,
        inputs: list[NDArray[Any]],
        outputs: list[NDArray[Any]],
        seed: int,
        step: int,
        first_sample: int,
        handles_signals: bool,
        /,
    ) -> None: ...
    def enqueue(
        self, addresses: list[int], seed: int, step: int, stream: int, /
    ) -> StreamEvent: ...

class Session:
    def __init__(self, threads: int, checked: bool, memory_limit: int, device: int, /) -> None: ...
    def open(self, model: bytes, weights: bytes, server: list[bytes], /) -> Executable: ...
