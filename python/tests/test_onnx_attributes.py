"""Every attribute, input and output of a node is honoured or refused."""

import numpy as np
import onnx
import onnx_cases
import pytest
from onnx import helper, numpy_helper
from onnx_models import first, one_node, parse, run, run_onnxruntime

import dlc

X = np.float32([-1, 2])
IMAGE = np.arange(20, dtype=np.float32).reshape(1, 1, 4, 5)
ONE = np.ones((1, 1, 1), np.float32)


def load(name):
    folder = onnx_cases.cases()[name]
    model = onnx.load(folder / "model.onnx")
    stored = {tensor.name for tensor in model.graph.initializer}
    names = [each.name for each in model.graph.input if each.name not in stored]
    data = folder / "test_data_set_0"
    return model, {
        name: numpy_helper.to_array(onnx.load_tensor(data / f"input_{index}.pb"))
        for index, name in enumerate(names)
    }


def interpret(model, feeds):
    return list(dlc.compile(model, "reference").run(feeds).values())


def spell_out_defaults(model):
    """Returns whether any was left out before."""
    size = model.ByteSize()
    opsets = {each.domain: each.version for each in model.opset_import}
    for node in model.graph.node:
        given = {each.name for each in node.attribute}
        schema = onnx.defs.get_schema(node.op_type, opsets[node.domain], node.domain)
        for name, attribute in schema.attributes.items():
            if name not in given and attribute.default_value.type:
                node.attribute.append(attribute.default_value)
    return model.ByteSize() > size


def test_defaults_may_be_spelled_out():
    changed = 0
    for name in onnx_cases.one_case_of_each_op().values():
        model, feeds = load(name)
        if spell_out_defaults(model):
            changed += 1
            for got, expected in zip(interpret(model, feeds), interpret(*load(name)), strict=True):
                np.testing.assert_array_equal(got, expected, err_msg=name, strict=True)
    assert changed > 40


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (one_node("Neg", X, strength=1), "attribute strength is not supported"),
        (one_node("Relu", X, alpha=0.1), "attribute alpha is not supported"),
        (one_node("Elu", X, beta=0.1), "attribute beta is not supported"),
        (one_node("Neg", X, X), "input 1, 'x1', is not supported"),
        (one_node("Neg", X, outputs=2), "output 'y1' is not supported"),
        (one_node("Add", X, X, axis=0), "attribute axis is not supported"),
        (one_node("Clip", X, min=0.0), "attribute min is not supported on this node in opset 21"),
        (one_node("Clip", X, X[0], opset=10), "input 1, 'x1', is not supported"),
        (one_node("ReduceSum", IMAGE, [2], axes=[3]), "attribute axes is not supported"),
        (one_node("Constant", value_int=1, value_float=2.0), "value_float is not supported"),
        (one_node("Dropout", X, is_test=0), "attribute is_test is not supported"),
        (one_node("Resize", X, X[1:], nearest_mode="ceil", opset=10), "nearest_mode is not supp"),
        (one_node("Resize", X, None, X[1:], [3]), "both scales and sizes"),
        (one_node("Resize", X, None, X[1:], keep_aspect_ratio_policy="no"), "one of stretch"),
        (one_node("Cast", X, to=1, round_mode="no", opset=24), "one of up, down, nearest"),
        (one_node("BitShift", np.uint8(1), np.uint8(1)), "direction is missing"),
        (one_node("Split", X, num_outputs=3, outputs=2), "num_outputs is 3"),
        (one_node("SpaceToDepth", IMAGE, blocksize=1, mode="CRD"), "mode is not supported"),
        (one_node("Conv", IMAGE, IMAGE, auto_pad="VALID", pads=[1] * 4), "auto_pad VALID gives"),
        (one_node("Conv", IMAGE, IMAGE, ceil_mode=1), "ceil_mode is not supported"),
        (one_node("MaxUnpool", ONE, [[[0]]], kernel_shape=[2], auto_pad="VALID"), "auto_pad is"),
        (one_node("RNN", ONE, ONE, ONE, input_forget=1), "input_forget is not supported"),
        (one_node("RNN", ONE, ONE, ONE, activations=["Relu"] * 3), "activations has 3 entries"),
        (one_node("RMSNormalization", X, X, stash_type=6, opset=23), "must be a float type"),
        (one_node("Attention", *[IMAGE] * 3, q_num_heads=2, opset=23), "the input has 1 heads"),
        (one_node("Attention", *[IMAGE] * 3, softcap=-1.0, opset=23), "softcap is -1"),
        (one_node("Attention", *[IMAGE] * 3, left_window_size=1, opset=24), "size is not supp"),
        (one_node("Attention", *[IMAGE] * 3, left_window_size=-2, opset=25), "-1 or more"),
    ],
)
def test_what_would_be_passed_over_is_refused(case, message):
    with pytest.raises(dlc.Error, match=f"the_node.*{message}"):
        interpret(*case)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("Elu<alpha = 1.0, alpha = 2.0>", "alpha is given twice"),
        ("Elu<alpha: float = @slope>", "refers to slope outside any function"),
        ("local.F<slop = 0.5>", "the function F has no attribute slop"),
        ("local.F<slope = 0.5>", "attribute beta is not supported"),
    ],
)
def test_a_stray_attribute_is_refused(node, message):
    model = parse(f"""g (float[2] x) => (float[2] y) {{ y = {node}(x) }}
        <domain: "local"> F <slope> (x) => (y) {{ y = Elu<beta: float = @slope>(x) }}""")
    with pytest.raises(dlc.Error, match=message):
        interpret(model, {"x": X})


