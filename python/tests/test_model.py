"""dlc.compile and dlc.Model."""

import json
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from onnx import TensorProto, helper
from onnx_models import WEIGHTS, dense, dense_input, dense_output, model_of, save
from programs import output_of

import dlc

X = dense_input()
Y = dense_output(X)


@pytest.fixture(scope="module")
def model():
    return dlc.compile(dense(), threads=2)


def test_runs_by_name_and_by_position(model):
    assert (model.input_names, model.output_names) == (("x",), ("y",))
    assert_array_equal(model.run({"x": X})["y"], Y, strict=True)
    assert_array_equal(model(X), Y, strict=True)


@pytest.mark.parametrize("target", ["host", "reference", "aarch64-neon", "aarch64-sve"])
def test_every_target_takes_each_new_shape(target):
    model = dlc.compile(dense(), target=target, threads=3)
    for batch in (2, 0, 5, 2):
        assert_array_equal(model(dense_input(batch)), dense_output(dense_input(batch)), strict=True)


def test_any_layout_of_an_array_is_the_same_input(model):
    misaligned = np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(X.shape)
    for x in (
        np.asfortranarray(X),
        X.astype(">f4"),
        np.repeat(X, 2, axis=1)[:, ::2],
        X[::-1, ::-1].copy()[::-1, ::-1],
        misaligned,
        X.tolist(),
    ):
        assert_array_equal(model(x), Y, strict=True)


def test_takes_dlpack(model):
    class Foreign:
        __dlpack__ = X.__dlpack__
        __dlpack_device__ = X.__dlpack_device__

    assert_array_equal(model(Foreign()), Y)


def test_does_not_copy_a_dense_input(unchecked):
    total = dlc.compile(
        model_of([helper.make_node("ReduceSum", ["x"], ["y"])], {"x": [1 << 20]}, "y")
    )
    x = np.ones(1 << 20, np.float32)
    tracemalloc.start()
    result = total(x)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert result == 1 << 20
    assert peak < x.nbytes / 100


@pytest.mark.parametrize("dtype", [np.bool_, np.uint8, np.int64, np.float16, ml_dtypes.bfloat16])
def test_element_types_come_back_as_they_went_in(dtype):
    x = np.arange(6).reshape(2, 3).astype(dtype)
    element = helper.np_dtype_to_tensor_dtype(x.dtype)
    source = model_of(
        [helper.make_node("Transpose", ["x"], ["y"])], {"x": [2, 3]}, "y", {}, element
    )
    assert_array_equal(dlc.compile(source)(x), x.T, strict=True)


def test_names_stay_text():
    names = ["input:0", "a/b", "a-b", "a_b", "0", "a=b c", "--help", "é"]
    nodes = [helper.make_node("Neg", [name], [f"{name}'"]) for name in names]
    source = model_of(nodes, {name: [name] for name in names}, [f"{name}'" for name in names])
    feeds = {name: np.full(i + 1, i, np.float32) for i, name in enumerate(names)}
    model = dlc.compile(source, target="reference")
    outputs = model.run(dict(reversed(feeds.items())))
    for (name, x), positional in zip(feeds.items(), model(*feeds.values()), strict=True):
        assert_array_equal(outputs[f"{name}'"], -x)
        assert_array_equal(positional, -x)


def test_a_weight_among_the_inputs_may_be_fed_or_not():
    source = dense(2)
    source.graph.input.append(helper.make_tensor_value_info("w", TensorProto.FLOAT, WEIGHTS.shape))
    model = dlc.compile(source, target="reference")
    assert_array_equal(model.run({"x": X, "w": -WEIGHTS})["y"], dense_output(X, -WEIGHTS))
    assert_array_equal(model(X), Y)


