"""Training whose result does not depend on how the work is split."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from . import _checkpoint
from ._arrays import Array, aligned_copy, aligned_zeros, as_input, digest_of
from ._batch_tree import Splitter
from ._compiler import Source
from ._errors import Error, real_number, whole_number
from ._files import FilePath, write_atomically
from ._labels import check_labels, loss_for
from ._model import Model
from ._optimizers import SGD, AdamW, Grouping, Optimizer, state_names, step_options
from ._program import open_session
from ._ranks import Facts, Ranks, ranks_of
from ._runtime import VERSION
from ._state import Buffer, Tensors
from ._step import Phase, StepGraphs, StepPrograms
from ._sums import Sums


def _choice(name: str, value: Any, choices: tuple[str | None, ...]) -> str | None:
    if not isinstance(value, str | None) or value not in choices:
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


def _refuse_to_overwrite(path: FilePath, needed: Iterable[Path | None]) -> None:
    for file in needed:
        if file and os.path.exists(file) and os.path.exists(path) and os.path.samefile(path, file):
            raise Error(f"cannot write {path}: it would overwrite {file}, a file of the source")


@dataclass
class _Step:
    """A step that has been checked, and has not begun."""

    number: int
    state: dict[str, Buffer]
    batch: dict[str, Array]
    #: The learning rates, the divisor of the mean loss, and the sizes.
    scalars: dict[str, Array]
    programs: StepPrograms
    #: For each phase.
    sums: list[Sums]


class Trainer:
    """Trains an ONNX model, or one from `dlc.from_torch`. See docs/training.md.

    The weights after each step have the same bits for any `target`, `threads`, `micro_batch`
    and `comm`. Use a trainer from one thread at a time.
    """

    __module__ = "dlc"

    def __init__(
        self,
        source: Source,
        loss: str | None = "cross_entropy",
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
        label_smoothing: float = 0.0,
    ) -> None:
        def set_up() -> Facts:
            """Returns all that can change a bit, apart from what each step is given."""
            from ._network import Network  # Importing onnx takes long.

            self._loss = _choice("loss", loss, ("cross_entropy", "mse", "bce", None))
            smoothing = real_number("label_smoothing", label_smoothing)
            if smoothing > (0 if loss in ("mse", None) else 1):
                raise Error(
                    f"label_smoothing is {smoothing}, but it is at most 1, "
                    "and only for the losses 'cross_entropy' and 'bce'"
                )
            self._optimizer = SGD(lr=0.01) if optimizer is None else optimizer
            if not isinstance(self._optimizer, SGD | AdamW):
                raise Error(f"optimizer is {optimizer!r}, but must be a dlc.SGD or a dlc.AdamW")
            if clip_norm is not None and real_number("clip_norm", clip_norm) == 0:
                raise Error("clip_norm is 0, but must be above 0, or None")
            self._micro_batch = _count_or_zero("micro_batch", micro_batch)
            self._seed = whole_number("seed", seed)

            self._network = network = Network(source)
            network.freeze(frozen or ())
            model, self._has_batch_statistics = network.for_training(freeze_bn)
            self._training_model = model.SerializeToString()
            self._bn_group = _count_or_zero("bn_group", bn_group) * self._has_batch_statistics
            self._leaf = _leaf_size(
                whole_number("sample_group", sample_group, 1, 2**31), self._bn_group
            )
            rule = bn_rule or ("pytorch" if network.is_from_torch else "onnx")
            trained = [name for name in network.parameters if name not in network.frozen]
            self._grouping = grouping = Grouping(
                self._optimizer, trained, lambda pattern: network.matching(pattern, "groups")
            )
            self._options = step_options(self._optimizer) | {
                **grouping.step_options(),
                "label-smoothing": smoothing,
                "sample-group": self._leaf,
                "statistics-group": self._bn_group,
                "unbiased": int(_choice("bn_rule", rule, ("onnx", "pytorch")) == "pytorch"),
                "clip-norm": float(clip_norm or 0),
            }

            self._session = open_session(threads)
            self._gpu = self._session if str(target).startswith("sm_") else None
            self._flags = [f"--target={target}", f"--conv-algorithm={conv_algorithm}"]
            self._predictor = Model(
                network.for_inference(), target, threads, seed, conv_algorithm=conv_algorithm
            )
            self._create_state(trained)
            return {
                "version of dlc": VERSION,
                "loss": str(loss),
                "label_smoothing": smoothing,
                "optimizer": step_options(self._optimizer),
                "clip_norm": self._options["clip-norm"],
                "conv_algorithm": str(conv_algorithm),
                "frozen parameters": sorted(network.frozen),
                "parameter groups": (grouping.groups, grouping.numbers),
                "use of batch statistics (freeze_bn)": self._has_batch_statistics,
                "bn_group": self._bn_group,
                "bn_rule": str(rule),
                "sample_group": self._leaf,
                "model": hashlib.sha256(self._training_model).hexdigest(),
            }

        self._graphs: dict[tuple[str, tuple[int, ...]], StepGraphs] = {}
        # Whether the weights are from a checkpoint, and so may not be those of the other ranks.
        self._was_loaded = False
        self._number = 1
        self._ranks = ranks = ranks_of(comm)
        with ranks.together("dlc.Trainer()"):
            ranks.agree(set_up, lambda facts: facts)
            if isinstance(ranks, Ranks):
                self._join(ranks)

    def _create_state(self, trained: list[str]) -> None:
        weights, self._network.initial = self._network.initial, {}
        # The graphs' name for each weight, and for each tensor of a checkpoint.
        self._weights = {name: self._network.argument(name) for name in weights}
        self._saved = dict(self._weights)
        arrays = {self._weights[name]: array for name, array in weights.items()}
        if not trained:
            raise Error("the model has no parameter to train")
        for name in trained:
            for kind in state_names(self._optimizer):
                self._saved[f"optimizer.{kind}.{name}"] = key = f"{kind}.trained.{name}"
                arrays[key] = aligned_zeros(weights[name].shape, weights[name].dtype)
        # A step counts itself, so that no interrupt can come between that and the update.
        arrays["steps"] = np.zeros((), np.int64)
        #: These are compiled into the step, which packs them once.
        self._constants = [
            self._weights[name]
            for name in self._network.parameters
            if name not in trained and weights[name].ndim > 1
        ]
        self._state = Tensors(arrays, self._gpu, self._constants)

    def _join(self, ranks: Ranks) -> None:
        """Every rank starts from the weights and the seed of the first."""
        seed = np.array(self._seed, np.uint64)
        for array in (seed, *(self._state[key] for key in self._weights.values())):
            ranks.broadcast(array)
        self._seed = int(seed)
        self._number = ranks.trainers = ranks.trainers + 1

    @property
    def step_count(self) -> int:
        """The number of steps taken, those before a loaded checkpoint included."""
        return int(self._state["steps"].view(np.uint64))

    def step(self, x: Any, labels: Any = None, lr: float | None = None) -> float:
        """Takes one step on a batch and returns its mean loss. `lr` holds for this step only."""
        ranks = self._ranks
        with ranks.together(f"step() of trainer {self._number}"):
            step = ranks.agree(lambda: self._prepare(x, labels, lr), self._facts)
            if ranks.any(self._was_loaded):
                ranks.agree(lambda: dict(self._state), lambda state: {"weights": digest_of(state)})
            totals: dict[str, Array] = {}
            for phase, sums in zip(step.programs.phases, step.sums, strict=True):
                totals |= self._sum_in_pieces(step, phase, sums, totals)
            outputs = ranks.agree(lambda: self._outputs(step))
            # It overwrites the state, so all that can fail has come before.
            inputs = step.state | step.scalars | step.batch | totals
            places = {f"new.{key}": buffer for key, buffer in step.state.items()} | outputs
            update = step.programs.update
            ranks.agree(lambda: update.run_into(inputs, places, self._seed, step.number))
            self._was_loaded = False
        return float(outputs["loss"])

    def _prepare(self, x: Any, labels: Any, lr: float | None) -> _Step:
        scalars = {name: np.array(rate) for name, rate in self._grouping.rates(lr).items()}
        batch = self._feeds(x)
        loss = loss_for(self._loss, labels)
        size, stated = len(next(iter(batch.values()))), self._network.stated_batch
        if self._loss is None and stated not in (0, size):
            raise Error(
                f"the batch has {size} samples, but the model's loss is for {stated}; "
                "export it with a symbolic batch"
            )
        programs = self._graphs_for(loss, batch).programs(batch)
        if self._loss is not None:
            dtype = programs.prediction_type
            batch["labels"], count = check_labels(loss, labels, programs.prediction_shape, dtype)
            scalars["count"] = np.array(count, dtype)
        sums = [
            Sums(programs.tree, phase.merge, programs.sizes, self._ranks)
            for phase in programs.phases
        ]
        scalars |= programs.sizes
        return _Step(self.step_count, self._state.buffers(), batch, scalars, programs, sums)

    def _facts(self, step: _Step) -> Facts:
        inputs = {name: array for name, array in step.batch.items() if name != "labels"}
        return {
            "step count": step.number,
            "seed": self._seed,
            "lr": [float(rate) for name, rate in step.scalars.items() if name.startswith("rate")],
            "batch shape": [list(array.shape) for array in inputs.values()],
            "batch": digest_of(inputs),
            "labels": digest_of({name: step.batch[name] for name in step.batch.keys() - inputs}),
        }

    def _sum_in_pieces(
        self, step: _Step, phase: Phase, sums: Sums, earlier: dict[str, Array]
    ) -> dict[str, Array]:
        def sum_piece(first: int, count: int, outputs: Mapping[str, Array]) -> None:
            piece = {name: array[first : first + count] for name, array in step.batch.items()}
            inputs = step.state | step.scalars | earlier | piece
            phase.sums[count].run_into(inputs, outputs, self._seed, step.number, first)

        return sums.total(sum_piece)

    def _outputs(self, step: _Step) -> dict[str, Array]:
        return {
            name: np.empty(shape, dtype)
            for name, shape, dtype in step.programs.update.outputs
            if not name.startswith("new.")
        }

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

    def _graphs_for(self, loss: str, batch: Mapping[str, Array]) -> StepGraphs:
        from ._network import with_ranks
        from ._onnx_file import with_weights

        ranks = {name: array.ndim for name, array in batch.items()}
        key = loss, tuple(ranks.values())
        if key not in self._graphs:
            self._graphs[key] = StepGraphs(
                with_weights(
                    with_ranks(self._training_model, ranks),
                    {key: self._state[key] for key in self._constants},
                ),
                self._options | {"loss": loss},
                self._session,
                self._flags,
                Splitter(
                    self._micro_batch,
                    self._leaf,
                    self._bn_group,
                    self._has_batch_statistics,
                    self._ranks.size,
                ),
                self._ranks.rank,
            )
        return self._graphs[key]

    def predict(self, x: Any) -> Any:
        """The model's output, or a tuple of them, with running statistics and no dropout."""
        feeds = self._feeds(x) | {key: self._state.on_host[key] for key in self._weights.values()}
        outputs = tuple(self._predictor._run(feeds, self.step_count, self._state.buffers()))
        return outputs[0] if len(outputs) == 1 else outputs

    def parameters(self) -> dict[str, Array]:
        """Copies of the parameters and of the buffers that a step updates, by name."""
        return {name: self._state[key].copy() for name, key in self._weights.items()}

    def save(self, path: FilePath) -> None:
        """Writes the weights, the optimizer's state, the step and the seed, atomically."""
        _refuse_to_overwrite(path, [self._network.file, *self._network.data_files])
        tensors = {name: self._state[key] for name, key in self._saved.items()}
        _checkpoint.write(path, tensors, self.step_count, self._seed)

    def load(self, path: FilePath) -> None:
        """Resumes from what `save` wrote. After an error the trainer is as it was."""
        like = {name: self._state.on_host[key] for name, key in self._saved.items()}
        tensors, step, seed = _checkpoint.read(path, like)
        state = {key: aligned_copy(tensors.pop(name)) for name, key in self._saved.items()}
        state["steps"] = np.array(step, np.uint64).view(np.int64)
        changes = any(state[key].tobytes() != self._state[key].tobytes() for key in self._constants)
        graphs = {} if changes else self._graphs
        if not changes:
            state |= {key: self._state[key] for key in self._constants}
        loaded = Tensors(state, self._gpu, self._constants)
        self._was_loaded, self._state, self._seed, self._graphs = True, loaded, seed, graphs

    def export(self, path: FilePath) -> None:
        """Writes the model for inference, with the present weights, as ONNX.

        It may replace the source's own file, but none that holds the source's external data.
        """
        _refuse_to_overwrite(path, self._network.data_files)
        write_atomically(path, self._network.exported(self.parameters()))
