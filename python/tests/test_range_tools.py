"""Ranges of sizes on the command lines of dlc-compile and dlc-run."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest
from onnx_models import network, save
from programs import digests, output_of, refusal
from ranged_models import (
    GRAPH,
    RANGES,
    spectrum,
    whole_numbers,
    windows,
    windows_output,
    winograd,
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(windows(), tmp_path / "m.onnx")
    Path("g.mlir").write_text(GRAPH)
    return tmp_path


def feed(*shape):
    np.save("x.npy", whole_numbers(*shape))
    return "--input=x=x.npy"


def check_run(model, batch, length, *flags):
    printed = output_of("dlc-run", model, feed(batch, length, 64), *flags)
    expected = np.ascontiguousarray(windows_output(whole_numbers(batch, length, 64)))
    assert digests(printed) == [hashlib.sha256(expected).hexdigest()]
    return printed


def report(*flags):
    return json.loads(output_of("dlc-compile", "--threads=2", *flags, "--memory-report=json"))


@pytest.mark.every_target
def test_one_object_runs_any_shape_in_its_ranges(targets):
    for target in targets():
        output_of("dlc-compile", "m.onnx", *RANGES, f"--target={target}", "-o", "m.so")
        check_run("m.so", 4, 50)
        check_run("m.so", 1, 3, "--check")
        assert "'length' must be 1..50" in refusal("dlc-run", "m.so", feed(1, 51, 64))
        assert "node 'window'" in refusal("dlc-run", "m.so", feed(1, 2, 64))


def test_a_source_is_compiled_once_for_its_ranges(folder, monkeypatch):
    monkeypatch.setenv("DLC_CACHE_DIR", str(folder / "cache"))
    for batch, length in [(1, 3), (3, 17)]:
        assert "check passed" in check_run("m.onnx", batch, length, *RANGES, "--check")
    assert len(list(folder.glob("cache/*.so"))) == len(list(folder.glob("cache/*.mlirbc"))) == 1
    for flags in ([], ["--target=reference"]):
        assert "'batch'" in refusal("dlc-run", "m.onnx", feed(5, 9, 64), *RANGES, *flags)
        assert "at batch=1, length=2: node 'window'" in refusal(
            "dlc-run", "m.onnx", feed(1, 2, 64), *RANGES, *flags
        )


def test_lists_may_hold_ranges():
    output_of("dlc-compile", "m.onnx", "--dim=batch=2..3,1,8", "--dim=length=3..9", "-o", "m.so")
    for batch in (1, 2, 3, 8):
        check_run("m.so", batch, 5)
    assert refusal("dlc-run", "m.so", feed(4, 5, 64)).endswith(
        "compiled for batch=1 length=3..9, batch=8 length=3..9, batch=2..3 length=3..9"
    )


def test_random_inputs_take_the_sizes_that_are_named():
    output_of("dlc-compile", "m.onnx", *RANGES, "-o", "m.so")
    for flags, shape in [
        (["m.so"], "[4, 48, 48]"),
        (["m.so", "--at=batch=2", "--dim=length=7"], "[2, 5, 48]"),
        (["m.so", "--shape=x=3x9x64"], "[3, 7, 48]"),
        (["m.onnx", *RANGES, "--at=length=3"], "[4, 1, 48]"),
        (["g.mlir", "--at=rows=2"], "[4, 3]"),
    ]:
        assert output_of("dlc-run", *flags, "--random-inputs").startswith(f"y: float32{shape}")
    assert "'rows' must be 1..16" in refusal(
        "dlc-run", "g.mlir", "--random-inputs", "--shape=x=20x3"
    )
    assert "at rows=16 (--at " in refusal("dlc-run", "g.mlir", "--random-inputs", "--shape=z=6x3")


def test_the_tools_look_inside_a_run_at_its_sizes():
    output_of("dlc-compile", "m.onnx", *RANGES, "--emit=pinned", "-o", "m.mlir")
    check_run("m.mlir", 2, 7, "--record=here.json", "--profile=trace.json")
    check_run("m.mlir", 2, 7, "--record=there.json", "--target=reference")
    assert " agree " in output_of("dlc-run", "--diff", "here.json", "there.json")
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert max(event["args"].get("flops", 0) for event in events) == 2 * (2 * 5 * 48) * (64 * 3)
    printed = output_of(
        "dlc-run", "m.onnx", *RANGES, "--input=x=x.npy", "--dump=window", "--layer-errors"
    )
    assert "node:window: float32[2, 48, 5]" in printed
    assert printed.split()[-4:] == ["0.00e+00", "0.00e+00", "0", "y"]


@pytest.mark.parametrize("target", ["host", "sm_80"])
def test_only_the_form_of_a_layer_that_runs_is_observed(folder, target):
    save(winograd(32), folder / "w.onnx")
    for side in (1, 7, 16):
        flags = ["w.onnx", "--dim=side=1..64", f"--at=side={side}", "--random-inputs"]
        printed = output_of("dlc-run", *flags, f"--target={target}", "--check")
        fixed = output_of("dlc-run", "w.onnx", f"--dim=side={side}", "--random-inputs")
        assert digests(printed) == digests(fixed)


@pytest.mark.parametrize("target", ["host", "aarch64-neon"])
@pytest.mark.parametrize(("batch", "length"), [(7, 411), (2, 1103)])
def test_short_and_nested_slices_are_observed_whole(folder, target, batch, length):
    inputs = ", ".join(f"float[batch, 2, length, 2] {name}" for name in "qkv")
    source = network(f"({inputs}) => (float[] y)", "y = Attention(q, k, v)", opset=23)
    save(source, folder / "a.onnx")
    flags = ["a.onnx", "--dim=batch=1..8", "--dim=length=1..4096"]
    flags += [f"--at=batch={batch}", f"--at=length={length}"]
    # Each further thread brings room for slices of its own.
    alone = report(*flags, f"--target={target}", "--threads=1")
    assert alone["workspace"] < 4 * batch * 2 * length**2
    for each in (target, "reference"):
        output_of("dlc-run", *flags, "--random-inputs", f"--target={each}", "--record", each)
    assert f"{length}, {length}]" in Path(target).read_text()
    assert " agree " in output_of("dlc-run", "--diff", target, "reference")


def test_a_graph_has_version_2_only_with_ranges():
    def emitted(*flags):
        return output_of("dlc-compile", *flags, "-o", "-")

    for kind in ("--emit=mlir", "--emit=pinned"):
        assert "dlc.version = 2" in emitted("m.onnx", kind, *RANGES)
        assert "dlc.version = 1" in emitted("m.onnx", kind, "--shape=x=1x5x64")
        assert '#dlc.dim<"rows", 2, 4>' in emitted("g.mlir", kind, "--dim=rows=2..4")
        for flag in ("--dim=rows=3", "--shape=x=3x3"):
            text = emitted("g.mlir", kind, flag)
            assert "dlc.version = 1" in text
            assert "tensor<6x3xf32>" in text


def test_the_report_bounds_the_range_and_is_exact_at_a_size():
    whole = report("m.onnx", *RANGES, "-o", "m.so", "--name=model")
    limit = ["--threads=2", "--memory-limit"]
    for batch, length in [(1, 3), (3, 20), (4, 50)]:
        exact = report("m.onnx", *RANGES, f"--at=batch={batch}", f"--at=length={length}")
        assert exact["inputs"] == 4 * batch * length * 64
        assert exact["outputs"] == 4 * batch * (length - 2) * 48
        assert exact["total"] <= whole["total"]
        check_run("m.so", batch, length, *limit, exact["total"])
        assert "memory limit" in refusal(
            "dlc-run", "m.so", "--input=x=x.npy", *limit, exact["total"] - 1
        )


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("m.onnx --dim batch=4..2 -o m.so", "the range 4..2 is empty"),
        ("m.onnx --dim batch=1.. -o m.so", "a range like 1..64"),
        ("m.onnx --dim batch=1..9999999999999999 -o m.so", "a range may reach"),
        ("m.onnx --dim batch=1 --dim length=3..5 --dim n=1..2 -o m.so", "dimension named 'n'"),
        ("m.onnx --dim batch=1 --dim length=3..5 --at length=4 -o m.so", "--at is for"),
        ("m.onnx --dim batch=1 --dim length=3..5 --at length=6 --memory-report", "'length'"),
        ("m.onnx --dim batch=1 --dim length=3..5 --at n=4 --memory-report", "'n'"),
        ("m.onnx --dim batch=1..2 --dim length=3..5 --at length=4 --memory-report", "'batch'"),
        ("g.mlir --dim rows=1..17 -o m.so", "'rows' must be 1..16, but was given 1..17"),
        ("g.mlir --dim rows=2 --shape z=5x3 -o m.so", "input 'z'"),
        ("m.onnx --shape x=1x3x64 --separate-weights -o -", "-o must name a file"),
    ],
)
def test_mistakes_are_refused(arguments, complaint):
    assert complaint in refusal("dlc-compile", *arguments.split())
    assert not Path("m.so").exists()


def test_a_node_that_needs_a_size_says_how_to_go_on(folder):
    save(spectrum(), folder / "r.onnx")
    message = refusal("dlc-compile", "r.onnx", *RANGES, "-o", "r.so")
    assert "'steps'" in message
    assert message.endswith("--dim length=SIZE")
    output_of("dlc-compile", "r.onnx", "--dim=batch=1..4", "--dim=length=2,3", "-o", "r.so")
