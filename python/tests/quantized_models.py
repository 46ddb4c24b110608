"""ONNX graphs of several nodes, written with arrays in the place of names."""

import warnings
from dataclasses import dataclass

import numpy as np
from onnx import helper, numpy_helper


@dataclass
class Fed:
    """An array that is an input. `axes` names its symbolic axes by position."""

    array: np.ndarray
    axes: dict | None = None


class Net:
    """`net.Add(Fed(x), weights)` adds a node, and gives the name of its output."""

    def __init__(self, opset=21):
        self.opset, self.feeds = opset, {}
        self._nodes, self._inputs, self._weights = [], [], []

    def name_of(self, value):
        if value is None or isinstance(value, str):
            return value or ""
        name = f"t{len(self._inputs) + len(self._weights)}"
        if not isinstance(value, Fed):
            self._weights.append(numpy_helper.from_array(np.asarray(value), name))
            return name
        array = self.feeds[name] = np.asarray(value.array)
        shape = [(value.axes or {}).get(axis, size) for axis, size in enumerate(array.shape)]
        element = helper.np_dtype_to_tensor_dtype(array.dtype)
        self._inputs.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def __getattr__(self, op):
        """An op that begins with `ms_` is ONNX Runtime's. `outputs` counts or lists them."""

        def add(*inputs, outputs=1, **attributes):
            wanted = range(outputs) if isinstance(outputs, int) else outputs
            names = [f"y{len(self._nodes)}_{i}" * (i in wanted) for i in range(max(wanted) + 1)]
            domain = "com.microsoft" if op.startswith("ms_") else ""
            given = [self.name_of(value) for value in inputs]
            node = helper.make_node(op.removeprefix("ms_"), given, names, domain=domain)
            node.attribute.extend(helper.make_attribute(*each) for each in attributes.items())
            self._nodes.append(node)
            return names[0] if outputs == 1 else [name for name in names if name]

        return add

    def model(self, *outputs):
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self._nodes, "net", self._inputs, results, self._weights)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, ir_version=10, opset_imports=opsets)


def levels(random, shape, dtype):
    """Over all of the type's range, which may be one of `ml_dtypes`."""
    import ml_dtypes

    info = ml_dtypes.iinfo(dtype)
    return np.asarray(random.integers(info.min, info.max + 1, shape)).astype(dtype)


def normal(random, *shape):
    return random.standard_normal(shape, np.float32)


def export(module, feeds, path, axes=None):
    import torch

    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        inputs = tuple(map(torch.from_numpy, feeds.values()))
        names = {"input_names": list(feeds), "output_names": ["y"], "dynamic_axes": axes}
        torch.onnx.export(module.eval(), inputs, path, dynamo=False, **names)
    return path


def quantize_static(source, path, feeds, **options):
    from onnxruntime import quantization

    samples = iter([feeds])

    class Calibration(quantization.CalibrationDataReader):
        def get_next(self):
            return next(samples, None)

    quantization.quantize_static(source, path, Calibration(), **options)
    return path
