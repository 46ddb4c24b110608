"""Many threads get finer tasks, which start and end within a kernel's blocks, and the same bits."""

import many_cores
import numpy as np
import onnx
import pytest
from cases import bits, normal
from onnx_models import network, one_node

import dlc

# Each is large enough for several tasks, and has a last tile that is not whole.
LAYERS = {
    "panels": lambda: one_node("MatMul", normal([101, 600], "f"), normal([600, 75], "f")),
    "small weights": lambda: one_node("MatMul", normal([1003, 20], "f"), normal([20, 70], "f")),
    "a matrix read once": lambda: one_node(
        "MatMul", normal([2, 64], "f"), normal([64, 3001], "f"), fed=2
    ),
    "packing": lambda: one_node("MatMul", normal([19, 401], "f"), normal([401, 333], "f"), fed=2),
    "a long row": lambda: one_node("Tanh", normal([300_007], "f")),
    "rows": lambda: one_node("Softmax", normal([701, 203], "f")),
    "a transpose": lambda: one_node("Transpose", normal([405, 707], "f")),
    "Winograd": lambda: one_node(
        "Conv", normal([1, 32, 27, 29], "f"), normal([40, 32, 3, 3], "f"), pads=[1] * 4
    ),
    "depthwise": lambda: one_node(
        "Conv", normal([1, 43, 45, 47], "f"), normal([43, 1, 5, 5], "f"), group=43
    ),
    "integers": lambda: one_node(
        "MatMulInteger",
        np.uint8(np.abs(normal([101, 1100], "f")) * 40),
        np.int8(normal([1100, 75], "f") * 20),
    ),
}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_has_the_references_bits(layer, targets):
    model, feeds = LAYERS[layer]()
    expected = dlc.compile(model, "reference").run(feeds)["y0"]
    for target in targets():
        for threads in [1] if target.startswith("sm_") else [5, 48]:
            assert bits(dlc.compile(model, target, threads).run(feeds)["y0"]) == bits(expected)


def test_sizes_at_run_time_have_the_references_bits():
    model = network(
        "(float[m, 300] a, float[300, n] b) => (float[m, n] y)",
        "p = MatMul(a, b) \n y = Softmax(p)",
    )
    ranged = dlc.compile(model, threads=48, dims={"m": (1, 500), "n": (1, 2000)})
    for m, n in [(1, 1999), (45, 130), (203, 17), (499, 65)]:
        a, b = normal([m, 300], "f"), normal([300, n], "f")
        assert bits(ranged(a, b)) == bits(dlc.compile(model, "reference")(a, b))


def test_the_tasks_grow_in_number_with_the_threads(tmp_path):
    model, feeds = one_node("MatMul", normal([96, 2048], "f"), normal([2048, 64], "f"))
    onnx.save(model, tmp_path / "model.onnx")
    np.savez(tmp_path / "feeds.npz", **feeds)
    launches = many_cores.measure(tmp_path, 1, 1, many_cores.build_timer(tmp_path))
    few, many = (max(len(launch) - 1 for launch in launches[cores]) for cores in (1, 96))
    assert many >= max(2 * few, 16)


def test_the_simulation_gives_a_task_to_the_first_free_core():
    launch = np.array([7, 900, 400, 400, 200])
    assert many_cores.replay(launch, 2) == 7 + 1300 + 2000
    assert many_cores.replay(launch, 4) == 7 + 1000 + 2000
    assert many_cores.replay(launch[:1], 4) == 7
