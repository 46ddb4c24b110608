"""FlexAttention, LinearAttention and CausalConvWithState, against ONNX's reference and NumPy."""

import numpy as np
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnx_models import first, network, one_node
from onnx_ranges import FROM_ZERO, WIDE, assert_same_bits, check_compiled, feeds_at

import dlc


def check(model, ranges, sizes):
    """Returns the feeds and results at each of `sizes`, which lists those of `ranges`."""
    random = np.random.default_rng(0)
    feed_sets = [feeds_at(model, dict(zip(ranges, each, strict=True)), random) for each in sizes]
    return list(zip(feed_sets, check_compiled(model, ranges, feed_sets), strict=True))


def assert_close(got, expected):
    for ours, theirs in zip(got, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-5, 1e-5, strict=True)


def test_flex_attention_with_shared_heads_and_both_modifiers():
    model = network(
        "(float[b,6,n,5] q, float[b,2,m,5] k, float[b,2,m,3] v) => (float[?,?,?,?] y)",
        """y = ai.onnx.preview.FlexAttention<
               score_mod = cap (float[] s) => (float[] t) { t = Tanh(s) },
               prob_mod = causal (float[] p) => (float[] r) { r = Trilu<upper=0>(p) }>(q, k, v)""",
    )
    model.opset_import.append(helper.make_opsetid("ai.onnx.preview", 1))
    for feeds, got in check(model, {"b": (1, 8), "n": WIDE, "m": WIDE}, [(2, 7, 19), (1, 1, 1)]):
        q, k, v = feeds["q"], feeds["k"].repeat(3, 1), feeds["v"].repeat(3, 1)
        weights = np.exp(np.tanh(q @ k.swapaxes(2, 3) / np.sqrt(5)))
        assert_close(got, [np.float32(np.tril(weights / weights.sum(3, keepdims=True)) @ v)])


LAYER = network(
    """(float[b,6,n] x, float[b,6,2] past, float[b,n,12] q, float[b,n,10] v, float[b,n,6] g,
        float[b,n,2] r, float[b,2,3,5] state)
       => (float[?,?,?] y, float[?,?,?] present, float[?,?,?,?] next)""",
    """c, present = CausalConvWithState<activation="silu">(x, w, bias, past)
       k = Transpose<perm=[0,2,1]>(c)
       decay = LogSoftmax(g)
       beta = Sigmoid(r)
       y, next = LinearAttention<q_num_heads=4, kv_num_heads=2>(q, k, v, state, decay, beta)""",
    opset=27,
    w=np.linspace(-0.5, 0.5, 18, dtype=np.float32).reshape(6, 1, 3),
    bias=np.linspace(0, 0.2, 6, dtype=np.float32),
)


def test_a_gated_delta_layer_has_the_same_bits_however_its_tokens_are_fed():
    (feeds, whole), _ = check(LAYER, {"b": FROM_ZERO, "n": WIDE}, [(2, 5), (1, 1)])
    assert_close(whole, ReferenceEvaluator(LAYER).run(None, feeds))
    model, rows = dlc.compile(LAYER, "reference"), []
    past, state = feeds["past"], feeds["state"]
    for tokens in slice(0, 4), slice(4, 5):
        part = {name: feeds[name][:, tokens] for name in "qvgr"} | {"x": feeds["x"][:, :, tokens]}
        y, past, state = model.run(part | {"past": past, "state": state}).values()
        rows.append(y)
    assert_same_bits([np.concatenate(rows, 1), past, state], whole)


def test_linear_attention_of_no_tokens_keeps_its_state():
    x, state = np.ones((1, 0, 4), np.float32), np.float32(np.arange(8).reshape(1, 2, 2, 2))
    options = {"q_num_heads": 2, "kv_num_heads": 2, "update_rule": "linear", "opset": 27}
    model, feeds = one_node("LinearAttention", x, x, x, state, fed=4, outputs=2, **options)
    for value in model.graph.input[:3]:
        value.type.tensor_type.shape.dim[1].dim_param = "n"
    assert_same_bits(check_compiled(model, {"n": FROM_ZERO}, [feeds])[0], [x, state])


@pytest.mark.parametrize(
    ("extra", "options", "cause"),
    [
        ([], {"update_rule": "gated"}, "input 4 is missing"),
        ([None, np.ones((1, 2, 2), "f")], {"update_rule": "linear"}, "input 4, 'x4', is not"),
        ([None, np.ones((1, 2, 3), "f")], {"update_rule": "gated"}, r"needs \[1, 2, 4\]"),
        ([], {"q_num_heads": 3}, "3 query heads cannot share 2"),
    ],
)
def test_linear_attention_refuses_what_its_rule_does_not_take(extra, options, cause):
    x = np.ones((1, 2, 4), np.float32)
    options = {"q_num_heads": 2, "kv_num_heads": 2} | options
    with pytest.raises(dlc.Error, match=cause):
        first("LinearAttention", x, x, x, *extra, opset=27, **options)
