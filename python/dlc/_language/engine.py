"""A decoder's compiled programs, and the caches that they run on."""

import functools
import math
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from .._arrays import Array
from .._compiler import Compilation
from .._errors import Error
from .._program import Program, Sized, open_session
from .._state import Buffer, copy_front, shares_of
from .architecture import Architecture
from .decoder import describe, room_for
from .sampling import describe_log_softmax, describe_sampler
from .source import MAX_CONTEXT

#: The most tokens of one run. Longer pieces compute more scores that the mask then hides.
PIECE = 128
#: The most sequences of one run.
BATCH = 16
#: Two compiles at once take twice the memory.
_SMALL_MODEL_BYTES = 2**30


@dataclass(frozen=True)
class Cache:
    """The keys and values of some sequences. Each array holds one sequence after another."""

    arrays: list[Buffer]
    sequences: int
    room: int

    def part(self, first: int, count: int) -> "Cache":
        arrays = [shares_of(array, first, count, self.sequences) for array in self.arrays]
        return Cache(arrays, count, self.room)

    def move(self, source: int, target: int, length: int) -> None:
        for old, new in zip(self.part(source, 1).arrays, self.part(target, 1).arrays, strict=True):
            copy_front(new, old, length)


class Engine:
    def __init__(
        self,
        architecture: Architecture,
        weights: str | None,
        cache: str,
        target: str,
        threads: int | None,
    ) -> None:
        self.vocabulary = architecture.vocabulary
        session = open_session(threads)
        decoder = describe(architecture, weights, cache)

        def decoder_flags(batch: object, length: object, picked: object) -> list[str]:
            room = f"{room_for(1)}..{room_for(MAX_CONTEXT)}"
            dims = {"batch": batch, "length": length, "picked": picked, "room": room}
            return decoder.flags + [f"--dim={name}={size}" for name, size in dims.items()]

        jobs = [
            (decoder.source, decoder_flags(f"1..{BATCH}", f"1..{PIECE}", f"0..{PIECE}")),
            # One token leaves the vectors to other loops than many do.
            (decoder.source, decoder_flags(1, 1, 1)),
            (describe_sampler(self.vocabulary), []),
            (describe_log_softmax(self.vocabulary), [f"--dim=rows=1..{PIECE}"]),
        ]
        is_small = sum(os.path.getsize(f) for f in architecture.files) <= _SMALL_MODEL_BYTES
        with ThreadPoolExecutor(2, "dlc-compile") as pool:
            each = pool.map if is_small else map
            compiled = list(
                each(lambda job: Compilation(job[0], [f"--target={target}", *job[1]]), jobs)
            )
        # Only now is the weights file the one that both share.
        self._programs = programs = [Program(session, each) for each in compiled]
        self._general, self._single, self._sampler, self._log_softmax = programs
        self._sized = functools.lru_cache(256)(
            functools.partial(_sized, self._general, self._single)
        )

    def new_cache(self, sequences: int, tokens: int) -> Cache:
        room = room_for(tokens)
        return Cache(self._sized(sequences, 1, sequences, room).zero_state(), sequences, room)

    def memory(self, sequences: int, tokens: int) -> dict[str, int]:
        """The most that any run needs, beside the logits that a caller keeps."""
        room = room_for(tokens)
        piece = min(PIECE, tokens)
        runs = [
            self._sized(1, 1, 1, room),
            self._sized(1, piece, piece, room),
            self._sized(sequences, 1, sequences, room),
            self._sampler.at({}),
            self._log_softmax.at_sizes({"rows": piece}),
        ]
        lines = [run.memory() for run in runs]
        caches = [sum(math.prod(s) * t.itemsize for _, s, t in run.state) for run in runs]
        for line, cache in zip(lines, caches, strict=True):
            line["inputs"] -= cache
        report = {key: max(line[key] for line in lines) for key in lines[0] if key != "total"}
        report["code"] = sum(lines[i]["code"] for i in (0, 1, 3, 4))
        report["cache"] = max(caches)
        return report | {"total": sum(report.values())}

    def feed(self, cache: Cache, tokens: Array, start: int) -> Array:
        """The logits of the last of one sequence's tokens."""
        logits = np.empty((1, self.vocabulary), np.float32)
        for first in range(0, len(tokens), PIECE):
            piece = tokens[first : first + PIECE]
            picks = [len(piece) - 1] * (first + PIECE >= len(tokens))
            self._run(cache, piece[None], [start + first], picks, logits[: len(picks)])
        return logits.reshape(-1)

    def score(self, tokens: Array, as_log_probs: bool) -> Array:
        """The logits of every token, from an empty context."""
        scores = np.empty((len(tokens), self.vocabulary), np.float32)
        cache = self.new_cache(1, max(len(tokens), 1))
        for first in range(0, len(tokens), PIECE):
            piece, wanted = tokens[first : first + PIECE], scores[first : first + PIECE]
            logits = np.empty_like(wanted) if as_log_probs else wanted
            self._run(cache, piece[None], [first], range(len(piece)), logits)
            if as_log_probs:
                self._log_softmax.run_into({"logits": logits}, {"log_probs": wanted}, 0, 0)
        return scores

    def log_softmax(self, logits: Array) -> Array:
        return self._log_softmax.run({"logits": logits[None]}, 0, 0)[0].reshape(-1)

    def step(self, cache: Cache, tokens: Sequence[int], positions: Sequence[int]) -> Array:
        """The logits of one more token for each sequence."""
        logits = np.empty((len(tokens), self.vocabulary), np.float32)
        column = np.array(tokens, np.int64)[:, None]
        self._run(cache, column, positions, range(len(tokens)), logits)
        return logits

    def choose(
        self, logits: Array, temperature: float, top_k: int, top_p: float, seed: int, position: int
    ) -> int:
        """The draw for a position is that of the seed's step of this number."""
        # The first NaN counts as the highest.
        best = int(logits.argmax())
        if not math.isfinite(logits[best]):
            raise Error(
                f"the logits for position {position} are not finite; if the weights are, "
                "the keys or values may need cache='f32'"
            )
        if np.float32(temperature) == 0:
            return best
        feeds = {
            "logits": logits,
            "temperature": np.array([temperature], np.float32),
            "top_k": np.array([min(top_k, self.vocabulary)], np.int64),
            "top_p": np.array([top_p], np.float64),
        }
        return int(self._sampler.run(feeds, seed, position)[0][0])

    def _run(
        self, cache: Cache, tokens: Array, start: Sequence[int], picks: Sequence[int], logits: Array
    ) -> None:
        inputs = {
            "tokens": tokens,
            "start": np.array(start, np.int64),
            "picks": np.array(picks, np.int64),
        }
        sized = self._sized(*tokens.shape, len(picks), cache.room)
        sized.run_into(inputs, {"logits": logits}, 0, 0, state=cache.arrays)


def _sized(
    general: Program, single: Program, batch: int, length: int, picked: int, room: int
) -> Sized:
    program = single if batch == length == picked == 1 else general
    return program.at_sizes({"batch": batch, "length": length, "picked": picked, "room": room})
