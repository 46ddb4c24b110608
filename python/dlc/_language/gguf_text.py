"""The tokenizer that a GGUF file describes, built from the parts of `tokenizers`."""

from collections.abc import Mapping
from typing import Any

from .._errors import Error
from .architecture import Settings
from .files import extra
from .text import Text

#: Values of `tokenizer.ggml.token_type`.
_UNKNOWN, _CONTROL, _USER_DEFINED = 2, 3, 4

_OTHER = r"[^\r\n\p{L}\p{N}]?"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"


def _words(digits: str) -> str:
    endings = "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
    return rf"{endings}|{_OTHER}\p{{L}}+|{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{_SPACES}"


#: A file only names the way in which its text is cut into words. None is GPT-2's.
_WORDS = {
    "gpt-2": None,
    "smollm": None,
    "llama-bpe": _words(r"\p{N}{1,3}"),
    "smaug-bpe": _words(r"\p{N}{1,3}"),
    "qwen2": _words(r"\p{N}"),
    "deepseek-r1-qwen": _words(r"\p{N}"),
    "tekken": rf"{_OTHER}{_UPPER}*{_LOWER}+|{_OTHER}{_UPPER}+{_LOWER}*|\p{{N}}"
    rf"| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{_SPACES}",
}
#: These take a word that is in the vocabulary whole, and begin a text with a token.
_LIKE_LLAMA3 = ("llama-bpe", "tekken")


def _byte_level(config: Settings, vocabulary: dict[str, int]) -> Any:
    tokenizers = extra("tokenizers")
    cut = tokenizers.pre_tokenizers
    if (kind := config.get("pre")) not in _WORDS:
        raise Error(f"the pre-tokenizer {kind!r} is not supported")
    merges = [tuple(each.decode().split(" ")) for each in config.get("merges", ())]
    model = tokenizers.models.BPE(vocabulary, merges, ignore_merges=kind in _LIKE_LLAMA3)
    tokenizer = tokenizers.Tokenizer(model)
    steps = [cut.Digits(individual_digits=True)] * (kind == "smollm")
    if words := _WORDS[kind]:
        steps.append(cut.Split(tokenizers.Regex(words), "isolated"))
    steps.append(cut.ByteLevel(add_prefix_space=False, use_regex=not words))
    tokenizer.pre_tokenizer = cut.Sequence(steps)
    if "qwen" in kind:
        tokenizer.normalizer = tokenizers.normalizers.NFC()
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    return tokenizer


def _sentence_piece(config: Settings, vocabulary: dict[str, int]) -> Any:
    """It joins the pair whose piece has the highest score, which is BPE with merges so ordered."""
    tokenizers = extra("tokenizers")
    scores = config.get("scores").tolist()
    merges = [
        (piece[:cut], piece[cut:])
        for piece in sorted(vocabulary, key=lambda piece: -scores[vocabulary[piece]])
        for cut in range(1, len(piece))
        if piece[:cut] in vocabulary and piece[cut:] in vocabulary
    ]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, merges, byte_fallback=True))
    has_prefix = bool(config.get("add_space_prefix", True))
    forth, back = tokenizers.normalizers, tokenizers.decoders
    tokenizer.normalizer = forth.Sequence(
        [forth.Prepend("▁")] * has_prefix + [forth.Replace(" ", "▁")]
    )
    tokenizer.decoder = back.Sequence(
        [back.Replace("▁", " "), back.ByteFallback(), back.Fuse(), back.Strip(" ", int(has_prefix))]
    )
    return tokenizer


def _build(values: Mapping[str, Any]) -> Text:
    tokenizers = extra("tokenizers")
    config = Settings(values, "tokenizer.ggml.")
    if (kind := config.get("model")) not in ("gpt2", "llama"):
        raise Error(f"the tokenizer {kind!r} is not supported")
    pieces = [each.decode() for each in config.get("tokens")]
    vocabulary = {piece: token for token, piece in enumerate(pieces)}
    tokenizer = (_byte_level if kind == "gpt2" else _sentence_piece)(config, vocabulary)
    tokenizer.add_tokens(
        [
            tokenizers.AddedToken(piece, normalized=False, special=use != _USER_DEFINED)
            for piece, use in zip(pieces, map(int, config.get("token_type", ())), strict=False)
            if use in (_UNKNOWN, _CONTROL, _USER_DEFINED)
        ]
    )
    ends = {end: config.get(f"{end}_token_id") for end in ("bos", "eos")}
    special = {f"{end}_token": pieces[token] for end, token in ends.items() if token is not None}
    adds_start = kind == "llama" or config.get("pre") in _LIKE_LLAMA3
    if config.get("add_bos_token", adds_start):
        tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
            single="start $A", special_tokens=[("start", ends["bos"])]
        )
    return Text(tokenizer, values.get("tokenizer.chat_template"), special)


def read_text(values: Mapping[str, Any]) -> Text:
    try:
        return _build(values)
    # `tokenizers` raises plain exceptions.
    except Exception as error:
        raise Error(
            f"the file's tokenizer cannot be used: {error}; name another model as the tokenizer"
        ) from error
