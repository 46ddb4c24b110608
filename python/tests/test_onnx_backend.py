"""`dlc.backend`, and a sample of the onnx package's cases. onnx_cases.py runs them all."""

import re

import numpy as np
import onnx_cases
import pytest
from onnx import helper
from onnx_cases import listed_ops
from onnx_models import parse

import dlc


def check(name):
    result, detail = onnx_cases.outcome(name)
    assert result == onnx_cases.expected_outcome(name), f"{name}: {detail}"


def test_a_case_of_every_op_passes():
    cases = onnx_cases.one_case_of_each_op()
    assert len(cases) > 140
    for name in cases.values():
        check(name)


@pytest.mark.parametrize("name", list(onnx_cases.cases())[::50])
def test_a_sampled_case_has_its_expected_outcome(name):
    check(name)


@pytest.mark.parametrize("name", sorted(onnx_cases.DEPARTURES))
def test_a_departure_is_real_and_documented(name):
    check(name)
    assert f"`{name}`" in onnx_cases.PAGE.with_name("onnx.md").read_text()


@pytest.mark.slow
def test_all_cases():
    names = onnx_cases.cases()
    assert names.keys() >= onnx_cases.REFUSED
    outcomes = {name: onnx_cases.outcome(name)[0] for name in names}
    assert outcomes == {name: onnx_cases.expected_outcome(name) for name in names}


def test_the_table_of_ops_is_current():
    assert re.findall(r"^\| ([\w.]+) \| \d", onnx_cases.PAGE.read_text(), re.M) == listed_ops()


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
