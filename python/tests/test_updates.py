"""Results that update their inputs in place, and the training steps that rely on them."""

import os
import random
import signal
import threading

import numpy as np
import pytest
from cases import normal
from networks import digest
from onnx_models import network

import dlc
from dlc._program import Program, open_session

COUNT = 4


def random_graph(seed, side):
    """Each result updates an input, and may be made of any of them."""
    choose, kind = random.Random(seed).choice, f"tensor<{side}x{side}xf32>"
    flat, double = f"tensor<{side * side}xf32>", f"tensor<{2 * side}x{side}xf32>"
    values, lines = [f"%x{i}" for i in range(COUNT)], []
    for i in range(10):
        a, b, y = choose(values), choose(values), f"%v{i}"
        lines.append(
            choose(
                [
                    f"{y} = dlc.add {a}, {b} : ({kind}, {kind}) -> {kind}",
                    f"{y} = dlc.sub {a}, %x{i % COUNT} : ({kind}, {kind}) -> {kind}",
                    f"{y} = dlc.transpose {a} [1, 0] : {kind} -> {kind}",
                    f"""{y}p = dlc.gemm {a}, {b} : ({kind}, {kind}) -> {kind}
                    {y} = dlc.tanh {y}p : {kind}""",
                    f"""{y}f = dlc.reshape {a} : {kind} -> {flat}
                    {y} = dlc.reshape {y}f : {flat} -> {kind}""",
                    f"""{y}c = dlc.concat {a}, {b} axis 0 : ({kind}, {kind}) -> {double}
                    {y} = dlc.slice {y}c starts [1, 0] sizes [{side}, {side}] steps [1, 1]
                        : {double} -> {kind}""",
                ]
            )
        )
        values.append(y)
    inputs = ", ".join(f'%x{i}: {kind} {{dlc.name = "x{i}"}}' for i in range(COUNT))
    results = [f'{kind} {{dlc.name = "y{i}", dlc.updates = "x{i}"}}' for i in range(COUNT)]
    returned = ", ".join(choose(values[choose([0, -5]) :]) for _ in range(COUNT + 1))
    return f"""func.func @main({inputs}) -> ({", ".join(results)}, {kind} {{dlc.name = "z"}}) {{
        {chr(10).join(lines)}
        return {returned} : {", ".join([kind] * (COUNT + 1))}
    }}"""


def program(graph, target="host"):
    return Program.of_graph(open_session(3), graph, [f"--target={target}"])


@pytest.mark.parametrize(
    "seed", [*range(16), *(pytest.param(n, marks=pytest.mark.slow) for n in range(16, 300))]
)
def test_sharing_a_buffer_changes_no_bit(seed, targets):
    # Small writers wait for the end, and large ones do not.
    side = 257 if seed % 4 == 0 else 19
    graph = random_graph(seed, side)
    feeds = {f"x{i}": normal([side, side], np.float32, seed=i) for i in range(COUNT)}
    expected = program(graph, "reference").run(feeds, 0, 0)
    for target in targets() if side < 100 else ["host"]:
        state = {name: x.copy() for name, x in feeds.items()}
        outputs = {f"y{i}": state[f"x{i}"] for i in range(COUNT)} | {
            "z": np.empty_like(state["x0"])
        }
        program(graph, target).run_into(state, outputs, 0, 0)
        assert [y.tobytes() for y in outputs.values()] == [y.tobytes() for y in expected]


def test_a_result_may_share_only_the_buffer_that_it_updates():
    state = {f"x{i}": normal([3, 3], np.float32) for i in range(COUNT)}
    outputs = {name: np.empty((3, 3), np.float32) for name in ("y1", "y2", "y3", "z")}
    with pytest.raises(dlc.Error, match="output 'y0' overlaps input 'x1'"):
        program(random_graph(0, 3)).run_into(state, outputs | {"y0": state["x1"]}, 0, 0)


def test_a_run_that_fails_changes_nothing(unchecked):
    kind = "tensor<300x300xf32>"
    graph = f"""#n = #dlc.dim<"n", 0, 4>
    func.func @main(%x: {kind} {{dlc.name = "x"}}, %count: tensor<i64> {{dlc.name = "count"}})
        -> ({kind} {{dlc.name = "y", dlc.updates = "x"}}, tensor<i64> {{dlc.name = "z"}}) {{
      %y = dlc.neg %x : {kind}
      dlc.measure #n of %count : tensor<i64> at_most 4
      %z = dlc.extent #n : tensor<i64>
      return %y, %z : {kind}, tensor<i64>
    }}"""
    x, z, negate = np.ones((300, 300), np.float32), np.array(0), program(graph)
    with pytest.raises(dlc.Error, match="needs a size"):
        negate.run_into({"x": x, "count": np.array(5)}, {"y": x, "z": z}, 0, 0)
    assert (x == 1).all()
    negate.run_into({"x": x, "count": np.array(4)}, {"y": x, "z": z}, 0, 0)
    assert (x == -1).all()


def deep(layers, width):
    body = " ".join(f"p{i} = MatMul(h{i}, w{i}) h{i + 1} = Tanh(p{i})" for i in range(layers))
    weights = {
        f"w{i}": normal([width, width], np.float32, seed=i) / width**0.5 for i in range(layers)
    }
    return network(f"(float[n,{width}] h0) => (h{layers})", body, **weights)


def test_an_interrupted_step_leaves_a_whole_state(unchecked):
    x = normal([1500, 400], np.float32)
    steady, disturbed = (dlc.Trainer(deep(12, 400), "mse", dlc.AdamW(), threads=1) for _ in "ab")
    disturbed.step(x, x)
    for delay in np.geomspace(0.002, 0.2, 8):
        timer = threading.Timer(delay, os.kill, [os.getpid(), signal.SIGINT])
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            while True:
                disturbed.step(x, x)
        while steady.step_count < disturbed.step_count:
            steady.step(x, x)
        assert digest(disturbed) == digest(steady)
    assert steady.step(x, x) == disturbed.step(x, x)


def test_a_step_holds_no_second_copy_of_its_state():
    trainer, x = dlc.Trainer(deep(8, 400), "mse", dlc.AdamW()), normal([4, 400], np.float32)
    before = dict(trainer._state)
    trainer.step(x, x)
    assert all(trainer._state[name] is array for name, array in before.items())
    workspace = trainer._prepare(x, x, None).programs.update.memory()["workspace"]
    assert workspace < 4 * 400 * 400 * 4


def test_frozen_weights_are_compiled_in_and_follow_a_checkpoint(tmp_path):
    def trainer(scale):
        source = deep(2, 70)
        source.graph.initializer[1].raw_data = (normal([70, 70], np.float32) * scale).tobytes()
        return dlc.Trainer(source, "mse", frozen="w1")

    first, second, x = trainer(1), trainer(2), normal([3, 70], np.float32)
    assert first.step(x, x) != second.step(x, x)
    step = first._prepare(x, x, None).programs.update
    assert "fixed.w1" not in [name for name, _, _ in step.inputs]
    first.save(tmp_path / "checkpoint")
    second.load(tmp_path / "checkpoint")
    assert (first.step(x, x), digest(first)) == (second.step(x, x), digest(second))
