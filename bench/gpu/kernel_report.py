"""Reports on a model's GPU kernels without running them. Other flags go to dlc-compile."""

import argparse
import re
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from library import Runtime

from dlc._compiler import TOOLS

RUNTIME = TOOLS.resolve().parent / "lib" / "libdlc_runtime.so"
#: What a multiprocessor holds, by NVIDIA's programming guide.
_WARPS, _BLOCKS, _REGISTERS = 64, 32, 65536
_SHARED_BYTES = {"sm_80": 164 << 10, "sm_90": 228 << 10}
_RESERVED_BYTES_OF_BLOCK = 1024


def nvidia_tool(name: str) -> str | None:
    packaged = Path(sysconfig.get_path("purelib"), "nvidia", "cu13", "bin")
    return shutil.which(name, path=packaged) or shutil.which(name)


def _occupancy(threads: int, registers: int, shared: int, target: str) -> float:
    warps = -(-threads // 32)
    # A warp gets registers in units of 256, from one of four files.
    warps_by_registers = _REGISTERS // 4 // (-(-registers // 8) * 256) * 4
    by_shared = _SHARED_BYTES[target] // (shared + _RESERVED_BYTES_OF_BLOCK)
    return min(_BLOCKS, min(_WARPS, warps_by_registers) // warps, by_shared) * warps / _WARPS


def describe(model: Path, target: str, flags: list[str], dims: list[int]) -> list[dict[str, Any]]:
    """The manifest's launches, with what ptxas says of their kernels."""
    with tempfile.TemporaryDirectory(prefix="dlc-") as folder:
        ptx, code = Path(folder, "model.ptx"), Path(folder, "model.so")
        for output in (ptx, code):
            command = [TOOLS / "dlc-compile", model, *flags, f"--target={target}", "-o", output]
            subprocess.run(command, check=True)
        with Runtime(path=RUNTIME) as runtime:
            launches = runtime.launches(runtime.load(code), dims)
        ptxas = [nvidia_tool("ptxas") or "ptxas", "-v", f"-arch={target}", ptx, "-o", f"{ptx}.o"]
        printed = subprocess.run(ptxas, check=True, stderr=subprocess.PIPE, text=True).stderr
    texts = {text.split("'")[0]: text for text in printed.split("Compiling entry function '")}
    for launch in launches:
        registers, shared, spilled = (
            sum(map(int, re.findall(rf"(\d+) {unit}", texts[launch["kernel"]])))
            for unit in ("registers", "bytes smem", "bytes spill")
        )
        launch |= {"registers": registers, "shared": shared, "spilled": spilled}
        launch["occupancy"] = _occupancy(launch["threads"], registers, shared, target)
    return launches


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("model", type=Path)
    parser.add_argument("--target", choices=list(_SHARED_BYTES), default="sm_90")
    parser.add_argument("--at", type=int, nargs="*", default=[], help="a size for each range")
    options, flags = parser.parse_known_args()
    launches = describe(options.model, options.target, flags, options.at)
    work = sum(launch["flops"] for launch in launches) or 1
    columns = "Kernel Launches Work Blocks Threads Registers Spills Occupancy Coalesced"
    print("|", columns.replace(" ", " | "), "|")
    print("|---" * len(columns.split()) + "|")
    for kernel, blocks in dict.fromkeys((each["kernel"], each["tasks"]) for each in launches):
        alike = [each for each in launches if (each["kernel"], each["tasks"]) == (kernel, blocks)]
        first, share = alike[0], sum(each["flops"] for each in alike) / work
        cells = [kernel, sum(each["slices"] for each in alike), f"{share:.1%}", blocks]
        cells += [first["threads"], first["registers"], first["spilled"]]
        cells += [
            f"{first['occupancy']:.0%}",
            f"{first['coalesced']}%" if "coalesced" in first else "",
        ]
        print("|", " | ".join(map(str, cells)), "|")


if __name__ == "__main__":
    main()
