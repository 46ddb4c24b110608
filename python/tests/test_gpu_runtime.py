"""Events, streams, devices and teardown, through the stand-in driver."""

import contextlib
import gc
import itertools
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from cases import bits, normal
from cuda_driver import Gpu, GpuTensor, calls, driver, real_environment, without
from networks import digest
from onnx_models import network, parse
from programs import ROOT, start

import dlc

X = np.float32([[1, 2, 3], [4, 5, 6]])
Y = X * np.float32([2, 3, 4])


@pytest.fixture
def path(tmp_path):
    text = "g (float[N, 3] x) => (float[N, 3] y) <float[3] w = {2, 3, 4}> { y = Mul(x, w) }"
    onnx.save(parse(text), tmp_path / "net.onnx")
    return tmp_path / "net.onnx"


@pytest.fixture(autouse=True)
def _nothing_is_left_on_the_device(unchecked):
    gc.collect()
    before = driver.standInLiveObjects()
    yield
    gc.collect()
    assert driver.standInLiveObjects() == before


@pytest.fixture
def gpu():
    with Gpu() as opened:
        yield opened


def dlc_run(path, *flags, **environment):
    return start("dlc-run", path, "--random-inputs", "--dim", "N=2", *flags, env=environment)


def test_devices_are_those_that_are_visible():
    assert start("dlc-run", "--list-devices").stdout.splitlines() == [
        "0: Stand-in 0, sm_90, 1024 MiB",
        "1: Stand-in 1, sm_80, 1024 MiB",
    ]
    listed = start("dlc-run", "--list-devices", env={"CUDA_VISIBLE_DEVICES": "1"}).stdout
    assert listed == "0: Stand-in 1, sm_80, 1024 MiB\n"


@pytest.mark.parametrize(
    ("flags", "visible", "complaint"),
    [
        (["--device=0"], "0", "--device chooses a GPU, but the target is"),
        (["--target=sm_80"], "", "no NVIDIA GPU is visible"),
        (["--target=sm_80", "--device=1"], "0", "there is no GPU 1: 1 is visible"),
        (["--target=sm_90", "--device=1"], "0,1", "GPU 1 (Stand-in 1) has 8.0"),
        (["--target=sm_90"], "1,0", "GPU 0 (Stand-in 1) has 8.0"),
    ],
)
def test_a_missing_device_is_an_error(path, flags, visible, complaint):
    done = dlc_run(path, *flags, CUDA_VISIBLE_DEVICES=visible)
    assert (done.returncode, done.stdout) == (1, "")
    assert complaint in done.stderr


def test_a_missing_driver_is_an_error(path):
    done = dlc_run(
        path,
        "--target=sm_80",
        LD_LIBRARY_PATH=real_environment().get("LD_LIBRARY_PATH", ""),
        CUDA_VISIBLE_DEVICES="",
    )
    assert (done.returncode, done.stdout) == (1, "")
    assert "no NVIDIA" in done.stderr


@pytest.mark.parametrize("device", [0, 1])
def test_the_chosen_device_holds_what_the_report_says(path, device):
    flags = ["--target=sm_80", "--dim", "N=2", "--memory-report=json"]
    report = json.loads(start("dlc-compile", path, *flags).stdout)
    before = [driver.standInUsedBytes(index) for index in (0, 1)]
    model = dlc.compile(path, "sm_80", device=device)
    assert (model(X) == Y).all()
    before[device] += report["device"]
    assert [driver.standInUsedBytes(index) for index in (0, 1)] == before
    assert model.memory_report()["device"] == report["device"]


def test_later_runs_only_replay_a_graph(path):
    model = dlc.compile(path, "sm_80")
    model(X)
    names = [
        "cuMemAlloc_v2",
        "cuModuleLoadDataEx",
        "cuGraphCreate",
        "cuLaunchKernel",
        "cuGraphLaunch",
    ]
    before = [calls(name) for name in names]
    assert (model(X + X) == Y + Y).all()
    assert [calls(name) - count for name, count in zip(names, before, strict=True)] == [
        0,
        0,
        0,
        0,
        1,
    ]


