"""dlc as an ONNX backend: this module has the interface of `onnx.backend.base.Backend`.

Only `run_node` imports onnx. Keyword arguments go to `dlc.compile`.
"""

from collections import namedtuple
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ._compiler import Source
from ._errors import Error
from ._model import Model, compile

__all__ = ["Prepared", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]


class Prepared:
    """A model that is ready to run."""

    def __init__(self, model: Model) -> None:
        self._model = model
        names = model.output_names

        class Outputs(namedtuple("Outputs", names, rename=True)):  # type: ignore[misc]
            def __getitem__(self, key: Any) -> Any:
                return super().__getitem__(names.index(key) if isinstance(key, str) else key)

        self._outputs = Outputs

    def run(self, inputs: Any, step: int | None = None) -> tuple[Any, ...]:
        """Takes a dict, a list in the model's order or one array.

        Returns a tuple that the outputs' names index too.
        """
        if not isinstance(inputs, Mapping):
            arrays = inputs if isinstance(inputs, list | tuple) else [inputs]
            names = self._model.input_names
            if len(arrays) != len(names):
                raise Error(f"the model takes {len(names)} inputs, but got {len(arrays)}")
            inputs = dict(zip(names, arrays, strict=True))
        return self._outputs(*self._model.run(inputs, step).values())


def supports_device(device: str) -> bool:
    return device.partition(":")[0] == "CPU"


def prepare(model: Source, device: str = "CPU", **options: Any) -> Prepared:
    if not supports_device(device):
        raise Error(f"the device is {device!r}, but must be 'CPU'")
    return Prepared(compile(model, **options))


def is_compatible(model: Source, device: str = "CPU", **options: Any) -> bool:
    """Whether `prepare` accepts the model."""
    try:
        prepare(model, device, **options)
    except Error:
        return False
    return True


def run_model(model: Source, inputs: Any, device: str = "CPU", **options: Any) -> tuple[Any, ...]:
    return prepare(model, device, **options).run(inputs)


def run_node(
    node: Any,
    inputs: Sequence[Any],
    device: str = "CPU",
    outputs_info: Any = None,
    opset_version: int = 28,
    **options: Any,
) -> tuple[Any, ...]:
    """Runs an `onnx.NodeProto` on one array for each input that it names."""
    from onnx import helper

    names = [name for name in node.input if name]
    if len(inputs) != len(names):
        raise Error(f"the node takes {len(names)} inputs, but got {len(inputs)}")
    feeds = {name: np.asarray(value) for name, value in zip(names, inputs, strict=True)}
    graph = helper.make_graph(
        [node],
        node.op_type,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in node.output if name],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset_version)])
    return run_model(model, feeds, device, **options)
