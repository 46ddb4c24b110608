"""How a model in Python grows, fixes and reports its bounds."""

from concurrent.futures import ThreadPoolExecutor

import flow_graphs
import numpy as np
import pytest
from flow_graphs import collatz_feeds, repeat_feeds, repeat_outputs
from onnx_models import parse, save
from programs import python, refusal

import dlc


@pytest.fixture
def repeat(tmp_path):
    (tmp_path / "repeat.mlir").write_text(flow_graphs.REPEAT)
    return tmp_path / "repeat.mlir"


def test_a_bound_grows_without_a_compile_and_is_remembered(repeat, compiled):
    model = dlc.compile(repeat)
    for count, bound in [(3, 256), (257, 512), (5000, 5000), (2, 5000)]:
        y = model.run(repeat_feeds(count))["y"]
        assert (y == repeat_outputs(**repeat_feeds(count))["y"]).all()
        assert (y.shape, y.base) == ((count, 3), None)
        assert model.bounds == {"repeat": bound}
    assert compiled == ["model over ranges"]


@pytest.mark.usefixtures("unchecked")
def test_a_bound_past_the_usual_range_is_compiled_for(repeat, compiled):
    model = dlc.compile(repeat)
    y = model.run(repeat_feeds(2**24 + 1, width=1))["y"]
    assert (y.shape, y[-1, 0]) == ((2**24 + 1, 1), 2**24 - 5)
    assert len(compiled) == 2


@pytest.mark.parametrize("target", ["host", "reference"])
def test_only_a_run_that_succeeds_takes_a_step(repeat, target):
    model = dlc.compile(repeat, target, memory_limit=2**20)
    assert model.run(repeat_feeds(1))["step"] == 0
    assert model.run(repeat_feeds(1000))["step"] == 1
    for count in (-1, 10**6):
        with pytest.raises(dlc.Error, match="node 'repeat'"):
            model.run(repeat_feeds(count))
        with pytest.raises(dlc.Error, match="node 'repeat'"):
            model.submit(repeat_feeds(count)).wait()
    assert model.submit(repeat_feeds(3000)).wait()["step"] == 2


def test_bounds_keep_within_the_memory_limit(repeat):
    limit = dlc.compile(repeat, threads=1).memory_report({"x": [100]}, bounds=300)["total"]
    model = dlc.compile(repeat, threads=1, memory_limit=limit)
    assert len(model.run(repeat_feeds(300, width=100))["y"]) == 300
    assert model.bounds == {"repeat": 300}
    assert model.memory_report()["total"] == limit
    with pytest.raises(dlc.Error, match=r"'repeat' is 300, but must be 301 .* memory limit is"):
        model.run(repeat_feeds(301, width=100))

    assert len(model.run(repeat_feeds(9000, width=1))["y"]) == 9000
    assert len(model.run(repeat_feeds(20, width=1000))["y"]) == 20
    assert 20 <= model.bounds["repeat"] <= 30
    assert model.memory_report()["total"] <= limit


def test_a_workspace_goes_when_other_shapes_need_its_memory(repeat):
    script = """
        import re, sys, numpy as np, dlc
        def held():
            return int(re.search(r"RssAnon:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024
        model = dlc.compile(sys.argv[1], threads=1, memory_limit=64 * 2**20)
        before = held()
        model(np.ones(1, np.int32), 8_000_000)
        kept = held() - before
        outputs = model(np.ones(1000, np.int32), 16_000)
        print(kept, held() - before)
        """
    workspace, later = map(float, python(script, repeat).split())
    assert workspace > 25
    assert 55 < later < 68


def test_loops_share_what_the_memory_limit_leaves(tmp_path):
    path = tmp_path / "collatz.mlir"
    path.write_text(flow_graphs.COLLATZ)
    limit = dlc.compile(path, threads=1).memory_report(bounds=261)["total"]
    model = dlc.compile(path, threads=1, memory_limit=limit)
    assert len(model.run(collatz_feeds(6171))["trail"]) == 261
    with pytest.raises(dlc.Error, match="memory limit is"):
        model.run(collatz_feeds(77031))


@pytest.mark.parametrize("bounds", [10, {"repeat": 10}])
def test_a_fixed_bound_never_grows(repeat, bounds):
    model = dlc.compile(repeat, bounds=bounds)
    assert len(model.run(repeat_feeds(10))["y"]) == 10
    with pytest.raises(dlc.Error, match="the bound 'repeat' is 10, but must be 11 or more"):
        model.run(repeat_feeds(11))
    assert model.bounds == {"repeat": 10}
    assert model.memory_report()["outputs"] == 10 * 12 + 12 + 8
    assert model.memory_report(bounds={"repeat": 5})["outputs"] == 5 * 12 + 12 + 8


