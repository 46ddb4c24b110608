"""Whole networks as PyTorch exports them, each compiled once for all sizes."""

import re
import subprocess

import numpy as np
import onnx
import pytest
import torch
from onnx_ranges import WIDE, check, dims_of

slow = pytest.mark.slow
pytestmark = [
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning"),
    pytest.mark.filterwarnings("ignore::UserWarning", "ignore::torch.jit.TracerWarning"),
]

TEXT = {"vocab_size": 50, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
TEXT |= {"intermediate_size": 48, "initializer_range": 0.2}
TOKENS = {"ids": ("batch", "length"), "mask": ("batch", "length")}
PAST = {"ids": ("batch", "length"), "mask": ("batch", "total")}
IMAGE = {"x": ("batch", 3, "height", "width")}
#: The first is the example that the exporter sees.
LENGTHS = [(2, 7, 5), (1, 1, 1), (3, 19, 2)]
# A trace leaves out the padding that its example does not need.
SIDES = [(2, 100, 68), (1, 32, 32), (3, 45, 77)]


class Network(torch.nn.Module):
    def __init__(self, inner, call):
        super().__init__()
        self.inner, self.call = inner, call

    def forward(self, *inputs):
        return self.call(self.inner, *inputs)


def transformer(name, **options):
    import transformers

    config = transformers.AutoConfig.for_model(name, **TEXT, **options)
    return transformers.AutoModel.from_config(config)


def encoder(name, **options):
    def call(inner, ids, mask):
        return inner(input_ids=ids, attention_mask=mask).last_hidden_state

    return Network(transformer(name, use_cache=False, **options), call), TOKENS


def decoder_with_past(name, heads, **options):
    import transformers

    def call(inner, ids, mask, keys, values):
        cache = transformers.DynamicCache()
        for layer in range(TEXT["num_hidden_layers"]):
            cache.update(keys, values, layer)
        y = inner(input_ids=ids, attention_mask=mask, past_key_values=cache).last_hidden_state
        return y, cache.layers[-1].keys

    past = ("batch", heads, "past", 8)
    return Network(transformer(name, **options), call), PAST | {"keys": past, "values": past}


def vision(name, **options):
    import torchvision

    inner = torchvision.models.get_model(name, num_classes=5, **options)
    return Network(inner, lambda inner, x: inner(x)), IMAGE


def unet():
    """Up by a transposed convolution and a pad, and then by interpolation to a size."""
    functional = torch.nn.functional

    def call(layers, x):
        full = layers[0](x).relu()
        half = layers[1](functional.max_pool2d(full, 2)).relu()
        up = layers[3](layers[2](functional.avg_pool2d(half, 2)))
        rows, columns = half.shape[2] - up.shape[2], half.shape[3] - up.shape[3]
        up = functional.pad(up, [columns // 2, columns - columns // 2, rows // 2, rows - rows // 2])
        up = functional.interpolate(torch.cat([up, half], 1), full.shape[2:], mode="bilinear")
        return functional.interpolate(layers[4](torch.cat([up, full], 1)), scale_factor=2)

    layers = [torch.nn.Conv2d(inputs, 4, 3, padding=1) for inputs in (3, 4, 4)]
    layers += [torch.nn.ConvTranspose2d(4, 4, 2, 2), torch.nn.Conv2d(12, 2, 1)]
    return Network(torch.nn.ModuleList(layers), call), IMAGE


def detr():
    import transformers

    backbone = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 16, 16, 32], depths=[1] * 4, out_features=["stage4"]
    )
    sizes = {"d_model": 32, "encoder_ffn_dim": 48, "decoder_ffn_dim": 48, "num_queries": 5}
    config = transformers.DetrConfig(
        backbone_config=backbone, encoder_layers=1, decoder_layers=1, init_std=0.2, **sizes
    )
    inner = transformers.DetrForObjectDetection(config)
    return Network(inner, lambda inner, x: inner(pixel_values=x).logits), IMAGE


def swin():
    import transformers

    config = transformers.SwinConfig(embed_dim=8, depths=[2, 2], num_heads=[1, 2], window_size=4)
    return Network(transformers.SwinModel(config), lambda inner, x: inner(x)[0]), IMAGE


NETWORKS = {
    "bert": lambda: encoder("bert"),
    "gpt2": lambda: encoder("gpt2"),
    "gpt2_with_past": lambda: decoder_with_past("gpt2", 4),
    "llama": lambda: encoder("llama", num_key_value_heads=2),
    "llama_with_past": lambda: decoder_with_past("llama", 2, num_key_value_heads=2),
    "resnet18": lambda: vision("resnet18"),
    "mobilenet_v2": lambda: vision("mobilenet_v2", width_mult=0.25),
    "mobilenet_v3": lambda: vision("mobilenet_v3_small"),
    "unet": unet,
    "detr": detr,
    "swin": swin,
}


def feeds_of(inputs, batch, first, second):
    sizes = {"batch": batch, "length": first, "past": second, "total": first + second}
    sizes |= {"height": first, "width": second}
    random, feeds = np.random.default_rng(first), {}
    for name, axes in inputs.items():
        shape = [sizes.get(axis, axis) for axis in axes]
        feeds[name] = random.standard_normal(shape, np.float32)
        if name in ("ids", "mask"):
            feeds[name] = random.integers(50, size=shape) if name == "ids" else np.ones(shape, int)
    if "mask" in feeds and first > 1:
        feeds["mask"][0, -1] = 0
    return feeds


def export(network, inputs, example, path, dynamo):
    axes = [
        {i: axis for i, axis in enumerate(each) if isinstance(axis, str)}
        for each in inputs.values()
    ]
    dynamic = (
        {"dynamic_shapes": (tuple(axes),), "verbose": False}
        if dynamo
        else {"dynamic_axes": dict(zip(inputs, axes, strict=True)), "opset_version": 17}
    )
    arrays = tuple(map(torch.from_numpy, example.values()))
    torch.onnx.export(
        network.eval(), arrays, path, input_names=list(inputs), dynamo=dynamo, **dynamic
    )


def check_once_for_all(path, feed_sets):
    names = dims_of(onnx.load(path, load_external_data=False))
    assert check(path, dict.fromkeys(names, WIDE), feed_sets, "host") == len(feed_sets)


def check_reshapes_are_proven(path, folder):
    """One that needs a requirement would keep its neighbours from being fused."""
    names = dims_of(onnx.load(path, load_external_data=False))
    flags = [f"--dim={name}=1..65536" for name in names]
    subprocess.run(["dlc-compile", path, *flags, "-o", folder / "graph.mlir"], check=True)
    text = (folder / "graph.mlir").read_bytes()
    assert not re.findall(rb"node '[^']*' cannot reshape[^\"]*", text)


QUICK = [("bert", False), ("llama_with_past", False), ("unet", False)]


@pytest.mark.parametrize(
    ("name", "dynamo"),
    [
        pytest.param(
            name,
            dynamo,
            id=f"{name}-{'dynamo' if dynamo else 'torchscript'}",
            marks=() if (name, dynamo) in QUICK else slow,
        )
        for name in NETWORKS
        # The newer exporter fails on Swin with a symbolic size.
        for dynamo in (False, True)[: 1 if name == "swin" else 2]
    ],
)
def test_an_exported_network(name, dynamo, tmp_path):
    torch.manual_seed(0)
    network, inputs = NETWORKS[name]()
    example, *others = (feeds_of(inputs, *each) for each in (SIDES if "x" in inputs else LENGTHS))
    export(network, inputs, example, tmp_path / "network.onnx", dynamo)
    check_once_for_all(tmp_path / "network.onnx", others)
    # Swin halves a size in two ways, which only a run finds equal.
    if name != "swin":
        check_reshapes_are_proven(tmp_path / "network.onnx", tmp_path)


@slow
def test_minilm_as_published(tmp_path):
    from huggingface_hub import hf_hub_download

    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    feed_sets = [
        {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * mask}
        for ids, mask in (feeds_of(TOKENS, *each).values() for each in LENGTHS[1:])
    ]
    check_once_for_all(path, feed_sets)
    check_reshapes_are_proven(path, tmp_path)
