"""PyTorch's ops in standard ONNX, where the exporter's own translation computes something else."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from onnxscript import ir
from onnxscript import opset18 as op

aten = torch.ops.aten


def _like(number: float, x: Any) -> Any:
    return op.CastLike(op.Constant(value=ir.tensor(number, ir.DataType.DOUBLE)), x)


def _log1p(x: Any) -> Any:
    """The quotient undoes the rounding of `1 + x`."""
    one = _like(1, x)
    rounded = op.Add(x, one)
    kept = op.Sub(rounded, one)
    ratio = op.Where(op.Equal(kept, x), one, op.Div(x, kept))
    return op.Where(op.Equal(rounded, one), x, op.Mul(op.Log(rounded), ratio))


def _expm1(x: Any) -> Any:
    half = op.Tanh(op.Mul(x, _like(0.5, x)))
    near_zero = op.Div(op.Add(half, half), op.Sub(_like(1, x), half))
    return op.Where(op.Less(x, _like(0.5, x)), near_zero, op.Sub(op.Exp(x), _like(1, x)))


def _log_sigmoid(x: Any) -> Any:
    return op.Neg(op.Softplus(op.Neg(x)))


def _log_add_exp(a: Any, b: Any) -> Any:
    # Equal infinities have no difference.
    gap = op.Where(op.Equal(a, b), _like(0, a), op.Abs(op.Sub(a, b)))
    return op.Add(op.Max(a, b), op.Softplus(op.Neg(gap)))


def _atan2(y: Any, x: Any) -> Any:
    zero, one = _like(0, x), _like(1, x)
    # The reciprocal shows the sign of a zero.
    y_is_negative, x_is_negative = (op.Less(op.Add(v, op.Div(one, v)), zero) for v in (y, x))
    angle = op.Where(op.Equal(y, zero), y, op.Atan(op.Div(y, x)))
    turn = op.Where(y_is_negative, _like(-math.pi, x), _like(math.pi, x))
    return op.Where(x_is_negative, op.Add(angle, turn), angle)


def _hardtanh_backward(gradient: Any, x: Any, lowest: float, highest: float) -> Any:
    is_flat = op.Or(op.LessOrEqual(x, _like(lowest, x)), op.GreaterOrEqual(x, _like(highest, x)))
    return op.Where(is_flat, _like(0, x), gradient)


def _mish_backward(gradient: Any, x: Any) -> Any:
    gate = op.Tanh(op.Softplus(x))
    slope = op.Mul(op.Mul(x, op.Sigmoid(x)), op.Sub(_like(1, x), op.Mul(gate, gate)))
    return op.Mul(gradient, op.Add(gate, slope))


def _scaled(x: Any, factor: Any) -> Any:
    """The factor may follow from a symbolic size."""
    if x.dtype == ir.DataType.BOOL:
        return op.And(x, op.CastLike(factor, x))
    return op.Mul(x, op.CastLike(factor, x) if isinstance(factor, ir.Value) else _like(factor, x))


def _product(x: Any, axes: Sequence[int], output_dtype: Any = None) -> Any:
    return op.ReduceProd(x, axes, keepdims=False)


def _stable_sort(x: Any, stable: bool = True, dim: int = -1, descending: bool = False) -> Any:
    return op.TopK(x, _size(x, dim), axis=dim, largest=descending)


def _log_cumulative_sum_exp(x: Any, dim: int) -> Any:
    raise NotImplementedError("its translation underflows")


def _cross_entropy(
    x: Any,
    target: Any,
    weight: Any = None,
    reduction: int = 1,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
) -> Any:
    """With probabilities for labels, and with smoothing."""
    rank, is_soft = len(x.shape), target.dtype.is_floating_point()
    axis, zero = min(rank - 1, 1), _like(0, x)
    surprise = op.Neg(op.LogSoftmax(x, axis=axis))
    weights = _like(1, x) if weight is None else op.Reshape(weight, [-1] + [1] * (rank - axis - 1))
    surprise = surprise if weight is None else op.Mul(surprise, weights)
    if is_soft:
        terms = op.ReduceSum(op.Mul(surprise, target), [axis])
        counts = op.Expand(_like(1, x), op.Shape(terms))
    else:
        is_ignored = op.Unsqueeze(op.Equal(target, op.CastLike(ignore_index, target)), [axis])
        picks = op.Where(is_ignored, op.CastLike(0, target), op.Unsqueeze(target, [axis]))
        terms = op.GatherElements(surprise, picks, axis=axis)
        counts = _like(1, x) if weight is None else op.Gather(weight, picks)
        counts = op.Where(is_ignored, zero, counts)
    if label_smoothing:
        spread = op.Mul(op.ReduceMean(surprise, [axis]), _like(label_smoothing, x))
        terms = op.Add(op.Mul(terms, _like(1 - label_smoothing, x)), spread)
    terms = terms if is_soft else op.Where(is_ignored, zero, terms)
    if reduction == 0:
        return op.Squeeze(terms, [axis])
    total = op.ReduceSum(terms, keepdims=False)
    return op.Div(total, op.ReduceSum(counts, keepdims=False)) if reduction == 1 else total


def _size(x: Any, axis: int) -> Any:
    axis %= len(x.shape)
    return op.Shape(x, start=axis, end=axis + 1)


def _with_heads(x: Any, heads: int, rank: int) -> Any:
    repeats = [1] * (rank - 2) + [heads // x.shape[-3], 1, 1]
    merged = op.Concat(
        op.Shape(x, end=-3), op.Constant(value_ints=[heads]), op.Shape(x, start=-2), axis=0
    )
    return op.Reshape(op.Expand(op.Unsqueeze(x, [-3]), repeats), merged)


def _attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """A query that may see no key gives zeros, and dropout applies whenever it is asked for."""
    rank, zero, hidden = len(query.shape), _like(0, query), _like(-math.inf, query)
    allowed = bias = None
    if is_causal:
        rows, columns = (op.Range(0, op.Squeeze(_size(x, -2)), 1) for x in (query, key))
        allowed = op.LessOrEqual(columns, op.Unsqueeze(rows, [1]))
    if attn_mask is not None and attn_mask.dtype.is_floating_point():
        bias = op.CastLike(attn_mask, query)
    elif attn_mask is not None:
        allowed = attn_mask if allowed is None else op.And(allowed, attn_mask)
    if scale is None:
        factor = op.Reciprocal(op.Sqrt(op.CastLike(_size(query, -1), query)))
    else:
        factor = _like(scale, query)
    if enable_gqa and query.shape[-3] != key.shape[-3]:
        key, value = (_with_heads(x, query.shape[-3], rank) for x in (key, value))

    def masked(x: Any) -> Any:
        x = x if bias is None else op.Add(x, bias)
        return x if allowed is None else op.Where(allowed, x, hidden)

    order = [*range(rank - 2), rank - 1, rank - 2]
    scores = masked(op.Mul(op.MatMul(query, op.Transpose(key, perm=order)), factor))
    if attn_mask is not None:
        is_shut = op.Equal(op.ReduceMax(masked(zero), [-1]), hidden)
        # Their softmax would be NaN, which would reach the gradients.
        scores = op.Where(is_shut, zero, scores)
    weights = op.Softmax(scores, axis=-1)
    if dropout_p:
        weights, _ = op.Dropout(weights, dropout_p, True)
    result = op.MatMul(weights, value)
    return result if attn_mask is None else op.Where(is_shut, zero, result)


TRANSLATIONS: dict[Any, Callable[..., Any]] = {
    aten.atan2.default: _atan2,
    aten.cross_entropy_loss.default: _cross_entropy,
    aten.hardtanh_backward.default: _hardtanh_backward,
    aten.logcumsumexp.default: _log_cumulative_sum_exp,
    aten.mish_backward.default: _mish_backward,
    aten.mul.Scalar: _scaled,
    aten.sort.stable: _stable_sort,
    torch.ops.prims.prod.default: _product,
    aten.expm1.default: _expm1,
    aten.special_expm1.default: _expm1,
    aten.log1p.default: _log1p,
    aten.log_sigmoid.default: _log_sigmoid,
    aten.logaddexp.default: _log_add_exp,
    aten.scaled_dot_product_attention.default: _attention,
}
