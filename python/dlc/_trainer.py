"""Training whose result does not depend on how the work is split."""

import hashlib
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from . import _checkpoint
from ._arrays import Array, as_input
from ._batch_tree import BatchTree
from ._compiler import Source
from ._errors import Error, real_number, whole_number
from ._labels import prepare_labels
from ._model import Model
from ._optimizers import SGD, AdamW, Optimizer, state_names, step_options
from ._program import open_session
from ._step import StepGraphs


def _choice(name: str, value: Any, choices: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise Error(f"{name} is {value!r}, but must be {' or '.join(map(repr, choices))}")
    return value


def _count_or_zero(name: str, value: int | None) -> int:
    return 0 if value is None else whole_number(name, value, 1, 2**31)


def _leaf_size(sample_group: int, bn_group: int) -> int:
    """A group of batch statistics must be a subtree of the sum over the batch."""
    if not bn_group:
        return sample_group
    if sample_group == 1:
        return bn_group // (bn_group & -bn_group)
    if bn_group % sample_group or (bn_group // sample_group).bit_count() != 1:
        raise Error(
            f"bn_group is {bn_group}, but must be sample_group ({sample_group}) times a power of 2"
        )
    return sample_group


class Trainer:
    """Trains an ONNX model, or one from `dlc.from_torch`. See docs/training.md.

    The weights after each step have the same bits for any `target`, `threads`, `micro_batch`
    and `comm`. Use a trainer from one thread at a time.
    """

    __module__ = "dlc"

    def __init__(
        self,
        source: Source,
        loss: str = "cross_entropy",
        optimizer: Optimizer | None = None,
        micro_batch: int | None = None,
        target: str = "host",
        threads: int | None = None,
        seed: int = 0,
        comm: Any = None,
        *,
        frozen: str | Iterable[str] = (),
        clip_norm: float | None = None,
        freeze_bn: bool = False,
        bn_group: int | None = None,
        bn_rule: str | None = None,
        sample_group: int = 1,
        conv_algorithm: str = "auto",
    ) -> None:
        from ._network import Network  # Importing onnx takes long.

        self._loss = _choice("loss", loss, ("cross_entropy", "mse"))
        self._optimizer = SGD(lr=0.01) if optimizer is None else optimizer
        if not isinstance(self._optimizer, SGD | AdamW):
            raise Error(f"optimizer is {optimizer!r}, but must be a dlc.SGD or a dlc.AdamW")
        if clip_norm is not None and real_number("clip_norm", clip_norm) == 0:
            raise Error("clip_norm is 0, but must be above 0, or None")
        self._micro_batch = _count_or_zero("micro_batch", micro_batch)
        self._seed = whole_number("seed", seed)
        self._step_count = 0

        self._network = network = Network(source)
        network.freeze(frozen or ())
        model, self._has_batch_statistics = network.for_training(freeze_bn)
        self._training_model = model.SerializeToString()
        self._bn_group = _count_or_zero("bn_group", bn_group) * self._has_batch_statistics
        self._leaf = _leaf_size(
            whole_number("sample_group", sample_group, 1, 2**31), self._bn_group
        )
        bn_rule = bn_rule or ("pytorch" if network.is_from_torch else "onnx")
        self._options = step_options(self._optimizer) | {
            "sample-group": self._leaf,
            "statistics-group": self._bn_group,
            "unbiased": int(_choice("bn_rule", bn_rule, ("onnx", "pytorch")) == "pytorch"),
            "clip-norm": float(clip_norm or 0),
        }

        self._session = open_session(threads)
        self._flags = [f"--target={target}", f"--conv-algorithm={conv_algorithm}"]
        self._predictor = Model(
            network.for_inference(), target, threads, seed, conv_algorithm=conv_algorithm
        )
        self._graphs: dict[tuple[tuple[int, ...], ...], StepGraphs] = {}
        self._create_state()
        self._comm = None
        if comm is not None:
            self._join(comm)

    def _create_state(self) -> None:
        weights, self._network.initial = self._network.initial, {}
        # The graphs' name for each weight, and for each tensor of a checkpoint.
        self._weights = {name: self._network.argument(name) for name in weights}
        self._saved = dict(self._weights)
        self._state = {self._weights[name]: array for name, array in weights.items()}
        trained = [name for name in weights if self._weights[name].startswith("trained.")]
        if not trained:
            raise Error("the model has no parameter to train")
        for name in trained:
            for kind in state_names(self._optimizer):
                self._saved[f"optimizer.{kind}.{name}"] = key = f"{kind}.trained.{name}"
                self._state[key] = np.zeros_like(weights[name])
        # A step writes these and then swaps them in, so an interrupted one changes nothing.
        self._spare = {f"new.{key}": np.empty_like(array) for key, array in self._state.items()}

    def _join(self, comm: Any) -> None:
        """Every rank starts from the weights and the seed of the first."""
        if not hasattr(comm, "Bcast"):
            raise Error(f"comm is {comm!r}, but must be an mpi4py communicator")
        if comm.Get_size() == 1:
            return
        self._comm = comm.Dup()
        shapes = [(key, array.shape, array.dtype.name) for key, array in self._state.items()]
        self._agree("model or settings", shapes, self._loss, self._options)
        self._seed = self._comm.bcast(self._seed)
        for array in self._state.values():
            self._comm.Bcast(array.reshape(-1).view(np.uint8))

    def _agree(self, what: str, *values: Any) -> None:
        """Ranks that differ would wait for each other for ever, or drift apart."""
        digest = hashlib.sha256(repr(values).encode()).digest()
        if self._comm is not None and len(set(self._comm.allgather(digest))) > 1:
            raise Error(f"the ranks differ in their {what}")

    @property
    def step_count(self) -> int:
        """The number of steps taken, those before a loaded checkpoint included."""
        return self._step_count

    def step(self, x: Any, labels: Any, lr: float | None = None) -> float:
        """Takes one step on a batch and returns its mean loss. `lr` holds for this step only."""
        rate = real_number("lr", self._optimizer.lr if lr is None else lr)
        batch = self._feeds(x)
        graphs = self._graphs_for(batch)
        size = len(next(iter(batch.values())))
        shape, dtype = (size, *graphs.prediction_shape), graphs.prediction_type
        loss, batch["labels"], count = prepare_labels(self._loss, labels, shape, dtype)
        shapes = [array.shape for array in batch.values()]
        self._agree("batch shape, rate or step", shapes, loss, count, rate, self._step_count)

        tree = self._tree(size)
        options = self._options | {"loss": loss}
        if self._bn_group:
            options["whole-batch"] = size
        inputs = self._state | {"rate": np.array(rate), "count": np.array(count, dtype)}
        if tree.first_piece == size and self._comm is None:
            program = graphs.program(size, options)
            inputs |= batch
        else:
            program = graphs.program(tree.first_piece, options, "update")
            inputs |= self._sum_in_pieces(tree, graphs, options, inputs, batch)
        result = np.empty((), dtype)
        program.run_into(inputs, self._spare | {"loss": result}, self._seed, self._step_count)

        written = [name for name, _, _ in program.outputs if name != "loss"]
        state = self._state | {name.removeprefix("new."): self._spare[name] for name in written}
        spare = self._spare | {name: self._state[name.removeprefix("new.")] for name in written}
        self._state, self._spare, self._step_count = state, spare, self._step_count + 1
        return float(result)

    def _feeds(self, x: Any) -> dict[str, Array]:
        types = self._network.inputs
        if not isinstance(x, Mapping) and len(types) == 1:
            x = {next(iter(types)): x}
        if not isinstance(x, Mapping) or x.keys() != types.keys() or not types:
            raise Error(f"the batch must be a dict of the model's inputs, {list(types)}")
        feeds = {f"fed.{name}": as_input(name, x[name], dtype) for name, dtype in types.items()}
        sizes = {array.shape[:1] for array in feeds.values()}
        if len(sizes) > 1 or sizes == {()}:
            shapes = [list(array.shape) for array in feeds.values()]
            raise Error(f"axis 0 of every input must be the batch, but their shapes are {shapes}")
        return feeds

    def _graphs_for(self, batch: Mapping[str, Array]) -> StepGraphs:
        shapes = {name: array.shape[1:] for name, array in batch.items()}
        key = tuple(shapes.values())
        if key not in self._graphs:
            self._graphs[key] = StepGraphs(self._training_model, shapes, self._session, self._flags)
        return self._graphs[key]

    def _tree(self, size: int) -> BatchTree:
        if size == 0:
            raise Error("the batch is empty")
        limit = self._micro_batch or size
        ranks = 1 if self._comm is None else self._comm.Get_size()
        is_split = limit < size or (ranks > 1 and size > 1)
        if self._has_batch_statistics and not self._bn_group and is_split:
            raise Error(
                "batch-norm takes its statistics over the whole batch, so splitting it would "
                "change the result; set bn_group to take them over fixed groups, or freeze_bn"
            )
        unit = self._bn_group or self._leaf
        if limit < min(unit, size):
            raise Error(
                f"micro_batch is {limit}, but {'bn_group' if self._bn_group else 'sample_group'} "
                f"keeps {unit} samples together; splitting them would change the result"
            )
        return BatchTree(size, unit, self._bn_group or 1, limit, ranks)

    def _sum_in_pieces(
        self,
        tree: BatchTree,
        graphs: StepGraphs,
        options: Mapping[str, object],
        inputs: dict[str, Array],
        batch: Mapping[str, Array],
    ) -> dict[str, Array]:
        # All sums of a piece lie in one buffer, which is one message.
        adder = graphs.program(tree.first_piece, options, "merge")
        places, size = {}, 0
        for name, shape, dtype in adder.outputs:
            places[name.removeprefix("new.")] = (shape, dtype, size)
            size += -(-math.prod(shape) * dtype.itemsize // 64) * 64

        def views(buffer: Array, prefix: str = "") -> dict[str, Array]:
            return {
                prefix + name: np.ndarray(shape, dtype, buffer, offset)
                for name, (shape, dtype, offset) in places.items()
            }

        def compute(first: int, count: int) -> Array:
            sums = np.empty(size, np.uint8)
            piece = {name: array[first : first + count] for name, array in batch.items()}
            graphs.program(count, options, "sums").run_into(
                inputs | piece, views(sums, "new."), self._seed, self._step_count, first
            )
            return sums

        def merge(left: Array, right: Array) -> Array:
            sums = np.empty(size, np.uint8)
            adder.run_into(views(left) | views(right, "more."), views(sums, "new."), 0, 0)
            return sums

        return views(tree.total(compute, merge, size, self._comm))

    def predict(self, x: Any) -> Any:
        """The model's output, or a tuple of them, with running statistics and no dropout."""
        feeds = self._feeds(x) | {key: self._state[key] for key in self._weights.values()}
        outputs = tuple(self._predictor.run(feeds, self._step_count).values())
        return outputs[0] if len(outputs) == 1 else outputs

    def parameters(self) -> dict[str, Array]:
        """Copies of the parameters and of batch-norm's running statistics, by name."""
        return {name: self._state[key].copy() for name, key in self._weights.items()}

    def save(self, path: _checkpoint.FilePath) -> None:
        """Writes the weights, the optimizer's state, the step and the seed, atomically."""
        tensors = {name: self._state[key] for name, key in self._saved.items()}
        _checkpoint.write(path, tensors, self._step_count, self._seed)

    def load(self, path: _checkpoint.FilePath) -> None:
        """Resumes from what `save` wrote. After an error the trainer is as it was."""
        like = {name: self._state[key] for name, key in self._saved.items()}
        tensors, self._step_count, self._seed = _checkpoint.read(path, like)
        self._state = {key: np.array(tensors[name]) for name, key in self._saved.items()}

    def export(self, path: _checkpoint.FilePath) -> None:
        """Writes the model for inference, with the present weights, as ONNX."""
        model = self._network.exported(self.parameters())
        _checkpoint.write_atomically(path, model.SerializeToString())
