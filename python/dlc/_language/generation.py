"""Continues prompts token by token, alone or several at once."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from .._arrays import Array
from .._errors import Error
from .session import Session, check_room
from .text import Transcript

if TYPE_CHECKING:
    from .engine import Engine


@dataclass(frozen=True)
class Rules:
    """How tokens are chosen, and when to end."""

    max_tokens: int
    temperature: float
    top_k: int
    top_p: float
    stop_tokens: frozenset[int]
    stop_texts: tuple[str, ...]
    context: int


class Continuation:
    """One prompt, and what has followed it so far."""

    def __init__(
        self, prompt: list[int], rules: Rules, seed: int, transcript: Transcript | None
    ) -> None:
        if not prompt:
            raise Error("the prompt has no token to continue")
        self.tokens, self._prompt_length = prompt, len(prompt)
        self._rules, self._seed, self._transcript = rules, seed, transcript
        #: The most tokens that it feeds.
        self.room = min(rules.context, len(prompt) + rules.max_tokens)
        self.is_done = rules.max_tokens == 0
        self.pieces: list[str] = []

    @property
    def generated(self) -> list[int]:
        return self.tokens[self._prompt_length :]

    def take(self, engine: "Engine", logits: Array) -> None:
        rules = self._rules
        token = engine.choose(
            logits, rules.temperature, rules.top_k, rules.top_p, self._seed, len(self.tokens)
        )
        added = [] if token in rules.stop_tokens else [token]
        self.tokens += added
        self.is_done = not added or len(self.tokens) - self._prompt_length == rules.max_tokens
        if self._transcript:
            self.pieces.append(self._transcript.add(added, self.is_done))
            self.is_done |= self._transcript.has_stopped

    def check_room(self) -> None:
        check_room(len(self.tokens), self._rules.context)


def continue_in(session: Session, engine: "Engine", job: Continuation) -> Iterator[str]:
    """Feeds only what follows the tokens that the session shares with the prompt."""
    while not job.is_done:
        # The caller may use the session between two pieces.
        kept, known = session.tokens, job.tokens[:-1]
        if kept != known:
            pairs = enumerate(zip(kept, known, strict=False))
            session.rewind(next((i for i, (a, b) in pairs if a != b), min(len(kept), len(known))))
        job.take(engine, session.feed(job.tokens[session.length :]))
        if piece := job.pieces[-1]:
            yield piece


def continue_together(engine: "Engine", jobs: Sequence[Continuation], batch: int) -> None:
    """The prompts that are running hold the first rows of the cache, with no gap."""
    if not (waiting := deque(job for job in jobs if not job.is_done)):
        return
    whole = engine.new_cache(min(batch, len(waiting)), max(job.room for job in waiting))
    running: list[Continuation] = []
    cache = whole
    while waiting or running:
        if waiting and len(running) < whole.sequences:
            job = waiting.popleft()
            row = whole.part(len(running), 1)
            job.take(engine, engine.feed(row, np.array(job.tokens, np.int64), 0))
            running += [job] * (not job.is_done)
            continue
        for job in running:
            job.check_room()
        if cache.sequences != len(running):
            cache = whole.part(0, len(running))
        positions = [len(job.tokens) - 1 for job in running]
        logits = engine.step(cache, [job.tokens[-1] for job in running], positions)
        for number in reversed(range(len(running))):
            running[number].take(engine, logits[number])
            if running[number].is_done and (last := running.pop()) and number < len(running):
                running[number] = last
                whole.move(len(running), number, len(last.tokens))