def test_the_shapes_of_a_model_share_their_weights(path):
    model = dlc.compile(path, "sm_80")
    model(np.tile(X, (2, 1)))
    before = calls("cuMemAlloc_v2")
    assert (model(X) == Y).all()
    assert calls("cuMemAlloc_v2") == before


def test_a_graph_that_is_replayed_sees_each_step():
    source = parse("g () => (float[5] y) { y = RandomUniform<shape = [5]>() }")
    models = [dlc.compile(source, target, seed=2**40 + 1) for target in ("sm_80", "reference")]
    for step in (0, 2**33 + 1):
        assert (models[0](step=step) == models[1](step=step)).all()


def test_a_model_too_large_for_the_device_is_refused():
    source = parse("g (float[200000000] x) => (float[200000000] y) { y = Neg(x) }")
    with pytest.raises(dlc.Error, match=r"OUT_OF_MEMORY.* needs 16000\d{5} bytes on GPU 0"):
        dlc.compile(source, "sm_80")


@pytest.mark.parametrize("target", ["host", "reference", "sm_80"])
def test_submitted_runs_take_their_steps_in_order(target):
    source = parse("g () => (float[5] y) { y = RandomUniform<shape = [5]>() }")
    model = dlc.compile(source, target)
    events = [model.submit({}) for _ in range(3)]
    expected = [model(step=step) for step in range(3)]
    del model
    assert (events[-1].wait()["y"] == expected[-1]).all()
    assert all(event.done() for event in events)
    assert (events[0].wait()["y"] == expected[0]).all()


def test_threads_share_a_model(path):
    model = dlc.compile(path, "sm_80")
    with ThreadPoolExecutor(4) as pool:
        for scale, y in enumerate(pool.map(lambda scale: model(X * scale), range(40))):
            assert (y == Y * scale).all()


def test_a_run_takes_its_place_on_the_callers_stream(path, gpu):
    stream = gpu.stream()
    x, y = gpu.tensor(X, stream), gpu.tensor(0 * Y)
    model = dlc.compile(path, "sm_80")
    event = model.submit({"x": x}, out={"y": y}, stream=stream)
    assert x.consumer_streams == y.consumer_streams == [stream]
    assert not event.done()
    assert not y.read().any()
    assert (y.read(stream) == Y).all()
    assert event.done()
    assert event.wait() == {"y": y}


def test_polling_ends_only_with_the_outputs(path, gpu):
    y = gpu.tensor(0 * Y)
    model = dlc.compile(path, "sm_80")
    event = model.submit({"x": X}, out={"y": y}, stream=gpu.stream())
    assert sum(1 for _ in iter(event.done, True)) > 1
    assert (y.read() == Y).all()
    event.wait()


def run_on_a_stream(model, gpu):
    y = gpu.tensor(0 * Y)
    model.submit({"x": gpu.tensor(X)}, out={"y": y}, stream=gpu.stream()).wait()
    return (y.read() == Y).all()


def runs_on_two_streams(model, gpu):
    """They share a workspace, so the second must not start before the first has ended."""
    outputs = [gpu.tensor(0 * Y), gpu.tensor(0 * Y)]
    first, second = (model.submit({"x": X}, out={"y": y}, stream=gpu.stream()) for y in outputs)
    second.wait()
    has_ended = (outputs[0].read() == Y).all()
    first.wait()
    return has_ended


@pytest.mark.parametrize(
    ("scenario", "wait"),
    [(run_on_a_stream, "cuEventSynchronize"), (runs_on_two_streams, "cuStreamWaitEvent")],
)
def test_removing_a_wait_shows(path, gpu, scenario, wait):
    model = dlc.compile(path, "sm_80")
    assert scenario(model, gpu)
    with without(wait):
        assert not scenario(model, gpu)
    gpu.call("cuCtxSynchronize")


def test_removing_the_wait_of_a_plain_run_shows(path, gpu):
    model = dlc.compile(path, "sm_80")
    model(X)
    y = gpu.pinned(0 * Y)
    with without("cuStreamSynchronize"):
        model._latest.run_into({"x": X * 7}, {"y": y}, 0, 0)
    assert (y != Y * 7).any()
    gpu.call("cuCtxSynchronize")
    assert (y == Y * 7).all()


