"""The files that `dlc.Trainer` reads and writes."""

import hashlib
import json
import os
import signal
import stat
import sys

import numpy as np
import onnx
import pytest
import safetensors.numpy
from networks import cnn, cnn_batch, digest, linear
from onnx import numpy_helper
from onnx_models import network, save
from programs import start

import dlc

ONE = np.ones((1, 1), np.float32)
W = np.arange(1, 4, dtype=np.float32).reshape(3, 1)
X = np.eye(3, dtype=np.float32)
LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12\n"


@pytest.fixture
def checkpoint(tmp_path):
    trainer = dlc.Trainer(linear(W), "mse", dlc.AdamW(), seed=7, target="reference")
    trainer.step(X, 2 * W)
    trainer.save(tmp_path / "run.safetensors")
    return tmp_path / "run.safetensors"


def test_no_damage_to_a_checkpoint_goes_unseen(checkpoint, tmp_path):
    whole = checkpoint.read_bytes()
    damaged = [whole[:size] for size in range(len(whole))] + [whole + b"\0"]
    damaged += [whole[:size].ljust(len(whole), b"\0") for size in range(len(whole))]
    for index, byte in enumerate(whole):
        # Single bits, and what turns version 2 into 1 and F32 into I32.
        for mask in [1 << bit for bit in range(8)] + [3, 15]:
            damaged.append(whole[:index] + bytes([byte ^ mask]) + whole[index + 1 :])

    trainer = dlc.Trainer(linear(0 * W), "mse", dlc.AdamW())
    trainer.save(tmp_path / "before")
    for data in damaged:
        checkpoint.write_bytes(data)
        with pytest.raises(dlc.Error, match="is damaged"):
            trainer.load(checkpoint)
    trainer.save(tmp_path / "after")
    assert (tmp_path / "after").read_bytes() == (tmp_path / "before").read_bytes()

    checkpoint.write_bytes(whole)
    trainer.load(checkpoint)
    trainer.save(tmp_path / "after")
    assert (tmp_path / "after").read_bytes() == whole


def test_the_hash_is_the_one_in_the_manual(tmp_path):
    dlc.Trainer(linear(W), seed=7).save(tmp_path / "run")
    with safetensors.safe_open(tmp_path / "run", "numpy") as file:
        notes = json.loads(file.metadata()["dlc.checkpoint"])
    text = b'[{"seed": 7, "step": 0, "version": 2}, [["w", "float32", [3, 1]]]]'
    expected = hashlib.sha256(text + W.tobytes()).hexdigest()
    assert notes == {"version": 2, "step": 0, "seed": 7, "sha256": expected}


def test_files_that_are_not_this_trainers_checkpoint(checkpoint, tmp_path):
    trainer = dlc.Trainer(linear(ONE), optimizer=dlc.AdamW())
    with pytest.raises(dlc.Error, match=r"w' is float32\[3, 1\] in .* but float32\[1, 1\]"):
        trainer.load(checkpoint)
    for data, message in [
        (LFS_POINTER.encode(), "is a Git LFS pointer"),
        (safetensors.numpy.save({"w": ONE}), "not a checkpoint from Trainer.save"),
        (safetensors.numpy.save({"w": ONE}, {"dlc.checkpoint": '{"version": 3}'}), "later dlc"),
    ]:
        checkpoint.write_bytes(data)
        with pytest.raises(dlc.Error, match=message):
            trainer.load(checkpoint)
    with pytest.raises(dlc.Error, match="No such file"):
        trainer.load(tmp_path / "missing")


@pytest.mark.parametrize("method", ["save", "export"])
@pytest.mark.parametrize(
    ("mishap", "status"),
    [
        # Past the limit, a write either kills the process half way or fails as on a full disk.
        ("signal.signal(signal.SIGXFSZ, signal.SIG_DFL)", -signal.SIGXFSZ),
        ("pass", 1),
    ],
)
def test_a_write_that_is_cut_short_leaves_the_old_file(tmp_path, method, mishap, status):
    path, trainer = tmp_path / "old", dlc.Trainer(cnn(), target="reference")
    trainer.step(*cnn_batch(4))
    getattr(trainer, method)(path)
    old = path.read_bytes()
    script = f"""import dlc, resource, signal, sys
trainer = dlc.Trainer(sys.argv[1])
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
{mishap}
trainer.{method}(sys.argv[2])"""
    ended = start(sys.executable, "-c", script, save(cnn(), tmp_path / "net.onnx"), path)
    assert ended.returncode == status
    assert path.read_bytes() == old
    if status > 0:
        assert f"dlc.Error: cannot write {path}: File too large" in ended.stderr
        assert sorted(os.listdir(tmp_path)) == ["net.onnx", "old"]


def test_writing_keeps_links_permissions_and_special_files(tmp_path):
    trainer, private = dlc.Trainer(linear(W)), tmp_path / os.fsdecode(b"priv\xe9")
    private.touch(0o600)
    (tmp_path / "latest").symlink_to(private)
    trainer.save(tmp_path / "latest")
    trainer.load(private)
    assert stat.S_IMODE(private.stat().st_mode) == 0o600

    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path / "pipe", tmp_path, tmp_path / "missing" / "run"):
        with pytest.raises(dlc.Error, match="cannot write"):
            trainer.save(path)
    assert (tmp_path / "pipe").is_fifo()


