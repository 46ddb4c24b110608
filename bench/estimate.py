"""Estimates with llvm-mca how near the FMA peak a model's inner loops run on other CPUs.

It covers the gemm and convolution kernels, weighted by their flops. llvm-mca knows nothing of
caches, so this is the speed of the instructions alone.
"""

import json
import math
import re
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

FMA = re.compile(r"^\s*(fmla|fmad|vfmadd\w+)\s", re.MULTILINE)
#: No register tile has more rows.
MAX_TILE_ROWS = 8


@dataclass(frozen=True)
class Cpu:
    name: str
    target: str
    triple: str
    fmas_per_cycle: int


CPUS = [
    Cpu("neoverse-v1", "aarch64-sve", "aarch64", 2),
    Cpu("neoverse-v2", "aarch64-sve", "aarch64", 4),
    Cpu("neoverse-n1", "aarch64-neon", "aarch64", 2),
    Cpu("skylake-avx512", "x86-64-v4", "x86_64", 2),
]


def assemble(model: Path, target: str) -> str:
    command = ["dlc-compile", model, "--emit=asm", "--name=m", f"--target={target}", "-o", "-"]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def launches_of(assembly: str) -> list[dict]:
    manifest = re.findall(r'\.asciz\s+("\{\\"variants.*")', assembly)[0]
    return json.loads(json.loads(manifest))["variants"][0]["launches"]


def inner_loops(assembly: str, kernel: str) -> list[str]:
    """The blocks of `kernel` that branch to themselves and multiply, the longest first."""
    code = re.findall(rf"^m_kernel\.{kernel}:(.*?)^\.Lfunc_end", assembly, re.M | re.S)[0]
    blocks = re.findall(r"^((\.LBB\w+):\n(?:\t.*\n)*?\t\S+\t.*\2\n)", code, re.M)
    loops = [block for block, _ in blocks if FMA.search(block)]
    return sorted(loops, key=lambda loop: -len(FMA.findall(loop)))


def share_of_peak(loop: str, cpu: Cpu) -> float:
    command = ["llvm-mca-22", f"-mtriple={cpu.triple}", f"-mcpu={cpu.name}", "--json"]
    with tempfile.NamedTemporaryFile("w", suffix=".s") as source:
        source.write(loop)
        source.flush()
        printed = subprocess.run([*command, source.name], check=True, capture_output=True).stdout
    summary = json.loads(printed)["CodeRegions"][0]["SummaryView"]
    cycles = summary["TotalCycles"] / summary["Iterations"]
    return len(FMA.findall(loop)) / cpu.fmas_per_cycle / cycles


def estimate(model: Path, cpu: Cpu) -> tuple[float, float]:
    """The share of the peak, and the share of the model's flops that it speaks for."""
    assembly = assemble(model, cpu.target)
    launches = launches_of(assembly)
    flops: Counter[str] = Counter()
    rows = {}
    for launch in launches:
        if launch["kernel"].startswith(("gemm", "conv")):
            flops[launch["kernel"]] += launch["flops"]
            rows[launch["kernel"]] = math.prod(launch["shape"][-4:][2:])
    time = 0.0
    for kernel, work in flops.items():
        main, *tails = inner_loops(assembly, kernel)
        for tail in tails:
            # A lower tile does the last rows. This is the most that they can be.
            height = MAX_TILE_ROWS * len(FMA.findall(tail)) / len(FMA.findall(main))
            part = work * min(height / rows[kernel], 1)
            time += part / share_of_peak(tail, cpu)
            work -= part
        time += work / share_of_peak(main, cpu)
    return flops.total() / time, flops.total() / sum(launch["flops"] for launch in launches)


def print_estimates(model: Path) -> None:
    print("| CPU | Target | Estimated share of the FMA peak | Flops covered |")
    print("| --- | --- | --- | --- |")
    for cpu in CPUS:
        share, covered = estimate(model, cpu)
        print(f"| {cpu.name} | `{cpu.target}` | {share:.0%} | {covered:.0%} |")
