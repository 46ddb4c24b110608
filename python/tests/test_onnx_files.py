"""How ONNX files are read: inputs, external data, functions, and every way to be refused."""

import subprocess

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx_models import one_node, parse

import dlc

X = np.arange(6, dtype=np.float32).reshape(2, 3)
RESHAPE = "g (float[2,3] x, int64[2] shape) => (float[a,b] y) { y = Reshape(x, shape) }"


def tool(*arguments, cwd=None):
    return subprocess.run(arguments, capture_output=True, text=True, cwd=cwd)


def refusal(model, tmp_path, *flags):
    """The one line with which dlc-compile turns the model down."""
    path = tmp_path / "bad.onnx"
    path.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    done = tool("dlc-compile", path, "--emit=mlir", "-o", "-", *flags)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1), done.stderr
    assert "bad.onnx: " in done.stderr
    return done.stderr


def test_a_model_cut_at_any_length_is_refused(tmp_path):
    whole = one_node("Add", X, X)[0].SerializeToString()
    for length in [*range(0, len(whole), 9), len(whole) - 6, len(whole) - 1]:
        assert "cut short" in refusal(whole[:length], tmp_path)


def test_all_unsupported_ops_are_listed_before_shapes_are_known():
    model = parse("""g (float[n,3] x, bool c) => (float[n] y) {
        [first] a = StringSplit(x)  [again] b = StringSplit(x)  [second] d = com.example.Mine(x)
        y = If(c) <then_branch = t () => (float[n] r) { [third] r = Det(x) },
                   else_branch = e () => (float[n] s) { s = Neg(x) }> }""")
    with pytest.raises(dlc.Error) as error:
        dlc.compile(model)
    assert str(error.value) == (
        "model.onnx: unsupported ops: Det (node 'third'), StringSplit (node 'first'), "
        "com.example.Mine (node 'second')"
    )


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (
            "(float[2,48] a, float[64,2] b) => (float y) { [dense] y = MatMul(a, b) }",
            "node 'dense' (MatMul): lhs has 48 columns but rhs has 64 rows",
        ),
        ("(float[2] a, double[2] b) => (float y) { y = Add(a, b) }", "types 'f32' and 'f64'"),
        ("(float[2] x) => (float y) { y = Add(x, z) }", "gives the tensor 'z'"),
        ("(float[2] x) => (float y) { y = Neg(z) z = Neg(y) }", "cycle: node 'y' and"),
        ("(float[2] x) => (float y) { y = Neg(x) y = Abs(x) }", "'y' is defined twice"),
        ("(float[2] x) => (float y) { y = Add(x) }", "input 1 is missing"),
        ("(float[2] x) => (float y) { y = Concat(x, x) }", "the attribute axis is missing"),
        ("(float[2] x) => (float y) { y = Softmax<axis = 1.0>(x) }", "FLOAT but needs INT"),
        ("(float[2] x) => (float y) { y = Softmax<axis = 3>(x) }", "no axis 3"),
        ('(float[2] x) => (float y) { y = Gelu<approximate = "no">(x) }', "one of none, tanh"),
        ("(float[2] x) => (int32[2] y) { y = Neg(x) }", "declared as i32 but computed as f32"),
        ("(string[2] x) => (string[2] y) { y = Identity(x) }", "'x': the element type STRING"),
        ("(seq(float[2]) x) => (float y) { y = Identity(x) }", "sequences"),
        ("(float[n,3] x) => (float y) { y = Neg(x) }", "open shape [n, 3]; fix it with --shape"),
        ("(float[2097152,1048576] x) => (float y) { y = Neg(x) }", "2^40 elements"),
        (f"(float[{','.join('1' * 17)}] x) => (float y) {{ y = Neg(x) }}", "at most 16 axes"),
        (
            "(float[2,3] x, int64[1] axes) => (float y) { y = ReduceSum(x, axes) }",
            "the value of input 'axes' decides a shape; give it with --value",
        ),
        (
            """(float[2,3] x, int64[2,1] m) => (float y) {
                s = ReduceMax<axes = [0], keepdims = 0>(m)  y = ReduceSum(x, s) }""",
            "depends on the data in input 'm'",
        ),
        (
            """() => (float y) <int64[1] n = {1000000000000}> {
                a = ConstantOfShape<value = int64[1] {1}>(n)
                s = ReduceSum(a)  y = ConstantOfShape(s) }""",
            "computed at compile time, and the limit is",
        ),
    ],
)
def test_a_bad_graph_is_refused(graph, message, tmp_path):
    assert message in refusal(parse("g " + graph, opset=17), tmp_path)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--shape=z=1x3"], "there is no input 'z'; the model takes 'a', 'b'"),
        (["--shape=a=1x4"], "input 'a' has shape [1, 4] but the model takes [n, 3]"),
        (["--shape=a=1x3", "--shape=b=2"], "'n' is 1 by input 'a' but 2 by input 'b'"),
        (["--dim=m=1"], "no input has a dimension named 'm'"),
        (["--value=a=1"], "input 'a' decides no shape"),
    ],
)
def test_a_bad_binding_is_refused(flags, message, tmp_path):
    model = parse("g (float[n,3] a, float[n] b) => (float[n,3] y) { y = Neg(a) }")
    assert message in refusal(model, tmp_path, *flags)


