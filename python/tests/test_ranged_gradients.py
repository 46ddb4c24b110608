"""One compile of the gradients gives PyTorch's at each shape, with that shape's own bits."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from cases import bits, normal
from onnx_models import network, save
from programs import output_of

import dlc


def same_padding(x, value=0.0):
    """For a window of 3 at a stride of 2."""
    pads = [(size % 2, 1) for size in reversed(x.shape[2:])]
    return F.pad(x, [amount for pair in pads for amount in pair], value=value)


SAME = 'auto_pad = "SAME_UPPER", strides = [2, 2]'
#: The extents of the inputs, and the sizes that the dimensions take.
IMAGES = (
    {"x": ["n", 2, "h", "w"], "k": [2, 2, 3, 3], "b": [2]},
    [(1, 1, 1), (2, 2, 9), (3, 8, 5), (1, 17, 18)],
)
SEQUENCES = (
    {"x": ["n", 2, "l", 3], "k": [3, 3], "b": [2], "m": ["l", 1]},
    [(1, 1), (3, 1), (1, 2), (2, 17), (3, 70)],
)
#: Nodes that make `y`, and the same in PyTorch.
TABLES = {
    "windows": (
        *IMAGES,
        ("y = Conv<pads = [1, 1, 1, 1]>(x, k, b)", lambda x, k, b: F.conv2d(x, k, b, padding=1)),
        (f"y = Conv<{SAME}>(x, k)", lambda x, k, b: F.conv2d(same_padding(x), k, stride=2)),
        (
            "y = ConvTranspose<strides = [2, 1], pads = [1, 0, 1, 0]>(x, k)",
            lambda x, k, b: F.conv_transpose2d(x, k, stride=(2, 1), padding=(1, 0)),
        ),
        (
            f"y = MaxPool<kernel_shape = [3, 3], {SAME}>(x)",
            lambda x, k, b: F.max_pool2d(same_padding(x, -np.inf), 3, 2),
        ),
        (
            f"y = AveragePool<kernel_shape = [3, 3], count_include_pad = 1, {SAME}>(x)",
            lambda x, k, b: F.avg_pool2d(same_padding(x), 3, 2),
        ),
        (
            "y = AveragePool<kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1>(x)",
            lambda x, k, b: F.avg_pool2d(x, 2, 2, ceil_mode=True),
        ),
        ("y = GlobalAveragePool(x)", lambda x, k, b: x.mean((2, 3))),
    ),
    "sequences": (
        *SEQUENCES,
        ("y = MatMul(x, k)", lambda x, k, b, m: x @ k),
        (
            "t = Transpose<perm = [0, 1, 3, 2]>(x)\ns = MatMul(x, t)\ny = Softmax(s)",
            lambda x, k, b, m: (x @ x.mT).softmax(-1),
        ),
        ("y = Mul(x, m)", lambda x, k, b, m: x * m),
        ("y = ReduceMax(x, two)", lambda x, k, b, m: x.amax(2)),
        ("y = Slice(x, last, before, two, back)", lambda x, k, b, m: x.flip(2)[:, :, ::2]),
        (
            "c = Concat<axis = 2>(x, x, x)\ny = Slice(c, back, far, two)",
            lambda x, k, b, m: x.repeat(1, 1, 3, 1)[:, :, -2:],
        ),
        ("y = Gather<axis = 2>(x, picks)", lambda x, k, b, m: x[:, :, [0, -1, 0]]),
        (
            "u = Gather<axis = 2>(x, last)\ni = Cast<to = 7>(u)\nz = Sub(i, i)\n"
            "y = ScatterElements<axis = 2>(x, z, u)",
            lambda x, k, b, m: torch.cat([x[:, :, -1:], x[:, :, 1:]], 2),
        ),
        (
            "y, p, q = BatchNormalization<training_mode = 1>(x, b, b, still, still)",
            lambda x, k, b, m: F.batch_norm(x, None, None, b, b, True, eps=float(np.float32(1e-5))),
        ),
    ),
}
CONSTANTS = {"two": [2], "last": [-1], "back": [-2], "before": [-(2**63)], "far": [2**63 - 1]}
CONSTANTS |= {"picks": [0, -1, 0], "still": np.ones(2)}


@pytest.mark.parametrize("name", TABLES)
def test_gradients(name, tmp_path, targets):
    inputs, points, *cases = TABLES[name]
    lines = [
        nodes.replace("y =", f"y{i} =").replace("y, p", f"y{i}, p")
        + f"\nflat{i} = Reshape(y{i}, last)"
        for i, (nodes, _) in enumerate(cases)
    ]
    lines.append(f"y = Concat<axis = 0>({', '.join(f'flat{i}' for i in range(len(cases)))})")
    signature = ", ".join(f"double{axes} {key}".replace("'", "") for key, axes in inputs.items())
    model = network(f"({signature}) => (double[] y)", "\n".join(lines), **CONSTANTS)
    dims = [axis for axis in inputs["x"] if isinstance(axis, str)]
    forward, backward = tmp_path / "forward.mlir", tmp_path / "backward.mlir"
    ranges = [f"--dim={dim}=1..100" for dim in dims]
    output_of("dlc-compile", save(model, tmp_path / "net.onnx"), "-o", forward, *ranges)
    output_of("dlc-opt", forward, "--dlc-autodiff", "-o", backward)

    runs = []
    for point in points:
        sizes = dict(zip(dims, point, strict=True))
        feeds = {
            key: normal([sizes.get(axis, axis) for axis in axes], np.float64, seed)
            for seed, (key, axes) in enumerate(inputs.items())
        }
        tensors = [torch.tensor(array, requires_grad=True) for array in feeds.values()]
        y = torch.cat([function(*tensors).flatten() for _, function in cases])
        feeds["grad.y"] = normal(y.shape, np.float64, 9)
        y.backward(torch.tensor(feeds["grad.y"]))

        fixed = tmp_path / "fixed.mlir"
        output_of(
            "dlc-compile", forward, "-o", fixed, *(f"--dim={k}={v}" for k, v in sizes.items())
        )
        fixed.write_text(output_of("dlc-opt", fixed, "--dlc-autodiff"))
        results = dlc.compile(fixed, "reference").run(feeds)
        for key, tensor in zip(inputs, tensors, strict=True):
            np.testing.assert_allclose(results[f"grad.{key}"], tensor.grad, 1e-10, 1e-11)
        runs.append((feeds, results))

    for target in targets():
        ranged = dlc.compile(backward, target)
        for point, (feeds, results) in zip(points, runs, strict=True):
            for key, array in ranged.run(feeds).items():
                assert bits(array) == bits(results[key]), (target, point, key)
