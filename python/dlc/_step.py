"""Builds the graphs of a training step with `dlc-compile` and `dlc-opt`."""

import re
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from . import _runtime
from ._compiler import TOOLS
from ._errors import Error
from ._program import Program

#: The batch at which a model is imported: a prime, so that its axis can be told from others.
PROBE = 10007


def _tool(name: str, arguments: Sequence[str], text: str = "") -> str:
    try:
        done = subprocess.run([TOOLS / name, *arguments], input=text.encode(), capture_output=True)
    except (OSError, ValueError) as error:
        raise Error(f"cannot run the compiler: {error}") from error
    if done.returncode == 0:
        return done.stdout.decode()
    complaint = done.stderr.decode(errors="replace").strip()
    message = complaint.partition("error: ")[2].partition("\n")[0] or complaint
    raise Error(re.sub(r'^loc\("(.*?)"\): ', r"node '\1': ", message))


class StepGraphs:
    """The training step for samples of one shape, at any batch size."""

    def __init__(
        self,
        model: bytes,
        shapes: Mapping[str, tuple[int, ...]],
        session: _runtime.Session,
        flags: list[str],
    ) -> None:
        self._session, self._flags = session, flags
        self._programs: dict[tuple[str, ...], Program] = {}
        with tempfile.TemporaryDirectory(prefix="dlc-") as folder:
            path = Path(folder, "model.onnx")
            path.write_bytes(model)

            def load(batch: int) -> str:
                sizes = {name: "x".join(map(str, (batch, *rest))) for name, rest in shapes.items()}
                given = [f"--shape={name}={size}" for name, size in sizes.items()]
                return _tool("dlc-compile", [*given, "--emit=mlir", "-o", "-", str(path)])

            try:
                self._network = load(PROBE)
            except Error as error:
                message = str(error).replace(f"{path}: ", "").replace("'fed.", "'")
                if str(PROBE) in message:
                    message += (
                        f". The model was tried at a batch of {PROBE}, because it must take any. "
                        "If the node has a batch size built in, write it with -1, or use "
                        "dlc.from_torch"
                    )
                raise Error(message) from None
        # A lost batch axis is reported now, before the labels are held against the output.
        self._transform((f"--dlc-bind-batch=probe={PROBE}", "--dlc-build-step=loss=squared-error"))
        returned = re.findall(r"^ *return [^:]*: tensor<((?:\d+x)*)(\w+)>", self._network, re.M)
        extents, element = returned[-1]
        #: Of the first output, without its batch axis.
        self.prediction_shape = tuple(map(int, extents.split("x")[1:-1]))
        self.prediction_type = np.dtype(np.float64 if element == "f64" else np.float32)

    def _transform(self, passes: Sequence[str]) -> str:
        return _tool("dlc-opt", [*passes, "--mlir-print-debuginfo"], self._network)

    def program(self, size: int, options: Mapping[str, object], part: str | None = None) -> Program:
        """The step for `size` samples, or one part of it."""
        settings = " ".join(f"{name}={value}" for name, value in options.items())
        passes = (
            f"--dlc-bind-batch=probe={PROBE} size={size}",
            f"--dlc-build-step={settings}",
            *([f"--dlc-split-step=part={part}"] if part else []),
        )
        if passes not in self._programs:
            graph = self._transform(passes)
            self._programs[passes] = Program.of_graph(self._session, graph, self._flags)
        return self._programs[passes]
