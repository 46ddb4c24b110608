"""Loops, switches and measured sizes, on every target and from C and the tools."""

import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import flow_graphs
import numpy as np
import pytest
from cases import bits
from cuda_driver import Gpu, calls
from flow_graphs import (
    collatz_feeds,
    collatz_outputs,
    recurrent_output,
    repeat_feeds,
    repeat_outputs,
)
from programs import BUILD, ROOT, output_of, python, refusal

import dlc

MIB = 2**20
RUNTIME = [f"-I{ROOT}/include", next(BUILD.glob("lib/**/libdlc_runtime.a")), "-pthread"]
CHILD_TARGETS = ["reference", "aarch64-neon"]


@pytest.fixture(autouse=True)
def _graphs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("repeat", "collatz", "recurrent", "idle"):
        Path(f"{name}.mlir").write_text(getattr(flow_graphs, name.upper()))


def assert_has(outputs, expected):
    for name, array in expected.items():
        assert outputs[name].shape == array.shape, name
        assert bits(outputs[name]) == bits(np.ascontiguousarray(array)), name


@pytest.mark.every_target
def test_nested_loops_switches_and_carried_sizes(targets):
    def check(target):
        model = dlc.compile("collatz.mlir", target, threads=2)
        # The last takes 261 rounds, which passes both bounds as they begin.
        for start in (2, 7, 6171):
            feeds = collatz_feeds(start)
            assert_has(model.run(feeds), collatz_outputs(**feeds))
        assert model.bounds == {"rounds": 512, "keep": 512}

    check("reference")
    for target in targets():
        check(target)


@pytest.mark.every_target
def test_a_measured_size_shapes_the_outputs(targets):
    def check(target):
        model = dlc.compile("repeat.mlir", target, threads=2)
        for count, width in [(5, 3), (0, 3), (256, 1), (700, 37), (1, 70)]:
            feeds = repeat_feeds(count, width)
            assert_has(model.run(feeds), repeat_outputs(**feeds))
        with pytest.raises(dlc.Error, match="node 'repeat' needs a size that is not from 0"):
            model.run(repeat_feeds(-1))

    check("reference")
    for target in targets():
        check(target)


def test_a_loop_takes_any_length(targets):
    x = np.random.default_rng(0).standard_normal((50, 8), np.float32)
    for target in targets():
        model = dlc.compile("recurrent.mlir", target)
        for length in (50, 50, 0, 1):
            assert bits(model(x[:length])) == bits(recurrent_output(x[:length]))


def test_a_size_that_overflows_is_refused(targets):
    text = flow_graphs.IDLE.replace("below #total", "below min(#total * #total, 100)")
    Path("square.mlir").write_text(text)
    for target in targets():
        model = dlc.compile("square.mlir", target)
        assert model(2**31) == 100
        with pytest.raises(dlc.Error, match="would pass the limit"):
            model(2**32)


@pytest.mark.parametrize("length", [20, 20_000])
def test_a_loop_that_measures_nothing_waits_for_no_kernel(length, unchecked):
    x = np.random.default_rng(0).standard_normal((length, 8), np.float32)
    model = dlc.compile("recurrent.mlir", "sm_80")
    model(x[:1])
    with Gpu() as gpu:
        stream, given, y = gpu.stream(), gpu.tensor(x), gpu.tensor(0 * x)
        model.submit({"x": given}, out={"y": y}, stream=stream).wait()
        names = ("cuStreamSynchronize", "cuEventSynchronize", "cuGraphLaunch")
        before = [calls(name) for name in names]
        event = model.submit({"x": given}, out={"y": y}, stream=stream)
        # A short one is a graph, and a long one goes on the stream kernel by kernel.
        assert np.subtract([calls(name) for name in names], before).tolist() == [0, 0, length == 20]
        event.wait()
        assert bits(y.read()) == bits(recurrent_output(x))


def test_c_reads_shapes_passes_bounds_and_stops_loops():
    net = ["dlc-compile", "repeat.mlir", "--dim=width=3", "--bound=100", "--name=net"]
    for flags in (["-o", "{}.o"], ["-o", "{}_cpu.so"], ["-o", "{}_gpu.so", "--target=sm_80"]):
        output_of(*net, *(flag.format("net") for flag in flags))
        output_of("dlc-compile", "idle.mlir", *(flag.format("idle") for flag in flags))
    build = [
        "cc",
        "-std=c11",
        "-Wall",
        "-Werror",
        "-I.",
        Path(__file__).with_name("flow_program.c"),
    ]
    output_of(*build, "net.o", "idle.o", "-o", "linked")
    output_of("./linked")
    output_of(*build, "-DLOADER", *RUNTIME, "-o", "loader")
    for device in ("cpu", "gpu"):
        output_of("./loader", f"net_{device}.so", f"idle_{device}.so")


