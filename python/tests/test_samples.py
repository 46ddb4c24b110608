"""Files that an earlier dlc wrote. If one fails here, mend dlc: the files never change."""

import hashlib
import json
import platform
import subprocess
from pathlib import Path

import numpy as np
import pytest
from flow_graphs import collatz_outputs
from networks import linear
from numpy.testing import assert_allclose
from programs import BUILD, ROOT, digests, output_of

import dlc

SAMPLES = ROOT / "test" / "samples" / "v1"
INPUTS = f"--inputs={SAMPLES / 'inputs.npz'}"
RECORD = SAMPLES / "pinned.record.json"
RANGED = SAMPLES.with_name("v2")
FLOW = SAMPLES.with_name("v3")
UPDATING = SAMPLES.with_name("v4")
NARROW = SAMPLES.with_name("v5")
STATEFUL = SAMPLES.with_name("state")


@pytest.mark.parametrize("target", ["reference", "host", "aarch64-sve"])
def test_a_pinned_graph_keeps_the_bits_of_every_op(target, tmp_path):
    now = tmp_path / "now.json"
    output_of("dlc-run", SAMPLES / "pinned.mlir", INPUTS, f"--target={target}", f"--record={now}")
    printed = output_of("dlc-run", "--diff", RECORD, now)
    assert "agree" in printed
    assert " 0 ops" not in printed