@pytest.mark.parametrize("opset", [5, 29])
def test_an_unknown_opset_is_refused(opset, tmp_path):
    model, _ = one_node("Neg", X, opset=opset)
    assert f"opset {opset}, but dlc reads opsets 6 to 28" in refusal(model, tmp_path)


def test_an_initializer_with_too_few_bytes_is_refused(tmp_path):
    model, _ = one_node("Add", X, X)
    model.graph.initializer[0].raw_data = bytes(20)
    assert "tensor 'x1': it has 20 bytes of data" in refusal(model, tmp_path)


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"])
def test_typed_fields_hold_the_same_as_raw_bytes(dtype):
    values = np.array([0, 1, -3, 100]).astype(dtype)
    model, _ = one_node("Identity", values, fed=0)
    stored = model.graph.initializer[0]
    stored.CopyFrom(helper.make_tensor("x0", stored.data_type, [4], values.tolist()))
    np.testing.assert_array_equal(dlc.compile(model, "reference")(), values, strict=True)


@pytest.fixture
def external(tmp_path):
    """A model whose weights, `X` and twice `X`, are in store/weights.bin."""
    model = parse("g (float[2,3] x) => (float[2,3] y) { t = Add(x, a) y = Add(t, b) }")
    model.graph.initializer.extend(
        [numpy_helper.from_array(X, "a"), numpy_helper.from_array(2 * X, "b")]
    )
    (tmp_path / "store").mkdir()
    path = tmp_path / "store" / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    return path


def test_a_model_and_its_data_may_both_be_links(external, tmp_path, monkeypatch):
    (tmp_path / "snapshot").mkdir()
    for name, blob in [("model.onnx", "1f"), ("weights.bin", "2e")]:
        external.with_name(name).rename(external.with_name(blob))
        (tmp_path / "snapshot" / name).symlink_to(f"../store/{blob}")
    monkeypatch.chdir(tmp_path)
    np.testing.assert_array_equal(dlc.compile("snapshot/model.onnx")(X), 4 * X)


def test_changed_external_data_is_not_served_from_the_cache(external):
    np.testing.assert_array_equal(dlc.compile(external)(X), 4 * X)
    external.with_name("weights.bin").write_bytes(bytes(48))
    np.testing.assert_array_equal(dlc.compile(external)(X), X)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("location", "../store/weights.bin", "not a path inside the model's folder"),
        ("location", "{folder}/weights.bin", "not a path inside the model's folder"),
        ("location", "gone.bin", "gone.bin, which is missing or not a file"),
        ("location", ".", "missing or not a file"),
        ("offset", "40", "which has only 48"),
        ("offset", "-1", "the offset '-1'"),
        ("length", "8", "it has 8 bytes of data"),
    ],
)
def test_bad_external_data_is_refused(external, key, value, message):
    model = onnx.load(external, load_external_data=False)
    (entry,) = [each for each in model.graph.initializer[0].external_data if each.key == key]
    entry.value = value.format(folder=external.parent)
    said = refusal(model, external.parent)
    assert "tensor 'a'" in said
    assert message in said


def test_a_weight_among_the_inputs_may_be_fed_or_not():
    text = "g (float[2] x, float[2] w) => (float[2] y) <float[2] w = {10, 20}> { y = Add(x, w) }"
    model = dlc.compile(parse(text))
    x = np.float32([1, 2])
    assert model(x).tolist() == [11, 22]
    assert model.run({"x": x, "w": x})["y"].tolist() == [2, 4]


