"""What the benchmark runs. Weights are random, since speed does not depend on them."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

Feeds = dict[str, np.ndarray]

NETWORK_PEERS = ("onnxruntime", "openvino", "pytorch", "iree")
GEMM_PEERS = ("mkl", "openblas", "blis")
#: The symbolic axes of tokens and of images, by rank.
AXIS_NAMES = {2: {0: "batch", 1: "length"}, 4: {0: "batch", 2: "height", 3: "width"}}


@dataclass(frozen=True)
class Workload:
    name: str
    group: str
    peers: tuple[str, ...]
    #: Writes model.onnx, model.pt if PyTorch is a peer, and last of all feeds.npz.
    write: Callable[[Path], None]

    def prepare(self, cache: Path) -> Path:
        folder = cache / self.name
        if not (folder / "feeds.npz").exists():
            folder.mkdir(parents=True, exist_ok=True)
            self.write(folder)
        return folder


def save_feeds(folder: Path, feeds: Feeds) -> None:
    np.savez(folder / "partial.npz", **feeds)
    (folder / "partial.npz").rename(folder / "feeds.npz")


def _images(batch: int) -> Feeds:
    return {"x": np.random.default_rng(0).standard_normal((batch, 3, 224, 224), np.float32)}


def _export(module: Any, feeds: Feeds, folder: Path, symbolic: bool) -> None:
    import torch

    inputs = tuple(torch.from_numpy(array) for array in feeds.values())
    axes = {name: AXIS_NAMES[array.ndim] for name, array in feeds.items()} if symbolic else None
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module.eval(),
            inputs,
            folder / "model.onnx",
            input_names=list(feeds),
            dynamic_axes=axes,
            dynamo=False,
        )
        if not symbolic:
            torch.jit.trace(module, inputs, check_trace=False).save(folder / "model.pt")
    save_feeds(folder, feeds)


def _write_vision(name: str, batch: int, folder: Path, symbolic: bool = False) -> None:
    import torch
    import torchvision

    torch.manual_seed(0)
    module = torchvision.models.get_model(name)
    # With untrained statistics, activations shrink until they are subnormal and slow.
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        module.train()(torch.from_numpy(_images(2)["x"]))
    _export(module, _images(batch), folder, symbolic)


def _write_transformer(
    kind: str, sizes: dict[str, int], folder: Path, symbolic: bool = False
) -> None:
    import torch
    import transformers

    class Encoder(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            config = transformers.AutoConfig.for_model(kind, **sizes)
            self.model = transformers.AutoModel.from_config(config, add_pooling_layer=False)

        def forward(self, *inputs: Any) -> Any:
            return self.model(*inputs).last_hidden_state

    torch.manual_seed(0)
    tokens = np.random.default_rng(0).integers(0, 30_000, (1, 128))
    text = {"input_ids": tokens, "attention_mask": np.ones_like(tokens)}
    _export(Encoder(), _images(1) if kind == "vit" else text, folder, symbolic)


def _write_node(
    op: str,
    shapes: dict[str, tuple[int, ...]],
    rank: int,
    folder: Path,
    stored: dict[str, np.ndarray] | None = None,
    **attributes: Any,
) -> None:
    """The inputs of `shapes` are fed. Those that are `stored` follow them."""
    import onnx
    from onnx import TensorProto, helper, numpy_helper

    graph = helper.make_graph(
        [helper.make_node(op, [*shapes, *(stored or ())], ["y"], **attributes)],
        op,
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, s) for n, s in shapes.items()],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [None] * rank)],
        [numpy_helper.from_array(array, name) for name, array in (stored or {}).items()],
    )
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)])
    onnx.save(model, folder / "model.onnx")
    random = np.random.default_rng(0)
    save_feeds(folder, {name: random.random(shape, np.float32) for name, shape in shapes.items()})


def _upsampling(channels: int, filters: int, side: int) -> Workload:
    def write(folder: Path) -> None:
        weights = np.random.default_rng(0).standard_normal((channels, filters, 4, 4), np.float32)
        image = {"x": (1, channels, side, side)}
        _write_node("ConvTranspose", image, 4, folder, {"w": weights}, strides=[2, 2], pads=[1] * 4)

    return Workload(f"convtranspose-{channels}x{filters}x{side}", "layers", ("onnxruntime",), write)


def _shrinking(mode: str, height: int, width: int) -> Workload:
    unused = np.zeros(0, np.float32)
    stored = {"roi": unused, "scales": unused, "sizes": np.array([1, 3, 224, 224])}
    image = {"x": (1, 3, height, width)}
    write = partial(_write_node, "Resize", image, 4, stored=stored, mode=mode, antialias=1)
    return Workload(f"antialias-{mode}-{height}x{width}", "layers", ("onnxruntime",), write)


def vision(name: str, group: str = "networks", batch: int = 1) -> Workload:
    label = name if batch == 1 else f"{name}-batch{batch}"
    return Workload(label, group, NETWORK_PEERS, partial(_write_vision, name, batch))


def _transformer(name: str, kind: str, **sizes: int) -> Workload:
    return Workload(name, "networks", NETWORK_PEERS, partial(_write_transformer, kind, sizes))


def _gemm(rows: int, depth: int, columns: int) -> Workload:
    """Both matrices are fed, so dlc too packs them in the timed call."""
    write = partial(_write_node, "MatMul", {"a": (rows, depth), "b": (depth, columns)}, 2)
    return Workload(f"gemm-{rows}x{depth}x{columns}", "gemm", GEMM_PEERS, write)


_CUBE = (32, 192, 192, 192)
_UNTUNED = ["alexnet", "densenet121", "regnet_y_800mf", "resnext50_32x4d", "squeezenet1_1"]

RANGED = [
    Workload(f"{name}-ranges", "ranges", (), partial(write, symbolic=True))
    for name, write in {
        "resnet50": partial(_write_vision, "resnet50", 1),
        "mobilenet_v2": partial(_write_vision, "mobilenet_v2", 1),
        "bert-base": partial(_write_transformer, "bert", {}),
    }.items()
]

WORKLOADS = [
    vision("resnet18"),
    vision("vgg11"),
    vision("resnet50"),
    vision("resnet50", batch=16),
    vision("mobilenet_v2"),
    vision("efficientnet_b0"),
    _transformer("vit-b16", "vit"),
    _transformer("bert-base", "bert"),
    _transformer("minilm", "bert", hidden_size=384, num_hidden_layers=6, intermediate_size=1536),
    *(vision(name, "untuned") for name in _UNTUNED),
    _upsampling(256, 128, 16),
    _upsampling(128, 64, 64),
    _upsampling(64, 3, 128),
    _shrinking("linear", 1080, 1920),
    _shrinking("cubic", 480, 640),
    *(_gemm(size, size, size) for size in (64, 128, 256, 512, 1024, 2048)),
    _gemm(1, 4096, 4096),
    _gemm(333, 777, 555),
    Workload(
        "conv3d-192",
        "large",
        ("onnxruntime",),
        partial(_write_node, "Conv", {"x": (2, *_CUBE), "w": (1, *_CUBE)}, 5),
    ),
]
