"""The command lines of dlc-run and dlc-compile, and the files that they read and write."""

import hashlib
import json
import os
import pty
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from onnx import helper
from onnx_models import WEIGHTS, dense, dense_input, dense_output, model_of, save
from programs import DEMO, digests, output_of, refusal

import dlc

X = dense_input()
Y = dense_output(X)
DIGEST = hashlib.sha256(Y.tobytes()).hexdigest()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(dense(), tmp_path / "m.onnx")
    np.save("x.npy", X)
    return tmp_path


def identity(folder, arrays):
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in arrays.items()
    ]
    nodes = [helper.make_node("Identity", [name], [f"{name}'"]) for name in arrays]
    source = model_of(nodes, {}, [f"{name}'" for name in arrays])
    source.graph.input.extend(inputs)
    return save(source, folder / "identity.onnx")


def test_prints_and_saves_the_outputs():
    printed = output_of("dlc-run", "m.onnx", "--input", "x=x.npy", "--output", "y.npz")
    values = ", ".join(f"{value:g}" for value in Y.flat[:6])
    assert printed == f"y: float32[2, 48]\n  values [{values}, ...]\n  sha256 {DIGEST}\n"
    assert_array_equal(np.load("y.npz")["y"], Y, strict=True)
    output_of("dlc-run", "m.onnx", "--input=x=x.npy", "--output=y.npy")
    assert_array_equal(np.load("y.npy"), Y, strict=True)


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(
    "store", [np.asarray, lambda x: x.astype(x.dtype.newbyteorder(">"), order="F")]
)
def test_arrays_of_every_kind_pass_through_npz(folder, write, store):
    cube = np.arange(24).reshape(2, 3, 4) - 5
    arrays = {
        "input:0": cube.astype(np.float32),
        "a/b": cube.astype(np.float64),
        "a-b": cube.astype(np.float16),
        "a_b": cube.astype(np.int64),
        "0": cube > 0,
        "é": cube.astype(np.uint16),
        "scalar": np.array(-3, np.int8),
        "empty": np.zeros((0, 3), np.int32),
    }
    write("in.npz", **{name: store(x) for name, x in arrays.items()})
    output_of("dlc-run", identity(folder, arrays), "--inputs", "in.npz", "--output", "out.npz")
    outputs = np.load("out.npz")
    for name, x in arrays.items():
        assert_array_equal(outputs[f"{name}'"], x, strict=True)


def test_all_nans_hash_alike_but_zeros_do_not(folder):
    bits = {"a": [0x7FC00000, 0], "b": [0xFFA12345, 0], "c": [0x7FC00000, 1 << 31]}
    arrays = {name: np.array(words, np.uint32).view(np.float32) for name, words in bits.items()}
    np.savez("in.npz", **arrays)
    a, b, c = digests(output_of("dlc-run", identity(folder, arrays), "--inputs=in.npz"))
    assert a == b == hashlib.sha256(arrays["a"].tobytes()).hexdigest() != c


def test_random_inputs_follow_the_seed():
    def digest(seed):
        return digests(output_of("dlc-run", "m.onnx", "--random-inputs", "--dim=batch=2", seed))

    assert digest("--seed=1") == digest("--seed=1") != digest("--seed=2")


@pytest.mark.parametrize("target", ["host", "aarch64-sve"])
def test_runs_the_variant_of_a_shared_object_that_fits(folder, target):
    flags = ["--dim", "batch=7,2", "--separate-weights", f"--target={target}"]
    output_of("dlc-compile", "m.onnx", "-o", "my-net.so", *flags)
    assert "my_net_run_shaped" in (folder / "my-net.h").read_text()
    assert digests(output_of("dlc-run", "my-net.so", "--input", "x=x.npy")) == [DIGEST]
    assert "[7, 48]" in output_of("dlc-run", "my-net.so", "--random-inputs", "--dim=batch=7")
    message = refusal("dlc-run", "my-net.so", "--random-inputs", "--shape=x=3x64")
    assert message.endswith("it was compiled for batch=2, batch=7")
    (folder / "my-net.weights").unlink()
    assert "cannot read my-net.weights" in refusal("dlc-run", "my-net.so", "--random-inputs")


