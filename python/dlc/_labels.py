"""Checks a batch's labels against the model's prediction."""

from typing import Any

import numpy as np

from ._arrays import Array, as_input
from ._errors import Error

#: As in PyTorch, this class index adds nothing to the loss and is not counted.
IGNORED = -100


def prepare_labels(
    loss: str, labels: Any, prediction: tuple[int, ...], dtype: np.dtype[Any]
) -> tuple[str, Array, int]:
    """The loss as `--dlc-build-step` names it, the labels, and the divisor of the mean."""
    try:
        given = np.asarray(labels)
    except (RuntimeError, TypeError, ValueError) as error:
        raise Error(f"the labels cannot be read as an array: {error}") from error
    if loss == "cross_entropy" and len(prediction) < 2:
        raise Error(f"cross-entropy needs classes on axis 1, but the output is {list(prediction)}")

    are_classes = loss == "cross_entropy" and given.dtype.kind in "iu"
    shape = prediction[:1] + prediction[2:] if are_classes else prediction
    if given.shape != shape:
        raise Error(
            f"the labels are {given.dtype.name}{list(given.shape)}, but for an output of "
            f"{list(prediction)} they must be {list(shape)}"
            + (", or integer classes" if loss == "cross_entropy" and not are_classes else "")
        )
    if not are_classes:
        values = as_input("labels", labels, dtype)
        if loss == "mse":
            return "squared-error", values, values.size
        return "soft-cross-entropy", values, values.size // max(prediction[1], 1)

    counted = given[given != IGNORED]
    if (wrong := counted[(counted < 0) | (counted >= prediction[1])]).size:
        raise Error(f"a label is {wrong[0]}, but the classes are 0 to {prediction[1] - 1}")
    return "cross-entropy", np.ascontiguousarray(given, np.int64), counted.size
