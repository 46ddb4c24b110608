"""The ops of `ai.onnx.ml`, against ONNX Runtime and scikit-learn."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx_models import one_node, run, run_onnxruntime
from onnx_ranges import FROM_ZERO, check_compiled
from sklearn.preprocessing import normalize

import dlc

X = np.float32([[1.5, -2, 0.25], [0, 0, 0], [7, 2, -3], [-1, 4, 2]])
GAPS = np.where(X == 2, np.float32(np.nan), X)
WHOLE = X.astype(np.int64)
LINEAR = {
    "coefficients": np.linspace(-1, 1, 9)[[3, 8, 0, 7, 1, 4, 2, 5, 6]],
    "intercepts": [1.0, 1, 0],
}
CLASSES = LINEAR | {"classlabels_ints": [7, -1, 30], "outputs": 2}


def classical(op, *inputs, **attributes):
    """As converters write it: the default domain is not imported."""
    model, feeds = one_node(op, *inputs, fed=len(inputs), **attributes)
    model.graph.node[0].domain = "ai.onnx.ml"
    model.opset_import[0].CopyFrom(helper.make_opsetid("ai.onnx.ml", 4))
    return model, feeds


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("Scaler", [X], {"offset": [1.0, 2, 3], "scale": [0.1, 2, -3]}),
        ("Scaler", [WHOLE], {"offset": [0.5], "scale": [3.0]}),
        ("Normalizer", [X], {"norm": "L1"}),
        ("Normalizer", [X.astype(np.float64)], {"norm": "L2"}),
        ("Binarizer", [X], {"threshold": 1.5}),
        ("Imputer", [GAPS], {"imputed_value_floats": [9.0, 8, 7], "replaced_value_float": np.nan}),
        ("Imputer", [WHOLE], {"imputed_value_int64s": [2**60 + 1], "replaced_value_int64": 2}),
        ("ArrayFeatureExtractor", [X, [2, 0, 2, 1, 1]], {}),
        ("ArrayFeatureExtractor", [WHOLE[2], [[2], [0]]], {}),
        ("FeatureVectorizer", [X, X + 1], {"inputdimensions": [2, 5]}),
        ("OneHotEncoder", [WHOLE], {"cats_int64s": [7, 0, 2]}),
        ("LabelEncoder", [WHOLE], {"keys_int64s": [7, 0], "values_int64s": [5, 6]}),
        (
            "LabelEncoder",
            [GAPS],
            {"keys_floats": [np.nan, 4], "values_floats": [5.0, 6], "default_float": 9.0},
        ),
        ("LinearRegressor", [X], LINEAR | {"targets": 3}),
        ("LinearRegressor", [X[0]], {"coefficients": [1.0, 2, 3]}),
        ("LinearClassifier", [X], CLASSES),
        ("LinearClassifier", [X], CLASSES | {"post_transform": "SOFTMAX", "multi_class": 1}),
        ("LinearClassifier", [WHOLE], CLASSES | {"post_transform": "LOGISTIC"}),
    ],
)
def test_an_op_matches_onnx_runtime(op, inputs, attributes):
    model, feeds = classical(op, *inputs, **attributes)
    results = dlc.compile(model, "reference").run(feeds).values()
    for got, expected in zip(results, run_onnxruntime(model, feeds), strict=True):
        if got.dtype.kind == "f":
            np.testing.assert_allclose(got, expected, 1e-6, 1e-7, strict=True)
        else:
            np.testing.assert_array_equal(got, expected, strict=True)


def test_the_max_norm_is_scikit_learn_s():
    np.testing.assert_array_equal(run(*classical("Normalizer", X))[0], normalize(X, "max"))


def test_a_classifier_takes_any_number_of_samples():
    model, _ = classical("LinearClassifier", X, post_transform="SOFTMAX", **CLASSES)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "n"
    check_compiled(model, {"n": FROM_ZERO}, [{"x0": X[:count]} for count in (0, 1, 4)])


@pytest.mark.parametrize(
    ("op", "attributes", "cause"),
    [
        ("ZipMap", {"classlabels_int64s": [0, 1, 2]}, "ZipMap.*'zipmap': False"),
        (
            "LinearClassifier",
            LINEAR | {"classlabels_strings": list("abc")},
            "labels that are strings",
        ),
        ("LinearClassifier", CLASSES | {"post_transform": "PROBIT"}, "'PROBIT'"),
        ("LinearClassifier", LINEAR, "9 coefficients cannot form 0 rows"),
        ("LinearRegressor", LINEAR, r"\[4, 3\] but needs \[4, 9\]"),
        ("OneHotEncoder", {"cats_int64s": [1], "zeros": 0}, "handle_unknown='ignore'"),
        ("Scaler", {"offset": [1.0, 2]}, "offset has 2 entries but the input has 3 features"),
    ],
)
def test_what_has_no_faithful_meaning_is_refused(op, attributes, cause):
    with pytest.raises(dlc.Error, match=cause):
        run(*classical(op, X, **attributes))


def test_labels_that_are_strings_are_refused_with_advice():
    model, _ = classical("LinearClassifier", X, classlabels_strings=list("abc"), **LINEAR)
    model.graph.output[0].type.tensor_type.elem_type = TensorProto.STRING
    with pytest.raises(dlc.Error, match=r"'y0' holds strings.*integer labels.*\{'nocl': True\}$"):
        dlc.compile(model)
