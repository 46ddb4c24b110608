"""Trains a small CNN on scikit-learn's digits, and prints a digest of its weights.

The digest is the same for any --threads, --micro-batch and --target, under `mpirun` with --mpi,
and after a kill and a restart with --checkpoint. Needs onnx, scikit-learn, tqdm and matplotlib.
"""

import argparse
import hashlib
import itertools
import math
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from sklearn.datasets import load_digits
from tqdm import tqdm

import dlc

BATCH = 32
#: Batch-norm takes its statistics over this many samples, so the batch can be cut in four.
GROUP = 8
TEST_IMAGES = 357
PEAK_RATE = 0.05
MIN_ACCURACY = 0.98

NETWORK = """
<ir_version: 9, opset_import: ["" : 18]>
digits (float[batch, 1, 8, 8] image) => (float[batch, 10] scores) {
  c1 = Conv<pads = [1, 1, 1, 1]>(image, filters1)
  n1 = BatchNormalization(c1, scale1, shift1, mean1, variance1)
  r1 = Relu(n1)
  c2 = Conv<pads = [1, 1, 1, 1]>(r1, filters2)
  n2 = BatchNormalization(c2, scale2, shift2, mean2, variance2)
  r2 = Relu(n2)
  pooled = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(r2)
  flat = Flatten(pooled)
  ratio = Constant<value = float {0.3}>()
  dropped = Dropout(flat, ratio)
  scores = Gemm<transB = 1>(dropped, weights, bias)
}"""


def build_network() -> onnx.ModelProto:
    streams = itertools.count()

    def drawn(*shape: int) -> np.ndarray:
        return dlc.random.normal(shape, stream=next(streams)) / math.sqrt(math.prod(shape[1:]))

    tensors = {"weights": drawn(10, 32 * 4 * 4), "bias": np.zeros(10, np.float32)}
    for layer, (inputs, channels) in enumerate([(1, 16), (16, 32)], 1):
        tensors[f"filters{layer}"] = drawn(channels, inputs, 3, 3)
        for name, value in {"scale": 1, "shift": 0, "mean": 0, "variance": 1}.items():
            tensors[f"{name}{layer}"] = np.full(channels, value, np.float32)
    model = onnx.parser.parse_model(NETWORK)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(t, n) for n, t in tensors.items())
    return model


def shuffled(count: int, stream: int) -> np.ndarray:
    """A function of its arguments alone, so that a resumed run sees the same batches."""
    return np.argsort(dlc.random.bits(count, seed=1, stream=stream), kind="stable")


def plot(losses: dict[int, float], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 3.5), layout="constrained")
    axes = figure.subplots()
    axes.semilogy(list(losses), list(losses.values()), linewidth=0.8)
    axes.set(xlabel="step", ylabel="cross-entropy of the batch")
    figure.savefig(path)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=12)
    parser.add_argument("--steps", type=int, help="stop after this many, for a slow target")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--micro-batch", type=int, help=f"{GROUP} or more")
    parser.add_argument("--target", default="host")
    parser.add_argument("--mpi", action="store_true", help="share each batch among mpirun's ranks")
    parser.add_argument("--checkpoint", type=Path, help="saved after each epoch, and resumed from")
    parser.add_argument("--plot", type=Path, default=Path("loss.png"))
    return parser.parse_args()


def main() -> int:
    arguments, comm = parse_arguments(), None
    if arguments.mpi:
        from mpi4py import MPI

        comm = MPI.COMM_WORLD
    is_first = comm is None or comm.rank == 0

    digits = load_digits()
    images, labels = (digits.images[:, None] / 16).astype(np.float32), digits.target
    test, train = np.split(shuffled(len(images), stream=0), [TEST_IMAGES])
    trainer = dlc.Trainer(
        build_network(),
        loss="cross_entropy",
        optimizer=dlc.SGD(momentum=0.9, nesterov=True, weight_decay=5e-4),
        micro_batch=arguments.micro_batch,
        target=arguments.target,
        threads=arguments.threads,
        comm=comm,
        bn_group=GROUP,
    )
    if arguments.checkpoint and arguments.checkpoint.exists():
        trainer.load(arguments.checkpoint)

    per_epoch, losses = len(train) // BATCH, {}
    total = arguments.epochs * per_epoch
    first, last = trainer.step_count, min(arguments.steps or total, total)
    progress = tqdm(range(first, last), initial=first, total=last, disable=not is_first)
    for step in progress:
        epoch, index = divmod(step, per_epoch)
        batch = train[shuffled(len(train), stream=1 + epoch)][index * BATCH :][:BATCH]
        rate = PEAK_RATE * min((step + 1) / per_epoch, 1 - step / total)
        losses[step] = trainer.step(images[batch], labels[batch], lr=rate)
        progress.set_postfix(loss=f"{losses[step]:.3f}", refresh=False)
        if is_first and arguments.checkpoint and index == per_epoch - 1:
            trainer.save(arguments.checkpoint)
    if not is_first:
        return 0

    weights = b"".join(array.tobytes() for array in trainer.parameters().values())
    print(f"weights after {trainer.step_count} steps: {hashlib.sha256(weights).hexdigest()}")
    if last < total:
        return 0
    accuracy = np.mean(trainer.predict(images[test]).argmax(1) == labels[test])
    print(f"test accuracy: {accuracy:.1%} of {len(test)} images")
    if losses:
        plot(losses, arguments.plot)
        print(f"loss plot: {arguments.plot}")
    return 0 if accuracy >= MIN_ACCURACY else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except dlc.Error as error:
        sys.exit(f"error: {error}")
