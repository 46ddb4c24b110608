"""What the bundle holds: uses of the Python package, whose calls are recorded."""

import functools
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import arithmetic
import numpy as np
from cases import graph_of, normal
from gpu_graphs import export, gemm, tiled_graph
from networks import cnn, cnn_batch
from onnx_models import network
from pinned_graphs import Graph
from programs_in_onnx import MODELS
from quantized_models import Fed, Net, levels
from ranged_models import winograd
from sort_graphs import random_cases

import dlc
from dlc._compiler import InMemory

#: Each fills both of its words in the generator's key or counter.
SEED, STEP = 0xFEDC_BA98_7654_3210, 0x123_4567_89AB


@dataclass
class Scenario:
    name: str
    #: Takes a target.
    use: Callable[[str], Any]
    #: The op of each output, where each has only one.
    labels: list[str] | None = None
    #: Whether the targets that differ in their integer products matter.
    has_integers: bool = False
    #: Of one that is timed: a function of peers.py, and its arguments.
    peer: tuple[Any, ...] | None = None
    #: The share of the peer's speed that dlc aims for.
    goal: float | None = None


def _runs(source: Any, *inputs: Any, **options: Any) -> Callable[[str], None]:
    """Runs a path, an ONNX model or MLIR text on each list of arrays."""
    source = InMemory(source.encode(), "graph.mlir") if isinstance(source, str) else source

    def use(target: str) -> None:
        model = dlc.compile(source, target, seed=SEED, **options)
        for arrays in inputs:
            model.run(dict(zip(model.input_names, arrays, strict=True)), STEP)

    return use


def random_graphs(count: int) -> Iterator[Scenario]:
    for seed in range(count):
        graph = Graph(seed, ops=14)
        yield Scenario(f"ops_{seed}", _runs(graph.text(), graph.feeds().values()))
        text, feeds = tiled_graph(seed)
        yield Scenario(f"tiles_{seed}", _runs(text, feeds.values()))
        text, feeds = graph_of(random_cases(seed))
        yield Scenario(f"sorts_{seed}", _runs(text, feeds.values()))


def single_ops(values: int) -> Iterator[Scenario]:
    for name, source, inputs, labels in arithmetic.entries(values) if values else ():
        yield Scenario(name, _runs(source, inputs), labels)


def _train(target: str) -> None:
    trainer = dlc.Trainer(cnn(), optimizer=dlc.AdamW(), target=target, seed=SEED, clip_norm=1.0)
    for step in range(2):
        trainer.step(*cnn_batch(160, step))


def _quantized() -> tuple[Any, Any]:
    net, random = Net(), np.random.default_rng(0)
    scale, zero = np.float32(0.02), np.uint8(121)
    x = Fed(levels(random, [2, 24, 9, 9], np.uint8))
    filters = levels(random, [40, 24, 3, 3], np.int8)
    given = x, scale, zero, filters, scale, np.int8(0), np.float32(0.5), zero
    rows = net.Reshape(net.QLinearConv(*given, pads=[1] * 4), np.array([-1, 72]))
    product = net.MatMulInteger(rows, levels(random, [72, 50], np.int8), zero)
    return net.model(product), net.feeds.values()


def _recurrent() -> Any:
    w, r = (normal([1, 96, size], np.float32) / 4 for size in (10, 24))
    return network("(float[n, 2, 10] x) => (y)", "y = LSTM<hidden_size = 24>(x, w, r)", w=w, r=r)


def _speak(folder: Path, weights: str | None, target: str) -> None:
    session = dlc.LanguageModel(folder, weights, target=target).session()
    for tokens in (range(3, 22), [5], [9]):
        session.feed(list(tokens))


def features(scratch: Path) -> Iterator[Scenario]:
    import language_models
    import peers

    def floats(*shape: int) -> list[Any]:
        return [normal(shape, np.float32)]

    images = floats(1, 64, 9, 9), floats(1, 64, 18, 18)
    yield Scenario("winograd_over_sides", _runs(winograd(), *images, dims={"side": (1, 64)}))
    for name, module, shape in [
        ("small_resnet", peers.resnet((1, 1), 16), [1, 3, 32, 32]),
        ("transformer", peers.encoder(1, 48, 3), [2, 35, 48]),
    ]:
        yield Scenario(name, _runs(export(peers.varied(module), shape, scratch), floats(*shape)))
    yield Scenario("training", _train)
    sequences = floats(1, 2, 10), floats(13, 2, 10)
    yield Scenario("lstm", _runs(_recurrent(), *sequences, dims={"n": (1, 64)}))
    for name in ("if_on_data", "while_with_rows", "growing", "nested"):
        model, feeds = MODELS[name]
        yield Scenario(name, _runs(model, *(each.values() for each in feeds), dims={"n": (1, 64)}))
    yield Scenario("int8", _runs(*_quantized()), has_integers=True)
    folder = language_models.saved(language_models.decoder(num_hidden_layers=1), scratch / "llama")
    yield Scenario("language", functools.partial(_speak, folder, None))
    yield Scenario("language_int8", functools.partial(_speak, folder, "int8"), has_integers=True)


def _decode(module: Any, folder: Path, target: str) -> None:
    from safetensors.torch import save_file

    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(module.config))
    tensors = {f"model.{name}": each for name, each in module.state_dict().items()}
    save_file(tensors, folder / "model.safetensors")
    engine = dlc.LanguageModel(folder, target=target, cache="f32")._engine
    engine.step(engine.new_cache(1, module.past + 1), [7], [module.past])


def timed(scratch: Path, is_small: bool) -> Iterator[Scenario]:
    import peers

    def repeating(*shape: int) -> Any:
        return np.resize(normal([10007], np.float32), shape)

    n = 40 if is_small else 4096
    product = _runs(gemm(n, n, n), [repeating(n, n)] * 2)
    yield Scenario("gemm", product, peer=("product",), goal=0.85)
    networks = {
        "resnet50": (("resnet",), [1, 3, 224, 224]),
        "resnet50_batch32": (("resnet",), [32, 3, 224, 224]),
        "bert": (("encoder",), [1, 128, 768]),
    }
    if is_small:
        networks = {"resnet": (("resnet", (1,), 8), [1, 3, 8, 8])}
        networks["encoder"] = ("encoder", 1, 16, 2), [1, 9, 16]
    for name, (peer, shape) in networks.items():
        path = export(getattr(peers, peer[0])(*peer[1:]), shape, scratch)
        yield Scenario(name, _runs(path, [repeating(*shape)]), peer=peer, goal=1.0)
    sizes = (1, 50, (32, 64, 4, 2), 20) if is_small else ()
    use = functools.partial(_decode, peers.decoder(*sizes), scratch / "decoder")
    yield Scenario("decoding", use, peer=("decoder", *sizes))
