"""Packs compiled models, their digests on this CPU, the runtime and check.py into one archive."""

import argparse
import filecmp
import json
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path
from typing import Any

import arithmetic
import numpy as np
from cases import graph_of
from gpu_graphs import export, gemm, tiled_graph
from library import HERE, SEED, STEP, digest, large_inputs
from onnx_models import save
from pinned_graphs import Graph
from sort_graphs import random_cases

import dlc
from dlc._compiler import TOOLS

LIMIT = 50_000_000


class Bundle:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.cases: dict[str, Any] = {}
        (folder / "cases").mkdir(parents=True)
        for file in (HERE / "check.py", HERE / "library.py", HERE / "resnet.py"):
            shutil.copy(file, folder)
        shutil.copy(TOOLS.resolve().parent / "lib" / "libdlc_runtime.so", folder)

    def add(
        self,
        name: str,
        source: Any,
        inputs: list[Any],
        labels: list[str] | None = None,
        is_large: bool = False,
    ) -> None:
        """`source` is a path, MLIR text or an ONNX model. A large case is too slow for the
        reference, and its inputs are drawn again on the GPU's machine."""
        stem = self.folder / "cases" / name
        if isinstance(source, str):
            text, source = source, self.folder.parent / f"{name}.mlir"
            source.write_text(text)
        elif not isinstance(source, Path):
            source = save(source, self.folder.parent / f"{name}.onnx")
        for target in ("sm_80", "sm_90"):
            flags = [f"--target={target}", "--separate-weights", "-o", f"{stem}.{target}.so"]
            subprocess.run([TOOLS / "dlc-compile", source, *flags], check=True)
            Path(f"{stem}.{target}.h").unlink()
        assert filecmp.cmp(f"{stem}.sm_80.weights", f"{stem}.sm_90.weights", shallow=False)
        Path(f"{stem}.sm_80.weights").rename(f"{stem}.weights")
        Path(f"{stem}.sm_90.weights").unlink()
        if not is_large:
            np.savez(f"{stem}.npz", *inputs)
        model = dlc.compile(source, "host" if is_large else "reference", seed=SEED)
        outputs = model.run(dict(zip(model.input_names, inputs, strict=True)), STEP)
        self.cases[name] = {
            "inputs": [array.shape for array in inputs],
            "outputs": [
                {"label": label, "shape": y.shape, "dtype": y.dtype.name, "digest": digest(y)}
                for label, y in zip(labels or outputs, outputs.values(), strict=True)
            ],
        }
        (self.folder / "cases.json").write_text(json.dumps(self.cases))


def add_networks(bundle: Bundle) -> None:
    from resnet import resnet

    scratch = bundle.folder.parent
    for name, network, shape in [
        ("small_resnet", resnet((1, 2), 32), [2, 3, 32, 32]),
        ("resnet50", resnet(), [32, 3, 224, 224]),
    ]:
        bundle.add(name, export(network, shape, scratch), large_inputs([shape]), is_large=True)
    bundle.add("gemm", gemm(4096, 4096, 4096), large_inputs([[4096, 4096]] * 2), is_large=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path)
    parser.add_argument("--graphs", type=int, default=20, help="random graphs of each kind")
    parser.add_argument(
        "--values", type=int, default=4096, help="random values for each op; 0 leaves the ops out"
    )
    parser.add_argument("--no-networks", action="store_true", help="leave out the benchmark")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="dlc-") as scratch:
        bundle = Bundle(Path(scratch, "dlc-gpu"))
        for seed in range(options.graphs):
            graph = Graph(seed, ops=14)
            bundle.add(f"ops_{seed}", graph.text(), list(graph.feeds().values()))
            text, feeds = tiled_graph(seed)
            bundle.add(f"tiles_{seed}", text, list(feeds.values()))
            text, feeds = graph_of(random_cases(seed))
            bundle.add(f"sorts_{seed}", text, list(feeds.values()))
        for entry in arithmetic.entries(options.values) if options.values else ():
            bundle.add(*entry)
        if not options.no_networks:
            add_networks(bundle)
        packed = Path(scratch, "packed")
        with tarfile.open(packed, "w:xz", preset=1) as archive:
            archive.add(bundle.folder, bundle.folder.name)
        if (size := packed.stat().st_size) >= LIMIT:
            raise SystemExit(f"the bundle has {size} bytes; the limit is {LIMIT}")
        shutil.move(packed, options.archive)
    print(f"{options.archive}: {size / 1e6:.1f} MB. Unpack it and run: python3 dlc-gpu/check.py")


if __name__ == "__main__":
    main()