@pytest.mark.parametrize("checked", [False, True])
@pytest.mark.parametrize("on_stream", [False, True])
def test_the_failure_of_any_call_is_reported(path, gpu, on_stream, checked):
    stream = gpu.stream() if on_stream else None
    compilation = dlc._compiler.Compilation(path, ["--target=sm_80", "--shape=x=2x3"])
    reported = set()
    for count in itertools.count(1):
        driver.standInFailCall(count)
        try:
            variant = dlc._program.Program(dlc._runtime.Session(1, checked, 0, 0), compilation)
            if on_stream:
                event = variant.at({}).enqueue({"x": X}, {}, 0, 0, 0, stream)
                event.wait()
            else:
                variant.run({"x": X}, 0, 0)
        except dlc.Error as error:
            reported.add(str(error).split()[0])
        else:
            assert driver.standInFailCall(0) > 0, f"the failure of call {count} was lost"
            break
        finally:
            driver.standInFailCall(0)
            variant = event = None
    launch = "cuLaunchKernel" if checked else "cuGraphLaunch"
    assert {"cuInit", "cuMemcpyAsync", launch, "cuCtxPopCurrent_v2"} <= reported
    assert ("cuEventSynchronize" if on_stream else "cuStreamSynchronize") in reported


def test_an_event_carries_a_fault(path):
    with Gpu(1) as gpu:
        model = dlc.compile(path, "sm_80", device=1)
        too_short = gpu.tensor(X[:1])
        too_short.like = X
        event = model.submit({"x": too_short}, out={"y": gpu.tensor(Y)})
        for _ in range(2):
            with pytest.raises(dlc.Error, match="CUDA_ERROR_ILLEGAL_ADDRESS"):
                event.wait()
        assert event.done()
    del model, event
    with pytest.raises(dlc.Error, match="CUDA_ERROR_ILLEGAL_ADDRESS"):
        dlc.compile(path, "sm_80", device=1)(X)
    driver.standInForgetFaults()


def test_a_stream_that_is_being_captured_is_refused(path, gpu):
    model, x, y = dlc.compile(path, "sm_80"), gpu.tensor(X), gpu.tensor(Y)
    with gpu.capturing() as stream, pytest.raises(dlc.Error, match="is being captured"):
        model.submit({"x": x}, out={"y": y}, stream=stream)


def test_a_whole_life_of_a_model_spoils_no_capture(path, gpu):
    x, y, stream = gpu.tensor(X), gpu.tensor(0 * Y), gpu.stream()
    with gpu.capturing():
        model = dlc.compile(path, "sm_80")
        assert (model(X) == Y).all()
        model.submit({"x": x}, out={"y": y}, stream=stream).wait()
        del model
        gc.collect()
    assert (y.read() == Y).all()
    with (
        pytest.raises(AssertionError),
        gpu.capturing(),
        without("cuThreadExchangeStreamCaptureMode"),
        pytest.raises(dlc.Error),
    ):
        dlc.compile(path, "sm_80")(X)


def test_large_gpu_tensors_are_used_where_they_lie(path, gpu):
    many = np.tile(X, (5000, 1))
    model, x, y = dlc.compile(path, "sm_80"), gpu.tensor(many), gpu.tensor(0 * many)
    model(many)
    names = ["bytes copied", "cuLaunchKernel", "cuGraphCreate", "cuGraphLaunch"]
    for expected in ([0, 1, 0, 0], [0, 0, 1, 1], [0, 0, 0, 1]):
        before = [calls(name) for name in names]
        model.submit({"x": x}, out={"y": y}).wait()
        assert np.subtract([calls(name) for name in names], before).tolist() == expected
    other = gpu.tensor(0 * many)
    model.submit({"x": y}, out={"y": other}).wait()
    assert (other.read()[-2:] == Y * Y / X).all()


def test_a_gpu_tensor_that_is_not_aligned_is_copied(path, gpu):
    many = np.tile(X, (5000, 1))
    x = gpu.tensor(np.append(np.float32(0), many))
    x.address, x.like = x.address + 4, many
    assert (dlc.compile(path, "sm_80").submit({"x": x}).wait()["y"][-2:] == Y).all()


