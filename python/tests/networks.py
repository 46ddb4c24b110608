"""Small ONNX networks for the tests of training."""

import hashlib
import shutil
import sys
from pathlib import Path

import numpy as np
from cases import normal
from onnx_models import network

import dlc


def linear(w):
    element = "double" if w.dtype == np.float64 else "float"
    return network(f"({element}[N, {len(w)}] x) => ({element}[N, 1] y)", "y = MatMul(x, w)", w=w)


def cnn():
    """Has each kind of op that a split could disturb: statistics, dropout, shared sums."""
    ones = np.ones(3, np.float32)
    return network(
        "(float[N, 1, 5, 5] x) => (float[N, 4] y)",
        """c = Conv<pads = [1, 1, 1, 1]>(x, filters)
           n = BatchNormalization(c, scale, shift, mean, variance)
           r = Relu(n)
           f = Flatten(r)
           d = Dropout(f)
           y = Gemm<transB = 1>(d, w, b)""",
        filters=normal([3, 1, 3, 3], np.float32),
        **{"scale": ones, "shift": 0 * ones, "mean": 0 * ones, "variance": ones},
        w=normal([4, 75], np.float32) / 8,
        b=normal([4], np.float32),
    )


def cnn_batch(size, step=0):
    return normal([size, 1, 5, 5], np.float32, step), (np.arange(size) + step) % 4


def digest(trainer):
    arrays = trainer.parameters().values()
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()


def steps_at_fixed_shapes(model, batches, folder, **options):
    """The loss and the digest after each step. Each has a new trainer, and so one shape."""
    results, path = [], folder / "checkpoint"
    for batch in batches:
        trainer = dlc.Trainer(model, target="reference", **options)
        if results:
            trainer.load(path)
        results.append((trainer.step(*batch), digest(trainer)))
        trainer.save(path)
    return results


def mpirun(ranks):
    """The launcher of this Python's environment, or else the system's."""
    return [shutil.which("mpirun", path=Path(sys.executable).parent) or "mpirun", "-n", str(ranks)]
