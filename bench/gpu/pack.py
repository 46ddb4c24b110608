"""Packs compiled models, their digests, the runtime and check.py into one archive."""

import argparse
import hashlib
import itertools
import json
import lzma
import os
import platform
import shutil
import subprocess
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import scenarios
from library import HERE
from recorder import Call, recording
from scenarios import Scenario

from dlc._compiler import TOOLS, Compilation

LIMIT = 50_000_000
SCRIPTS = ["check.py", "clocks.py", "library.py", "peers.py", "replay.py", "run_cases.py"]
#: Those with a `+` differ only in their integer products.
CPU_TARGETS = {
    "x86_64": ["x86-64-v3", "x86-64-v4", "x86-64-v3+vnni", "x86-64-v4+vnni"],
    "aarch64": [
        *("aarch64-neon", "aarch64-sve", "aarch64-sve-256"),
        *("aarch64-neon+dotprod", "aarch64-neon+i8mm", "aarch64-sve+i8mm"),
    ],
}
TILES = ["128x128", "128x64", "64x64", "128x32", "64x32", "32x32", "16x32"]


class Bundle:
    def __init__(self, folder: Path, targets: list[str]) -> None:
        self.folder, self._targets, self._cases = folder, targets, {}
        (folder / "files").mkdir(parents=True)
        for name in SCRIPTS:
            shutil.copy(HERE / name, folder)

    def add_runtime(self, architecture: str) -> None:
        libraries, own = TOOLS.resolve().parent / "lib", self.folder / "libdlc_runtime.so"
        if architecture == platform.machine():
            shutil.copy(libraries / own.name, own)
            return
        archive = libraries / "dlc" / architecture / "libdlc_runtime.a"
        whole = ["-Wl,--whole-archive", archive, "-Wl,--no-whole-archive"]
        linker = f"{architecture}-linux-gnu-gcc"
        subprocess.run([linker, "-shared", "-Wl,-z,defs", *whole, "-o", own], check=True)

    def add(self, scenario: Scenario) -> None:
        # What is timed is too large for the reference.
        with recording() as calls:
            scenario.use("host" if scenario.peer else "reference")
        assert calls, f"{scenario.name} has run nothing"
        targets = [each for each in self._targets if scenario.has_integers or "+" not in each]
        if scenario.peer and "sm_80" in targets:
            targets += [f"sm_80@{tile}" for tile in TILES]
        code = {each: self._compile(each, targets) for each in {c.compilation for c in calls}}
        described = [
            self._describe(call, scenario.labels) | {"code": code[call.compilation]}
            for call in calls
        ]
        case = {"calls": described, "peer": scenario.peer, "goal": scenario.goal}
        self._cases[scenario.name] = case
        (self.folder / "cases.json").write_text(json.dumps(self._cases))

    def _store(self, path: Path) -> str:
        """Targets that have the same weights share one file."""
        with path.open("rb") as file:
            name = hashlib.file_digest(file, "sha256").hexdigest()[:16] + path.suffix
        if not (stored := self.folder / "files" / name).exists():
            shutil.copy(path, stored)
        return name

    def _compile(self, recorded: Compilation, targets: list[str]) -> dict[str, list[str]]:
        def files_for(target: str) -> list[str]:
            flags = [flag for flag in recorded._flags if not flag.startswith("--target=")]
            compiled = Compilation(recorded._source, [*flags, f"--target={target}"])
            return [self._store(path) for path in _files_of(compiled)]

        with ThreadPoolExecutor(min(4, len(os.sched_getaffinity(0)))) as pool:
            return dict(zip(targets, pool.map(files_for, targets), strict=True))

    def _describe(self, call: Call, labels: list[str] | None) -> dict[str, Any]:
        inputs = self.folder.parent / "inputs.npz"
        np.savez(inputs, *call.inputs.values())
        for output, label in zip(call.outputs, labels or (), strict=bool(labels)):
            output["label"] = label
        ops = {} if labels else self._digests_of_ops(call)
        described = {"inputs": self._store(inputs), "outputs": call.outputs, "ops": ops}
        return described | {"dims": call.dims, "settings": call.settings}

    def _digests_of_ops(self, call: Call) -> dict[int, Any]:
        with tempfile.TemporaryDirectory(dir=self.folder.parent) as folder:
            # The cache has other names for the two than a model and its weights must have.
            model, *weights = _files_of(call.compilation)
            (linked := Path(folder, model.name)).symlink_to(model)
            for path in weights:
                linked.with_suffix(".weights").symlink_to(path)
            record, inputs, state = (Path(folder, name) for name in ("record", "x.npz", "s.npz"))
            kept = {name: x for name, x in call.inputs.items() if name.startswith("state:")}
            np.savez(inputs, **{name: x for name, x in call.inputs.items() if name not in kept})
            np.savez(state, **kept)
            flags = [f"--inputs={inputs}", f"--record={record}"]
            flags += [f"--state-file={state}"] * bool(kept)
            flags += [f"--dim={name}={size}" for name, size in call.state_dims.items()]
            flags += [f"--{key}={call.settings[key]}" for key in ("seed", "step")]
            flags += ["--target=reference"] * (model.suffix != ".so")
            subprocess.run([TOOLS / "dlc-run", linked, *flags], check=True, stdout=subprocess.PIPE)
            ops = json.loads(record.read_text())["ops"]
        return {op["op"]: {"name": op["name"], "digest": op["sha256"][:16]} for op in ops}

    def write(self, path: Path) -> None:
        # The dictionary spans the longest distance at which the timed workloads' weights repeat.
        filters = [{"id": lzma.FILTER_LZMA2, "preset": 1, "dict_size": 2**24}]
        with lzma.open(path, "w", filters=filters) as file, tarfile.open(None, "w|", file) as tar:
            tar.add(self.folder, self.folder.name)


