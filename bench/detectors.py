"""torchvision's detectors on a MobileNet, exported whole: resizing, boxes and suppression."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

DETECTORS = {
    "ssdlite": "ssdlite320_mobilenet_v3_large",
    "faster-rcnn": "fasterrcnn_mobilenet_v3_large_320_fpn",
    "faster-rcnn-800": "fasterrcnn_mobilenet_v3_large_fpn",
}


def photographs() -> list[np.ndarray]:
    """Of four sizes, with channels first and values from 0 to 1."""
    from skimage import data

    images = [data.chelsea(), data.astronaut(), data.coffee(), data.rocket().transpose(1, 0, 2)]
    return [np.ascontiguousarray(image.transpose(2, 0, 1) / np.float32(255)) for image in images]


def _spread(layer: Any, deviation: float, background: float = 0.0) -> None:
    """In the next call, scales `layer` to outputs of that deviation, and favours class 0."""

    def rescale(_: Any, inputs: Any, output: Any) -> Any:
        hook.remove()
        layer.weight.data *= deviation / output.std()
        layer.bias.data.zero_()
        layer.bias.data[::91] += background
        return layer(*inputs)

    hook = layer.register_forward_hook(rescale)


def export_detector(name: str, path: Path) -> None:
    """The weights are random, but scaled so that every stage has about as much to do as after
    training: most boxes are background, and suppression gets thousands or hundreds."""
    import torch
    import torchvision

    torch.manual_seed(0)
    module = torchvision.models.get_model(DETECTORS[name], weights_backbone=None).eval()
    images = [torch.from_numpy(image) for image in photographs()]
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.train().momentum = 1.0
            # Around zero, every activation would amplify the rounding errors before it.
            layer.bias.data.fill_(1.5)
    if name == "ssdlite":
        for block in module.head.classification_head.module_list:
            _spread(block[-1], 1.0, background=7.5)
        for block in module.head.regression_head.module_list:
            _spread(block[-1], 1.0)
    else:
        _spread(module.rpn.head.cls_logits, 2.0)
        _spread(module.rpn.head.bbox_pred, 0.2)
        _spread(module.roi_heads.box_predictor.cls_score, 2.0, background=5.0)
        _spread(module.roi_heads.box_predictor.bbox_pred, 1.0)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        module(images)
        outputs = list(module.eval()(images[:1])[0])
        torch.onnx.export(
            module,
            (images[:1],),
            path,
            input_names=["image"],
            output_names=outputs,
            dynamic_axes={"image": {1: "height", 2: "width"}},
            opset_version=17,
            dynamo=False,
        )