def test_the_emulator_takes_its_cpu_from_the_environment():
    command = ["dlc-run", "m.onnx", "--input=x=x.npy", "--target=aarch64-sve"]
    assert digests(output_of(*command, env={"QEMU_CPU": "max,sve128=on"})) == [DIGEST]
    assert "this CPU cannot run" in refusal(*command, env={"QEMU_CPU": "neoverse-n1"})


@pytest.mark.parametrize("kind", ["mlir", "pinned"])
def test_an_emitted_graph_runs_and_keeps_its_node_names(folder, kind):
    output_of("dlc-compile", "m.onnx", "--shape=x=2x64", f"--emit={kind}", "-o", "m.mlir")
    assert ("dlc.contract" in (folder / "m.mlir").read_text()) == (kind == "pinned")
    assert digests(output_of("dlc-run", "m.mlir", "--input=x=x.npy", "--dump=product"))[0] == DIGEST


@pytest.mark.parametrize(("kind", "text"), [("llvm", "@llvm.fma"), ("asm", "vfmadd")])
def test_emits_text_to_standard_output(kind, text):
    flags = ["--dim=batch=2", "--target=x86-64-v3", f"--emit={kind}", "-o", "-"]
    assert text in output_of("dlc-compile", "m.onnx", *flags)


@pytest.mark.parametrize(("stem", "prefix"), [("3d.v2", "model_3d_v2"), ("dlc", "model_dlc")])
def test_the_default_prefix_is_an_identifier(folder, stem, prefix):
    output_of("dlc-compile", "m.onnx", "--dim=batch=2", "-o", f"{stem}.o")
    assert f" T {prefix}_run\n" in output_of("nm", f"{stem}.o")
    assert f"{prefix}_run(" in (folder / f"{stem}.h").read_text()


def test_profile_lists_the_kernels_and_writes_a_trace(folder):
    printed = output_of("dlc-run", DEMO, "--random-inputs", "--profile=trace.json", "--benchmark")
    assert "FMA peak" in printed
    assert "benchmark (" in printed
    events = json.loads((folder / "trace.json").read_text())["traceEvents"]
    assert all(event["ph"] == "X" and event["dur"] >= 0 for event in events)
    assert max(event["args"].get("flops", 0) for event in events) >= 2 * 64 * 64 * 16 * 27
    assert all(event["args"].get("kernel", "") in printed for event in events)


def test_a_terminal_shows_the_progress_of_a_long_compile():
    # The compile lasts as long as the test withholds the model.
    os.mkfifo("slow.mlir")
    terminal, its_end = pty.openpty()
    with subprocess.Popen(
        ["dlc-compile", "slow.mlir", "--emit=pinned", "-o", "p"], stderr=its_end
    ) as tool:
        os.close(its_end)
        shown = b""
        while not shown.endswith(b" s)"):
            shown += os.read(terminal, 1)
        with open("slow.mlir", "w") as pipe:
            pipe.write(DEMO.read_text())
    os.close(terminal)
    assert shown.endswith(b"dlc: reading (1 s)")
    assert tool.returncode == 0