POOL = {"kernel_shape": [2, 2], "strides": [2, 2]}
AS_ONNXRUNTIME = {
    "a_note_of_a_tool": one_node("Neg", X, __note=1),
    "unused_ratio": one_node("Dropout", X, np.float32(0.5), seed=3),
    "unused_bias": one_node("Gemm", IMAGE[0, 0], IMAGE[0, 0].T, X[:1], beta=0.0),
    "unused_fill": one_node("Pad", X, [1, 1], X[0], mode="edge"),
    "unused_roi": one_node("Resize", X, X, X[:0], [4], opset=11),
    "unused_direction": one_node("RNN", ONE, ONE, ONE, hidden_size=1, activations=["Relu", "Tanh"]),
    "repeated_pads": one_node("MaxPool", IMAGE, auto_pad="SAME_UPPER", pads=[0, 0, 0, 1], **POOL),
    "zero_pads": one_node("MaxPool", IMAGE, auto_pad="SAME_LOWER", pads=[0] * 4, **POOL),
    "empty_auto_pad": one_node("Conv", IMAGE, IMAGE, auto_pad=""),
    "valid_ceil_mode": one_node("MaxPool", IMAGE, auto_pad="VALID", ceil_mode=1, **POOL),
    "same_ceil_mode": one_node("AveragePool", IMAGE, auto_pad="SAME_UPPER", ceil_mode=1, **POOL),
    "across_channels": one_node(
        "MeanVarianceNormalization", IMAGE.reshape(1, 2, 2, 5), across_channels=1, opset=8
    ),
    "mean_alone": one_node("MeanVarianceNormalization", IMAGE, normalize_variance=0, opset=8),
}


@pytest.mark.parametrize("name", AS_ONNXRUNTIME)
def test_a_rare_attribute_or_input_means_what_it_does_to_onnxruntime(name):
    (got,), (expected,) = run(*AS_ONNXRUNTIME[name]), run_onnxruntime(*AS_ONNXRUNTIME[name])
    np.testing.assert_allclose(got, expected, rtol=1e-6, strict=True)


def test_a_hint_about_memory_is_passed_over():
    assert first("Relu", X, consumed_inputs=[0], opset=6).tolist() == [0, 2]


@pytest.mark.parametrize("op", ["LayerNormalization", "RMSNormalization"])
def test_statistics_are_as_wide_as_stash_type(op):
    huge = np.float32([-1e30, 1e30])
    y = first(op, huge, np.ones(2, np.float32), stash_type=helper.TensorProto.DOUBLE, opset=23)
    assert y.tolist() == [-1, 1]
