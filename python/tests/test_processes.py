"""dlc as a guest in a Python process: forks, exits, signals, threads and other libraries."""

import importlib.util
import re
import sys

import numpy as np
import pytest
from onnx import helper
from onnx_models import dense, model_of, save
from programs import output_of, python

import dlc._runtime

# Large enough for the pool to take part.
PRELUDE = """
import os, signal, sys, threading, time
import numpy as np
import dlc
x = np.ones((96, 256), np.float32)
def is_right(model):
    return (model(x) == 256).all()
"""


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    source = dense(96, np.ones((256, 256), np.float32))
    return save(source, tmp_path_factory.mktemp("processes") / "wide.onnx")


@pytest.fixture(scope="module")
def endless(tmp_path_factory):
    """Many launches, and minutes of work for the reference."""
    nodes = [helper.make_node("MatMul", [f"x{i}", "x0"], [f"x{i + 1}"]) for i in range(300)]
    source = model_of(nodes, {"x0": [1024, 1024]}, ["x300"])
    return save(source, tmp_path_factory.mktemp("processes") / "endless.onnx")


def script(body, *arguments):
    return python(PRELUDE + re.sub(r"(?m)^ {8}", "", body), *arguments)


@pytest.mark.parametrize("target", ["host", "reference"])
def test_the_child_of_a_fork_can_run_or_just_exit(path, target):
    body = """
        model = dlc.compile(sys.argv[1], target=sys.argv[2], threads=3)
        assert is_right(model)
        stop = threading.Event()
        def keep_busy():
            while not stop.is_set():
                model(x)
        busy = threading.Thread(target=keep_busy)
        busy.start()
        for runs in (True, False, True):
            if (child := os.fork()) == 0:
                sys.exit(0 if not runs or is_right(model) else 1)
            print(os.waitpid(child, 0)[1])
        stop.set()
        busy.join()
        print(is_right(model))
        """
    assert script(body, path, target).split() == ["0", "0", "0", "True"]


def test_a_model_may_be_alive_at_exit(path):
    # Forking saves the start of a hundred interpreters. Each child exits in full.
    body = """
        model = dlc.compile(sys.argv[1], threads=3)
        def run_for_ever():
            while True:
                model(x)
        statuses = set()
        for turn in range(100):
            if (child := os.fork()) == 0:
                assert is_right(model)
                finished = threading.Thread(target=model, args=(x,))
                finished.start()
                finished.join()
                if turn % 2:
                    threading.Thread(target=run_for_ever, daemon=True).start()
                sys.exit(0)
            statuses.add(os.waitpid(child, 0)[1])
        print(statuses)
        """
    assert script(body, path) == "{0}\n"


@pytest.mark.parametrize("target", ["host", "reference"])
def test_ctrl_c_ends_a_run_while_other_threads_go_on(endless, target):
    # Only a thread that has the GIL can send the signal, and only a run that ends early
    # leaves its output unwritten.
    body = """
        model = dlc.compile(sys.argv[1], target=sys.argv[2], threads=1)
        inputs, outputs = [np.zeros((1024, 1024), "f")], [np.ones((1024, 1024), "f")]
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            model._latest.run_into({"x0": inputs[0]}, {"x300": outputs[0]}, 0, 0)
        except KeyboardInterrupt:
            print("interrupted", outputs[0].all())
        """
    assert script(body, endless, target) == "interrupted True\n"


def test_a_server_that_dies_is_reported_and_replaced(path):
    body = """
        model = dlc.compile(sys.argv[1], target="reference")
        def parent_of(process):
            try:
                return int(open(f"/proc/{process}/stat").read().rpartition(")")[2].split()[1])
            except OSError:
                return None
        (server,) = [p for p in os.listdir("/proc") if p.isdigit() and parent_of(p) == os.getpid()]
        os.kill(int(server), signal.SIGKILL)
        try:
            model(x)
        except dlc.Error as error:
            print(error)
        print(is_right(model))
        """
    assert script(body, path).endswith("dlc-run ended while serving the model: Killed\nTrue\n")


def test_the_default_thread_count_honours_the_affinity_mask(path):
    body = """
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        default, single = dlc.compile(sys.argv[1]), dlc.compile(sys.argv[1], threads=1)
        print(default.memory_report() == single.memory_report())
        """
    assert script(body, path) == "True\n"


def test_a_soak_leaks_nothing(path, tmp_path):
    body = """
        from concurrent.futures import ThreadPoolExecutor
        small = np.ones((2, 64), np.float32)
        shared = dlc.compile(sys.argv[2], threads=2)
        def work(_):
            assert is_right(dlc.compile(sys.argv[1], threads=2))
            for _ in range(2500):
                shared(small)
        def usage():
            resident = int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE")
            models = sum(".dlc." in line for line in open("/proc/self/maps"))
            return resident, models, *(len(os.listdir(f"/proc/self/{d}")) for d in ("fd", "task"))
        with ThreadPoolExecutor(4) as threads:
            for rounds in (8, 40):
                list(threads.map(work, range(rounds)))
                print(*usage())
        """
    printed = script(body, path, save(dense(2), tmp_path / "small.onnx"))
    before, after = (list(map(int, line.split())) for line in printed.splitlines())
    # 100,000 runs lie between the two, so this is about 10 bytes a run.
    assert after[0] - before[0] < 1 << 20
    assert after[1:3] == before[1:3]
    # Each of the four callers may come to need a context of the shared model, with one worker.
    assert after[3] - before[3] < 4


@pytest.mark.parametrize("dlc_first", [True, False])
def test_shares_a_process_with_the_frameworks(path, dlc_first):
    if not importlib.util.find_spec("jax"):
        pytest.skip("jax is not installed")
    ours = "import dlc; model = dlc.compile(sys.argv[1], threads=2); model(x)"
    theirs = "import jax.numpy, onnx, onnxruntime, torch"
    body = f"""
        import sys, numpy as np
        x = np.ones((96, 256), np.float32)
        {ours if dlc_first else theirs}
        {theirs if dlc_first else ours}
        results = [
            dlc.compile(onnx.load(sys.argv[1]))(torch.from_numpy(x)),
            model(jax.numpy.asarray(x) * 1),
            onnxruntime.InferenceSession(sys.argv[1]).run(None, dict(x=x))[0],
            (torch.from_numpy(x) @ torch.ones(256, 256)).numpy(),
        ]
        print(np.unique(results))
        """
    assert python(body, path, env={"JAX_PLATFORMS": "cpu"}) == "[256.]\n"


def test_the_extension_brings_no_foreign_symbol_or_library():
    exported = output_of("nm", "-D", "--defined-only", "-j", dlc._runtime.__file__)
    assert exported.split() == ["PyInit__runtime"]
    assert not re.search("LLVM|MLIR|protobuf|omp", output_of("ldd", dlc._runtime.__file__))


def test_importing_dlc_imports_no_framework():
    loaded = output_of(sys.executable, "-c", "import sys, dlc; print(*sys.modules)").split()
    assert "dlc" in loaded
    assert not {"jax", "onnx", "torch"} & set(loaded)