def test_pytorch_is_asked_for_a_tensor_on_that_tensors_gpu(path, monkeypatch):
    current = [0]

    class Tensor(GpuTensor):
        def __dlpack__(self, **options):
            if current[-1] != self.gpu.index:
                raise BufferError("Can't export tensors on a different CUDA device index")
            return super().__dlpack__(**options)

    @contextlib.contextmanager
    def device(index):
        current.append(index)
        yield
        current.pop()

    torch = SimpleNamespace(Tensor=Tensor, cuda=SimpleNamespace(device=device))
    monkeypatch.setitem(sys.modules, "torch", torch)
    with Gpu(1) as gpu:
        x = Tensor(gpu, gpu.tensor(X).address, X)
        assert (dlc.compile(path, "sm_80", device=1).submit({"x": x}).wait()["y"] == Y).all()


def test_state_stays_on_the_device_within_the_report():
    source = parse("""g (float[n, 64] x, float[past, 64] seen) => (float[64] y, float[] all)
        <int64[1] axis = {0}> {
        all = Concat<axis = 0>(seen, x)
        y = ReduceSum<keepdims = 0>(all, axis)
    }""")
    before = driver.standInUsedBytes(0)
    options = {"state": {"seen": "all"}, "dims": {"n": 1, "past": (0, 5000)}}
    model = dlc.compile(source, "sm_80", **options)
    stream, other, x = model.stream(), model.stream(), np.ones((1, 64), np.float32)
    stream(x)
    assert driver.standInUsedBytes(0) - before == model.memory_report()["device"]
    copied = calls("bytes copied")
    assert (stream(x) == 2).all()
    assert calls("bytes copied") - copied < 3 * x.nbytes
    assert (other(x) == 1).all()


@pytest.mark.parametrize("micro_batch", [None, 2])
def test_a_trainer_keeps_its_weights_and_moments_on_the_device(tmp_path, micro_batch):
    w, x = normal([130, 130], np.float32), normal([3, 130], np.float32)
    source = network("(float[N, 130] x) => (float[N, 130] y)", "y = MatMul(x, w)", w=w)
    gpu, host = (dlc.Trainer(source, "mse", dlc.AdamW(), micro_batch, t) for t in ("sm_80", "host"))
    assert gpu.step(x, x) == host.step(x, x)
    gpu.save(tmp_path / "first")
    copied = calls("bytes copied")
    assert gpu.step(x, x) == host.step(x, x)
    assert bits(gpu.predict(x)) == bits(host.predict(x))
    # The sums of pieces pass through the host: two go out, in to be merged, and out and in as one.
    assert calls("bytes copied") - copied < (7 if micro_batch else 1) * w.nbytes
    assert (gpu.step_count, digest(gpu)) == (2, digest(host))
    gpu.load(tmp_path / "first")
    assert (gpu.step_count, digest(gpu)) != (2, digest(host))
    gpu.step(x, x)
    assert (gpu.step_count, digest(gpu)) == (2, digest(host))


def test_a_checked_run_shows_a_kernel_that_passes_its_tensor(tmp_path):
    source = parse(
        """g (float[100] x) => (float[100] y) {
        e = Neg(x)
        s = CumSum(e, axis)
        y = Neg(s)
    }""",
        axis=np.int64(0),
    )
    onnx.save(source, tmp_path / "net.onnx")
    model = tmp_path / "net.so"
    assert start("dlc-compile", tmp_path / "net.onnx", "--target=sm_80", "-o", model).stderr == ""
    # One more thread of the first kernel does its work.
    model.write_bytes(model.read_bytes().replace(b", 99;", b",100;", 1))
    assert start("dlc-run", model, "--random-inputs").returncode == 0
    assert (
        "outside every allocation" in start("dlc-run", model, "--random-inputs", "--check").stderr
    )


