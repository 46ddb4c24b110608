"""Language models beside llama.cpp, on the same GGUF files."""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
from engines import Call, Feeds, time_calls
from language_files import SMOLLM, language_model, smollm_folder
from llama_peer import LlamaSession
from report import print_table
from worker import race_openers
from workloads import Workload

LANGUAGE = [
    *(language_model("smollm2", kind) for kind in ("F16", "Q8_0", "Q4_0")),
    *(language_model("llama-1b", kind) for kind in ("Q8_0", "Q4_K_M")),
]
ENGINES = ("dlc", "llama.cpp")
CONTEXT, PROMPT, STEPS = 4096, 512, 8


def _session(engine: str, folder: Path, threads: int) -> Any:
    if engine == "llama.cpp":
        return LlamaSession(folder / "model.gguf", CONTEXT, threads)
    import dlc

    return dlc.LanguageModel(folder / "model.gguf", context=CONTEXT, threads=threads).session()


def _open(engine: str, known: int, folder: Path, feeds: Feeds, threads: int) -> Call:
    """After `known` tokens, it times single ones. Without any, it times a prompt."""
    session, tokens = _session(engine, folder, threads), feeds["tokens"].tolist()
    if known:
        session.feed(tokens[:known])
    pieces = [[token] for token in tokens[known : known + STEPS]] if known else [tokens[:PROMPT]]

    def call() -> np.ndarray:
        session.rewind(known)
        return [session.feed(piece) for piece in pieces][-1]

    return call


@contextlib.contextmanager
def _empty_cache() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as cache:
        os.environ["DLC_CACHE_DIR"] = cache
        yield


def _load_seconds(source: Path | str) -> float:
    """With the imports, in a new process."""
    start = time.perf_counter()
    script = "import dlc, sys; dlc.LanguageModel(sys.argv[1])"
    subprocess.run([sys.executable, "-c", script, source], check=True)
    return time.perf_counter() - start


def _bandwidth(threads: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(__file__).with_name("bandwidth.c"), Path(folder, "bandwidth")
        subprocess.run(
            ["cc", "-O2", "-march=native", "-pthread", source, "-o", program], check=True
        )
        return float(subprocess.check_output([program, str(threads)]))


def _speeds(folder: Path, threads: int) -> tuple[list[str], float]:
    """Also gives the bytes of weights that dlc reads in a second of decoding."""
    cells = []
    for known, tokens in [(0, PROMPT), (PROMPT, STEPS), (CONTEXT - STEPS, STEPS)]:
        raced = race_openers([partial(_open, each, known) for each in ENGINES], folder, threads)
        ours, theirs = (tokens / each.seconds for each in raced)
        cells.append(f"{ours:.4g} / {theirs:.4g} = {ours / theirs:.2f}")
        if known == PROMPT:
            streamed = ours * (folder / "model.gguf").stat().st_size
        print(f"{folder.name} after {known} tokens: {cells[-1]}", file=sys.stderr)
    return [*cells, " / ".join(f"{each.peak_bytes / 2**20:.0f}" for each in raced)], streamed


def print_language(chosen: list[Workload], models: Path, threads: int) -> None:
    rows, rates, bandwidth = [], [], _bandwidth(threads)
    for workload in chosen:
        folder = workload.prepare(models)
        with _empty_cache():
            loads = " / ".join(f"{_load_seconds(folder / 'model.gguf'):.2g}" for _ in range(2))
            cells, streamed = _speeds(folder, threads)
        rows.append([workload.name, *cells, loads])
        rates.append(streamed)
        # Whatever else runs only lowers a reading.
        bandwidth = max(bandwidth, _bandwidth(threads))
    for row, streamed in zip(rows, rates, strict=True):
        row.insert(3, f"{streamed / bandwidth:.0%}")
    print(f"\nTokens a second on {threads} threads, dlc / llama.cpp.", end=" ")
    print(f"Memory gives {bandwidth / 1e9:.0f} GB/s.\n")
    heads = ["Model", f"Prefill of {PROMPT}", "Decoding", "Of the bandwidth"]
    heads += [f"Decoding at {CONTEXT}", "Peak MiB", "First / later load, s"]
    print_table(heads, rows)


def _divergence(expected: np.ndarray, logits: np.ndarray) -> float:
    from scipy.special import log_softmax

    wanted, got = (log_softmax(np.float64(each), 1) for each in (expected, logits))
    return float((np.exp(wanted) * (wanted - got)).sum(1).mean())


def _print_divergences(models: Path, threads: int) -> None:
    import torch
    import transformers

    import dlc

    folder = smollm_folder()
    # Python's help is text that no change to this project alters.
    encode = transformers.AutoTokenizer.from_pretrained(folder).encode
    texts = [encode(topics[name])[:PROMPT] for name in ("objects", "naming", "debugger", "types")]
    original = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    with torch.no_grad():
        expected = np.concatenate([original(torch.tensor([text])).logits[0] for text in texts])
    rows = []
    for kind in ("Q8_0", "Q4_0", "Q4_K_M"):
        path = language_model("smollm2", kind).prepare(models) / "model.gguf"
        model, peer, logits = dlc.LanguageModel(path), LlamaSession(path, PROMPT, threads), []
        for text in texts:
            peer.rewind(0)
            logits += [peer.feed([token]).copy() for token in text]
        ours = _divergence(expected, np.concatenate([model.logits(text) for text in texts]))
        theirs = _divergence(expected, np.array(logits))
        rows.append([kind, f"{ours:.3g}", f"{theirs:.3g}", f"{ours / theirs:.2f}"])
    print("\nSmolLM2's KL divergence from transformers in f32, in nats a token:\n")
    print_table(["File", "dlc", "llama.cpp", "Ratio"], rows)


def _print_batches(models: Path, threads: int) -> None:
    import dlc

    path = language_model("smollm2", "Q8_0").prepare(models) / "model.gguf"
    model = dlc.LanguageModel(path, threads=threads)
    opening = model.encode("Once upon a time in a small town by the sea there was")
    prompts = [opening[: 5 + n] for n in range(8)]
    rates = []
    for some in (prompts[:1], prompts):
        call = partial(model.generate_tokens, some, 128)
        rates.append(sum(map(len, call())) / statistics.median(time_calls(call, 3)))
    print(f"\nSmolLM2 in Q8_0 generates {rates[0]:.0f} tokens a second for one prompt,", end=" ")
    print(f"and {rates[1]:.0f} for eight: {rates[1] / rates[0]:.2f} times as many.")


def print_smollm(models: Path, threads: int) -> None:
    smollm_folder()
    with _empty_cache():
        first, *later = (_load_seconds(SMOLLM) for _ in range(4))
        print(f"\nSmolLM2 loads in {first:.1f} s, and then in {statistics.median(later):.2f} s.")
        _print_batches(models, threads)
        _print_divergences(models, threads)
