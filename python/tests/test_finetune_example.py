"""The example that fine-tunes MiniLM learns, and exports a model that ONNX Runtime takes."""

import re
import subprocess
import sys

import onnxruntime
import pytest
from programs import ROOT


@pytest.mark.slow
def test_it_learns_and_exports(tmp_path):
    command = [sys.executable, ROOT / "examples/finetune_minilm.py", tmp_path / "classifier.onnx"]
    printed = subprocess.check_output(command, text=True)
    assert float(re.findall(r"test accuracy: ([\d.]+)%", printed)[0]) > 75
    (output,) = onnxruntime.InferenceSession(tmp_path / "classifier.onnx").get_outputs()
    assert (output.name, output.shape) == ("logits", ["batch", 4])
