"""Holds an exported model to its module, for `from_torch(check=True)`."""

import contextlib
import copy
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper
from torch.utils._python_dispatch import TorchDispatchMode

from ._arrays import Array
from ._errors import Error
from ._model import Model
from ._optimizers import SGD
from ._torch import Examples, by_key, stand_in
from ._torch_export import all_nodes
from ._torch_trace import is_float, results_of
from ._trainer import Trainer

aten = torch.ops.aten

#: What both sides draw, always. A Bernoulli draw is 1, unless that cannot be.
_UNIFORM, _NORMAL = 2.0**-10, 0.5
#: A result may be this far from the module's, and further by so many of PyTorch's own errors.
_TOLERANCE, _OWN_ERRORS = 1e-3, 10


def _fix_draws(model: onnx.ModelProto) -> None:
    for graph in (model.graph, *(each.algorithm for each in model.training_info)):
        for node in list(all_nodes(graph)):
            given = {each.name: helper.get_attribute_value(each) for each in node.attribute}
            if node.op_type.startswith("RandomUniform"):
                low, high = given.get("low", 0.0), given.get("high", 1.0)
                given |= dict.fromkeys(("low", "high"), low + (high - low) * _UNIFORM)
            elif node.op_type.startswith("RandomNormal"):
                given["mean"] = given.get("mean", 0.0) + given.get("scale", 1.0) * _NORMAL
                given["scale"] = 0.0
            elif node.op_type == "Bernoulli":
                node.op_type = "Sign"
            elif node.op_type == "Dropout":
                node.op_type = "Identity"
                del node.input[1:], node.output[1:]
                given = {}
            else:
                continue
            node.ClearField("attribute")
            node.attribute.extend(helper.make_attribute(*each) for each in given.items())


class _FixedDraws(TorchDispatchMode):  # type: ignore[misc]
    def __torch_dispatch__(self, op: Any, _: Any, arguments: Any = (), named: Any = None) -> Any:
        result = op(*arguments, **(named or {}))
        name = op.overloadpacket.__name__.removesuffix("_").removesuffix("_like")
        if torch.Tag.nondeterministic_seeded not in op.tags or "attention" in name or "rnn" in name:
            return result
        given = {each.name: each.default_value for each in op._schema.arguments}
        given |= dict(zip(given, arguments, strict=False)) | (named or {})
        if name == "bernoulli":
            return result.copy_(torch.as_tensor(given.get("p", arguments[0])) > 0)
        if name in ("rand", "uniform"):
            low, high = given.get("from", 0), given.get("to", 1)
            return result.fill_(low + (high - low) * _UNIFORM)
        if name in ("randn", "normal"):
            return result.copy_(
                torch.as_tensor(given.get("mean", 0) + given.get("std", 1) * _NORMAL)
            )
        if name == "exponential":
            return result.fill_(-np.log1p(-_UNIFORM) / given["lambd"])
        raise Error(f"check=True cannot turn off the randomness of {op}")


class _NoDropout(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """For the calls that export to a Dropout node."""

    def __torch_function__(self, call: Any, _: Any, arguments: Any = (), named: Any = None) -> Any:
        arguments, named = list(arguments), dict(named or {})
        place, name = _RATIOS.get(call, (len(arguments), ""))
        if place < len(arguments):
            arguments[place] = 0.0
        elif name:
            named[name] = 0.0
        return call(*arguments, **named)


_RATIOS = {
    torch.dropout: (1, "p"),
    torch.nn.functional.dropout: (1, "p"),
    torch.nn.functional.scaled_dot_product_attention: (4, "dropout_p"),
    torch.nn.functional.multi_head_attention_forward: (10, "dropout_p"),
    **dict.fromkeys((torch.lstm, torch.gru, torch.rnn_tanh, torch.rnn_relu), (5, "dropout")),
}


@contextlib.contextmanager
def _default_dtype(dtype: Any) -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


def _as_array(x: Any) -> Array:
    return np.asarray(torch.as_tensor(x).detach().double().numpy())


def _targets(shape: tuple[int, ...]) -> Array:
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32)


def _is_loss(shape: tuple[int, ...], examples: Examples) -> bool:
    first = next(x for x in by_key(examples).values() if hasattr(x, "ndim"))
    return shape[:1] != tuple(first.shape[:1])


