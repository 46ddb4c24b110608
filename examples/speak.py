"""Speaks a sentence into a WAV file with a Piper voice, as it is published.

    python examples/speak.py "The same samples on every machine." speech.wav

It needs espeak-ng for the phonemes, and `pip install huggingface_hub` for the voice. A seed gives
the same samples on every machine, for the same phonemes.
"""

import argparse
import io
import json
import shutil
import subprocess
import sys
import unicodedata
import wave
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download

import dlc


def download(voice: str) -> tuple[str, dict[str, Any]]:
    """The path of the model, and its settings."""
    locale, speaker, quality = voice.split("-")
    name = f"{locale[:2]}/{locale}/{speaker}/{quality}/{voice}.onnx"
    settings = Path(hf_hub_download("rhasspy/piper-voices", name + ".json"))
    return hf_hub_download("rhasspy/piper-voices", name), json.loads(settings.read_bytes())


def feeds_for(text: str, settings: dict[str, Any]) -> dict[str, np.ndarray]:
    command = ["espeak-ng", "-q", "--ipa", "--stdin", "-v", settings["espeak"]["voice"]]
    spelled = subprocess.run(command, input=text, capture_output=True, encoding="utf-8", check=True)
    # espeak-ng gives a line for each clause, and drops the marks that end them.
    phonemes = ", ".join(filter(None, map(str.strip, spelled.stdout.splitlines()))) + "."
    numbers = settings["phoneme_id_map"]
    symbols = [each for each in unicodedata.normalize("NFD", phonemes) if each in numbers]
    # The voice was trained with a start, an end, and a gap after each symbol.
    ids = [number for symbol in "_".join(["^", *symbols, "$"]) for number in numbers[symbol]]
    scales = [settings["inference"][key] for key in ("noise_scale", "length_scale", "noise_w")]
    return {
        "input": np.array([ids], np.int64),
        "input_lengths": np.array([len(ids)], np.int64),
        "scales": np.array(scales, np.float32),
    }


def as_wav(samples: np.ndarray, rate: int) -> bytes:
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 2, rate, samples.size, "NONE", ""))
        sound.writeframes(np.rint(np.clip(samples, -1, 1) * 32767).astype(np.int16).tobytes())
    return file.getvalue()


def main() -> None:
    parser = argparse.ArgumentParser(description="Speaks a sentence into a WAV file.")
    parser.add_argument("text")
    parser.add_argument("output", type=Path)
    parser.add_argument("--voice", default="en_US-ljspeech-medium")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--target", default="host")
    options = parser.parse_args()
    if not shutil.which("espeak-ng"):
        sys.exit("espeak-ng is not installed; Debian's package has that name")

    path, settings = download(options.voice)
    model = dlc.compile(path, options.target, seed=options.seed)
    samples = model.run(feeds_for(options.text, settings))["output"].ravel()
    rate = settings["audio"]["sample_rate"]
    partial = options.output.with_name(options.output.name + ".partial")
    partial.write_bytes(as_wav(samples, rate))
    partial.replace(options.output)
    print(f"{options.output}: {samples.size / rate:.1f} s")


if __name__ == "__main__":
    main()
