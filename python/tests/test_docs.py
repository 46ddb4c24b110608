"""The manual's `sh` and `python` blocks run as printed, and its references are current."""

import re
import runpy

import numpy as np
import pytest
from onnx import helper
from onnx_models import model_of, parse, save
from programs import BUILD, ROOT, output_of, python

DOCS = ROOT / "docs"


def write_example_files(folder):
    random = np.random.default_rng(0)
    shapes = {"filter": (8, 3, 3, 3), "statistic": (8,)}
    nodes = [
        helper.make_node("Conv", ["image", "filter"], ["a"], name="conv"),
        helper.make_node("BatchNormalization", ["a", *["statistic"] * 4], ["b"], name="norm"),
        helper.make_node("GlobalMaxPool", ["b"], ["scores"], name="pool"),
    ]
    weights = {name: random.random(shape, np.float32) for name, shape in shapes.items()}
    save(model_of(nodes, {"image": ["batch", 3, 32, 32]}, ["scores"], weights), folder / "net.onnx")
    count = """g (int64[2] parts) => (int64[?] numbers) <int64 zero = {0}, int64 one = {1}> {
      limit = ReduceSum<keepdims = 0>(parts)
      [steps] numbers = Range(zero, limit, one)
    }"""
    save(parse(count), folder / "count.onnx")
    sums = """g (float[n, 3] x, float[past, 3] seen) => (float[3] total, float[] all) {
      all = Concat<axis = 0>(seen, x)
      axes = Constant<value_ints = [0]>()
      total = ReduceSum<keepdims = 0>(all, axes)
    }"""
    save(parse(sums), folder / "sums.onnx")
    np.save(folder / "photo.npy", random.random((1, 3, 32, 32), np.float32))


@pytest.mark.parametrize(
    "name",
    ["../README.md", "c.md", "extending.md", "python.md", "state.md", "targets.md", "tools.md"],
)
def test_the_examples_run(name, tmp_path):
    text = (DOCS / name).read_text()
    write_example_files(tmp_path)
    for file, source in re.findall(r"`(\w+\.c)`:\n\n```c\n(.*?)```", text, re.DOTALL):
        (tmp_path / file).write_text(source)
    environment = {"DLC_CACHE_DIR": tmp_path / "cache", "PREFIX": tmp_path / "prefix"}
    if "$PREFIX" in text:
        output_of("cmake", "--install", BUILD, "--prefix", environment["PREFIX"])
    commands, script = (
        "".join(re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL))
        for language in ("sh", "python")
    )
    assert commands or script
    for command in commands.splitlines():
        output_of("sh", "-ec", command, cwd=tmp_path, env=environment)
    python(script, cwd=tmp_path, env=environment)


@pytest.mark.parametrize("tool", ["dlc-compile", "dlc-generate", "dlc-run"])
def test_every_option_is_in_the_manual(tool):
    manual = "".join(page.read_text() for page in DOCS.glob("*.md"))
    options = set(re.findall(r"(?m)^  (--[\w-]+)", output_of(tool, "--help")))
    assert {option for option in options if option not in manual} <= {"--help", "--version"}
    assert "--target" in options


def test_the_references_are_current():
    for name, text in runpy.run_path(DOCS / "make_references.py")["pages"]().items():
        assert (DOCS / name).read_text() == text, "run ./dev docs"
