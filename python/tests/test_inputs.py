"""Files as users name them, save them and damage them."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from onnx import helper
from onnx_models import WEIGHTS, dense, dense_input, dense_output, model_of, save
from programs import ROOT, digests, output_of, refusal

import dlc

X = dense_input()
Y = dense_output(X)
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'4d' * 32}\nsize 12345\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(dense(2), tmp_path / "m.onnx")
    np.save("x.npy", X)
    return tmp_path


@pytest.mark.parametrize("model", ["n=1.onnx", "n=1.so"])
def test_names_and_paths_may_hold_equals_signs(folder, model):
    nodes = [helper.make_node("Concat", ["x", "k=v", "a=b"], ["y"], axis=0)]
    save(model_of(nodes, {"x": [1], "k=v": [1], "a=b": [1]}, ["y"]), folder / "n=1.onnx")
    output_of("dlc-compile", "n=1.onnx", "--shape=k=v=1", "-o=n=1.so")
    # The files that hold -1 are those that a split in another place would find.
    files = {"lr=0.1/x": 1, "2": 2, "s=3": 3, "0.1/x": -1, "v=2": -1, "3": -1, "b=s=3": -1}
    for name, value in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        np.save(f"{name}.npy", np.float32([value]))
    others = ["--input=k=v=2.npy", "--input=a=b=s=3.npy"]
    output_of("dlc-run", model, "--input", "x=lr=0.1/x.npy", *others, "--output=y=.npy")
    assert np.load("y=.npy").tolist() == [1, 2, 3]
    message = refusal("dlc-run", model, "--input", "x=lr=0.2/x.npy", *others)
    assert message.startswith("cannot read lr=0.2/x.npy")


def test_extensions_mean_the_same_in_any_case():
    shutil.copy("m.onnx", "M.ONNX")
    for name in ("n.mlir", "n.o", "n.ll", "n.s", "n.so"):
        for output in (name, name[0] + name[1:].upper()):
            output_of("dlc-compile", "M.ONNX", "-o", output, "--separate-weights")
        assert Path(output).read_bytes() == Path(name).read_bytes()
    for model in ("n.MLIR", "n.SO"):
        output_of("dlc-run", model, "--input=x=x.npy", "--output=O.NPY")
        assert_array_equal(np.load("O.NPY"), Y, strict=True)
    assert_array_equal(dlc.compile("n.MLIR")(X), Y)
    assert "written beside the output" in refusal("dlc-compile", "m.onnx", "-o", "N.H")


@pytest.mark.parametrize(
    ("file", "command"),
    [
        ("m.onnx", "dlc-run m.onnx"),
        ("m.onnx", "dlc-compile m.onnx -o n.o"),
        ("g.mlir", "dlc-compile g.mlir -o n.o"),
        ("g.mlir", "dlc-opt g.mlir"),
        ("data", "dlc-run e.onnx"),
        ("data", "dlc-compile e.onnx -o n.o"),
        ("x.npy", "dlc-run m.onnx --input x=x.npy"),
        ("x.npz", "dlc-run m.onnx --inputs x.npz"),
        ("x86-64-v3.so", "dlc-run x86-64-v3.so"),
        ("aarch64-sve.weights", "dlc-run aarch64-sve.so"),
        ("r.json", "dlc-run --diff r.json r.json"),
    ],
)
def test_a_git_lfs_pointer_is_called_one(folder, file, command):
    save(dense(2), folder / "e.onnx", save_as_external_data=True, location="data")
    shutil.copy(ROOT / "test" / "samples" / "v1" / "aarch64-sve.so", ".")
    Path(file).write_text(POINTER)
    assert f"cannot read {file}: it is a Git LFS pointer" in refusal(*command.split())


def test_python_names_a_git_lfs_pointer():
    Path("m.onnx").write_text(POINTER)
    for source in ("m.onnx", POINTER.encode()):
        with pytest.raises(dlc.Error, match="Git LFS pointer"):
            dlc.compile(source)


def test_text_may_come_from_a_windows_editor():
    output_of("dlc-compile", "m.onnx", "-o", "g.mlir")
    printed = output_of("dlc-run", "g.mlir", "--input=x=x.npy", "--record=r.json")
    for name in ("g.mlir", "r.json"):
        Path(f"saved-{name}").write_text(Path(name).read_text(), "utf-8-sig", newline="\r\n")
    assert digests(output_of("dlc-run", "saved-g.mlir", "--input=x=x.npy")) == digests(printed)
    assert output_of("dlc-opt", "saved-g.mlir") == output_of("dlc-opt", "g.mlir")
    assert " agree " in output_of("dlc-run", "--diff", "r.json", "saved-r.json")


@pytest.mark.parametrize("target", ["host", "aarch64-neon", "sm_80"])
@pytest.mark.parametrize("file", ["n.so", "n.weights"])
def test_check_finds_damaged_weights(folder, target, file):
    weights = WEIGHTS.copy()
    weights[-1, -1] = 1234.5
    save(dense(2, weights), folder / "m.onnx")
    flags = ["--separate-weights"] * (file == "n.weights")
    output_of("dlc-compile", "m.onnx", "-o", "n.so", f"--target={target}", *flags)
    command = ["dlc-run", "n.so", "--input=x=x.npy", "--check", "--output=y.npy"]
    assert "check passed" in output_of(*command)
    Path(file).write_bytes(Path(file).read_bytes().replace(weights[-1, -1].tobytes(), bytes(4)))
    assert refusal(*command).startswith(f"check failed: {file} is damaged")
    assert_array_equal(np.load("y.npy"), dense_output(X, weights))