def test_a_graph_keeps_its_meaning(tmp_path):
    for name in ("graph", "pinned"):
        output_of("dlc-run", SAMPLES / f"{name}.mlir", INPUTS, f"--output={tmp_path / name}.npz")
    now, then = np.load(tmp_path / "graph.npz"), np.load(tmp_path / "pinned.npz")
    assert now.files == then.files == ["classes", "features"]
    for name in then.files:
        assert_allclose(now[name], then[name], rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", ["x86-64-v3.so", "aarch64-sve.so"])
def test_a_compiled_model_loads_and_keeps_its_bits(name, tmp_path):
    if name.startswith("x86") and platform.machine() != "x86_64":
        pytest.skip("x86 code is not emulated")
    printed = output_of(
        "dlc-run", SAMPLES / name, INPUTS, f"--record={tmp_path / 'now.json'}", "--check"
    )
    assert digests(printed) == [
        each["sha256"] for each in json.loads(RECORD.read_text())["outputs"]
    ]
    output_of("dlc-run", "--diff", RECORD, tmp_path / "now.json")


@pytest.mark.parametrize("age", ["released", "new"])
@pytest.mark.parametrize(
    ("target", "shared"), [("x86-64-v3", "x86-64-v3.so"), ("aarch64-neon", "aarch64-sve.so")]
)
def test_a_program_built_with_the_released_headers_runs(tmp_path, target, shared, age):
    is_arm, is_arm_host = target == "aarch64-neon", platform.machine() == "aarch64"
    if is_arm_host and not is_arm:
        pytest.skip("x86 code is not emulated")
    released = SAMPLES / "c" / target
    folder, shared = released, SAMPLES / shared
    if age == "new":
        folder, shared = tmp_path, tmp_path / "loaded.so"
        flags = [f"--target={target}", *["--separate-weights"] * is_arm]
        for output in (folder / "net.o", shared):
            output_of("dlc-compile", SAMPLES / "pinned.mlir", "-o", output, *flags)

    if is_arm:
        compiler = ["aarch64-linux-gnu-gcc", f'-DWEIGHTS="{folder / "net.weights"}"']
        runtime = [BUILD / "lib/dlc/aarch64/libdlc_runtime.a"]
        emulator = ["qemu-aarch64", *["-L", "/usr/aarch64-linux-gnu"] * (not is_arm_host)]
    else:
        compiler, emulator = ["cc"], []
        runtime = [BUILD / "lib/libdlc_runtime.so", f"-Wl,-rpath,{BUILD / 'lib'}"]
    output_of(
        *compiler,
        *("-std=c11", "-Wall", "-Wextra", "-Werror", "-I", released, "-I", SAMPLES / "c/include"),
        *(Path(__file__).with_name("released_program.c"), folder / "net.o", *runtime),
        *("-pthread", "-ldl", "-o", tmp_path / "program"),
    )

    record, inputs = json.loads(RECORD.read_text()), np.load(SAMPLES / "inputs.npz")
    written = subprocess.check_output(
        [*emulator, tmp_path / "program", shared],
        input=b"".join(inputs[each["name"]].tobytes() for each in record["inputs"]),
    )
    # Linked, loaded and submitted: each has 8 classes and 128 features.
    for outputs in np.frombuffer(written, np.float32).reshape(3, 8 + 128):
        assert [hashlib.sha256(each).hexdigest() for each in np.split(outputs, [8])] == [
            each["sha256"] for each in record["outputs"]
        ]


@pytest.mark.parametrize("size", ["small", "large"])
@pytest.mark.parametrize("name", ["pinned.mlir", "x86-64-v3.so", "aarch64-sve.so"])
def test_a_model_over_ranges_keeps_its_bits(name, size, tmp_path):
    if name.startswith("x86") and platform.machine() != "x86_64":
        pytest.skip("x86 code is not emulated")
    then, now = RANGED / f"{size}.record.json", tmp_path / "now.json"
    printed = output_of(
        "dlc-run", RANGED / name, f"--inputs={RANGED / size}.npz", f"--record={now}"
    )
    assert digests(printed) == [each["sha256"] for each in json.loads(then.read_text())["outputs"]]
    assert " 0 ops" not in output_of("dlc-run", "--diff", then, now)


@pytest.mark.parametrize("size", ["small", "large"])
def test_a_graph_over_ranges_keeps_its_meaning(size):
    feeds = dict(np.load(RANGED / f"{size}.npz"))
    now, then = (dlc.compile(RANGED / f"{name}.mlir").run(feeds) for name in ("graph", "pinned"))
    assert list(now) == list(then) == ["pooled", "tokens"]
    for name in then:
        assert_allclose(now[name], then[name], rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", ["pinned.mlir", "x86-64-v3.so", "aarch64-sve.so", "sm_80.so"])
def test_a_model_with_loops_and_bounds_keeps_its_bits(name, tmp_path):
    if name.startswith("x86") and platform.machine() != "x86_64":
        pytest.skip("x86 code is not emulated")
    # These inputs pass both bounds as they begin.
    now = tmp_path / "now.json"
    output_of("dlc-run", FLOW / name, f"--inputs={FLOW / 'inputs.npz'}", f"--record={now}")
    assert "agree" in output_of("dlc-run", "--diff", FLOW / "pinned.record.json", now)


def test_a_graph_with_loops_and_bounds_keeps_its_meaning():
    feeds = dict(np.load(FLOW / "inputs.npz"))
    now = dlc.compile(FLOW / "graph.mlir").run(feeds)
    for name, expected in collatz_outputs(**feeds).items():
        assert now[name].shape == expected.shape
        assert_allclose(now[name], expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("folder", [SAMPLES, RANGED], ids=["v1", "v2"])
def test_a_checkpoint_resumes_with_its_momentum(folder):
    # It was saved after one step from w = 1 with a gradient of 2.
    one = np.ones((1, 1), np.float32)
    optimizer = dlc.SGD(0.01, 0.9, weight_decay=0.5)
    trainer = dlc.Trainer(linear(0 * one), "mse", optimizer, target="reference")
    trainer.load(folder / "checkpoint.safetensors")
    trainer.step(one, trainer.predict(one) - 1)
    assert trainer.step_count == 2
    assert trainer.parameters()["w"].item() == pytest.approx(0.927625, abs=1e-7)


@pytest.mark.parametrize("name", ["graph.mlir", "pinned.mlir", "x86-64-v3.so"])
def test_a_model_with_narrow_types_keeps_its_results(name):
    if name.startswith("x86") and platform.machine() != "x86_64":
        pytest.skip("x86 code is not emulated")
    printed = output_of("dlc-run", NARROW / name, f"--inputs={NARROW / 'inputs.npz'}")
    record = json.loads((NARROW / "pinned.record.json").read_text())
    assert digests(printed) == [each["sha256"] for each in record["outputs"]]


@pytest.mark.parametrize("name", ["graph.mlir", "pinned.mlir", "x86-64-v3.so", "sm_80.so"])
def test_a_model_with_updates_keeps_its_results(name, tmp_path):
    if name.startswith("x86") and platform.machine() != "x86_64":
        pytest.skip("x86 code is not emulated")
    inputs, outputs = UPDATING / "inputs.npz", tmp_path / "outputs.npz"
    printed = output_of("dlc-run", UPDATING / name, f"--inputs={inputs}", f"--output={outputs}")
    record, feeds = json.loads((UPDATING / "pinned.record.json").read_text()), np.load(inputs)
    assert digests(printed) == [each["sha256"] for each in record["outputs"]]
    sums = feeds["x"].round()[:, ::-1].cumsum(1)[:, ::-1]
    assert np.array_equal(np.load(outputs)["next"], feeds["total"] + sums)


@pytest.mark.parametrize("name", ["pinned.mlir", "x86-64-v3.so"])
def test_a_state_file_resumes(name, tmp_path):
    if name.startswith("x86") and platform.machine() != "x86_64":
        pytest.skip("x86 code is not emulated")
    state, rows, outputs = tmp_path / "state.npz", tmp_path / "x.npy", tmp_path / "outputs.npz"
    state.write_bytes((STATEFUL / "state.npz").read_bytes())
    np.save(rows, np.float32([[100, 200, 300]]))
    flags = [f"--state-file={state}", f"--input=x={rows}", f"--output={outputs}"]
    output_of("dlc-run", STATEFUL / name, *flags)
    # The file has seen the rows 0, 1, 2 and 3, 4, 5.
    assert np.load(outputs)["total"].tolist() == [103, 205, 307]
