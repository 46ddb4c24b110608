"""When the Python package compiles, as shapes change."""

import gc
import itertools
import json
import os
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from cuda_driver import calls
from numpy.testing import assert_array_equal
from onnx import helper
from onnx_models import (
    dense,
    dense_input,
    dense_output,
    model_of,
    parse,
    relative_error,
    run_onnxruntime,
    save,
)
from programs import output_of
from ranged_models import GRAPH, spectrum, whole_numbers, windows, windows_output, winograd

import dlc


@pytest.fixture
def compiles(monkeypatch):
    """For each compile so far, the ranges that it was given."""
    found, call = [], dlc._compiler._call

    def spy(arguments):
        answer = call(arguments)
        if "paths" in answer:
            flags = [str(word) for word in arguments]
            found.append([flag[6:] for flag in flags if flag.startswith("--dim=")])
        return answer

    monkeypatch.setattr(dlc._compiler, "_call", spy)
    return found


def check_windows(model, batch, length):
    x = whole_numbers(batch, length, 64)
    assert_array_equal(model(x), windows_output(x), strict=True)


@pytest.mark.every_target
def test_the_second_shape_is_the_last_to_be_compiled(compiles, targets):
    for target in itertools.chain(["reference"], targets()):
        compiles.clear()
        model = dlc.compile(windows(), target)
        for batch, length in [(1, 5), (1, 5), (1, 9), (3, 3), (1, 5), (2, 37), (3, 3)]:
            check_windows(model, batch, length)
        assert compiles == [[], ["batch=1..65536", "length=1..65536"]]


def test_ranges_widen_only_for_a_size_that_needs_it(compiles):
    model = dlc.compile(parse("g (float[n] x) => (float[n] y) { y = Neg(x) }"))
    for size in (2, 3, 65536, 0, 5, 65537, 0, 100_000):
        assert_array_equal(model(whole_numbers(size)), -whole_numbers(size), strict=True)
    assert compiles == [[], ["n=1..65536"], ["n=0..65536"], ["n=0..16777216"]]


def test_the_ranges_cover_the_first_shape(compiles):
    model = dlc.compile(dense())
    for batch in (0, 5, 0, 9):
        assert_array_equal(model(dense_input(batch)), dense_output(dense_input(batch)))
    assert compiles == [[], ["batch=0..65536"]]


def test_dimensions_without_a_name_range_too(compiles):
    model = dlc.compile(dense(None))
    for batch in range(1, 6):
        assert_array_equal(model(dense_input(batch)), dense_output(dense_input(batch)))
    assert compiles == [[], ["x.0=1..65536"]]


def test_dims_compile_now_and_refuse_other_sizes(compiles):
    model = dlc.compile(windows(), dims={"length": (3, 20)})
    assert compiles == [["batch=1..65536", "length=3..20"]]
    for batch, length in [(1, 3), (7, 20)]:
        check_windows(model, batch, length)
    with pytest.raises(dlc.Error, match=r"'length' must be 3\.\.20, but input 'x' makes it 21"):
        check_windows(model, 1, 21)
    assert len(compiles) == 1


def test_a_plain_size_fixes_a_dimension(compiles):
    model = dlc.compile(windows(), dims={"batch": 2, "length": 4})
    assert compiles == [[]]
    check_windows(model, 2, 4)
    with pytest.raises(dlc.Error, match="'batch' must be 2, but input 'x' makes it 1"):
        check_windows(model, 1, 4)
    assert len(compiles) == 1


@pytest.mark.parametrize(
    ("dims", "complaint"),
    [
        ({"width": 3}, "no symbolic dimension 'width'; it has 'batch', 'length'"),
        ({"batch": (4, 2)}, "the highest size of 'batch' is 2"),
        ({"batch": (1, 2, 3)}, r"must be a size or \(lowest, highest\)"),
        ({"batch": -1}, "the lowest size of 'batch' is -1"),
        (["batch"], "dims must be a dict"),
    ],
)
def test_bad_dims_are_refused(dims, complaint):
    with pytest.raises(dlc.Error, match=complaint):
        dlc.compile(windows(), dims=dims)


