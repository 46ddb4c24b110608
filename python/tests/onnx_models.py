"""Small ONNX models, and ONNX Runtime's results for them."""

import warnings

import numpy as np
import onnx
import onnx.parser
from onnx import TensorProto, helper, numpy_helper

import dlc

# Small whole numbers make float32 exact, so that NumPy gives the very bits to expect.
WEIGHTS = (np.arange(64 * 48).reshape(64, 48) % 7 - 3).astype(np.float32)


def parse(text, opset=21, **weights):
    """A model from a graph and its functions, which are in the domain `local`."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>'
    model = onnx.parser.parse_model(header + text)
    model.graph.initializer.extend(_initializers(weights))
    return model


def network(signature, body, opset=18, **weights):
    return parse(f"net {signature} {{\n{body}\n}}", opset, **weights)


def _initializers(arrays):
    return [numpy_helper.from_array(np.asarray(array), name) for name, array in arrays.items()]


def _assemble(nodes, inputs, outputs, weights, opset):
    """`inputs` has an element type and a shape for each name."""
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info(name, *kind) for name, kind in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        _initializers(weights),
    )
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)])


def model_of(nodes, inputs, outputs, initializers=None, element=TensorProto.FLOAT):
    """`inputs` has shapes by name, and `initializers` arrays by name."""
    typed = {name: (element, shape) for name, shape in inputs.items()}
    return _assemble(nodes, typed, outputs, initializers or {}, 18)


def one_node(op, *inputs, fed=1, outputs=1, opset=21, **attributes):
    """A model and its feeds. The inputs after the first `fed` are initializers, or None."""
    names = ["" if x is None else f"x{index}" for index, x in enumerate(inputs)]
    arrays = {name: np.asarray(x) for name, x in zip(names, inputs, strict=True) if name}
    feeds = {name: arrays.pop(name) for name in names[:fed] if name}
    results = [f"y{index}" for index in range(outputs)]
    node = helper.make_node(op, names, results, "the_node", **attributes)
    typed = {name: (helper.np_dtype_to_tensor_dtype(x.dtype), x.shape) for name, x in feeds.items()}
    return _assemble([node], typed, results, arrays, opset), feeds


def dense(batch="batch", weights=WEIGHTS):
    """y = relu(x @ weights), in the nodes `product` and `relu`."""
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["h"], name="product"),
        helper.make_node("Relu", ["h"], ["y"], name="relu"),
    ]
    return model_of(nodes, {"x": [batch, len(weights)]}, ["y"], {"w": weights})


def dense_input(batch=2):
    return (np.arange(batch * 64).reshape(batch, 64) % 5 - 2).astype(np.float32)


def dense_output(x, weights=WEIGHTS):
    return np.maximum(x @ weights, 0)


def save(model, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path, **options)
    return path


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


def run(model, feeds):
    """The outputs of compiled code, which must have the reference's bits."""
    compiled, reference = (dlc.compile(model, each).run(feeds) for each in ("host", "reference"))
    for name, value in compiled.items():
        np.testing.assert_array_equal(value, reference[name], strict=True)
    return list(compiled.values())


def first(op, *inputs, **attributes):
    return run(*one_node(op, *inputs, **attributes))[0]


def on_reference(op, *inputs, **attributes):
    """Like `first`, but quicker, since no code is compiled."""
    model, feeds = one_node(op, *inputs, **attributes)
    return dlc.compile(model, "reference").run(feeds)["y0"]


def run_onnxruntime(model, feeds, optimizes=True):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    if not optimizes:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options).run(None, feeds)


def relative_error(got, expected):
    expected = np.asarray(expected, np.float64)
    assert got.shape == expected.shape
    return np.linalg.norm(got - expected) / np.linalg.norm(expected)