def _files_of(compilation: Compilation) -> list[Path]:
    return [Path(os.fsdecode(each)) for each in (compilation._model, compilation._weights) if each]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path)
    parser.add_argument("--graphs", type=int, default=20, help="random graphs of each kind")
    parser.add_argument(
        "--values", type=int, default=4096, help="random values for each op; 0 leaves the ops out"
    )
    parser.add_argument("--no-features", action="store_true", help="leave out the small models")
    parser.add_argument("--no-networks", action="store_true", help="leave out what is timed")
    parser.add_argument("--tiny", action="store_true", help="time toys, to try the bundle itself")
    parser.add_argument(
        "--arch", choices=sorted({platform.machine(), "aarch64"}), default=platform.machine()
    )
    parser.add_argument("--targets", nargs="+", help="by default, all of the architecture's")
    options = parser.parse_args()
    # A GPU model is a shared object for the architecture that compiles it.
    gpus = ["sm_80", "sm_90"] * (options.arch == platform.machine())
    with tempfile.TemporaryDirectory(prefix="dlc-") as folder:
        scratch = Path(folder)
        os.environ["DLC_CACHE_DIR"] = str(scratch / "cache")
        bundle = Bundle(scratch / "dlc-gpu", options.targets or gpus + CPU_TARGETS[options.arch])
        bundle.add_runtime(options.arch)
        for scenario in itertools.chain(
            () if options.no_features else scenarios.features(scratch),
            scenarios.single_ops(options.values),
            scenarios.random_graphs(options.graphs),
            () if options.no_networks else scenarios.timed(scratch, options.tiny),
        ):
            bundle.add(scenario)
        bundle.write(packed := scratch / "packed")
        if (size := packed.stat().st_size) >= LIMIT:
            raise SystemExit(f"the bundle has {size} bytes; the limit is {LIMIT}")
        shutil.move(packed, options.archive)
    print(f"{options.archive}: {size / 1e6:.1f} MB. Unpack it and run: python3 dlc-gpu/check.py")


if __name__ == "__main__":
    main()
