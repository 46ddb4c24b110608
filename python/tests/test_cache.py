"""The compile cache, and what failures of the disk or the process leave behind."""

import os
import resource
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal
from onnx_models import WEIGHTS, dense, dense_input, dense_output, network, save
from programs import DEMO, digests, mishaps, output_of, refusal, start

import dlc

X = dense_input()
Y = dense_output(X)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DLC_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    return tmp_path / "cache"


def identities(cache):
    return {file.name: file.stat().st_ino for file in cache.iterdir()}


def test_a_hit_writes_nothing_whatever_the_path_or_the_tool(cache, tmp_path):
    dlc.compile(dense(2))
    before = identities(cache)
    output_of(
        "dlc-run", save(dense(2), tmp_path / "copy.onnx"), "--random-inputs", "--shape=x=2x64"
    )
    assert identities(cache) == before


def test_shapes_share_their_weights(cache):
    model = dlc.compile(dense())
    for batch in (24, 48):
        assert_array_equal(model(dense_input(batch)), dense_output(dense_input(batch)))
    assert (len(list(cache.glob("*.so"))), len(list(cache.glob("*.weights")))) == (2, 1)


def with_positions(weights):
    """Adds to each token a row of a table, as BERT does, and then has a head of fixed shapes."""
    body = """length = Shape<end = 1>(x) positions = Slice(table, zero, length, zero)
              h = MatMul(x, w) z = Add(h, positions) s = ReduceSum(z, zero) y = MatMul(s, head)"""
    tensors = {"w": weights, "table": WEIGHTS, "head": WEIGHTS.T, "zero": [0]}
    return network("(float[length, 64] x) => (float[] y)", body, **tensors)


def test_lengths_share_their_weights_though_a_constant_follows_the_length(cache):
    for length in (9, 40):
        model = dlc.compile(with_positions(-WEIGHTS))
        x = dense_input(length)
        expected = (x @ -WEIGHTS + WEIGHTS[:length]).sum(0, keepdims=True) @ WEIGHTS.T
        assert_array_equal(model(x), expected)
    assert len(list(cache.glob("*.weights"))) == 1


def kernel_records(cache):
    return {f.name: f.stat().st_ino for f in cache.glob("*.record") if b'"stack"' in f.read_bytes()}


def test_a_kernel_is_compiled_once_for_all_lengths_and_models(cache):
    dlc.compile(with_positions(WEIGHTS))(dense_input(9))
    first = kernel_records(cache)
    dlc.compile(with_positions(WEIGHTS))(dense_input(40))
    both = kernel_records(cache)
    assert first.items() < both.items()
    assert len(both) < 2 * len(first)
    x = dense_input(40)
    assert_array_equal(
        dlc.compile(with_positions(2 * WEIGHTS))(x),
        dlc.compile(with_positions(2 * WEIGHTS), "reference")(x),
    )
    assert kernel_records(cache) == both


def test_external_data_is_part_of_the_key(tmp_path):
    for weights in (WEIGHTS, -WEIGHTS):
        (tmp_path / "data").unlink(missing_ok=True)
        path = save(
            dense(2, weights), tmp_path / "m.onnx", save_as_external_data=True, location="data"
        )
        assert_array_equal(dlc.compile(path)(X), dense_output(X, weights))


def test_follows_links_as_in_a_hub_cache(tmp_path, monkeypatch):
    save(dense(2), tmp_path / "blobs" / "1", save_as_external_data=True, location="data")
    (tmp_path / "blobs" / "data").rename(tmp_path / "blobs" / "2")
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot" / "m.onnx").symlink_to("../blobs/1")
    (tmp_path / "snapshot" / "data").symlink_to("../blobs/2")
    assert_array_equal(dlc.compile(tmp_path / "snapshot" / "m.onnx")(X), Y)
    monkeypatch.chdir(tmp_path / "snapshot")
    output_of("dlc-run", "m.onnx", "--random-inputs")
    (tmp_path / "blobs" / "2").unlink()
    assert refusal("dlc-run", "m.onnx", "--random-inputs").startswith("m.onnx: cannot read data")


def flip_a_late_bit(data):
    return data[:-3] + bytes([data[-3] ^ 64]) + data[-2:]


