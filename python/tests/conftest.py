"""Every test gets this build's tools on the PATH, a cache of its own run, and checked buffers."""

import gc
import os
import platform
import signal
import tempfile
import zlib
from pathlib import Path

import cuda_driver
import pytest
from cases import bits, graph_of, sve_cpu

import dlc
import dlc._compiler
import dlc._program

# PyTorch's idle threads would spin on the CPU of the other test process.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")


@pytest.fixture(scope="session", autouse=True)
def _environment():
    # A shell starts a background job with Ctrl-C ignored, and its children would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Going through PyTorch's objects again and again took a twentieth of the suite's time.
    gc.freeze()
    with (
        tempfile.TemporaryDirectory(prefix="dlc-tests-") as cache,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("DLC_CACHE_DIR", cache)
        patch.setenv("PATH", str(dlc._compiler.TOOLS), prepend=os.pathsep)
        patch.setenv("PYTHONPATH", str(Path(dlc.__file__).parents[1]), prepend=os.pathsep)
        patch.setenv("LD_LIBRARY_PATH", str(cuda_driver.FOLDER), prepend=os.pathsep)
        patch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        patch.setattr(dlc._program, "checked", True)
        yield


@pytest.fixture
def unchecked(monkeypatch):
    """Runs as users do: for a test of memory, or of tensors too large to copy."""
    monkeypatch.setattr(dlc._program, "checked", False)


@pytest.fixture
def compiled(monkeypatch):
    """What the package has asked for so far: a model, a training step, or a part of one."""
    found, call = [], dlc._compiler._call

    def spy(arguments):
        answer = call(arguments)
        flags = dict(str(word).partition("=")[::2] for word in arguments)
        kind = flags.get("--step-part", "step" if "--step" in flags else "model")
        if "paths" in answer:
            found.append(f"{kind} over ranges" if "--dim" in flags else kind)
        return answer

    monkeypatch.setattr(dlc._compiler, "_call", spy)
    return found


#: Where compiled code must give the reference's bits: a target, and its environment.
TARGETS = [("host", {}), ("sm_80", {})]
#: `--all-targets` adds these.
FURTHER_TARGETS = []
if platform.machine() == "x86_64":
    TARGETS += [("aarch64-neon", {"QEMU_CPU": "cortex-a72"}), ("aarch64-sve", sve_cpu(256))]
    TARGETS += [("x86-64-v4-on-v3", {})]
    FURTHER_TARGETS += [("aarch64-sve-256", sve_cpu(256))]
    FURTHER_TARGETS += [("aarch64-sve", sve_cpu(length)) for length in (128, 512, 2048)]
#: A test that is marked `integer_targets` gets one for each way to multiply integers.
INTEGER_TARGETS = list(TARGETS)
if platform.machine() == "x86_64":
    INTEGER_TARGETS += [("x86-64-v3", {}), ("aarch64-neon+dotprod", {"QEMU_CPU": "neoverse-n1"})]
    INTEGER_TARGETS += [(f"aarch64-{name}+i8mm", sve_cpu(256)) for name in ("neon", "sve")]
    FURTHER_TARGETS += [("aarch64-sve-256+i8mm", sve_cpu(256))]
    # No emulator has these.
    _FLAGS = Path("/proc/cpuinfo").read_text().split()
    _NATIVE = {"x86-64-v3+vnni": "avx_vnni", "x86-64-v4": "avx512bw"}
    INTEGER_TARGETS += [(name, {}) for name, flag in _NATIVE.items() if flag in _FLAGS]
THREAD_COUNTS = [1, 3]


def pytest_addoption(parser):
    parser.addoption("--all-targets", action="store_true", help="run each test on every target")


@pytest.fixture
def targets(request):
    """Yields each target with its environment set, while a test loops over them.

    To keep the suite quick, an unmarked test gets the host and one other, picked by its name.
    """
    chosen = INTEGER_TARGETS if request.node.get_closest_marker("integer_targets") else TARGETS
    if request.config.getoption("all_targets"):
        chosen = chosen + FURTHER_TARGETS
    elif len(chosen) > 1 and not request.node.get_closest_marker("every_target"):
        host, *others = chosen
        chosen = [host, others[zlib.crc32(request.node.name.encode()) % len(others)]]

    def each():
        for target, environment in chosen:
            with pytest.MonkeyPatch.context() as patch:
                for name, value in environment.items():
                    patch.setenv(name, value)
                yield target

    return each


@pytest.fixture
def run_everywhere(tmp_path, targets):
    """Returns the reference's results for a graph, which every target must repeat."""

    def run(text, feeds, describe=str):
        path = tmp_path / "graph.mlir"
        path.write_text(text)
        results = dlc.compile(path, "reference").run(feeds)
        for target in targets():
            for threads in [1] if target.startswith("sm_") else THREAD_COUNTS:
                for name, actual in dlc.compile(path, target, threads).run(feeds).items():
                    if bits(actual) != bits(results[name]):
                        pytest.fail(f"{target} on {threads} threads differs in {describe(name)}")
        return results

    return run


@pytest.fixture
def run_onnx(targets):
    """Returns the reference's outputs for an ONNX model, which every target must repeat."""

    def run(model, feeds, **options):
        results = dlc.compile(model, "reference", **options).run(feeds)
        for target in targets():
            for name, actual in dlc.compile(model, target, 3, **options).run(feeds).items():
                assert bits(actual) == bits(results[name]), f"{target} differs in {name}"
        return list(results.values())

    return run


@pytest.fixture
def run_at_sizes(tmp_path, targets):
    """Compiles `text` once for each target. Returns the reference's results for each feed."""

    def run(text, all_feeds):
        path = tmp_path / "graph.mlir"
        path.write_text(text)
        reference = dlc.compile(path, "reference")
        expected = [reference.run(feeds) for feeds in all_feeds]
        for target in targets():
            model = dlc.compile(path, target, threads=3)
            for feeds, results in zip(all_feeds, expected, strict=True):
                for name, actual in model.run(feeds).items():
                    if bits(actual) != bits(results[name]):
                        shapes = [array.shape for array in feeds.values()]
                        pytest.fail(f"{target} differs in {name} at {shapes}")
        return expected

    return run


@pytest.fixture
def check_bits(run_everywhere):
    """`run_everywhere` for a list of cases."""

    def run(cases):
        def describe(output):
            return graph_of([cases[int(output.removeprefix("y_"))]])[0]

        return list(run_everywhere(*graph_of(cases), describe).values())

    return run


@pytest.fixture
def check(check_bits):
    """Like `check_bits`, and the results must have the values that the cases expect."""

    def run(cases):
        results = check_bits(cases)
        for case, result in zip(cases, results, strict=True):
            case.check_values(result)
        return results

    return run
