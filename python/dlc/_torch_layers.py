"""Functions of PyTorch that do not trace well, written in ops that do."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F

#: An attribute for the place of an empty input. A None among a node's inputs would cut the tape.
OMITTED_INPUT = "dlc_omitted_input"
#: ONNX's op, its attributes, and the place of each of its gates among PyTorch's.
_RECURRENT: dict[Any, tuple[str, dict[str, Any], list[int]]] = {
    torch.lstm: ("LSTM", {}, [0, 3, 1, 2]),
    torch.gru: ("GRU", {"linear_before_reset": 1}, [1, 0, 2]),
    torch.rnn_tanh: ("RNN", {"activations": ["Tanh", "Tanh"]}, [0]),
    torch.rnn_relu: ("RNN", {"activations": ["Relu", "Relu"]}, [0]),
}


def _recurrent(
    kind: Any,
    x: Any,
    first: Any,
    weights: Sequence[Any],
    has_biases: bool,
    layers: int,
    dropout: float,
    is_training: bool,
    is_bidirectional: bool,
    batch_first: bool,
) -> tuple[Any, ...] | None:
    """`kind` as one node a layer, without a trace of each step. None if ONNX has no such node."""
    name, attributes, gates = _RECURRENT[kind]
    # A packed sequence has one argument more at the front.
    if not isinstance(has_biases, bool):
        return None
    directions, each = 1 + is_bidirectional, 2 + 2 * has_biases
    if len(weights) != layers * directions * each:
        # The exporter would ignore the projection, so each step is traced.
        settings = has_biases, layers, dropout, is_training, is_bidirectional, batch_first
        return tuple(torch._decomp.decompositions.lstm_impl(x, first, weights, *settings))
    states = list(first) if name == "LSTM" else [first]
    width = states[0].shape[-1]
    attributes = {
        key: v[:directions] if isinstance(v, list) else v for key, v in attributes.items()
    }
    attributes["hidden_size"] = width
    attributes["direction"] = "bidirectional" if is_bidirectional else "forward"
    x, finals = x.transpose(0, 1) if batch_first else x, []
    for layer in range(layers):
        own = weights[layer * directions * each :][: directions * each]
        w, r, *biases = (
            torch.stack(
                [
                    torch.cat([part[gate * width : (gate + 1) * width] for gate in gates])
                    for part in own[which::each]
                ]
            )
            for which in range(each)
        )
        starts = [state[layer * directions : (layer + 1) * directions] for state in states]
        x = F.dropout(x, dropout, is_training) if layer and dropout else x
        bias = torch.cat(biases, 1) if biases else w.new_zeros(directions, 2 * w.shape[1])
        history, *last = torch.onnx.ops.symbolic_multi_out(
            name,
            [x, w, r, bias, *starts],
            attributes | {OMITTED_INPUT: 4},
            dtypes=[x.dtype] * (1 + len(starts)),
            shapes=[(x.shape[0], directions, x.shape[1], width), *(s.shape for s in starts)],
        )
        x = history.transpose(1, 2).flatten(2)
        finals.append(last)
    return x.transpose(0, 1) if batch_first else x, *map(torch.cat, zip(*finals, strict=True))


def _distances(a: Any, b: Any, p: float = 2.0, compute_mode: str = "") -> Any:
    return torch.linalg.vector_norm(a[..., :, None, :] - b[..., None, :, :], p, dim=-1)


def _gaussian_loss(
    x: Any, target: Any, var: Any, full: bool = False, eps: float = 1e-6, reduction: str = "mean"
) -> Any:
    """Without the test for a negative variance, which would need its value in the trace."""
    var = var if isinstance(var, torch.Tensor) else torch.full_like(x, var)
    var = var[..., None] if var.ndim < x.ndim else var
    var = var.detach().clamp(min=eps) + (var - var.detach())
    terms = (var.log() + (x - target) ** 2 / var + full * math.log(2 * math.pi)) / 2
    return terms if reduction == "none" else getattr(terms, reduction)()


def _margin_loss(
    x: Any,
    target: Any,
    p: int = 1,
    margin: float = 1.0,
    weight: Any = None,
    reduction: str = "mean",
    **_: Any,
) -> Any:
    """PyTorch's own decomposition passes a gradient at the margin, where its kernel does not."""
    picks = target[..., None]
    terms = F.relu(margin - x.gather(-1, picks) + x) ** p
    terms = terms.masked_fill(torch.arange(x.shape[-1]) == picks, 0).mean(-1)
    terms = terms if weight is None else terms * weight[target]
    return terms if reduction == "none" else getattr(terms, reduction)()