def with_external_data(folder, **entries):
    """y = 2 x W, where W and the constant 2 lie among other bytes in `net.data`."""
    model = network(
        "(float[N, 3] x) => (float[N, 1] y)",
        "two = Constant<value = float {2}>()\nh = MatMul(x, w)\ny = Mul(h, two)",
        w=W,
    )
    two = model.graph.node[0].attribute[0].t
    two.CopyFrom(numpy_helper.from_array(np.float32(2)))
    folder.mkdir(exist_ok=True)
    (folder / "net.data").write_bytes(two.raw_data + W.tobytes() + b"more")
    for tensor, own in [(two, {}), (model.graph.initializer[0], {"offset": "4"} | entries)]:
        tensor.ClearField("raw_data")
        tensor.data_location = tensor.EXTERNAL
        for key, value in ({"location": "net.data"} | own).items():
            tensor.external_data.add(key=key, value=value)
    (folder / "net.onnx").write_bytes(model.SerializeToString())
    return folder / "net.onnx"


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_model_whose_files_are_links(tmp_path, link):
    blobs, snapshot = with_external_data(tmp_path / "blobs").parent, tmp_path / "snapshot"
    snapshot.mkdir()
    for name, blob in [("net.onnx", "1f"), ("net.data", "2e")]:
        link((blobs / name).rename(blobs / blob), snapshot / name)
    trainer = dlc.Trainer(snapshot / "net.onnx", "mse", dlc.SGD(0.375), target="reference")
    assert (trainer.predict(X) == 2 * W).all()
    trainer.step(X, 4 * W)

    for path in (snapshot / "net.data", blobs / "2e"):
        for write in (trainer.export, trainer.save):
            with pytest.raises(dlc.Error, match=r"would overwrite .*net.data"):
                write(path)
    with pytest.raises(dlc.Error, match=r"would overwrite .*net.onnx"):
        trainer.save(snapshot / "net.onnx")
    trainer.export(snapshot / "trained.onnx")
    assert (dlc.compile(snapshot / "net.onnx", "reference")(X) == 2 * W).all()
    np.testing.assert_allclose(dlc.compile(snapshot / "trained.onnx", "reference")(X), 4 * W, 1e-6)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "../model/net.data"}, "not a path inside the model's folder"),
        ({"location": "FOLDER/net.data"}, "not a path inside the model's folder"),
        ({"location": ""}, "not a path inside the model's folder"),
        ({"location": "other.data"}, "missing or not a file"),
        ({"location": "."}, "missing or not a file"),
        ({"offset": "-4"}, "has the offset '-4'"),
        ({"offset": "12"}, "which has only 20"),
        ({"length": str(2**62)}, "which has only 20"),
        ({"length": "8"}, "'w'"),
    ],
)
def test_bad_external_data_is_refused_as_by_the_compiler(tmp_path, entries, message):
    folder = tmp_path / "model"
    entries = {key: value.replace("FOLDER", str(folder)) for key, value in entries.items()}
    path = with_external_data(folder, **entries)
    for read in (dlc.Trainer, lambda path: dlc.compile(path, "reference")(X)):
        with pytest.raises(dlc.Error, match=message):
            read(path)


def test_a_model_in_memory_takes_no_data_from_the_current_folder(tmp_path, monkeypatch):
    model = onnx.load(with_external_data(tmp_path), load_external_data=False)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(dlc.Error, match="pass the model's path"):
        dlc.Trainer(model)


@pytest.mark.parametrize("name", ["net.onnx", "net.data"])
def test_an_lfs_pointer_is_named(tmp_path, name):
    path = with_external_data(tmp_path)
    (tmp_path / name).write_text(LFS_POINTER)
    with pytest.raises(dlc.Error, match=f"{name} is a Git LFS pointer"):
        dlc.Trainer(path)


@pytest.mark.parametrize("name", ["NET.ONNX", "net", "net.json", "net.pbtxt", "net.onnxtxt"])
def test_a_name_does_not_choose_the_format(tmp_path, name):
    first = dlc.Trainer(linear(W))
    first.export(tmp_path / name)
    assert digest(dlc.Trainer(tmp_path / name)) == digest(first)


def norm_at(opset):
    body = "h = MatMul(x, w)\ny = BatchNormalization(h, scale, shift, mean, variance)"
    weights = dict.fromkeys(("scale", "shift", "mean", "variance"), ONE[0])
    return network("(float[N, 3] x) => (float[N, 1] y)", body, opset, w=W, **weights)


def after_a_step(model):
    trainer = dlc.Trainer(model, "mse", target="reference")
    trainer.step(X, -W)
    return digest(trainer)


@pytest.mark.parametrize("opset", [11, 15])
def test_an_old_model_that_spells_out_the_default_domain(opset):
    plain, spelled = norm_at(opset), norm_at(opset)
    for each in (spelled.opset_import[0], *spelled.graph.node):
        each.domain = "ai.onnx"
    assert after_a_step(spelled) == after_a_step(plain)


def test_an_old_model_with_two_opsets_and_its_nodes_out_of_order():
    odd = norm_at(9)
    odd.opset_import.add(domain="", version=11)
    odd.graph.node.reverse()
    assert after_a_step(odd) == after_a_step(norm_at(11))


def test_files_that_hold_no_onnx_model(tmp_path):
    for name, data, message in [
        ("NET.MLIR", b"module {}", "takes an ONNX model"),
        ("cut.onnx", linear(W).SerializeToString()[:40], "cannot be read as an ONNX model"),
        ("empty.onnx", b"", "no output"),
    ]:
        (tmp_path / name).write_bytes(data)
        with pytest.raises(dlc.Error, match=message):
            dlc.Trainer(tmp_path / name)