def test_any_name_survives_the_ir(tmp_path):
    names = ["input:0", "a/b", "a-b", "a_b", "0", 'q"\\ é']
    model, _ = one_node("Sum", *[X] * len(names), fed=len(names))
    for index, name in enumerate(names):
        model.graph.input[index].name = model.graph.node[0].input[index] = name
    onnx.save(model, tmp_path / "m.onnx")
    assert tool("dlc-compile", "m.onnx", "-o", "m.mlir", cwd=tmp_path).returncode == 0
    assert 'loc("the_node")' in (tmp_path / "m.mlir").read_text()
    for file in ("m.onnx", "m.mlir"):
        compiled = dlc.compile(tmp_path / file)
        assert compiled.input_names == tuple(names)
        np.testing.assert_array_equal(compiled.run(dict.fromkeys(names, X))["y0"], 6 * X)


def test_shape_arithmetic_follows_a_symbolic_batch():
    model = dlc.compile(
        parse("""g (float[n,2,3] x) => (float[n,6] y)
            <int64 first = {0}, int64[1] axes = {0}, int64[1] rest = {-1}> {
            shape = Shape(x)  n = Gather(shape, first)  list = Unsqueeze(n, axes)
            flat = Concat<axis = 0>(list, rest)  y = Reshape(x, flat) }""")
    )
    for batch in (1, 5):
        x = np.arange(batch * 6, dtype=np.float32).reshape(batch, 2, 3)
        np.testing.assert_array_equal(model(x), x.reshape(batch, 6))


def test_each_value_of_a_fed_shape_gets_its_variant():
    model = dlc.compile(parse(RESHAPE))
    for shape in ([3, 2], [6, 1], [3, 2], [1, -1]):
        np.testing.assert_array_equal(model(X, np.int64(shape)), X.reshape(shape))
    with pytest.raises(dlc.Error, match=r"cannot reshape \[2, 3\] to \[4, 2\]"):
        model(X, np.int64([4, 2]))


def test_dlc_run_takes_a_shape_from_a_file_or_a_flag(tmp_path):
    onnx.save(parse(RESHAPE), tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "shape.npy", np.int64([3, 2]))
    for flag, shape in [("--input=shape=shape.npy", (3, 2)), ("--value=shape=1,6", (1, 6))]:
        done = tool("dlc-run", "m.onnx", "--input=x=x.npy", flag, "--output=y.npz", cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        np.testing.assert_array_equal(np.load(tmp_path / "y.npz")["y"], X.reshape(shape))


def test_if_follows_a_fed_condition_and_skips_the_other_branch():
    model = dlc.compile(
        parse("""g (float[2,3] x, bool c) => (float[2,3] y) {
            y = If(c) <then_branch = t () => (float[2,3] r) { r = Neg(x) },
                       else_branch = e () => (float[2,3] r) { r = MatMul(x, x) }> }""")
    )
    np.testing.assert_array_equal(model(X, np.True_), -X)
    with pytest.raises(dlc.Error, match="lhs has 3 columns"):
        model(X, np.False_)


def test_functions_nest_and_take_attributes_and_defaults():
    model = parse("""g (float[2] x) => (float[2] a, float[2] b) {
            t = local.Twice<slope = 0.5>(x)  a = Neg(t)  b = local.Twice(x) }
        <domain: "local", opset_import: ["" : 21, "local" : 1]>
        Twice <slope: float = 0.25> (x) => (y) {
            t = local.Once<s: float = @slope>(x)  y = local.Once<s: float = @slope>(t) }
        <domain: "local", opset_import: ["" : 21]>
        Once <s> (x) => (y) { y = LeakyRelu<alpha: float = @s>(x) }""")
    a, b = dlc.compile(model)(np.float32([-16, 3]))
    assert (a.tolist(), b.tolist()) == ([4, -3], [-1, 3])


def test_overloads_of_a_function_are_told_apart():
    model = parse("""g (float x) => (float a, float b) { a = local.F:n(x)  b = local.F:d(x) }
        <domain: "local", overload: "n", opset_import: ["" : 21]> F (x) => (y) { y = Neg(x) }
        <domain: "local", overload: "d", opset_import: ["" : 21]> F (x) => (y) { y = Add(x, x) }""")
    assert dlc.compile(model)(np.float32(3)) == (-3, 6)


def test_runaway_functions_are_refused(tmp_path):
    def chain(depth, last):
        calls = [f"t = local.F{n + 1}(x) y = local.F{n + 1}(t)" for n in range(depth)]
        return parse(
            "g (float x) => (float y) { y = local.F0(x) }"
            + "".join(
                f'<domain: "local"> F{n} (x) => (y) {{ {body} }}'
                for n, body in enumerate([*calls, last])
            )
        )

    assert "nest more than 32 deep" in refusal(chain(0, "y = local.F0(x)"), tmp_path)
    assert "more than 1000000 nodes" in refusal(chain(30, "y = Neg(x)"), tmp_path)