@pytest.mark.parametrize("target", ["host", "reference"])
def test_each_run_takes_the_next_step(tmp_path, target):
    (tmp_path / "state.mlir").write_text("""
      func.func @main() -> (tensor<i64>, tensor<i64>) {
        %seed = dlc.run_argument seed : tensor<i64>
        %step = dlc.run_argument step : tensor<i64>
        return %seed, %step : tensor<i64>, tensor<i64>
      }""")
    model = dlc.compile(tmp_path / "state.mlir", target=target, seed=2**40 + 1)
    assert [model()[1], model()[1], model.run({}, step=9)["output1"], model()[1]] == [0, 1, 9, 2]
    assert model()[0] == 2**40 + 1


@pytest.mark.parametrize("target", ["host", "reference"])
def test_threads_share_a_model(target):
    model = dlc.compile(dense(), target=target, threads=2)
    inputs = [dense_input(2 + i % 2 * 3) + i % 4 for i in range(200)]
    with ThreadPoolExecutor(8) as threads:
        for x, y in zip(inputs, threads.map(model, inputs), strict=True):
            assert_array_equal(y, dense_output(x))


def test_memory_report_is_the_tools(tmp_path):
    model = dlc.compile(dense(), threads=2)
    model(X)
    path = save(dense(), tmp_path / "dense.onnx")
    flags = ["--shape=x=5x64", "--threads=2", "--separate-weights", "--memory-report=json"]
    expected = json.loads(output_of("dlc-compile", path, *flags))
    assert model.memory_report({"x": (5, 64)}) == expected
    model(dense_input(5))
    assert model.memory_report() == expected


def test_memory_limit_is_exact():
    need = dlc.compile(dense(), threads=2).memory_report({"x": X.shape})["total"]
    assert_array_equal(dlc.compile(dense(), threads=2, memory_limit=need)(X), Y)
    with pytest.raises(dlc.Error, match=f"needs {need} bytes .* limit is {need - 1} bytes"):
        dlc.compile(dense(), threads=2, memory_limit=need - 1)(X)


@pytest.mark.parametrize("target", ["host", "reference"])
def test_refuses_outputs_that_no_machine_holds(target):
    outer = model_of(
        [helper.make_node("Add", ["a", "b"], ["y"])], {"a": [2**20, 1], "b": [2**20]}, "y"
    )
    with pytest.raises(dlc.Error, match=r"the run needs \d{13} bytes"):
        dlc.compile(outer, target=target)


def test_notices_a_file_that_changed(tmp_path):
    model = dlc.compile(save(dense(), tmp_path / "m.onnx"), target="reference")
    save(dense(weights=-WEIGHTS), tmp_path / "m.onnx")
    with pytest.raises(dlc.Error, match=r"m\.onnx has changed"):
        model(X)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda m: m.run({"z": X}), "no input 'z'; it takes 'x'"),
        (lambda m: m.run({}), "input 'x' was not fed"),
        (lambda m: m.run([X]), "must be a dict"),
        (lambda m: m(X, X), "takes 'x', but got 2 inputs"),
        (lambda m: m(X.astype(np.float64)), "input 'x' is float64, but the model takes float32"),
        (lambda m: m(X[:, :5]), "input 'x'.*5"),
        (lambda m: m([[1], [2, 3]]), "input 'x' cannot be read as an array"),
        (lambda m: m(None), "input 'x' is object"),
        (lambda m: m.run({"x": X}, step=-1), "step is -1"),
        (lambda _: dlc.compile(dense()).memory_report(), "'x' has a symbolic shape"),
        (lambda _: dlc.compile("absent.onnx"), r"cannot read .*absent\.onnx"),
        (lambda _: dlc.compile(dense().SerializeToString()[:99]), r"^model\.onnx"),
        (lambda _: dlc.compile(42), "not int"),
        (lambda _: dlc.compile(dense(), target="z80"), "z80"),
        (lambda _: dlc.compile(dense(), threads=0), "threads is 0"),
        (lambda _: dlc.compile(dense(), seed=0.5), "seed is 0.5"),
        (lambda _: dlc.compile(dense(), conv_algorithm="fft"), "'fft'"),
    ],
)
def test_a_mistake_is_named(model, mistake, message):
    with pytest.raises(dlc.Error, match=message):
        mistake(model)
