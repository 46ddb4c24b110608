"""Piper and Kokoro as they are published, and the example that speaks."""

import subprocess
import sys
import wave

import numpy as np
import onnx
import pytest
import speak
from huggingface_hub import hf_hub_download
from onnx_models import relative_error, run_onnxruntime

import dlc

SENTENCES = [
    "Hello.",
    "The quick brown fox jumps over the lazy dog, and then does it again.",
    "No.",
]
PROGRAM = r"""
#include "voice.h"
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  int64_t ids[] = {IDS}, length = sizeof ids / sizeof *ids, shape[4], *shapes[] = {shape};
  float scales[] = {0.667f, 1, 0.333f};
  float *samples = malloc(VOICE_OUTPUT_ELEMENTS * sizeof *samples);
  void *workspace = aligned_alloc(DLC_WORKSPACE_ALIGNMENT, voice_workspace_bytes(1));
  dlc_outcome outcome = {.size = sizeof outcome, .shapes = shapes};
  dlc_run_options options = {.size = sizeof options, .seed = 7, .outcome = &outcome};
  if (voice_run_shaped(&options, workspace, 1, length, 400, ids, &length, scales, samples))
    return 1;
  fwrite(samples, sizeof *samples, shape[3], stdout);
}
"""


@pytest.fixture(scope="module")
def piper():
    return speak.download("en_US-ljspeech-medium")


def test_piper_without_noise_matches_onnx_runtime_with_one_compile(piper, compiled):
    path, settings = piper
    model = dlc.compile(path)
    for sentence in SENTENCES:
        feeds = speak.feeds_for(sentence, settings) | {"scales": np.float32([0, 1, 0])}
        assert relative_error(model.run(feeds)["output"], run_onnxruntime(path, feeds)[0]) < 2e-4
    assert compiled == ["model over ranges"]


def test_the_example_writes_speech(tmp_path):
    subprocess.run([sys.executable, speak.__file__, SENTENCES[1], tmp_path / "s.wav"], check=True)
    with wave.open(str(tmp_path / "s.wav")) as sound:
        samples = np.frombuffer(sound.readframes(sound.getnframes()), np.int16)
        assert 2 < samples.size / sound.getframerate() < 8
    assert samples.std() > 500


@pytest.mark.slow
def test_a_seed_gives_the_same_samples_on_arm(piper):
    path, settings = piper
    feeds = speak.feeds_for("No.", settings)
    host = dlc.compile(path, seed=7)
    samples = host.run(feeds)["output"]
    assert np.array_equal(dlc.compile(path, "aarch64-neon", seed=7).run(feeds)["output"], samples)
    assert not np.array_equal(host.run(feeds)["output"], samples)


@pytest.mark.slow
def test_piper_links_into_a_c_program_with_libc_alone(piper, tmp_path):
    path, settings = piper
    feeds = speak.feeds_for("Hello.", settings) | {"scales": np.float32([0.667, 1, 0.333])}
    (tmp_path / "main.c").write_text(PROGRAM.replace("IDS", str(feeds["input"][0].tolist())[1:-1]))
    sizes = ["--dim=batch_size=1", "--dim=phonemes=1..200", "--bound=400"]
    for command in (
        ["dlc-compile", path, *sizes, "-o", "voice.o"],
        ["cc", "main.c", "voice.o", "-nodefaultlibs", "-lc", "-o", "voice"],
    ):
        subprocess.run(command, cwd=tmp_path, check=True)
    spoken = subprocess.run([tmp_path / "voice"], capture_output=True, check=True).stdout
    assert spoken == dlc.compile(path, seed=7).run(feeds)["output"].tobytes()


@pytest.mark.slow
def test_kokoro_matches_onnx_runtime_on_both_sides_of_its_spectra(tmp_path):
    """It takes the angle of spectra that are mere rounding errors where the voice is silent. So
    ONNX Runtime's own waveform changes entirely with its optimizations, unless they are fed."""
    path = hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")
    random = np.random.default_rng(0)
    feeds = {
        "input_ids": np.r_[0, random.integers(43, 100, 12), 0][None],
        "style": random.standard_normal((1, 256), np.float32) / 10,
        "speed": np.float32([1]),
    }
    published = dlc.compile(path).run(feeds)["waveform"]
    assert published.shape == run_onnxruntime(path, feeds)[0].shape
    assert np.isfinite(published).all()

    model = onnx.load(path)
    generator = "/decoder/decoder/generator/"
    (joined,) = (node for node in model.graph.node if generator + "Where_1_output_0" in node.input)
    name, joined.output[0] = joined.output[0], "unused"
    model.graph.input.append(onnx.helper.make_tensor_value_info(name, 1, [1, 22, "frames"]))
    phases = generator + "m_source/l_sin_gen/Resize_1_output_0"
    model.graph.output.append(onnx.helper.make_empty_tensor_value_info(phases))
    onnx.save(model, fed := tmp_path / "fed.onnx")
    feeds[name] = random.random((1, 22, published.size // 5 + 1), np.float32)
    results = dlc.compile(fed).run(feeds).values()
    for ours, theirs in zip(results, run_onnxruntime(fed, feeds), strict=True):
        assert relative_error(ours, theirs) < 1e-4
