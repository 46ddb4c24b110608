"""How a GPU's work is shared out among launches and blocks, none of which changes a bit."""

import kernel_report
import numpy as np
import pytest
from cases import bits, normal
from gpu_graphs import export, gemm
from library import Runtime
from onnx_models import network, one_node, save
from programs import output_of
from recorder import recording

import dlc

MULTIPROCESSORS = 132
needs_ptxas = pytest.mark.skipif(not kernel_report.nvidia_tool("ptxas"), reason="needs ptxas")


def floats(*shape):
    return normal(shape, np.float32, len(shape))


@pytest.fixture
def launches(tmp_path):
    """Checks a model's bits on some inputs, and gives its launches."""

    def check(model, *inputs):
        path = tmp_path / "graph.mlir"
        if isinstance(model, str):
            path.write_text(model)
        else:
            path = save(model, tmp_path / "net.onnx")
        assert bits(dlc.compile(path, "sm_90")(*inputs)) == bits(dlc.compile(path)(*inputs))
        output_of("dlc-compile", path, "--target=sm_90", "-o", tmp_path / "net.so")
        with Runtime(path=kernel_report.RUNTIME) as runtime:
            return runtime.launches(runtime.load(tmp_path / "net.so"), [])

    return check


@pytest.mark.parametrize("length", [70, 384, 1001, 5000])
@pytest.mark.parametrize(
    "node",
    ["Softmax(x)", "LogSoftmax(x)", "LayerNormalization(x, w, w)", "RMSNormalization(x, w)"],
)
def test_a_norm_or_a_softmax_is_one_launch(launches, node, length):
    model = network(f"(float[2, 5, {length}] x) => (y)", f"y = {node}", 23, w=floats(length))
    assert len(launches(model, floats(2, 5, length))) == 1


def test_rows_of_any_length_keep_their_bits():
    body = "s = Add(x, x) p = Softmax(s) m = ReduceMean(p, last) y = Sub(s, m)"
    model = network("(float[rows, length] x) => (y)", body, last=np.array([-1]))
    dims = {"rows": (1, 99), "length": (1, 9000)}
    gpu, reference = (dlc.compile(model, target, dims=dims) for target in ("sm_80", "reference"))
    for shape in [(1, 1), (7, 15), (5, 33), (2, 1025), (1, 8999)]:
        assert bits(gpu(floats(*shape))) == bits(reference(floats(*shape)))


def test_a_product_of_one_row_is_split_at_its_blocks(launches):
    parts, _ = launches(gemm(1, 768, 768), floats(1, 768), floats(768, 768))
    assert parts["tasks"] * parts["threads"] == 3 * 768


@pytest.mark.parametrize("depth", [1100, 40_000])
def test_a_deep_sum_stays_tiled(launches, depth):
    found = launches(gemm(9, depth, 20), floats(9, depth), floats(depth, 20))
    heaviest = max(found, key=lambda each: each["flops"])
    assert heaviest["threads"] == 32
    assert heaviest["tasks"] > 4


@needs_ptxas
def test_a_weight_gradient_over_many_samples_stays_tiled():
    model = network("(float[N, 24] x) => (float[N, 16] y)", "y = MatMul(x, w)", w=floats(24, 16))
    batch = floats(700, 24), floats(700, 16)
    gpu, host = (dlc.Trainer(model, "mse", target=target) for target in ("sm_80", "host"))
    with recording() as calls:
        loss = host.step(*batch)
    assert loss == gpu.step(*batch)
    assert bits(gpu.parameters()["w"]) == bits(host.parameters()["w"])
    found = []
    for call in calls:
        with dlc._compiler.as_file(call.compilation._source) as path:
            found += kernel_report.describe(path, "sm_80", call.compilation._flags, call.dims)
    # Only a tiled kernel has shared memory.
    products = [each for each in found if each["flops"] >= 2 * 700 * 24 * 16]
    assert [each["shared"] > 0 for each in products] == [True, True]


def test_a_scatter_of_narrow_rows_has_many_threads(launches):
    rows = np.random.default_rng(0).integers(0, 500, (900, 1))
    given = floats(500, 2), rows, floats(900, 2)
    model, _ = one_node("ScatterND", *given, fed=3, reduction="add")
    (scatter,) = (each for each in launches(model, *given) if "scatter" in each["kernel"])
    assert scatter["tasks"] > 1


def test_attention_does_not_store_all_its_scores():
    signature = "(float[1, 12, 4096, 64] q) => (y)"
    model = dlc.compile(network(signature, "y = Attention(q, q, q)", 23), "sm_80")
    assert model.memory_report()["device"] < 12 * 4096 * 4096 * 4 / 8


@pytest.mark.slow
def test_attention_in_slices_keeps_its_bits(launches):
    model = network("(float[1, 5, 1030, 8] q) => (y)", "y = Attention(q, q, q)", 23)
    assert max(each["slices"] for each in launches(model, floats(1, 5, 1030, 8))) > 1


@pytest.mark.parametrize(("width", "layers"), [(384, 6), (768, 1)])
@needs_ptxas
def test_an_encoder_has_few_launches_and_no_spills(tmp_path, width, layers):
    import peers

    path = export(peers.encoder(layers, width), [1, 128, width], tmp_path)
    found = kernel_report.describe(path, "sm_90", [], [])
    assert not any(each["spilled"] for each in found)
    assert all(0 < each["occupancy"] <= 1 for each in found)
    if width == 384:
        assert len(found) <= 80
    else:
        work = sum(each["flops"] for each in found)
        assert min(each["tasks"] for each in found if each["flops"] > work / 100) >= MULTIPROCESSORS
