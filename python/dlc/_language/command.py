"""The command `dlc-generate`."""

import argparse
import json
import signal
import subprocess
import sys
from collections.abc import Sequence

from .._compiler import TOOLS, as_file
from .._errors import Error
from .._runtime import VERSION
from .model import LanguageModel
from .source import Source


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "dlc-generate",
        description="Continues a prompt with a language model, the same on every machine.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("source", metavar="SOURCE", help="a Hugging Face name, a folder or a .gguf file")
    add("prompt", metavar="PROMPT", nargs="?", help="standard input if it is left out")
    add("--chat", action="store_true", help="answer the prompt, or each line of standard input")
    add("--system", metavar="TEXT", help="the system message of a chat")
    add("--max-tokens", metavar="N", type=int, default=128, help="of each text; 128 by default")
    add("--temperature", metavar="T", type=float, default=0.0, help="0, the default, is greedy")
    add("--top-k", metavar="K", type=int, help="draw from the K likeliest tokens")
    add("--top-p", metavar="P", type=float, help="draw from the likeliest that make up this share")
    add("--seed", metavar="S", type=int, default=0, help="of the draws; 0 by default")
    add("--stop", metavar="TEXT", action="append", help="end before this text; may be repeated")
    add("--weights", choices=["int8", "int4"], help="quantize them; as stored by default")
    add("--cache", choices=["f16", "f32"], default="f16", help="the type of keys and values")
    add("--context", metavar="N", type=int, help="the model's by default, up to 4096")
    add("--tokenizer", metavar="SOURCE", help="take it from another model")
    add("--target", metavar="T", default="host", help="as for dlc-compile")
    add("--threads", metavar="N", type=int, help="one for each CPU by default")
    add("--memory-limit", metavar="BYTES", type=int, help="refuse a model that needs more")
    add("--memory-report", action="store_true", help="print the bytes as JSON, and run nothing")
    add("-o", dest="output", metavar="FILE.o", help="write an object and a header for C instead")
    add("--separate-weights", action="store_true", help="with -o: as for dlc-compile")
    add("--version", action="version", version=f"dlc-generate {VERSION}")
    return parser


def _export(options: argparse.Namespace) -> int:
    from .decoder import describe
    from .engine import PIECE

    source = Source(options.source)
    architecture, context = source.architecture, source.context(options.context)
    with source.blamed():
        decoder = describe(architecture, options.weights, options.cache, context)
    flags = [*decoder.flags, f"--target={options.target}"]
    flags += ["--dim=length=1" + f",2..{min(PIECE, context)}" * (context > 1)]
    flags += ["--separate-weights"] * options.separate_weights
    with as_file(decoder.source) as path:
        return subprocess.call([TOOLS / "dlc-compile", path, *flags, "-o", options.output])


def _read_prompt() -> str:
    return sys.stdin.buffer.read().decode("utf-8-sig", "surrogateescape")


def _generate(options: argparse.Namespace) -> int:
    model = LanguageModel(
        options.source,
        options.weights,
        options.context,
        options.target,
        options.threads,
        cache=options.cache,
        tokenizer=options.tokenizer,
        memory_limit=options.memory_limit,
    )
    report = model.memory_report()
    if options.memory_report:
        print(json.dumps(report, indent=2))
        return 0
    if sys.stderr.isatty():
        weights, cache, total = (report[key] / 2**20 for key in ("weights", "cache", "total"))
        print(
            f"At most {total:.0f} MiB: {weights:.0f} of weights, and {cache:.0f} of cache for "
            f"{model.context} tokens",
            file=sys.stderr,
        )
    session = model.session()

    def answer(prompt: str | list[dict[str, str]]) -> str:
        text = ""
        choice = options.temperature, options.top_k, options.top_p, options.seed
        for piece in model.stream(
            prompt, options.max_tokens, *choice, stop=options.stop, session=session
        ):
            sys.stdout.buffer.write(piece.encode())
            sys.stdout.flush()
            text += piece
        print(flush=True)
        return text

    if not options.chat:
        answer(_read_prompt() if options.prompt is None else options.prompt)
        return 0
    messages = [{"role": "system", "content": options.system}] * (options.system is not None)
    lines = (line.decode("utf-8-sig", "surrogateescape").strip() for line in sys.stdin.buffer)
    for question in filter(None, lines) if options.prompt is None else [options.prompt]:
        messages.append({"role": "user", "content": question})
        messages.append({"role": "assistant", "content": answer(messages)})
    return 0


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_intermixed_args(arguments)
    if options.system is not None and not options.chat:
        parser.error("--system needs --chat")
    if options.separate_weights and not options.output:
        parser.error("--separate-weights needs -o")
    if options.output and options.prompt is not None:
        parser.error("-o writes the model, and takes no prompt")
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        return _export(options) if options.output else _generate(options)
    except (Error, OSError, MemoryError) as error:
        print(f"dlc-generate: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
