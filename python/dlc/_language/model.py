"""A language model, whose text is the same on every machine."""

import math
import numbers
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .._arrays import Array
from .._errors import Error, real_number, whole_number
from .generation import Continuation, Rules, continue_in, continue_together
from .session import Session, check_room, read_tokens
from .source import Name, Source
from .text import Messages, Text, Transcript

Seed = int | Sequence[int]
Stop = str | int | Sequence[str | int] | None

#: The sampler divides by it in f32.
_MAX_TEMPERATURE = 1e30


def check_types(weights: Any, cache: Any) -> None:
    if weights not in (None, "int8", "int4"):
        raise Error(f"weights is {weights!r}, but must be None, 'int8' or 'int4'")
    if cache not in ("f16", "f32"):
        raise Error(f"cache is {cache!r}, but must be 'f16' or 'f32'")


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0


class LanguageModel:
    """Compiles a Hugging Face name, a folder or a GGUF file.

    `weights` is None to keep them as stored, or "int8" or "int4". `context` is the most tokens of
    a sequence: by default the model's, up to 4,096. `cache` is the type of the keys and values.
    `tokenizer` names another source for it. A model that needs more than `memory_limit` bytes is
    refused. Any number of threads may use a model at once.
    """

    __module__ = "dlc"

    def __init__(
        self,
        source: Name,
        weights: str | None = None,
        context: int | None = None,
        target: str = "host",
        threads: int | None = None,
        *,
        cache: str = "f16",
        tokenizer: Name | None = None,
        memory_limit: int | None = None,
    ) -> None:
        # It brings in onnx, which `import dlc` does without.
        from .engine import BATCH, Engine

        check_types(weights, cache)
        if not isinstance(target, str) or not target:
            raise Error(f"target is {target!r}, but must be a name such as 'host'")
        limit = math.inf if memory_limit is None else whole_number("memory_limit", memory_limit, 1)
        self._source = Source(source)
        self._text_source = self._source if tokenizer is None else Source(tokenizer)
        self._context = self._source.context(context)
        architecture = self._source.architecture
        with self._source.blamed():
            self._engine = Engine(architecture, weights, cache, target, threads)
        self._batch = BATCH
        while limit < math.inf and (total := self.memory_report(self._batch)["total"]) > limit:
            if self._batch == 1:
                raise Error(
                    f"the model needs {total} bytes with a context of {self._context} tokens, "
                    f"but memory_limit is {limit}"
                )
            self._batch -= 1

    @property
    def context(self) -> int:
        return self._context

    @property
    def vocabulary(self) -> int:
        return self._engine.vocabulary

    def memory_report(self, prompts: int = 1) -> dict[str, int]:
        """The bytes for a full context: of one session, or of so many prompts in a list."""
        sequences = min(whole_number("prompts", prompts, 1), self._batch)
        return self._engine.memory(sequences, self._context)

    def logits(self, tokens: Any) -> Array:
        """f32 `[len(tokens), vocabulary]`, from an empty context."""
        return self._engine.score(self._read(tokens), as_log_probs=False)

    def log_probs(self, tokens: Any) -> Array:
        """The log-softmax of `logits`."""
        return self._engine.score(self._read(tokens), as_log_probs=True)

    def session(self) -> Session:
        """An empty sequence with a cache of its own."""
        return Session(self._engine, self._context)

    def encode(self, prompt: str | Messages) -> list[int]:
        """The tokens of a text, or of a chat up to where the assistant answers."""
        if isinstance(prompt, str):
            return self._text.encode(prompt)
        if not (_is_list(prompt) and prompt and all(isinstance(m, Mapping) for m in prompt)):
            raise Error("a prompt is a str, or a list of dicts with a 'role' and a 'content'")
        return self._text.encode_chat(prompt)

    def decode(self, tokens: Any) -> str:
        """The text of tokens, special ones included."""
        return self._text.decode(read_tokens(tokens, self.vocabulary).tolist(), keeps_special=True)

    def generate(
        self,
        prompt: Any,
        max_tokens: int = 128,
        temperature: float = 0.0,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: Seed = 0,
        *,
        stop: Stop = None,
    ) -> Any:
        """The text that follows a prompt, or a list of them for a list.

        A prompt is a str or a chat's messages. Temperature 0 takes the likeliest token. The text
        ends before one of the model's stop tokens, or a token or a str of `stop`.
        """
        is_many = _is_list(prompt) and not (len(prompt) and isinstance(prompt[0], Mapping))
        rules = self._rules(max_tokens, temperature, top_k, top_p, stop)
        jobs = self._jobs(
            list(map(self.encode, prompt if is_many else [prompt])), rules, seed, True
        )
        continue_together(self._engine, jobs, self._batch)
        texts = ["".join(job.pieces) for job in jobs]
        return texts if is_many else texts[0]

    def generate_tokens(
        self,
        tokens: Any,
        max_tokens: int = 128,
        temperature: float = 0.0,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: Seed = 0,
        *,
        stop: int | Sequence[int] | None = None,
    ) -> Any:
        """As `generate`, from tokens to tokens. It needs no tokenizer."""
        is_many = _is_list(tokens) and len(tokens) > 0 and _is_list(tokens[0])
        rules = self._rules(max_tokens, temperature, top_k, top_p, stop)
        if rules.stop_texts:
            raise Error("generate_tokens stops at tokens, not at a str")
        prompts = [self._read(each).tolist() for each in (tokens if is_many else [tokens])]
        jobs = self._jobs(prompts, rules, seed, False)
        continue_together(self._engine, jobs, self._batch)
        return [job.generated for job in jobs] if is_many else jobs[0].generated

    def stream(
        self,
        prompt: str | Messages,
        max_tokens: int = 128,
        temperature: float = 0.0,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int = 0,
        *,
        stop: Stop = None,
        session: Session | None = None,
    ) -> Iterator[str]:
        """The text of `generate`, piece by piece.

        A `session` is rewound to what it shares with the prompt, so a chat feeds each turn once.
        """
        rules = self._rules(max_tokens, temperature, top_k, top_p, stop)
        (job,) = self._jobs([self.encode(prompt)], rules, seed, True)
        if session is not None and getattr(session, "_engine", None) is not self._engine:
            raise Error("session must come from this model's `session()`")
        return continue_in(session or self.session(), self._engine, job)

    @property
    def _text(self) -> Text:
        return self._text_source.text

    def _read(self, tokens: Any) -> Array:
        array = read_tokens(tokens, self.vocabulary)
        check_room(len(array), self._context)
        return array

    def _rules(
        self, max_tokens: int, temperature: float, top_k: int | None, top_p: float | None, stop: Any
    ) -> Rules:
        stops = [] if stop is None else list(stop) if _is_list(stop) else [stop]
        for each in stops:
            if not isinstance(each, numbers.Integral) and not (isinstance(each, str) and each):
                raise Error(f"a stop is a token or some text, not {each!r}")
        tokens = read_tokens([each for each in stops if not isinstance(each, str)], self.vocabulary)
        return Rules(
            max_tokens=whole_number("max_tokens", max_tokens),
            temperature=real_number("temperature", temperature, _MAX_TEMPERATURE),
            top_k=self.vocabulary if top_k is None else whole_number("top_k", top_k, 1),
            top_p=1.0 if top_p is None else real_number("top_p", top_p, 1),
            stop_tokens=self._source.stop_tokens | set(tokens.tolist()),
            stop_texts=tuple(each for each in stops if isinstance(each, str)),
            context=self._context,
        )

    def _jobs(
        self, prompts: list[list[int]], rules: Rules, seed: Any, has_text: bool
    ) -> list[Continuation]:
        seeds = list(seed) if _is_list(seed) else [seed] * len(prompts)
        if len(seeds) != len(prompts):
            raise Error(f"there are {len(seeds)} seeds for {len(prompts)} prompts")
        return [
            Continuation(
                self._read(prompt).tolist(),
                rules,
                whole_number("seed", each),
                Transcript(self._text, prompt, rules.stop_texts) if has_text else None,
            )
            for prompt, each in zip(prompts, seeds, strict=True)
        ]
