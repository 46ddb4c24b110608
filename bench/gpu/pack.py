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

import numpy as np
from gpu_graphs import export, gemm, tiled_graph
from library import HERE, digest, large_inputs
from pinned_graphs import Graph

import dlc
from dlc._compiler import TOOLS

LIMIT = 60_000_000


class Bundle:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.cases: dict[str, Any] = {}
        (folder / "cases").mkdir(parents=True)
        for file in (HERE / "check.py", HERE / "library.py", HERE / "resnet.py"):
            shutil.copy(file, folder)
        shutil.copy(TOOLS.resolve().parent / "lib" / "libdlc_runtime.so", folder)

    def add(self, name: str, source: Path | str, inputs: list[Any], saves_inputs: bool) -> None:
        stem = self.folder / "cases" / name
        if isinstance(source, str):
            text, source = source, self.folder.parent / f"{name}.mlir"
            source.write_text(text)
        for target in ("sm_80", "sm_90"):
            flags = [f"--target={target}", "--separate-weights", "-o", f"{stem}.{target}.so"]
            subprocess.run([TOOLS / "dlc-compile", source, *flags], check=True)
            Path(f"{stem}.{target}.h").unlink()
        assert filecmp.cmp(f"{stem}.sm_80.weights", f"{stem}.sm_90.weights", shallow=False)
        Path(f"{stem}.sm_80.weights").rename(f"{stem}.weights")
        Path(f"{stem}.sm_90.weights").unlink()
        if saves_inputs:
            np.savez(f"{stem}.npz", *inputs)
        model = dlc.compile(source)
        outputs = model.run(dict(zip(model.input_names, inputs, strict=True))).values()
        self.cases[name] = {
            "inputs": [array.shape for array in inputs],
            "outputs": [
                {"shape": array.shape, "dtype": array.dtype.name, "digest": digest(array)}
                for array in outputs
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
        bundle.add(name, export(network, shape, scratch), large_inputs([shape]), False)
    bundle.add("gemm", gemm(4096, 4096, 4096), large_inputs([[4096, 4096]] * 2), False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path)
    parser.add_argument("--graphs", type=int, default=20, help="random graphs of each kind")
    parser.add_argument("--no-networks", action="store_true", help="leave out the benchmark")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="dlc-") as scratch:
        bundle = Bundle(Path(scratch, "dlc-gpu"))
        for seed in range(options.graphs):
            graph = Graph(seed, ops=14)
            bundle.add(f"ops_{seed}", graph.text(), list(graph.feeds.values()), True)
            text, feeds = tiled_graph(seed)
            bundle.add(f"tiles_{seed}", text, list(feeds.values()), True)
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
