"""torchvision's detectors, with their resizing and suppression, against ONNX Runtime."""

import numpy as np
import pytest
from detectors import export_detector, photographs
from onnx_models import run_onnxruntime
from onnx_ranges import WIDE

import dlc

NAMES = ["ssdlite", pytest.param("faster-rcnn", marks=pytest.mark.slow)]


def assert_same_detections(ours, theirs):
    """Scores that differ only by their rounding may come in either order."""
    np.testing.assert_allclose(ours["scores"], theirs["scores"], rtol=1e-3, strict=True)
    is_same = (
        (ours["labels"][:, None] == theirs["labels"])
        & np.isclose(ours["scores"][:, None], theirs["scores"], rtol=1e-3)
        & (np.abs(ours["boxes"][:, None] - theirs["boxes"]).max(-1) < 0.05)
    )
    assert is_same.any(0).all()
    assert is_same.any(1).all()


@pytest.mark.parametrize("name", NAMES)
def test_a_detector_finds_what_onnx_runtime_finds_with_one_compile(name, tmp_path, compiled):
    path = tmp_path / "detector.onnx"
    export_detector(name, path)
    model = dlc.compile(path, dims={"height": WIDE, "width": WIDE})
    for image in photographs():
        ours = model.run({"image": image})
        theirs = dict(zip(ours, run_onnxruntime(path, {"image": image}), strict=True))
        assert len(theirs["scores"]) > 0
        assert_same_detections(ours, theirs)
    assert compiled == ["model over ranges"]
    assert model.memory_report()["workspace"] < 256 << 20