@pytest.mark.parametrize("damage", [flip_a_late_bit, lambda data: data[: len(data) // 2], None])
def test_survives_damage_to_any_file(cache, damage):
    dlc.compile(dense(2))
    whole = {file: file.read_bytes() for file in cache.iterdir()}
    assert {file.suffix for file in whole} == {".record", ".so", ".weights"}
    for file, data in whole.items():
        file.unlink()
        if damage:
            file.write_bytes(damage(data))
        assert_array_equal(dlc.compile(dense(2))(X), Y)
        if file.suffix != ".record":
            assert file.read_bytes() == data


def test_processes_may_race_for_one_entry(cache):
    with ThreadPoolExecutor(6) as threads:
        for model in threads.map(dlc.compile, [dense(2)] * 6):
            assert_array_equal(model(X), Y)
    assert len(list(cache.glob("*.so"))) == 1


def test_a_cache_that_cannot_be_written_costs_a_warning(cache, tmp_path, capfd):
    # Permissions do not stop root, but a file where the folder should be does.
    cache.write_text("in the way")
    path = save(dense(2), tmp_path / "m.onnx")
    result = start("dlc-run", path, "--random-inputs")
    assert result.returncode == 0
    assert "warning: the compiled model is not cached" in result.stderr
    assert_array_equal(dlc.compile(path, target="reference")(X), Y)
    assert "not cached" in capfd.readouterr().err
    assert cache.read_text() == "in the way"
    assert not list((tmp_path / "temporary").iterdir())


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (2048, 2048))


@pytest.mark.parametrize(
    "command",
    [
        ("dlc-compile", "-o", "old.so"),
        ("dlc-compile", "--emit=pinned", "-o", "old.so"),
        ("dlc-run", "--random-inputs", "--output", "old.so"),
    ],
)
def test_a_full_disk_leaves_the_old_file(tmp_path, command):
    path = save(dense(50), tmp_path / "m.onnx")
    output_of("dlc-run", path, "--random-inputs")
    folder = tmp_path / "out"
    folder.mkdir()
    (folder / "old.so").write_text("old")
    assert "File too large" in refusal(*command, path, cwd=folder, preexec_fn=limit_file_size)
    assert {file.name: file.read_text() for file in folder.iterdir()} == {"old.so": "old"}


def test_a_full_disk_leaves_the_cache_usable(tmp_path):
    path = save(dense(2), tmp_path / "m.onnx")
    assert "File too large" in refusal(
        "dlc-run", path, "--random-inputs", preexec_fn=limit_file_size
    )
    assert not list((tmp_path / "temporary").iterdir())
    assert_array_equal(dlc.compile(path)(X), Y)


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.parametrize("files_written", [1, 2])
def test_a_compile_may_be_killed(cache, ending, files_written):
    command = ["dlc-run", str(DEMO), "--random-inputs"]
    with subprocess.Popen([*command, "--benchmark"], stdout=subprocess.DEVNULL) as victim:
        while victim.poll() is None and not (
            cache.exists() and len(os.listdir(cache)) >= files_written
        ):
            os.sched_yield()
        victim.send_signal(ending)
    assert victim.returncode == -ending
    assert "check passed" in output_of(*command, "--check")


def test_the_size_limit_removes_the_least_recently_used(cache, monkeypatch):
    def compile_aged(factor):
        known = set(cache.glob("*"))
        dlc.compile(dense(2, factor * WEIGHTS), target="reference")
        for file in set(cache.glob("*")) - known:
            os.utime(file, (factor, factor))
        return set(cache.glob("*.mlirbc")) - known

    first, second = compile_aged(1), compile_aged(2)
    dlc.compile(dense(2), target="reference")
    monkeypatch.setenv("DLC_CACHE_SIZE", "32K")
    third = compile_aged(3)
    assert len(second) == 1
    assert set(cache.glob("*.mlirbc")) == first | third


def test_clearing_removes_only_the_caches_own_files(cache):
    model = dlc.compile(dense(2))
    (cache / "notes.txt").write_text("mine")
    assert output_of("dlc-compile", "--clear-cache").startswith("removed")
    assert [file.name for file in cache.iterdir()] == ["notes.txt"]
    assert_array_equal(model(X), Y)


CLEAR, DELETE = "dlc-compile --clear-cache", 'rm -rf "$DLC_CACHE_DIR"'


@pytest.mark.parametrize("target", ["host", "reference", "aarch64-neon"])
@pytest.mark.parametrize("removal", [CLEAR, DELETE])
@pytest.mark.parametrize("moment", ["BEFORE_RENAME", "AFTER_RENAME"])
def test_a_compile_goes_on_though_each_file_is_removed_as_it_appears(
    tmp_path, monkeypatch, target, removal, moment
):
    path = save(dense(), tmp_path / "m.onnx")
    command = ["dlc-run", path, "--random-inputs", "--dim=batch=3"]
    model = dlc.compile(path, target)
    with monkeypatch.context() as patch:
        for name, value in mishaps(**{moment: f"{removal} >/dev/null"}).items():
            patch.setenv(name, value)
        patch.setenv("QEMU_UNSET_ENV", "LD_PRELOAD")
        result = start(*command, f"--target={target}")
        assert_array_equal(model(X), Y)
    assert digests(result.stdout) == digests(output_of(*command))
    assert removal == DELETE or result.stderr == ""
    assert not list((tmp_path / "temporary").iterdir())


@pytest.mark.parametrize("target", ["host", "reference", "aarch64-neon"])
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_an_open_model_outlives_the_cache(cache, target):
    model = dlc.compile(dense(), target)
    assert_array_equal(model(X), Y)
    shutil.rmtree(cache)
    # The child of a fork starts a server of its own.
    if (child := os.fork()) == 0:
        try:
            os._exit(int((model(X) != Y).any()))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert_array_equal(model(dense_input(5)), dense_output(dense_input(5)))


def test_the_default_folder_is_under_the_users_cache(tmp_path):
    environment = {"DLC_CACHE_DIR": "", "XDG_CACHE_HOME": tmp_path / "xdg"}
    output_of("dlc-run", save(dense(2), tmp_path / "m.onnx"), "--random-inputs", env=environment)
    assert list((tmp_path / "xdg" / "dlc").glob("*.so"))
