"""Large batches and large products run in slices, whose seams must not show."""

import json
import subprocess

import onnx
import pytest
from cases import normal
from onnx_models import network, save
from programs import output_of

# Each has a 4 MiB tensor for each sample, and something that crosses a group's edge.
BODIES = {
    "residual and a second output": "z = Conv(a, w) s = Add(z, a) y = Conv(s, w)",
    "concat": "b = Conv(a, w) z = Concat<axis = 1>(a, b) c = Relu(b) y = Concat<axis = 1>(a, b, c)",
    "reshape": "f = Flatten(a) z = Softmax(f) p = MaxPool<kernel_shape = [2, 2]>(a) y = Flatten(p)",
    "sum over the batch": "b = Conv(a, w) z = ReduceMax(b) d = Sub(a, z) y = Conv(d, w)",
    "shrinking": """z = AveragePool<kernel_shape = [3, 3], strides = [3, 3]>(a)
                    b = Conv(z, w) c = Conv(b, w) y = Add(c, z)""",
}


def launches_of(path, *flags):
    """As the manifest in the compiled object lists them."""
    output_of("dlc-compile", path, *flags, "-o", path.with_suffix(".o"))
    code = path.with_suffix(".o").read_bytes()
    manifest = code[code.index(b'{"variants"') :].partition(b"\0")[0]
    return json.loads(manifest)["variants"][0]["launches"]


@pytest.mark.parametrize("name", BODIES)
def test_slices_have_the_bits_of_the_whole(tmp_path, name):
    model = network(
        "(float[N, 2, 256, 256] x) => (float[] y, float[] z)",
        "a = Conv(x, up) " + BODIES[name],
        up=normal([16, 2, 1, 1], "f"),
        w=normal([16, 16, 1, 1], "f"),
    )
    onnx.save(model, tmp_path / "net.onnx")
    output_of("dlc-run", tmp_path / "net.onnx", "--dim=N=4", "--random-inputs", "--check")
    assert max(launch["slices"] for launch in launches_of(tmp_path / "net.onnx", "--dim=N=4")) > 1


def test_the_workspace_does_not_grow_with_the_batch(tmp_path):
    model = network(
        "(float[N, 2, 256, 256] x) => (float[] y)",
        "a = Conv(x, up) y = Conv(a, down)",
        up=normal([16, 2, 1, 1], "f"),
        down=normal([2, 16, 1, 1], "f"),
    )
    onnx.save(model, tmp_path / "net.onnx")

    def workspace(batch):
        command = ["dlc-compile", tmp_path / "net.onnx", f"--dim=N={batch}", "--memory-report=json"]
        return json.loads(subprocess.check_output(command))["workspace"]

    assert workspace(2570) == workspace(257) <= 4 * workspace(1)


def attention(heads, length, call, shared=None):
    shared = shared or heads
    keys = f"float[1, {shared}, {length}, 8]"
    inputs = f"float[1, {heads}, {length}, 8] q, {keys} k, {keys} v, float[{length}, {length}] m"
    return network(f"({inputs}) => (float[] y)", call, opset=23)


ATTENTIONS = {
    "heads": attention(7, 410, "y = Attention(q, k, v, m)"),
    "a prime number of rows": attention(3, 907, "y = Attention(q, k, v, m)"),
    "positions": attention(2, 1103, "y = Attention<is_causal = 1>(q, k, v)"),
    "shared heads": attention(6, 400, "y = Attention(q, k, v)", shared=2),
}


@pytest.mark.parametrize("name", ATTENTIONS)
def test_attention_has_the_same_bits_without_its_whole_scores(tmp_path, name):
    path = save(ATTENTIONS[name], tmp_path / "net.onnx")
    output_of("dlc-run", path, "--random-inputs", "--check")
    heads, length = (
        d.dim_value for d in ATTENTIONS[name].graph.input[0].type.tensor_type.shape.dim[1:3]
    )
    report = json.loads(output_of("dlc-compile", path, "--memory-report=json"))
    assert report["workspace"] < heads * length * length * 4


def test_the_workspace_of_attention_grows_with_the_length_and_not_its_square(tmp_path):
    path = save(attention(12, 8191, "y = Attention<is_causal = 1>(q, k, v)"), tmp_path / "net.onnx")
    report = json.loads(output_of("dlc-compile", path, "--memory-report=json"))
    assert report["workspace"] < 40 << 20
