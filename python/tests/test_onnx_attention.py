"""`Attention`'s masks, as onnx 1.23 corrects and extends them."""

import numpy as np
import pytest
from onnx_models import first, one_node, run

VALUES = np.float32([0, 1, 2, 3]).reshape(1, 1, 4, 1)


def mean_of_visible_values(queries, *inputs, **attributes):
    query = np.zeros((1, 1, queries, 1), np.float32)
    return first("Attention", query, 0 * VALUES, VALUES, *inputs, **attributes).ravel().tolist()


def test_the_last_query_is_the_last_valid_key():
    assert mean_of_visible_values(1, None, None, None, [3], is_causal=1, opset=24) == [1]


def test_a_window_to_the_left():
    y = mean_of_visible_values(4, is_causal=1, left_window_size=1, opset=25)
    assert y == [0, 0.5, 1.5, 2.5]


def test_the_widest_window_hides_nothing():
    widest = dict.fromkeys(["left_window_size", "right_window_size"], 2**63 - 1)
    assert mean_of_visible_values(2, opset=25, **widest) == [1.5, 1.5]


def oracle(query, key, value, is_visible):
    """In float64, the weights and the result. `is_visible` takes a sample, a query and a key."""
    scores = query.astype(np.float64) @ key.swapaxes(-1, -2) / np.sqrt(query.shape[-1])
    weights = np.exp(scores)
    for sample, head, row, column in np.ndindex(scores.shape):
        weights[sample, head, row, column] *= is_visible(sample, row, column)
    total = weights.sum(-1, keepdims=True)
    weights /= np.where(total == 0, 1, total)
    return weights, weights @ value


@pytest.mark.parametrize("mask", [None, bool, np.float32])
@pytest.mark.parametrize("cache", [None, "past", "lengths"])
@pytest.mark.parametrize(("causal", "left", "right"), [(1, -1, -1), (1, 1, 2), (0, 0, 1)])
def test_masks_combine(mask, cache, causal, left, right):
    random = np.random.default_rng(0)
    query = random.standard_normal((3, 2, 4, 5), np.float32)
    key, value = random.standard_normal((2, 3, 1, 6, 5), np.float32)
    kept = random.random((3, 1, 4, 6)) < (0.7 if mask else 1)
    kept[0, 0, 1] = not mask
    lengths = [5, 2, 0] if cache == "lengths" else [6] * 3
    offsets = {None: [0] * 3, "past": [2] * 3, "lengths": [n - 4 for n in lengths]}[cache]

    def is_visible(sample, row, column):
        ahead = column - row - offsets[sample]
        return (
            kept[sample, 0, row, column]
            and column < lengths[sample]
            and not (causal and ahead > 0)
            and not 0 <= left < -ahead
            and not 0 <= right < ahead
        )

    given = {None: None, bool: kept, np.float32: np.where(kept, 0, -np.inf).astype("f")}[mask]
    inputs = {
        None: [key, value, given],
        "past": [key[:, :, 2:], value[:, :, 2:], given, key[:, :, :2], value[:, :, :2]],
        "lengths": [key, value, given, None, None, lengths],
    }[cache]
    attributes = {"is_causal": causal, "left_window_size": left, "right_window_size": right}
    attributes |= {"qk_matmul_output_mode": 3, "outputs": 4, "opset": 25}
    y, _, _, weights = run(*one_node("Attention", query, *inputs, fed=7, **attributes))
    for got, expected in zip((weights, y), oracle(query, key, value, is_visible), strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-6)
        assert not got[expected == 0].any()


@pytest.mark.parametrize(("mode", "shown"), [(0, 2), (1, np.tanh(2)), (2, -np.inf), (3, 0)])
def test_a_row_masked_entirely_gives_zero(mode, shown):
    ones = np.ones((1, 1, 2, 4), np.float32)
    mask = np.array([[False, False], [True, False]])
    attributes = {"softcap": 1.0, "qk_matmul_output_mode": mode, "outputs": 4, "opset": 23}
    y, _, _, stage = run(*one_node("Attention", ones, ones, ones, mask, fed=4, **attributes))
    assert y[0, 0].tolist() == [[0] * 4, [1] * 4]
    np.testing.assert_allclose(stage[0, 0, 0], [shown] * 2, rtol=1e-6)
