"""Between text and tokens."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from .._errors import Error
from .files import extra

#: Each has a "role" and a "content".
Messages = Sequence[Mapping[str, Any]]

#: A tokenizer may drop the space before its first token, so some of the prompt is decoded too.
_LEAD = 4


def _refuse(message: str) -> NoReturn:
    raise Error(f"the chat template refuses these messages: {message}")


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


class Text:
    """A `tokenizers.Tokenizer`, with the chat template and the special tokens that this names."""

    def __init__(self, tokenizer: Any, template: str | None, special: Mapping[str, str]) -> None:
        tokenizer.no_truncation()
        tokenizer.no_padding()
        self._tokenizer, self._template, self._special = tokenizer, template, special

    def encode(self, text: str, adds_start: bool = True) -> list[int]:
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise Error(f"the text is not Unicode: {error}") from error
        return list(self._tokenizer.encode(text, add_special_tokens=adds_start).ids)

    def decode(self, tokens: Sequence[int], keeps_special: bool = False) -> str:
        return str(self._tokenizer.decode(tokens, skip_special_tokens=not keeps_special))

    def encode_chat(self, messages: Messages) -> list[int]:
        """Up to where the assistant answers. A template gets no clock, so it repeats itself."""
        if not self._template:
            raise Error("the model has no chat template")
        environment = extra("jinja2.sandbox").ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.filters["tojson"] = _to_json
        environment.globals["raise_exception"] = _refuse
        try:
            text = environment.from_string(self._template).render(
                **self._special, messages=messages, add_generation_prompt=True, tools=None
            )
        except Error:
            raise
        except Exception as error:
            raise Error(f"the chat template failed: {error}") from error
        return self.encode(text, adds_start=False)


class Transcript:
    """The text that follows a prompt, in pieces that no later token can change."""

    def __init__(self, text: Text, prompt: Sequence[int], stops: Sequence[str]) -> None:
        self._text, self._stops = text, stops
        self._tokens = list(prompt[-_LEAD:])
        self._decoded = len(self._tokens)
        #: It may be the beginning of a stop.
        self._held = ""
        self.has_stopped = False

    def add(self, tokens: Sequence[int], is_last: bool) -> str:
        self._tokens += tokens
        known = self._text.decode(self._tokens[: self._decoded])
        whole = self._text.decode(self._tokens)
        # A character may take several tokens.
        if len(whole) > len(known) and (is_last or not whole.endswith("\ufffd")):
            self._held += whole[len(known) :]
            del self._tokens[: self._decoded]
            self._decoded = len(self._tokens)
        held = self._held
        if found := [held.index(stop) for stop in self._stops if stop in held]:
            self.has_stopped = True
            return held[: min(found)]
        starts = () if is_last else range(len(held))
        end = next(
            (i for i in starts if any(s.startswith(held[i:]) for s in self._stops)), len(held)
        )
        self._held = held[end:]
        return held[:end]