def _run(module: Any, examples: Examples, is_trained: bool, is_wide: bool) -> dict[str, Array]:
    """The module's outputs, or else its loss and gradients, by what an error calls them."""
    twin = copy.deepcopy(stand_in(module))
    twin = twin.double() if is_wide else twin
    if not (is_trained and module.training):
        twin.train(is_trained)
    twin.zero_grad()
    given: dict[Any, Any] = {
        key: x.double() if is_wide and is_float(x) else copy.deepcopy(x)
        for key, x in by_key(examples).items()
    }
    with (
        torch.random.fork_rng(devices=[]),
        torch.set_grad_enabled(is_trained),
        _default_dtype(torch.float64 if is_wide else torch.get_default_dtype()),
        _NoDropout(),
        _FixedDraws(),
    ):
        outputs = results_of(twin(**given) if isinstance(examples, dict) else twin(*given.values()))
        if not is_trained:
            return {f"output {number}": _as_array(y) for number, y in enumerate(outputs)}
        y = outputs[0]
        terms = y if _is_loss(y.shape, examples) else (y - torch.from_numpy(_targets(y.shape))) ** 2
        terms.mean().backward()
    return {"the loss in training mode": _as_array(terms.mean())} | {
        f"the gradient of '{name}'": _as_array(torch.zeros_like(x) if x.grad is None else x.grad)
        for name, x in twin.named_parameters()
        if x.requires_grad
    }


def _hold(actual: Mapping[str, Array], module: Any, examples: Examples, is_trained: bool) -> None:
    """Float64 shows how far rounding alone takes the module, unless its types are built in."""
    own = exact = _run(module, examples, is_trained, is_wide=False)
    with contextlib.suppress(RuntimeError):
        exact = _run(module, examples, is_trained, is_wide=True)

    def size(x: Array) -> float:
        return float(np.linalg.norm(x[np.isfinite(x)]))

    # A gradient that is zero but for rounding, as of a bias before a norm, has no scale of its own.
    floor = 1e-4 * max((size(x) for name, x in own.items() if "gradient" in name), default=0)
    for name, expected in own.items():
        found = np.asarray(actual[name], np.float64)
        if found.shape != expected.shape:
            raise Error(f"{name} has shape {found.shape}, but the module's has {expected.shape}")
        with np.errstate(invalid="ignore"):
            error, noise = size(found - expected), size(exact[name] - expected)
        if error > _TOLERANCE * max(size(expected), floor) + _OWN_ERRORS * noise or any(
            (kind(found) != kind(expected)).any() for kind in (np.isnan, np.isposinf, np.isneginf)
        ):
            gaps = np.where(found == expected, 0, np.abs(found - expected))
            worst = np.unravel_index(np.argmax(gaps), gaps.shape)
            raise Error(
                f"{name} differs from the module's: at {list(map(int, worst))} dlc has "
                f"{found[worst]:.7g} and PyTorch {expected[worst]:.7g}"
            )


def compare(model: onnx.ModelProto, module: Any, examples: Examples, is_trained: bool) -> None:
    model = copy.deepcopy(model)
    _fix_draws(model)
    tensors = {key: x for key, x in by_key(examples).items() if hasattr(x, "ndim")}
    feeds = {
        each.name: tensors.get(each.name, x)
        for each, x in zip(model.graph.input, tensors.values(), strict=True)
    }
    outputs = list(Model(model).run(feeds).values())
    _hold({f"output {n}": y for n, y in enumerate(outputs)}, module, examples, is_trained=False)
    if not is_trained:
        return
    shape = outputs[0].shape
    labels = None if _is_loss(shape, examples) else _targets(shape).astype(outputs[0].dtype)
    # After one step the velocity is the gradient.
    trainer = Trainer(model, None if labels is None else "mse", SGD(lr=0, momentum=0.5))
    actual = {"the loss in training mode": np.array(trainer.step(feeds, labels))}
    for name in trainer._network.parameters:
        if (velocity := trainer._state.get(f"velocity.trained.{name}")) is not None:
            actual[f"the gradient of '{name}'"] = velocity
    _hold(actual, module, examples, is_trained=True)
