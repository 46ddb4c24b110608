"""Runs the bundle's recorded calls again, and compares their bits."""

import ctypes
import json
import math
from typing import Any

import numpy as np
from library import HERE, TYPES, CallFailed, Runtime, buffers, digest

CASES = json.loads((HERE / "cases.json").read_text())
_DTYPES = {number: np.dtype(name) for name, number in TYPES.items()}


class Replay:
    """One call, for one target."""

    def __init__(self, runtime: Runtime, call: dict[str, Any], target: str) -> None:
        self.runtime, self.call, self.is_gpu = runtime, call, target.startswith("sm_")
        self.model = runtime.load(*(HERE / "files" / name for name in call["code"][target]))
        runtime.configure(**call["settings"])
        self.reset()

    def reset(self) -> None:
        self.inputs = list(np.load(HERE / "files" / self.call["inputs"]).values())
        self.outputs = [
            np.zeros(y["room"], y["dtype"]) if y["updates"] is None else self.inputs[y["updates"]]
            for y in self.call["outputs"]
        ]
        self.buffers = buffers(self.inputs), buffers(self.outputs)

    def launches(self) -> list[dict[str, Any]]:
        return self.runtime.launches(self.model, self.call["dims"])

    def wrong_outputs(self) -> list[str]:
        return [
            expected["label"]
            for y, expected in zip(self.outputs, self.call["outputs"], strict=True)
            if digest(y.reshape(-1)[: math.prod(expected["shape"])]) != expected["digest"]
        ]

    def first_wrong_op(self) -> str | None:
        """Among the ops that reach memory whole."""
        launches, expected, wrong = self.launches(), self.call["ops"], {}

        def compare(number: int, address: int) -> None:
            launch = launches[number]
            is_whole = number >= 0 and launch["slices"] == 1 and launch["type"] in _DTYPES
            op = is_whole and expected.get(str(launch["op"]))
            if op and digest(self._read(launch, address)) != op["digest"]:
                wrong[launch["op"]] = f"{op['name']} in kernel {launch['kernel']}"

        self.reset()
        self.runtime.observe(self.model, *self.buffers, compare)
        return wrong[min(wrong)] if wrong else None

    def _read(self, launch: dict[str, Any], address: int) -> Any:
        shape, strides = np.array(launch["shape"], int), np.array(launch["strides"], int)
        span = np.empty(shape.all() * (1 + (shape - 1) @ strides), _DTYPES[launch["type"]])
        copy = self.runtime.copy if self.is_gpu else ctypes.memmove
        copy(span.ctypes.data, address, span.nbytes)
        return np.lib.stride_tricks.as_strided(span, shape, strides * span.itemsize)


def check_bits(name: str, target: str) -> dict[str, Any]:
    case = CASES[name]
    for number, call in enumerate(case["calls"]):
        # A checked run finds stray accesses, and only a plain one replays a CUDA graph.
        for checked in (False,) if case["peer"] else (True, False):
            with Runtime(checked, threads=3 if checked else 0) as runtime:
                replay = Replay(runtime, call, target)
                runtime.run(replay.model, *replay.buffers)
                if wrong := replay.wrong_outputs():
                    result = {"status": "failed", "call": number, "checked": checked}
                    try:
                        first = replay.first_wrong_op()
                    except CallFailed as failure:
                        first = str(failure)
                    return result | {"outputs": wrong, "first_op": first or wrong[0]}
    return {"status": "passed"}
