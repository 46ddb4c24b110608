"""The compiled programs of a training step, for whatever shapes its batches have."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from . import _runtime
from ._arrays import Array
from ._batch_tree import BatchTree, Splitter
from ._compiler import Compilation, InMemory
from ._errors import Error
from ._program import Program, Sized
from ._shapes import Axes, ShapePolicy

#: The dimension on axis 0 of every input that is fed.
BATCH = "dlc.batch"
_WHOLE_BATCH = "dlc.whole_batch"


@dataclass(frozen=True)
class Phase:
    """Sums over the batch, which may need the totals of earlier phases."""

    merge: Sized
    #: By the number of samples in a piece.
    sums: Mapping[int, Sized]


@dataclass(frozen=True)
class StepPrograms:
    """All that this rank runs for a batch of one shape."""

    tree: BatchTree
    #: The whole step, or with `phases` only what follows the sums over the batch.
    update: Sized
    phases: Sequence[Phase]
    #: Empty inputs that give a program the sizes which its other inputs do not.
    sizes: Mapping[str, Array]
    prediction_shape: tuple[int, ...]
    prediction_type: np.dtype[np.floating]


def _compilation(model: InMemory, flags: Sequence[str]) -> Compilation:
    try:
        return Compilation(model, flags)
    except Error as error:
        error.args = (str(error).removeprefix(f"{model.file_name}: ").replace("'fed.", "'"),)
        raise


class _Parts:
    """The step and its parts at one binding of the dimensions, each compiled when first needed."""

    def __init__(self, model: InMemory, session: _runtime.Session, flags: list[str]) -> None:
        self._model, self._session, self._flags = model, session, flags
        self._takes_any_batch = any(flag.startswith(f"--dim={BATCH}=") for flag in flags)
        self._programs: dict[tuple[str, ...], Program] = {}

    def _program(self, part: str | None = None, samples: int = 0, phase: int = 0) -> Program:
        flags: tuple[str, ...] = (f"--step-part={part}", f"--step-phase={phase}") if part else ()
        if part and not self._takes_any_batch:
            flags += (f"--step-piece={samples}",)
        if flags not in self._programs:
            compilation = _compilation(self._model, [*self._flags, *flags])
            self._programs[flags] = Program(self._session, compilation)
        return self._programs[flags]

    def needed(
        self, tree: BatchTree, rank: int
    ) -> tuple[Program, list[tuple[Program, dict[int, Program]]]]:
        """The program that updates, and for each phase those that merge and sum."""
        if tree.is_whole:
            return self._program(), []
        update = self._program("update", tree.first_piece)
        sums = (re.fullmatch(r"sum(\d*)\.\d+", name) for name, _, _ in update.inputs)
        return update, [
            (
                self._program("merge", tree.first_piece, phase),
                {count: self._program("sums", count, phase) for count in tree.counts(rank)},
            )
            for phase in sorted({int(each[1] or 0) for each in sums if each}, reverse=True)
        ]


@dataclass
class _StepCompiler:
    """What the policy calls. It does not know the policy, so no cycle keeps a session alive."""

    model: InMemory
    axes: Mapping[str, Axes]
    session: _runtime.Session
    flags: list[str]
    splitter: Splitter
    rank: int
    #: Of the batch that is waiting for its programs.
    tree: BatchTree = field(init=False)

    def compile(self, flags: list[str]) -> _Parts:
        parts = _Parts(self.model, self.session, [*self.flags, *flags])
        # The policy must hear now if these flags do not compile.
        parts.needed(self.tree, self.rank)
        return parts

    def at(self, parts: _Parts, shapes: Mapping[str, tuple[int, ...]]) -> StepPrograms:
        sizes = {
            axis: size
            for name, shape in shapes.items()
            for axis, size in zip(self.axes[name], shape, strict=True)
            if isinstance(axis, str)
        }
        sizes[_WHOLE_BATCH] = sizes[BATCH]
        tree = self.splitter.tree(sizes[BATCH])
        update, phases = parts.needed(tree, self.rank)
        sized = update.at_sizes(sizes)
        _, shape, dtype = next(each for each in sized.outputs if each[0] == "prediction")
        return StepPrograms(
            tree,
            sized,
            [
                Phase(
                    merge.at_sizes(sizes),
                    {count: each.at_sizes(sizes | {BATCH: count}) for count, each in sums.items()},
                )
                for merge, sums in phases
            ],
            {f"size.{name}": np.empty((size, 0), np.float32) for name, size in sizes.items()},
            (sizes[BATCH], *shape[:-1]),
            dtype,
        )


class StepGraphs:
    """The training step of one model, with one set of `--dlc-build-step`'s options."""

    def __init__(
        self,
        source: InMemory,
        options: Mapping[str, object],
        session: _runtime.Session,
        flags: Sequence[str],
        splitter: Splitter,
        rank: int,
    ) -> None:
        axes = {each["name"]: each["axes"] for each in _compilation(source, []).inputs}
        settings = " ".join(f"{name}={value}" for name, value in options.items())
        flags = [*flags, f"--step={settings} describe=1 in-place=1"]
        self._compiler = _StepCompiler(source, axes, session, flags, splitter, rank)
        self._policy = ShapePolicy(axes, self._compiler.compile, self._compiler.at)

    def programs(self, batch: Mapping[str, Array]) -> StepPrograms:
        self._compiler.tree = self._compiler.splitter.tree(len(next(iter(batch.values()))))
        found = self._policy.find(tuple((name, array.shape) for name, array in batch.items()))
        found.update.prepare()
        for phase in found.phases:
            for program in (phase.merge, *phase.sums.values()):
                program.prepare()
        return found
