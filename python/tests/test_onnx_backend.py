"""`dlc.backend`, and a sample of the onnx package's cases. onnx_cases.py runs them all."""

import re

import numpy as np
import onnx_cases
import pytest
from onnx import helper
from onnx_cases import listed_ops
from onnx_models import parse

import dlc


def test_a_case_of_every_op_passes():
    waiting = set(listed_ops())
    tried = set()
    for name in onnx_cases.cases():
        ops = onnx_cases.ops_of(name)
        if len(ops) == 1 and ops <= waiting and not onnx_cases.draws_at_random(name):
            result, detail = onnx_cases.outcome(name)
            assert result != "wrong", f"{name}: {detail}"
            tried |= ops
            if result == "passed":
                waiting -= ops
    assert len(tried) > 140
    # The cases of SplitToSequence alone return the sequence, and those of Not have opset 1.
    assert waiting & tried <= {"SplitToSequence", "Not"}


@pytest.mark.parametrize("name", list(onnx_cases.cases())[::25])
def test_a_sampled_case_passes_or_is_refused_by_name(name):
    result, detail = onnx_cases.outcome(name)
    assert result != "wrong", detail


@pytest.mark.slow
def test_all_cases():
    outcomes = {name: onnx_cases.outcome(name)[0] for name in onnx_cases.cases()}
    assert [name for name, result in outcomes.items() if result == "wrong"] == []
    assert list(outcomes.values()).count("passed") >= 1350


def test_the_table_of_ops_is_current():
    assert re.findall(r"^\| (\w+) \| \d", onnx_cases.PAGE.read_text(), re.M) == listed_ops()


def test_outputs_are_indexed_by_position_and_by_name():
    model = parse("g (float[2] x) => (float[2] a, float[2] b) { a = Neg(x) b = Abs(x) }")
    x = np.float32([1, -2])
    for inputs in (x, [x], {"x": x}):
        outputs = dlc.backend.run_model(model, inputs)
        assert outputs[0].tolist() == outputs["a"].tolist() == [-1, 2]
        assert outputs.b.tolist() == [1, 2]


def test_run_node():
    node = helper.make_node("Clip", ["x", "", "high"], ["y"])
    (y,) = dlc.backend.run_node(node, [np.float32([1, 5]), np.float32(2)])
    assert y.tolist() == [1, 2]


def test_what_is_not_compatible():
    assert dlc.backend.is_compatible(parse("g (float[2] x) => (float[2] y) { y = Neg(x) }"))
    assert not dlc.backend.is_compatible(parse("g (float[2,2] x) => (float y) { y = Det(x) }"))
    assert not dlc.backend.supports_device("CUDA")
