"""Quantized models, beside peers in their default modes, which saturate on AVX2."""

import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from courses import Race
from engines import Feeds
from report import print_table
from workloads import WORKLOADS, Workload, save_feeds, vision

PEERS = ("onnxruntime", "openvino")
MINILM = "Xenova/all-MiniLM-L6-v2"


def _write_qdq(name: str, activations: str, folder: Path) -> None:
    """By channel, as ONNX Runtime's quantizer writes it."""
    from onnxruntime import quantization

    floats = vision(name).prepare(folder.parent)
    feeds = dict(np.load(floats / "feeds.npz"))
    samples = iter([feeds])

    class Calibration(quantization.CalibrationDataReader):
        def get_next(self) -> Feeds | None:
            return next(samples, None)

    quantization.quant_pre_process(floats / "model.onnx", folder / "model.onnx")
    quantization.quantize_static(
        folder / "model.onnx",
        folder / "model.onnx",
        Calibration(),
        per_channel=True,
        activation_type=quantization.QuantType[activations],
    )
    save_feeds(folder, feeds)


def _write_minilm(folder: Path) -> None:
    """As published, but for a fixed shape, which suits OpenVINO best."""
    import onnx
    from huggingface_hub import hf_hub_download
    from onnxruntime.tools.onnx_model_utils import make_input_shape_fixed

    model = onnx.load(hf_hub_download(MINILM, "onnx/model_quantized.onnx"))
    ids = np.random.default_rng(0).integers(1000, 30_000, (1, 128))
    feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
    for name in feeds:
        make_input_shape_fixed(model.graph, name, ids.shape)
    onnx.save(model, folder / "model.onnx")
    save_feeds(folder, feeds)


def _to_4_bits(accuracy_level: int, model: Any) -> Any:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(model, block_size=32, accuracy_level=accuracy_level)
    quantizer.process()
    return quantizer.model.model


def _to_f16(model: Any) -> Any:
    from onnxruntime.transformers.float16 import convert_float_to_float16

    return convert_float_to_float16(model, keep_io_types=True)


def _write_narrow(convert: Callable[[Any], Any], folder: Path) -> None:
    import onnx

    floats = next(each for each in WORKLOADS if each.name == "minilm").prepare(folder.parent)
    onnx.save(convert(onnx.load(floats / "model.onnx")), folder / "model.onnx")
    save_feeds(folder, dict(np.load(floats / "feeds.npz")))


def qdq(name: str, activations: str = "QUInt8") -> Workload:
    label = f"{name}-{activations[1:].lower()}"
    return Workload(label, "quantized", PEERS, partial(_write_qdq, name, activations))


_OTHERS = ["resnet18", "vgg11", "efficientnet_b0", "mobilenet_v3_large", "squeezenet1_1"]
_OTHERS += ["densenet121", "regnet_y_800mf", "resnext50_32x4d"]

QUANTIZED = [
    qdq("resnet50"),
    qdq("resnet50", "QInt8"),
    qdq("mobilenet_v2"),
    Workload("minilm-int8", "quantized", PEERS, _write_minilm),
    *map(qdq, _OTHERS),
    Workload("minilm-q4", "quantized", PEERS[:1], partial(_write_narrow, partial(_to_4_bits, 0))),
    Workload(
        "minilm-q4-q8", "quantized", PEERS[:1], partial(_write_narrow, partial(_to_4_bits, 4))
    ),
    Workload("minilm-f16", "quantized", PEERS, partial(_write_narrow, _to_f16)),
]


def _faithfulness(folder: Path) -> list[str]:
    """How far dlc and ONNX Runtime's exact mode are from the graph, and dlc's weights by bytes."""
    import onnxruntime

    import dlc

    path, feeds = folder / "model.onnx", dict(np.load(folder / "feeds.npz"))
    plain, exact = onnxruntime.SessionOptions(), onnxruntime.SessionOptions()
    plain.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    exact.add_session_config_entry("session.x64quantprecision", "1")
    # One level that rounds the other way decides a single run's distance, so there are several.
    turned = [{name: np.roll(x, 7 * turn, -1) for name, x in feeds.items()} for turn in range(16)]
    graph = onnxruntime.InferenceSession(path, plain)
    meant = np.array([graph.run(None, each)[0] for each in turned])
    try:
        session = onnxruntime.InferenceSession(path, exact)
        theirs = np.array([session.run(None, each)[0] for each in turned])
    except onnxruntime.capi.onnxruntime_pybind11_state.Fail:
        # That mode cannot open a model whose layers share a constant.
        theirs = np.nan
    model = dlc.compile(path)
    ours = np.array([next(iter(model.run(each).values())) for each in turned])
    distances = [np.linalg.norm(y - meant) / np.linalg.norm(meant) for y in (ours, theirs)]
    size = model.memory_report()["weights"] / path.stat().st_size
    return [*(f"{distance:.2g}" for distance in distances), f"{size:.2f}"]


def print_quantized(chosen: list[Workload], models: Path, counts: list[int], race: Race) -> None:
    rows = []
    for workload in chosen:
        folder = workload.prepare(models)
        with tempfile.TemporaryDirectory() as cache:
            os.environ["DLC_CACHE_DIR"] = cache
            row = [workload.name]
            for threads in counts:
                raced = race(["dlc", *workload.peers], folder, threads)
                ours = raced.pop("dlc").seconds
                best = min(each.seconds for each in raced.values())
                times = [
                    f"{raced[peer].seconds * 1e3:.3g}" if peer in raced else "" for peer in PEERS
                ]
                row += [f"{ours * 1e3:.3g}", *times, f"**{best / ours:.2f}**"]
            rows.append(row + _faithfulness(folder))
    timed = [
        title
        for threads in counts
        for title in (f"dlc on {threads}, ms", "ONNX Runtime", "OpenVINO", "Ratio")
    ]
    print("\nQuantized and 16-bit models:\n")
    print_table(["Workload", *timed, "dlc's distance", "Exact mode's", "Weights by file"], rows)