@pytest.mark.parametrize("target", ["host", "sm_80", *CHILD_TARGETS])
def test_ctrl_c_stops_an_endless_loop(target):
    script = """
        import os, signal, sys, threading, dlc
        model = dlc.compile("idle.mlir", sys.argv[1])
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            model(2**40)
        except KeyboardInterrupt:
            print(model(3))
        """
    assert python(script, target) == "3\n"


def children_of(process):
    return Path(f"/proc/{process}/task/{process}/children").read_text().split()


def state_of(process):
    """Its letter and the ticks that it has run, or None once it has ended."""
    try:
        fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None
    return None if fields[0] == "Z" else int(fields[11])


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_an_endless_server_ends_with_its_parent():
    np.save("total.npy", np.int64(3))
    command = ["dlc-run", "idle.mlir", "--input=total=total.npy", "--target=aarch64-neon"]
    output_of(*command)
    np.save("total.npy", np.int64(2**40))
    with subprocess.Popen(command) as run:
        try:
            wait_until(lambda: any((state_of(each) or 0) > 30 for each in children_of(run.pid)))
            (server,) = children_of(run.pid)
        finally:
            # Unlike Ctrl-C at a terminal, this does not reach the server.
            run.send_signal(signal.SIGINT)
    assert run.returncode == -signal.SIGINT
    try:
        wait_until(lambda: state_of(server) is None)
    except AssertionError:
        os.kill(int(server), signal.SIGKILL)
        raise


def test_the_tools_grow_bounds_and_compare_real_shapes():
    np.savez("feeds.npz", **collatz_feeds(6171))
    run = ["dlc-run", "collatz.mlir", "--inputs=feeds.npz"]
    printed = output_of(*run, "--output=out.npz", "--record=here.json", "--check", "--profile")
    assert "trail: int64[261]" in printed
    assert "check passed" in printed
    assert_has(np.load("out.npz"), collatz_outputs(**collatz_feeds(6171)))
    output_of(*run, "--record=there.json", "--target=aarch64-neon", "--bound=261")
    assert "agree" in output_of("dlc-run", "--diff", "here.json", "there.json")
    assert re.search(r"e-0\d +\d  state", output_of(*run, "--layer-errors"))

    output_of("dlc-compile", "collatz.mlir", "--bound=keep=260", "--bound=300", "-o", "net.so")
    passed = "the bound 'keep' is 260, but must be 261 or more"
    assert refusal("dlc-run", "net.so", "--inputs=feeds.npz").endswith(passed)
    for target in ("host", "reference"):
        assert refusal(*run, "--bound=keep=260", f"--target={target}").endswith(
            f"node 'keep' needs a size that is not from 0 to the bound 'keep'; {passed}"
        )


def test_dlc_run_takes_any_variant_and_any_bound():
    output_of("dlc-compile", "repeat.mlir", "--dim=width=3,5..9", "--bound=1000", "-o", "net.so")
    for model, count, width in [
        ("net.so", 999, 3),
        ("net.so", 7, 6),
        ("repeat.mlir", 2**24 + 1, 1),
    ]:
        np.savez("feeds.npz", **repeat_feeds(count, width))
        assert f"y: int32[{count}, {width}]" in output_of("dlc-run", model, "--inputs=feeds.npz")
    np.savez("feeds.npz", **repeat_feeds(1001))
    assert "but must be 1001" in refusal("dlc-run", "net.so", "--inputs=feeds.npz")
    assert "memory limit is" in refusal(
        "dlc-run", "repeat.mlir", "--inputs=feeds.npz", "--memory-limit=40K"
    )


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--bound=0"], "expected a size from 1 to"),
        (["--bound=keep=x"], "expected a size from 1 to"),
        (["--bound=5", "--bound=6"], "that bound has its size already"),
        (["--bound=kept=5"], "the model has no bound 'kept'; it has 'rounds', 'keep'"),
        (["--bound=keep=2000000"], "'keep' must be"),
    ],
)
def test_a_faulty_bound_is_refused(flags, complaint):
    assert complaint in refusal("dlc-compile", "collatz.mlir", "-o", "net.o", *flags)
    assert complaint in refusal("dlc-run", "collatz.mlir", "--random-inputs", *flags)


@pytest.mark.usefixtures("unchecked")
def test_a_run_takes_the_memory_reported_for_its_bound():
    script = """
        import re, sys, numpy as np, dlc
        def peak():
            return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
        bound, x = int(sys.argv[1]), np.ones(1000, np.int32)
        model = dlc.compile("repeat.mlir", threads=1, bounds=bound)
        model(x, 0)
        before = peak()
        model(x, bound)
        print(peak() - before, model.memory_report()["total"])
        """
    compile = ["dlc-compile", "repeat.mlir", "--threads=1", "--memory-report=json"]
    for bound in (4_000, 20_000):
        taken, total = map(int, python(script, bound).split())
        assert abs(taken - total) <= 0.02 * total + 4 * MIB
        report = json.loads(output_of(*compile, "--at=width=1000", f"--bound={bound}"))
        assert report["outputs"] == 4000 * bound + 4000 + 8
        assert abs(report["total"] - total) < MIB