def test_a_node_that_needs_a_size_keeps_only_that_one_fixed(compiles, caplog):
    model = dlc.compile(spectrum())
    for length, batch in [(2, 1), (3, 1), (3, 2), (3, 5), (3, 1), (2, 4), (2, 1)]:
        x = whole_numbers(length, batch, 3)
        expected = np.fft.fft(np.float64(x), axis=0)
        assert relative_error(model(x), np.stack([expected.real, expected.imag], -1)) < 1e-6
    assert compiles == [[], [], ["batch=1..65536"], ["batch=1..65536"]]
    (message,) = caplog.messages
    assert "each size of 'length'" in message
    assert "'steps'" in message
    with pytest.raises(dlc.Error, match=r"'steps'.*leave 'length' out of `dims`"):
        dlc.compile(spectrum(), dims={"length": (1, 4)})


def test_a_shape_that_the_ranges_refuse_runs_or_fails_by_itself(compiles):
    add = helper.make_node("Add", ["a", "b"], ["y"], name="sum")
    model = dlc.compile(model_of([add], {"a": ["m"], "b": ["n"]}, ["y"]))
    for m, n in [(2, 2), (3, 3), (4, 1), (5, 5), (4, 1), (6, 1), (7, 1), (8, 8)]:
        a, b = whole_numbers(m), whole_numbers(n)
        assert_array_equal(model(a, b), a + b, strict=True)
    assert compiles == [[], ["m=1..65536", "n=1..65536"], [], ["m=1..65536"]]
    with pytest.raises(dlc.Error, match="'sum'"):
        model(whole_numbers(2), whole_numbers(3))
    with pytest.raises(dlc.Error, match=r"input 'a' has shape \[2, 2\]"):
        model(whole_numbers(2, 2), whole_numbers(2))


def test_inputs_without_a_rank_and_deciding_inputs_stay_fixed(compiles):
    source = parse(
        "g (float[n] x, float[] scale, int64[1] times) => (float[] y, float[] z)"
        "{ y = Tile(x, times) z = Neg(scale) }"
    )
    model = dlc.compile(source)
    for size, shape, times in [(2, [1], 2), (3, [1], 2), (4, [1], 2), (4, [2, 2], 2), (5, [1], 3)]:
        x, scale = whole_numbers(size), whole_numbers(*shape)
        y, z = model(x, scale, [times])
        assert_array_equal(y, np.tile(x, times), strict=True)
        assert_array_equal(z, -scale, strict=True)
    assert compiles == [[]] + [["n=1..65536"]] * 3


def test_a_graph_keeps_or_narrows_its_own_ranges(compiles, tmp_path):
    (path := tmp_path / "g.mlir").write_text(GRAPH)
    for dims, highest in [(None, 16), ({"rows": (1, 4)}, 4)]:
        model = dlc.compile(path, dims=dims)
        for rows in (1, 3, highest):
            x, z = whole_numbers(rows, 3), whole_numbers(2 * rows, 3)
            assert_array_equal(model(x, z), np.tile(x, (2, 1)) + z, strict=True)
        with pytest.raises(dlc.Error, match=rf"'rows' must be 1\.\.{highest}, "):
            model(whole_numbers(17, 3), whole_numbers(34, 3))
        with pytest.raises(dlc.Error, match="input 'z'"):
            model(whole_numbers(2, 3), whole_numbers(5, 3))
    assert compiles == [["rows=1..16"], ["rows=1..4"]]


def test_memory_is_exact_for_each_shape(compiles, tmp_path):
    path = save(winograd(), tmp_path / "net.onnx")
    model = dlc.compile(path, threads=2, dims={"side": (1, 64)})
    reports = {side: model.memory_report({"x": (1, 64, side, side)}) for side in (2, 9, 64)}
    assert len(compiles) == 1
    for side, report in reports.items():
        flags = ["--dim=side=1..64", f"--at=side={side}", "--threads=2", "--separate-weights"]
        printed = json.loads(output_of("dlc-compile", path, "--memory-report=json", *flags))
        assert report.items() <= printed.items()
    small = dlc.compile(path, threads=2, dims={"side": (1, 64)}, memory_limit=reports[9]["total"])
    small(whole_numbers(1, 64, 9, 9))
    assert small.memory_report() == reports[9]
    with pytest.raises(dlc.Error, match="the memory limit is"):
        small(whole_numbers(1, 64, 64, 64))