def _multilabel_margin_loss(x: Any, target: Any, reduction: str = "mean", **_: Any) -> Any:
    is_listed, picks = ((target < 0).cumsum(-1) == 0)[..., None], target.clamp(min=0)
    is_target = ((picks[..., None] == torch.arange(x.shape[-1])) & is_listed).any(-2, keepdim=True)
    terms = F.relu(1 - x.gather(-1, picks)[..., None] + x[..., None, :])
    terms = terms.masked_fill(is_target | ~is_listed, 0).mean(-1).sum(-1)
    return terms if reduction == "none" else getattr(terms, reduction)()


def _bilinear(a: Any, b: Any, weight: Any, bias: Any = None) -> Any:
    return F.linear((a[..., :, None] * b[..., None, :]).flatten(-2), weight.flatten(1), bias)


def _weight_norm(direction: Any, length: Any, dim: int = 0) -> Any:
    return direction * (length / torch.norm_except_dim(direction, 2, dim))


def _embedding_bag(ids: Any, table: Any, **options: Any) -> Any:
    """For bags of one length."""
    if ids.ndim != 2:
        return None
    padding, factors = options["padding_idx"], options["per_sample_weights"]
    passed = {key: options[key] for key in ("max_norm", "norm_type", "scale_grad_by_freq")}
    rows = F.embedding(ids, table, **passed)
    rows = rows if factors is None else rows * factors[..., None]
    is_padding = (ids == (-1 if padding is None else padding % len(table)))[..., None]
    if options["mode"] == "max":
        highest = rows.masked_fill(is_padding, -math.inf).max(1).values
        return highest.masked_fill(is_padding.all(1), 0)
    total = rows.masked_fill(is_padding, 0).sum(1)
    return total if options["mode"] == "sum" else total / (~is_padding).sum(1).clamp(min=1)


def _adaptive_max_pool(rank: int, x: Any, output_size: Any, return_indices: bool = False) -> Any:
    """From the last axis on, so that a tie goes to the first element, as in PyTorch's kernel."""
    if return_indices:
        return None
    sizes = output_size if isinstance(output_size, Sequence) else [output_size] * rank
    for axis in range(-1, -rank - 1, -1):
        length, count = x.shape[axis], sizes[axis]
        if count is not None:
            ends = [
                (i * length // count, ((i + 1) * length + count - 1) // count) for i in range(count)
            ]
            windows = (x.narrow(axis, start, end - start) for start, end in ends)
            x = torch.stack([window.max(axis).values for window in windows], axis)
    return x


def _attention(*arguments: Any, **named: Any) -> Any:
    """The exporter traces twice, and may pick a kernel with other strides the second time."""
    y = F.scaled_dot_product_attention(*arguments, **named)
    return y.clone(memory_format=torch.contiguous_format)


def _view(x: Any, *shape: Any, **named: Any) -> Any:
    """The module may rely on strides that the functions here do not give."""
    return None if named or not shape or isinstance(shape[0], torch.dtype) else x.reshape(*shape)


def _cross_entropy(x: Any, target: Any, **options: Any) -> Any:
    """The label to ignore may be a symbolic length, as in question answering."""
    if not isinstance(ignored := options["ignore_index"], torch.SymInt):
        return None
    options["ignore_index"] = -100
    return F.cross_entropy(x, target.masked_fill(target == ignored, -100), **options)


#: Each may return None to leave the call to PyTorch.
REPLACEMENTS: dict[Any, Callable[..., Any]] = {
    **{kind: functools.partial(_recurrent, kind) for kind in _RECURRENT},
    torch.cdist: _distances,
    torch.Tensor.view: _view,
    torch._weight_norm: _weight_norm,
    F.adaptive_max_pool1d: functools.partial(_adaptive_max_pool, 1),
    F.adaptive_max_pool2d: functools.partial(_adaptive_max_pool, 2),
    F.adaptive_max_pool3d: functools.partial(_adaptive_max_pool, 3),
    F.bilinear: _bilinear,
    F.scaled_dot_product_attention: _attention,
    F.cross_entropy: _cross_entropy,
    F.embedding_bag: _embedding_bag,
    F.gaussian_nll_loss: _gaussian_loss,
    F.multi_margin_loss: _margin_loss,
    F.multilabel_margin_loss: _multilabel_margin_loss,
}
