"""Checks a batch's labels against the model's prediction."""

from typing import Any

import numpy as np

from ._arrays import Array, as_input
from ._errors import Error

#: As in PyTorch, this class index adds nothing to the loss and is not counted.
IGNORED = -100


def loss_for(loss: str | None, labels: Any) -> str:
    """The loss as `--dlc-build-step` names it."""
    if loss is None:
        if labels is not None:
            raise Error("with loss=None the model computes its loss, so labels go in the batch")
        return "given"
    if labels is None:
        raise Error(f"the loss '{loss}' needs labels; if the model gives the loss, say loss=None")
    try:
        given = np.asarray(labels)
    except (RuntimeError, TypeError, ValueError) as error:
        raise Error(f"the labels cannot be read as an array: {error}") from error
    if loss != "cross_entropy":
        return "squared-error" if loss == "mse" else "binary-cross-entropy"
    return "cross-entropy" if given.dtype.kind in "iu" else "soft-cross-entropy"


def check_labels(
    loss: str, labels: Any, prediction: tuple[int, ...], dtype: np.dtype[Any]
) -> tuple[Array, int]:
    """The labels as the step takes them, and the divisor of the mean."""
    given, are_classes = np.asarray(labels), loss == "cross-entropy"
    shape = prediction[:1] + prediction[2:] if are_classes else prediction
    if given.shape != shape:
        raise Error(
            f"the labels are {given.dtype.name}{list(given.shape)}, but for an output of "
            f"{list(prediction)} they must be {list(shape)}"
            + (", or integer classes" if loss == "soft-cross-entropy" else "")
        )
    if not are_classes:
        is_counted = loss == "binary-cross-entropy" and given.dtype.kind in "biu"
        values = as_input("labels", given.astype(dtype) if is_counted else labels, dtype)
        if loss != "soft-cross-entropy":
            return values, values.size
        return values, values.size // max(prediction[1], 1)

    counted = given[given != IGNORED]
    if (wrong := counted[(counted < 0) | (counted >= prediction[1])]).size:
        raise Error(f"a label is {wrong[0]}, but the classes are 0 to {prediction[1] - 1}")
    return np.ascontiguousarray(given, np.int64), counted.size
