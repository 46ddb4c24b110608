"""Checks a batch's labels against the model's prediction."""

from typing import Any

import numpy as np

from ._arrays import Array, as_input
from ._errors import Error

#: As in PyTorch, this class index adds nothing to the loss and is not counted.
IGNORED = -100


def loss_for(loss: str, labels: Any) -> str:
    """The loss as `--dlc-build-step` names it."""
    try:
        given = np.asarray(labels)
    except (RuntimeError, TypeError, ValueError) as error:
        raise Error(f"the labels cannot be read as an array: {error}") from error
    if loss == "mse":
        return "squared-error"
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
        values = as_input("labels", labels, dtype)
        if loss == "squared-error":
            return values, values.size
        return values, values.size // max(prediction[1], 1)

    counted = given[given != IGNORED]
    if (wrong := counted[(counted < 0) | (counted >= prediction[1])]).size:
        raise Error(f"a label is {wrong[0]}, but the classes are 0 to {prediction[1] - 1}")
    return np.ascontiguousarray(given, np.int64), counted.size
