"""Files that are old, rare, or break a rule that ONNX Runtime forgives."""

import numpy as np
import pytest
from onnx import helper
from onnx_models import first, parse, run, run_onnxruntime

import dlc

X = np.float32([-1.1, 2])

FORGIVEN = {
    "casts_appended": """(float[2] x) => (float[2] y) {
        r = Relu(h)  y = Cast<to = 1>(r)  h = Cast<to = 10>(x) }""",
    "a_shape_made_later": """(float[2] x) => (float[2,1] y) <int64[1] one = {1}> {
        y = Reshape(x, shape)  shape = Concat<axis = 0>(own, one)  own = Shape(x) }""",
    "a_branch_reads_a_later_node": """(float[2] x) => (float[2] y) <bool c = {1}> {
        y = If(c) <then_branch = t () => (float[2] r) { s = Abs(h)  r = Add(s, x) },
                   else_branch = e () => (float[2] q) { q = Neg(x) }>
        h = Neg(x) }""",
    "a_branch_has_a_later_name": """(float[2] x) => (float[2] h) <bool c = {1}> {
        y = If(c) <then_branch = t () => (float[2] r) { h = Abs(x)  r = Add(h, x) },
                   else_branch = e () => (float[2] q) { q = Neg(x) }>
        h = Neg(y) }""",
    "an_initializer_twice": """(float[2] x) => (float[2] y) <float w = {1}, float w = {5}> {
        y = Add(x, w) }""",
    "an_output_twice": """(float[2] x) => (float[2] y, float[2] y, float[2] z) {
        y = Neg(x)  z = Abs(x) }""",
}


@pytest.mark.parametrize("name", FORGIVEN)
def test_a_forgiven_file_runs(name):
    model = parse("g " + FORGIVEN[name])
    for got, expected in zip(run(model, {"x": X}), run_onnxruntime(model, {"x": X}), strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)


def test_an_unsorted_branch():
    model = parse("""g (float[2] x) => (float[2] y) <bool c = {1}> {
        y = If(c) <then_branch = t () => (float[2] r) { r = Add(s, x)  s = Abs(x) },
                   else_branch = e () => (float[2] q) { q = Neg(x) }> }""")
    assert run(model, {"x": X})[0].tolist() == [0, 4]


def test_an_unsorted_function_with_a_fed_shape():
    model = parse("""g (float[2] x, int64[2] half) => (float y) { y = local.F(x, half) }
        <domain: "local"> F (x, n) => (y) { y = Expand(x, shape)  shape = Add(n, n) }""")
    assert run(model, {"x": X, "half": np.int64([2, 1])})[0].tolist() == [X.tolist()] * 4


def test_a_long_chain_in_reverse():
    nodes = " ".join(f"t{n} = Identity(t{n + 1})" for n in range(50_000))
    model = parse(f"g (float[2] t50000) => (float[2] t0) {{ {nodes} }}")
    np.testing.assert_array_equal(dlc.compile(model, "reference")(X), X)


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Add(x, y)",
        "y = Neg(x)  a = Neg(b)  b = Neg(c)  c = Neg(a)",
        """y = If(x) <then_branch = t () => (bool r) { r = Not(y) },
                      else_branch = e () => (bool r) { r = Not(x) }>""",
    ],
)
def test_a_cycle_is_refused(nodes):
    with pytest.raises(dlc.Error, match="the graph has a cycle"):
        dlc.compile(parse(f"g (bool x) => (bool y) {{ {nodes} }}"))


def shares(model, imports):
    """Softmax shares out 1 among four elements before opset 13, and among two since."""
    model.ClearField("opset_import")
    model.opset_import.extend(helper.make_opsetid(*each) for each in imports)
    return [y.max() for y in run(model, {"x": np.zeros((1, 2, 2), np.float32)})]


@pytest.mark.parametrize(
    "imports", [[("", 11), ("", 13)], [("", 13), ("", 11)], [("", 1), ("ai.onnx", 13)]]
)
def test_the_highest_import_of_the_default_domain_counts(imports):
    assert shares(parse("g (float[1,2,2] x) => (float y) { y = Softmax(x) }"), imports) == [0.5]


def test_each_function_has_its_own_opset():
    model = parse("""g (float[1,2,2] x) => (float a, float b) { a = local.A(x)  b = local.B(x) }
        <domain: "local", opset_import: ["" : 11]> A (x) => (y) { y = Softmax(x) }
        <domain: "local", opset_import: ["" : 13]> B (x) => (y) { y = Softmax(x) }""")
    assert shares(model, [("local", 1)]) == [0.25, 0.5]


def test_subgraphs_that_list_their_initializers_as_inputs():
    model = parse(
        """g (float[2] x, bool c) => (float[2] y) {
        y = If(c) <else_branch = e () => (float[2] q) { q = Neg(x) },
            then_branch = t (float one) => (float[2] r) <float one = {1}> {
                s = Scan(x) <num_scan_inputs = 1,
                    body = b (float two, float v) => (float o) <float two = {2}> {
                        o = Mul(v, two) }>
                r = Add(s, one) }> }""",
        opset=9,
    )
    model.ir_version = 3
    np.testing.assert_array_equal(run(model, {"x": X, "c": np.True_})[0], 2 * X + 1)


@pytest.mark.parametrize(("mode", "row"), [("nearest", [0, 0, 4, 4]), ("bilinear", [0, 2, 4, 4])])
def test_upsample_6(mode, row):
    x = np.float32([[[[0, 4]]]])
    y = first("Upsample", x, height_scale=3.0, width_scale=2.0, mode=mode, opset=6)
    assert y.tolist() == [[[row] * 3]]


def test_scan_8_has_a_batch_axis():
    model = parse(
        """g (float[2,1] start, float[2,3,1] x) => (float[2,1] end, float[2,3,1] y) {
        end, y = Scan("", start, x) <num_scan_inputs = 1, directions = [1],
            body = b (float[1] s, float[1] v) => (float[1] t, float[1] o) {
                t = Add(s, v)  o = Neg(t) }> }""",
        opset=8,
    )
    feeds = {"start": np.float32([[0], [10]]), "x": np.arange(6, dtype="f").reshape(2, 3, 1)}
    for got, expected in zip(run(model, feeds), run_onnxruntime(model, feeds), strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)
