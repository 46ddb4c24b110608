"""The bundle for real hardware, run on this CPU and the stand-in driver."""

import json
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import cuda_driver
import pytest
from programs import ROOT

CPU = "x86-64-v3" if platform.machine() == "x86_64" else "aarch64-neon"
NOTHING = ["--graphs=0", "--values=0", "--no-features", "--no-networks"]


def unpack_bundle(folder, *flags, targets=("sm_80", CPU)):
    paths = [os.environ["PYTHONPATH"], Path(__file__).parent, ROOT / "bench"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))}
    archive = folder / "bundle.tar.xz"
    command = [sys.executable, ROOT / "bench/gpu/pack.py", archive, *flags]
    subprocess.run(command + ["--targets", *targets] * bool(targets), env=environment, check=True)
    subprocess.run(["tar", "-xf", archive, "-C", folder], check=True)
    return folder / "dlc-gpu"


def check(bundle, *flags, **options):
    """The exit status, and the results by their check, target and case."""
    report = bundle / "report.json"
    command = [sys.executable, "-E", bundle / "check.py", f"--report={report}", *flags]
    status = subprocess.run(command, check=False, **options).returncode
    results = json.loads(report.read_text())["results"]
    return status, {(each["check"], each["target"], each["case"]): each for each in results}


def statuses(results):
    return {each["status"] for each in results.values()}


@pytest.fixture(scope="module")
def graphs(tmp_path_factory):
    return unpack_bundle(tmp_path_factory.mktemp("bundle"), *NOTHING, "--graphs=1")


def test_it_names_the_first_wrong_op_and_outlives_a_crash(graphs):
    status, results = check(graphs, "--small")
    assert (status, len(results), statuses(results)) == (0, 6, {"passed"})

    listing = graphs / "cases.json"
    sound = listing.read_text()
    cases = json.loads(sound)
    cases["ops_0"]["calls"][0]["inputs"] = "missing.npz"
    call = cases["tiles_0"]["calls"][0]
    last = call["ops"][max(call["ops"], key=int)]
    call["outputs"][0]["digest"] = last["digest"] = "0"
    listing.write_text(json.dumps(cases))
    status, results = check(graphs, "--small")
    listing.write_text(sound)
    assert status == 1
    for target in ("sm_80", CPU):
        assert "missing.npz" in results["bits", target, "ops_0"]["reason"]
        assert results["bits", target, "tiles_0"]["first_op"].startswith(f"{last['name']} in ")
        assert results["bits", target, "sorts_0"]["status"] == "passed"


def test_what_cannot_run_is_reported_as_skipped(graphs):
    status, results = check(graphs, "--small", env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    assert (status, results["bits", CPU, "ops_0"]["status"]) == (0, "passed")
    assert "no NVIDIA GPU" in results["bits", "sm_80", "ops_0"]["reason"]
    status, results = check(graphs, "--minutes=0")
    assert (status, statuses(results)) == (1, {"skipped"})


def test_it_reports_each_tool_of_the_sanitizer(graphs, tmp_path):
    script = '[ $2 = racecheck ] && echo hazard && exit 1; shift 4; "$@"'
    (tmp_path / "compute-sanitizer").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "compute-sanitizer").chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    status, results = check(graphs, "--checks=sanitizer", env=environment)
    clean, faulty, last = results.values()
    assert (status, clean["status"], clean["cases_done"]) == (1, "passed", 3)
    assert (faulty["status"], last["status"]) == ("failed", "passed")
    assert "hazard" in faulty["output"]


def test_it_has_the_bits_of_every_op_on_special_values(tmp_path):
    bundle = unpack_bundle(tmp_path, *NOTHING, "--values=32", targets=["sm_80"])
    cases = json.loads((bundle / "cases.json").read_text())
    _, results = check(bundle, "--small")
    assert (len(results), statuses(results)) == (len(cases), {"passed"})

    # A new pointwise op or math function must join the bundle.
    pointwise = (ROOT / "include/dlc/Dialect/ElementwiseOps.td").read_text()
    ops = re.findall(r'(?m)^def Dlc_\w+Op : \w+<"(\w+)"', pointwise)
    functions = re.findall(r"(?m)^\| (\w+) \| \d", (ROOT / "docs/math.md").read_text())
    outputs = [y for case in cases.values() for y in case["calls"][0]["outputs"]]
    labels = {y["label"].split()[0].lower() for y in outputs}
    assert labels >= {name.lower() for name in ops + functions} >= {"exp", "bitcast", "asinh"}


def test_it_has_the_bits_of_ranges_loops_training_and_language(tmp_path):
    _, results = check(
        unpack_bundle(tmp_path, "--graphs=0", "--values=0", "--no-networks"), "--small"
    )
    assert statuses(results) == {"passed"}
    assert {"training", "language", "int8", "nested"} <= {case for _, _, case in results}


def test_it_times_beside_pytorch_with_each_tile_and_by_threads(tmp_path):
    status, results = check(unpack_bundle(tmp_path, *NOTHING[:3], "--tiny"))
    assert status == 0
    for case in ("gemm", "resnet", "encoder", "decoding"):
        speed = results["speed", "sm_80", case]
        assert speed["ratio"] == speed["pytorch_ms"] / speed["dlc_ms"]
        assert speed["distance"] < 1e-5
        assert "1" in results["threads", CPU, case]["ms_by_threads"]
    blocks = [
        max(each["tasks"] for each in results["tiles", target, "gemm"]["launches"] if each["flops"])
        for target in ("sm_80@32x32", "sm_80@64x32", "sm_80@64x64")
    ]
    assert blocks == [4, 2, 1]


def test_on_a_real_gpu(tmp_path):
    real = cuda_driver.real_environment()
    command = ["dlc-run", "--list-devices"]
    listed = subprocess.run(command, capture_output=True, text=True, check=False, env=real)
    if listed.returncode != 0:
        pytest.skip(f"needs a real GPU: {listed.stderr.strip()}")
    assert check(unpack_bundle(tmp_path, "--no-networks", targets=()), env=real)[0] == 0