@pytest.mark.parametrize(
    ("bounds", "complaint"),
    [
        (0, "bounds is 0, but must be a whole number from 1"),
        ({"repeat": 1.5}, r"bounds\['repeat'\] is 1.5"),
        ({"": 5}, "must have the names of bounds"),
        ({"frames": 5}, "no bound 'frames'; it has 'repeat'"),
    ],
)
def test_faulty_bounds_are_refused(repeat, bounds, complaint):
    with pytest.raises(dlc.Error, match=complaint):
        dlc.compile(repeat, bounds=bounds).run(repeat_feeds(1))
    with pytest.raises(dlc.Error, match=complaint):
        dlc.compile(repeat).memory_report({"x": [3]}, bounds)


def test_threads_grow_one_model(repeat):
    model = dlc.compile(repeat, threads=1)
    counts = np.random.default_rng(0).integers(0, 3000, 40).tolist()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda count: model.run(repeat_feeds(count)), counts))
    for count, outputs in zip(counts, results, strict=True):
        assert np.array_equal(outputs["y"], repeat_outputs(**repeat_feeds(count))["y"])
    assert sorted(int(outputs["step"]) for outputs in results) == list(range(40))


def test_a_stream_is_refused_where_only_a_run_tells_the_shapes(repeat):
    model = dlc.compile(repeat, "sm_80")
    with pytest.raises(dlc.Error, match="sizes that depend on data, so it takes no `stream`"):
        model.submit(repeat_feeds(3), stream=1)
    assert model.submit(repeat_feeds(3)).wait()["step"] == 0


#: Each row of `y` counts up to the sum of all durations.
VOICE = """voice (int64[batch, phonemes] durations) => (int64[?, ?] y)
    <int64 zero = {0}, int64 one = {1}, int64[1] last = {1}> {
  total = ReduceSum<keepdims = 0>(durations)
  [frames] numbers = Range(zero, total, one)
  first = ReduceMin(durations, last)
  y = Add(numbers, first)
}"""


def test_a_model_with_bounds_is_compiled_once_for_all_lengths(compiled):
    model = dlc.compile(parse(VOICE))
    for batch, phonemes in [(1, 5), (1, 200), (1, 1), (2, 7), (1, 9), (3, 3)]:
        y = model(np.full((batch, phonemes), 3))
        assert np.array_equal(y, np.tile(np.arange(3 * batch * phonemes) + 3, (batch, 1)))
        assert compiled == ["model over ranges"] * (1 if batch == 1 and phonemes != 9 else 2)
    assert model.bounds == {"frames": 600}


def test_a_compile_ahead_of_time_needs_each_bound(tmp_path):
    save(parse(VOICE), path := tmp_path / "voice.onnx")
    flags = ["--dim=batch=1", "--dim=phonemes=1..9", "--memory-report"]
    assert "--bound 'frames=N'" in refusal("dlc-compile", path, *flags)
    assert "no bound 'x'" in refusal("dlc-compile", path, *flags, "--bound=x=5", "--bound=5")


def test_a_bound_by_name_replaces_the_one_that_the_graph_implies():
    source = parse("""g (float[1000] x) => (int64[?] y) <int64 zero = {0}, int64 one = {1}> {
      is_set = Cast<to = 9>(x)
      ones = Cast<to = 7>(is_set)
      total = ReduceSum<keepdims = 0>(ones)
      [count] y = Range(zero, total, one)
    }""")
    assert dlc.compile(source).memory_report()["outputs"] == 8 * 1000
    model = dlc.compile(source, bounds={"count": 10})
    assert model.memory_report()["outputs"] == 8 * 10
    with pytest.raises(dlc.Error, match="'count' is 10, but must be 1000"):
        model(np.ones(1000, np.float32))


def test_what_ranges_refuse_half_way_gets_code_of_its_own(compiled):
    source = parse("""g (float[n] x, int64[m] z) => (int64[?] y)
        <int64 zero = {0}, int64 one = {1}> {
      size = Size(x)
      real = Cast<to = 1>(size)
      root = Sqrt(real)
      side = Cast<to = 7>(root)
      numbers = Range(zero, side, one)
      y = Add(numbers, z)
    }""")
    model = dlc.compile(source)
    # Only code for that shape broadcasts the side of 1.
    for n, m, compiles in [(16, 4, 1), (25, 5, 2), (40, 6, 2), (2, 5, 3), (2, 5, 3), (9, 3, 3)]:
        y = model(np.zeros(n, np.float32), np.arange(m))
        assert np.array_equal(y, np.arange(int(n**0.5)) + np.arange(m))
        assert len(compiled) == compiles
