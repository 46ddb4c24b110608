"""The options of dlc-run that locate a difference between two runs."""

import json
import os
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper
from onnx_models import model_of, save
from programs import DEMO, digests, output_of, refusal

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((5, 300), np.float32)
WEIGHTS = {name: RANDOM.standard_normal((300, 300), np.float32) for name in ("a", "b", "c")}


def chain(**changed):
    """Three products, in the nodes `layer a`, `layer b` and `layer c`."""
    values = ["x", "h1", "h2", "y"]
    nodes = [
        helper.make_node("MatMul", [values[i], name], [values[i + 1]], name=f"layer {name}")
        for i, name in enumerate(WEIGHTS)
    ]
    return model_of(nodes, {"x": X.shape}, "y", WEIGHTS | changed)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(chain(), tmp_path / "m.onnx")
    save(chain(b=np.nextafter(WEIGHTS["b"], np.float32(9))), tmp_path / "nudged.onnx")
    np.save("x.npy", X)
    return tmp_path


def run(*arguments, model="m.onnx"):
    return output_of("dlc-run", model, "--input=x=x.npy", *arguments)


def table(printed):
    """Each row's three numbers, by its name."""
    rows = printed.partition("tensor\n")[2].splitlines()
    return {cells[3]: list(map(float, cells[:3])) for cells in (r.split(None, 3) for r in rows)}


@pytest.mark.parametrize("target", ["host", "aarch64-neon"])
def test_check_passes_on_a_network(target):
    printed = output_of(
        "dlc-run", DEMO, "--random-inputs", "--check", "--threads=5", f"--target={target}"
    )
    assert "check passed: at 1, 2, 3, 5, 7 threads" in printed
    assert " 0 ops" not in printed


def test_check_names_the_first_node_that_a_machine_gets_wrong(folder):
    # This emulator runs the nudged model in place of the one that it is given.
    output_of("dlc-compile", "nudged.onnx", "--target=aarch64-neon", "-o", "nudged.so")
    emulator = folder / "qemu-aarch64"
    real = shutil.which("qemu-aarch64")
    emulator.write_text(f'#!/bin/bash\nexec "{real}" "${{@:1:$#-2}}" nudged.so ""\n')
    emulator.chmod(0o755)
    faulty = {"PATH": f"{folder}:{os.environ['PATH']}", "QEMU_CPU": "cortex-a72"}
    flags = ["--input=x=x.npy", "--target=aarch64-neon", "--check"]
    message = refusal("dlc-run", "m.onnx", *flags, env=faulty)
    assert message.startswith("check failed: aarch64-neon with --threads=1")
    assert "the first op that differs is node 'layer b'" in message


@pytest.mark.parametrize("target", ["reference", "aarch64-sve"])
def test_records_of_different_targets_agree(target):
    run("--record=here.json")
    run("--record=there.json", f"--target={target}", "--threads=3")
    assert "agree in the inputs, 3 ops" in output_of("dlc-run", "--diff", "here.json", "there.json")


def test_diff_names_the_first_node_that_differs():
    run("--record=here.json")
    run("--record=there.json", "--target=reference", model="nudged.onnx")
    message = refusal("dlc-run", "--diff", "here.json", "there.json")
    assert "the first op that differs is node 'layer b'" in message


def test_diff_blames_the_inputs_before_any_op():
    run("--record=here.json")
    output_of("dlc-run", "m.onnx", "--random-inputs", "--record=there.json")
    assert refusal("dlc-run", "--diff", "here.json", "there.json").endswith("input 'x' differs")


def test_diff_refuses_other_files(folder):
    run("--record=here.json")
    record = json.loads((folder / "here.json").read_text())
    for change, message in [
        ({"version": 2}, "has version 2"),
        ({"ops": [7]}, "is damaged"),
        ({"format": "other"}, "is not a file that --record wrote"),
    ]:
        (folder / "bad.json").write_text(json.dumps(record | change))
        assert message in refusal("dlc-run", "--diff", "here.json", "bad.json")


def test_dump_shows_a_node_and_changes_no_bit():
    assert digests(run("--dump", "layer a", "--output=out.npz"))[:1] == digests(run())
    expected = X.astype(np.float64) @ WEIGHTS["a"]
    assert_allclose(np.load("out.npz")["node:layer a"], expected, atol=1e-4)
    assert "no node 'layer z'" in refusal("dlc-run", "m.onnx", "--random-inputs", "--dump=layer z")


def test_layer_errors_are_those_that_numpy_finds():
    dumps = [f"--dump=layer {name}" for name in WEIGHTS]
    rows = table(run("--layer-errors"))
    run(*dumps, "--output=out.npz")
    assert list(rows) == ["node:layer a", "node:layer b", "node:layer c", "y"]
    exact = X.astype(np.float64)
    for name, weights in WEIGHTS.items():
        exact = exact @ weights
        error = np.load("out.npz")[f"node:layer {name}"] - exact
        expected = [np.linalg.norm(error) / np.linalg.norm(exact), np.abs(error).max()]
        assert_allclose(rows[f"node:layer {name}"][:2], expected, rtol=0.01)


def test_a_pinned_graph_has_no_layer_errors():
    output_of("dlc-compile", DEMO, "--emit=pinned", "-o", "pinned.mlir")
    message = refusal("dlc-run", "pinned.mlir", "--random-inputs", "--layer-errors")
    assert "has no float64 form" in message


def test_compare_measures_the_distance_to_another_graph():
    output_of("dlc-compile", "m.onnx", "--emit=pinned", "-o", "pinned.mlir")
    assert table(run("--compare=pinned.mlir")) == {"y": [0, 0, 0]}
    relative, _, differing = table(run("--compare=nudged.onnx", "--output=a.npy"))["y"]
    run("--output=b.npy", model="nudged.onnx")
    assert 0 < relative < 1e-5
    assert_array_equal(differing, (np.load("a.npy") != np.load("b.npy")).sum())