@pytest.mark.parametrize("tool", ["dlc-run", "dlc-compile"])
def test_help_and_version(tool):
    assert f"Examples:\n  {tool} " in output_of(tool, "--help")
    assert output_of(tool, "--version").startswith(f"{tool} {dlc.__version__} ")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "no model was given"),
        ("m.onnx other.onnx", "expected one model"),
        ("absent.onnx", "cannot read absent.onnx"),
        ("cut.onnx", "cut.onnx"),
        ("unknown.onnx", "Frobnicate"),
        ("bad.mlir", "bad.mlir:1:1: "),
        ("empty.mlir", "empty.mlir has no function @main"),
        ("x.npy.so", "x.npy.so is not a compiled dlc model"),
        ("m.onnx", "input 'x' has no value"),
        ("m.onnx --random-inputs", "batch"),
        ("m.onnx --input z=x.npy", "m.onnx has no input 'z'; it takes 'x'"),
        ("m.onnx --input x=doubles.npy", "input 'x' is float64, but m.onnx takes float32"),
        ("m.onnx --input x=weights.npy", "input 'x'"),
        ("m.onnx --input x=x.npy --input x=x.npy", "input 'x' is given twice"),
        ("m.onnx --input x=x.npy --shape x=3x64", "has shape [2, 64], but --shape says [3, 64]"),
        ("m.onnx --input x=cut.npy", "cannot read cut.npy: it is cut short"),
        ("m.onnx --input x=text.npy", "element type '<U1' is not supported"),
        ("m.onnx --input x=m.onnx", "not in NumPy's format"),
        ("m.onnx --inputs x.npy", "cannot read x.npy: Not a zip archive"),
        ("m.onnx --inputs flipped.npz", "cannot read 'x' in flipped.npz"),
        ("m.onnx --input x=x.npy --output absent/y.npz", "cannot write absent/y.npz"),
        ("m.onnx --input x=x.npy --memory-limit=1K", "the memory limit is 1024 bytes"),
        ("m.onnx --input x=x.npy --target=z80", "z80"),
        ("m.onnx --random-inputs --dim batch=1,2", "lists 2 sizes, but a run takes one"),
        ("m.onnx --memory-limit=lots", "--memory-limit 'lots': expected a size"),
        ("m.onnx --threads=0", "--threads '0': expected a whole number from 1 to 1024"),
        ("m.onnx --shape x=2x-1", "expected sizes like 1x8x32"),
        ("m.onnx --conv-algorithm=fft", "expected auto or direct"),
        ("m.onnx --seed", "--seed needs a value"),
        ("m.onnx --fast", "unknown option --fast"),
    ],
)
def test_run_names_a_mistake(folder, arguments, message):
    (folder / "cut.onnx").write_bytes((folder / "m.onnx").read_bytes()[:500])
    (folder / "cut.npy").write_bytes((folder / "x.npy").read_bytes()[:-1])
    (folder / "x.npy.so").symlink_to("x.npy")
    (folder / "bad.mlir").write_text("nonsense")
    (folder / "empty.mlir").touch()
    save(
        model_of([helper.make_node("Frobnicate", ["x"], ["y"])], {"x": [1]}, "y"),
        folder / "unknown.onnx",
    )
    np.save("doubles.npy", X.astype(np.float64))
    np.save("weights.npy", WEIGHTS)
    np.save("text.npy", np.array(["a"]))
    np.savez("flipped.npz", x=X)
    with open("flipped.npz", "r+b") as archive:
        archive.seek(400)
        archive.write(b"\x55")
    assert message in refusal("dlc-run", *arguments.split())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "add -o FILE or --memory-report"),
        ("-o m.onnx", "would replace the model"),
        ("-o absent/n.o", "cannot write absent/n.o: No such file"),
        ("-o n.h", "written beside the output"),
        ("-o n.so --emit=exe", "expected so, obj"),
        ("-o n.so --name=1st", "expected a C identifier"),
        ("-o n.so --target=reference", "has no machine code"),
        ("-o n.so --dim batch=2 --dim size=3", "size"),
        ("-o n.so --dim batch=2 --memory-limit=1K", "the memory limit is 1024 bytes"),
        ("-o n.mlir --dim batch=2,3", "--emit=mlir takes one"),
        ("-o n.so --dim batch=" + ",".join(map(str, range(257))), "more than 256 variants"),
    ],
    ids=lambda text: text[:40],
)
def test_compile_names_a_mistake_and_writes_nothing(folder, arguments, message):
    assert message in refusal("dlc-compile", "m.onnx", *arguments.split())
    assert sorted(file.name for file in folder.iterdir()) == ["m.onnx", "x.npy"]