def test_tensors_and_streams_that_do_not_fit_are_refused(path, gpu):
    model, x = dlc.compile(path, "sm_80"), gpu.tensor(X)
    with Gpu(1) as other:
        for feed, options, complaint in [
            (other.tensor(X), {}, "input 'x' is on GPU 1, but the model is on GPU 0"),
            (x, {"stream": other.stream()}, "stream does not belong to .* GPU 0"),
            (gpu.tensor(np.int32(X)), {}, "input 'x' is int32, but the model has float32"),
            (gpu.tensor(np.asfortranarray(X)), {}, "not dense and row-major"),
            (x, {"out": {"y": gpu.tensor(Y[:1])}}, r"output 'y' has shape \(1, 3\)"),
            (x, {"out": {"y": x}}, "output 'y' overlaps input 'x'"),
            (x, {"out": {"y": Y}}, "must be a GPU tensor"),
        ]:
            with pytest.raises(dlc.Error, match=complaint):
                model.submit({"x": feed}, **options)
    with pytest.raises(dlc.Error, match="a stream is for a GPU"):
        dlc.compile(path).submit({"x": x})
    with pytest.raises(dlc.Error, match="device chooses a GPU"):
        dlc.compile(path, device=0)


def test_python_may_exit_with_work_in_flight(path):
    script = f"""if True:
        import dlc, numpy
        model, x = dlc.compile({str(path)!r}, "sm_80"), numpy.ones((2, 3), "f")
        kept = [model.submit(dict(x=x), stream=stream) for stream in [None, 0] * 20][::3]"""
    done = start(sys.executable, "-c", script)
    assert (done.returncode, done.stderr) == (0, "")


# Starts a run of each kind, then releases what its argument names, in that order.
PROGRAM = r"""
#include "dlc/Runtime/runtime.h"
#include "net.h"
#include <stdlib.h>

static float x[6] = {1, 2, 3, 4, 5, 6}, y[6], z[6];
static dlc_context *context;
static dlc_model *model;
static dlc_event *events[2];

static void release(char which) {
  if (which == 'c') dlc_context_destroy(context), context = NULL;
  if (which == 'm') dlc_model_destroy(model), model = NULL;
  for (int i = 0; which == 'e' && i < 2; ++i)
    dlc_event_destroy(events[i]), events[i] = NULL;
}

/* It runs after the driver has shut down. */
static void release_the_rest(void) { release('m'), release('c'), release('e'); }

int main(int argc, char **argv) {
  const int64_t shape[] = {2, 3};
  dlc_buffer a = {x, DLC_F32, 2, shape}, b = {y, DLC_F32, 2, shape}, c = {z, DLC_F32, 2, shape};
  atexit(release_the_rest);
  if (argc != 3 || dlc_context_create(NULL, &context) ||
      dlc_model_adopt(context, &net_info, NULL, &model))
    return 2;
  for (int i = 0; i < 2; ++i) {
    dlc_buffer *from = i ? &b : &a, *to = i ? &c : &b;
    if (argv[1][i] == 's' ? dlc_model_enqueue(model, context, from, to, NULL, &events[i])
                          : dlc_model_submit(model, context, from, to, &events[i]))
      return 3;
  }
  for (const char *which = argv[2]; *which; ++which)
    release(*which);
  if (!context && (z[0] != 4 || z[5] != 96 || (events[1] && dlc_event_wait(events[1]))))
    return 4;
  return 0;
}
"""


def test_a_linked_object_may_be_released_in_any_order_or_at_exit(path, tmp_path):
    flags = ["--target=sm_80", "--dim", "N=2", "-o", tmp_path / "net.o"]
    assert start("dlc-compile", path, *flags).stderr == ""
    (tmp_path / "main.c").write_text(PROGRAM)
    runtime = next(dlc._compiler.TOOLS.resolve().parent.glob("lib/**/libdlc_runtime.so"))
    built = start(
        *("cc", "-std=c99", "-Wall", "-Wextra", "-Wpedantic", f"-I{ROOT / 'include'}"),
        *(tmp_path / "main.c", tmp_path / "net.o", runtime, f"-Wl,-rpath,{runtime.parent}"),
        *("-o", tmp_path / "main"),
    )
    assert built.stderr == ""
    for kinds, count in itertools.product(["ss", "st", "ts", "tt"], range(4)):
        for order in itertools.permutations("cem", count):
            done = start(tmp_path / "main", kinds, "".join(order))
            assert (done.returncode, done.stderr) == (0, ""), (kinds, order)
