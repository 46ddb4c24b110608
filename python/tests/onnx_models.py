"""Small ONNX models, written in ONNX's text syntax or around one node."""

import warnings

import numpy as np
import onnx
import onnx.parser
from onnx import helper, numpy_helper


def parse(text, opset=21):
    """A model from a graph and its functions, which are in the domain `local`."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>'
    return onnx.parser.parse_model(header + text)


def one_node(op, *inputs, fed=1, outputs=1, opset=21, **attributes):
    """A model and its feeds. The inputs after the first `fed` are initializers, or None."""
    names = ["" if x is None else f"x{index}" for index, x in enumerate(inputs)]
    arrays = {name: np.asarray(x) for name, x in zip(names, inputs, strict=True) if name}
    feeds = {name: arrays.pop(name) for name in names[:fed] if name}
    results = [f"y{index}" for index in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op, names, results, "the_node", **attributes)],
        op,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in results],
        [numpy_helper.from_array(x, name) for name, x in arrays.items()],
    )
    opsets = [helper.make_opsetid("", opset)]
    return helper.make_model(graph, ir_version=10, opset_imports=opsets), feeds


def export_vision(name, path):
    """An untrained torchvision network, from `x` of one image to `y`."""
    import torch
    import torchvision

    torch.manual_seed(0)
    module = torchvision.models.get_model(name).eval()
    example = (torch.zeros(1, 3, 224, 224),)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            module, example, path, input_names=["x"], output_names=["y"], dynamo=False
        )


def run_onnxruntime(model, feeds):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options).run(None, feeds)


def relative_error(got, expected):
    expected = np.asarray(expected, np.float64)
    assert got.shape == expected.shape
    return np.linalg.norm(got - expected) / np.linalg.norm(expected)