def test_reports_stop_compiling_too(compiles):
    model = dlc.compile(dense())
    for batch in range(1, 20):
        assert model.memory_report({"x": (batch, 64)})["outputs"] == 4 * 48 * batch
    assert compiles == [[], [], ["batch=1..65536"]]


def test_models_and_shapes_share_one_mapping(tmp_path, monkeypatch):
    monkeypatch.setenv("DLC_CACHE_DIR", str(tmp_path))

    def mappings():
        gc.collect()
        lines = Path("/proc/self/maps").read_text().splitlines()
        return [line for line in lines if str(tmp_path) in line and ".weights" in line]

    models = [dlc.compile(dense()) for _ in range(2)]
    models += [dlc.compile(dense(), dims={"batch": batch}) for batch in (2, 3)]
    for batch in range(1, 301):
        for model in models[:2]:
            model(dense_input(batch))
    assert len(mappings()) == 1
    del model, models[1:]
    assert_array_equal(models[0](dense_input()), dense_output(dense_input()))
    models.clear()
    assert not mappings()


def test_threads_and_forks_meet_new_shapes(compiles):
    model = dlc.compile(windows(), threads=2)
    with ThreadPoolExecutor(4) as callers:
        list(callers.map(lambda n: check_windows(model, 1 + n % 3, 3 + n % 41), range(200)))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        child = os.fork()
    if child == 0:
        try:
            check_windows(model, 5, 77)
            os._exit(len(compiles))
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == len(compiles) == 2


def test_a_gpu_replays_the_graph_of_each_size(unchecked):
    model = dlc.compile(dense(), "sm_80", dims={"batch": (0, 40)})
    for batches, graphs in [((40, 3, 0, 17), 3), ((3, 40, 17, 0, 3), 0)]:
        before = calls("cuGraphCreate")
        for batch in batches:
            x = dense_input(batch)
            assert_array_equal(model(x), dense_output(x), strict=True)
            assert_array_equal(model.submit({"x": x}, stream=1).wait()["y"], dense_output(x))
        assert calls("cuGraphCreate") - before == graphs


def export_detr(path, pretrained):
    import torch
    import transformers

    if pretrained:
        module = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    else:
        torch.manual_seed(0)
        stages = {"hidden_sizes": [8] * 4, "depths": [1] * 4, "layer_type": "basic"}
        backbone = transformers.ResNetConfig(embedding_size=8, out_features=["stage4"], **stages)
        sizes = {"layers": 1, "ffn_dim": 16, "attention_heads": 2}
        config = transformers.DetrConfig(
            backbone_config=backbone,
            d_model=16,
            num_queries=3,
            **{f"{part}_{name}": n for part in ("encoder", "decoder") for name, n in sizes.items()},
        )
        module = transformers.DetrForObjectDetection(config)

    class Detector(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.module = module

        def forward(self, x):
            found = self.module(x)
            return found.logits, found.pred_boxes

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            Detector().eval(),
            (torch.zeros(1, 3, 96, 128),),
            path,
            input_names=["x"],
            dynamic_axes={"x": {0: "batch", 2: "height", 3: "width"}},
            dynamo=False,
        )


@pytest.mark.parametrize("pretrained", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_detr_stops_compiling(compiles, tmp_path, unchecked, pretrained):
    export_detr(path := tmp_path / "detr.onnx", pretrained)
    model = dlc.compile(path)
    random = np.random.default_rng(0)
    for height, width in random.integers(*((300, 640) if pretrained else (33, 150)), (10, 2)):
        x = random.standard_normal((1, 3, height, width), np.float32)
        for ours, theirs in zip(model(x), run_onnxruntime(path, {"x": x}), strict=True):
            assert relative_error(ours, theirs) < 1e-4
    assert len(compiles) == 2
