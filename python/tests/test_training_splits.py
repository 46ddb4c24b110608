"""The weights do not depend on threads, targets, micro-batches or ranks."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from cases import WIDE, normal
from networks import cnn, cnn_batch, digest, linear, mpirun
from onnx_models import network

import dlc
from dlc._batch_tree import BatchTree


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("nesterov", [False, True])
def test_least_squares(dtype, nesterov):
    start = normal([300, 1], dtype)
    batches = [(normal([4, 300], dtype, i), normal([4, 1], dtype, i)) for i in range(4)]
    w, velocity = start.astype(WIDE), 0
    for x, y in batches:
        gradient = x.T @ (x @ w - y) / 2 + w / 2
        velocity = 0.9 * velocity + gradient
        w = w - 0.01 * (gradient + 0.9 * velocity if nesterov else velocity)

    digests = set()
    for micro_batch in (1, 2, 4):
        sgd = dlc.SGD(0.01, momentum=0.9, nesterov=nesterov, weight_decay=0.5)
        trainer = dlc.Trainer(linear(start), "mse", sgd, micro_batch)
        for batch in batches:
            trainer.step(*batch)
        digests.add(digest(trainer))
    assert len(digests) == 1
    assert abs(trainer.parameters()["w"] - w).max() < 8 * np.finfo(dtype).eps * abs(w).max()


def train_cnn(size=11, bn_group=3, **options):
    """A group that is no power of two, and a batch that ends in a short one."""
    trainer = dlc.Trainer(cnn(), optimizer=dlc.AdamW(0.01), bn_group=bn_group, seed=3, **options)
    losses = [trainer.step(*cnn_batch(size, step)) for step in range(3)]
    return f"{digest(trainer)} {losses}"


@pytest.mark.every_target
def test_threads_targets_and_micro_batches(targets):
    expected = train_cnn(target="reference")
    assert train_cnn(target="reference", micro_batch=3) == expected
    assert train_cnn(threads=1) == train_cnn(threads=7) == expected
    for target in targets():
        assert train_cnn(target=target) == expected


def test_groups_in_one_graph_or_in_several():
    whole, split = (train_cnn(8, 2, micro_batch=n, clip_norm=0.1, sample_group=2) for n in (8, 5))
    assert whole == split


@pytest.mark.parametrize(
    "ranks", [3, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, 4, 5))]
)
def test_mpi_ranks(ranks):
    script = (
        "from mpi4py import MPI; from test_training_splits import train_cnn; "
        "results = MPI.COMM_WORLD.allgather(train_cnn(comm=MPI.COMM_WORLD, threads=1)); "
        "MPI.COMM_WORLD.rank or print(*results, sep='\\n')"
    )
    expected = train_cnn()
    command = [*mpirun(ranks), sys.executable, "-c", script]
    done = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True)
    assert done.stdout.splitlines() == [expected] * ranks, done.stderr


def test_batch_that_is_merged_moved_and_broadcast():
    """Embeddings, a token broadcast to the batch, and dropout where the batch is innermost."""
    model = network(
        "(int64[N, 3] tokens) => (float[N, 6] y)",
        """e = Gather(table, tokens)
           n = Shape<end = 1>(tokens)
           size = Concat<axis = 0>(n, tail)
           spread = Expand(start, size)
           scaled = Tanh(spread)
           joined = Concat<axis = 1>(scaled, e)
           moved = Transpose<perm = [1, 0, 2]>(joined)
           rows = Reshape(moved, flat)
           dropped = Dropout(rows)
           mixed = MatMul(dropped, w)
           back = Reshape(mixed, steps)
           mean = ReduceMean<keepdims = 0>(back, first)
           y = Gemm<transB = 1>(mean, table)""",
        table=normal([6, 5], np.float32),
        start=normal([1, 1, 5], np.float32),
        w=normal([5, 5], np.float32),
        **{"tail": [1, 5], "flat": [-1, 5], "steps": [4, -1, 5], "first": [0]},
    )
    tokens, digests = np.arange(15).reshape(5, 3) % 6, set()
    for micro_batch, target in [(5, "host"), (2, "reference"), (1, "reference")]:
        trainer = dlc.Trainer(model, micro_batch=micro_batch, target=target)
        trainer.step(tokens, tokens[:, 1])
        digests.add(digest(trainer))
    assert len(digests) == 1


@pytest.mark.parametrize("unit", [1, 3])
def test_pieces_join_into_the_whole_tree(unit):
    def tree(items):
        while len(items) > 1:
            items = [
                tuple(items[i : i + 2]) if items[i + 1 :] else items[i]
                for i in range(0, len(items), 2)
            ]
        return items[0]

    def piece(first, count):
        assert count <= limit
        return tree(list(range(first, first + count, unit)))

    for batch in range(1, 40):
        for limit in range(unit, 12):
            total = BatchTree(batch, unit, unit, limit, 1).total(piece, lambda *pair: pair, 0, None)
            assert total == tree(list(range(0, batch, unit)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"micro_batch": 2}, "statistics over the whole batch.*set bn_group"),
        ({"micro_batch": 2, "bn_group": 4}, "bn_group keeps 4 samples together"),
        ({"bn_group": 6, "sample_group": 2}, "times a power of 2"),
    ],
)
def test_a_split_that_would_change_the_result_is_refused(options, message):
    with pytest.raises(dlc.Error, match=message):
        dlc.Trainer(cnn(), **options).step(*cnn_batch(8))
