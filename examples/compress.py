"""Compresses text with a language model and a range coder.

    python examples/compress.py notes.txt notes.lm
    python examples/compress.py --decode notes.lm again.txt --target=aarch64-neon

It needs dlc's `lm` extra and `pip install constriction`. The encoder scores many tokens at once,
and the decoder one at a time, perhaps on another machine. One bit of difference between their
probabilities would garble the rest of the text.
"""

import argparse
import struct
import sys
import zlib
from pathlib import Path

import constriction
import numpy as np

import dlc

#: Its version, the number of tokens, and the text's checksum.
HEADER = struct.Struct("<4sII")
VERSION = b"lmz1"
#: The model starts afresh after so many tokens.
WINDOW = 512
LOG2_E = 1.4426950408889634


def distribution(log_probs: np.ndarray) -> constriction.stream.model.Categorical:
    """NumPy's `exp` differs between machines, so this joins the powers of two by straight lines."""
    bits = np.maximum(log_probs.astype(np.float64) * LOG2_E, -100)
    whole = np.floor(bits)
    shares = np.ldexp(1 + bits - whole, whole.astype(np.int32))
    return constriction.stream.model.Categorical(shares, perfect=False)


def encode(model: dlc.LanguageModel, data: bytes) -> bytes:
    tokens, start = model.encode(data.decode()), model.encode("\n")[-1]
    if model.decode(tokens).encode() != data:
        raise ValueError("the model's tokenizer would not give this text back")
    coder = constriction.stream.queue.RangeEncoder()
    for first in range(0, len(tokens), WINDOW):
        window = tokens[first : first + WINDOW]
        for token, log_probs in zip(window, model.log_probs([start, *window[:-1]]), strict=True):
            coder.encode(token, distribution(log_probs))
    words = coder.get_compressed().astype("<u4")
    return HEADER.pack(VERSION, len(tokens), zlib.crc32(data)) + words.tobytes()


def decode(model: dlc.LanguageModel, data: bytes) -> bytes:
    if not data.startswith(VERSION) or len(data) < HEADER.size or len(data) % 4:
        raise ValueError("this is not a whole file of this program's")
    _, count, checksum = HEADER.unpack_from(data)
    words = np.frombuffer(data, "<u4", offset=HEADER.size).astype(np.uint32)
    coder, session, tokens = constriction.stream.queue.RangeDecoder(words), model.session(), []
    for position in range(count):
        if position % WINDOW == 0:
            session.rewind(0)
            token = model.encode("\n")[-1]
        token = coder.decode(distribution(session.feed([token], log_probs=True)))
        tokens.append(token)
    text = model.decode(tokens).encode()
    if zlib.crc32(text) != checksum:
        raise ValueError("the file is damaged, or was made with another model")
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description="Compresses UTF-8 text with a language model.")
    parser.add_argument("input", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--decode", action="store_true")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--target", default="host")
    options = parser.parse_args()
    try:
        data = options.input.read_bytes()
        model = dlc.LanguageModel(options.model, context=WINDOW, target=options.target)
        result = (decode if options.decode else encode)(model, data)
        partial = options.output.with_name(options.output.name + ".partial")
        partial.write_bytes(result)
        partial.replace(options.output)
    # The range decoder asserts that its data is valid.
    except (OSError, ValueError, AssertionError, dlc.Error) as error:
        sys.exit(f"{options.input}: {error}")
    print(f"{options.input}: {len(data)} bytes; {options.output}: {len(result)} bytes")


if __name__ == "__main__":
    main()
