"""The benchmark's table and chart."""

import importlib.metadata
import re
import statistics
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

PACKAGES = ["onnxruntime", "openvino", "torch", "iree-base-runtime"]


@dataclass
class Result:
    seconds: float
    open_seconds: float
    peak_bytes: int


@dataclass
class Row:
    name: str
    group: str
    threads: int
    compile_seconds: float
    flops: float
    results: dict[str, Result]

    @property
    def peers(self) -> list[str]:
        """The fastest first."""
        return sorted(set(self.results) - {"dlc"}, key=lambda name: self.results[name].seconds)

    @property
    def ratio(self) -> float:
        if not self.peers:
            return float("nan")
        return self.results[self.peers[0]].seconds / self.results["dlc"].seconds


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.3g}" if seconds < 0.1 else f"{seconds * 1e3:.0f}"


def _cells(row: Row, peak: float) -> list[str]:
    ours, theirs = row.results["dlc"], row.results.get("onnxruntime")
    peers = ", ".join(f"{name} {_milliseconds(row.results[name].seconds)}" for name in row.peers)
    both = [ours, theirs] if theirs else [ours]
    return [
        row.name,
        str(row.threads),
        _milliseconds(ours.seconds),
        f"**{row.ratio:.2f}**",
        peers,
        f"{row.flops / ours.seconds / peak:.0%}",
        " / ".join(f"{each.peak_bytes / 2**20:.0f}" for each in both),
        " / ".join(f"{each.open_seconds:.2f}" for each in both),
        f"{row.compile_seconds:.1f}",
    ]


def print_table(heads: list[str], rows: list[list[str]]) -> None:
    for cells in [heads, ["---"] * len(heads), *rows]:
        print("| " + " | ".join(cells) + " |")


def print_report(rows: list[Row], peaks: dict[int, float]) -> None:
    cpus = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    installed = {each.name.replace("_", "-"): each for each in importlib.metadata.distributions()}
    versions = [f"{name} {installed[name].version}" for name in PACKAGES if name in installed]
    measured = [f"{peak / 1e9:.0f} GFLOP/s on {threads}" for threads, peak in peaks.items()]
    print(f"CPU: {', '.join(set(cpus))}. FMA peak by threads: {', '.join(measured)}.")
    print(f"Peers: {', '.join(versions)}.\n")
    heads = ["Workload", "Threads", "dlc, ms", "Ratio", "Peers, ms", "Of peak"]
    heads += ["Memory, MiB", "Open, s", "Compile, s"]
    print_table(heads, [_cells(row, peaks[row.threads]) for row in rows])
    for threads in peaks:
        ratios = [row.ratio for row in rows if row.group == "gemm" and row.threads == threads]
        if ratios:
            mean = statistics.geometric_mean(ratios)
            print(f"\nGeometric mean of the gemm ratios at {threads} thread(s): {mean:.2f}")


def draw_chart(rows: list[Row], path: Path) -> None:
    from matplotlib.figure import Figure

    names = list(dict.fromkeys(row.name for row in rows))
    figure = Figure(figsize=(7, 1 + 0.3 * len(names)), layout="constrained")
    axes = figure.subplots()
    ordered = sorted(rows, key=lambda row: row.threads)
    series = [(threads, list(group)) for threads, group in groupby(ordered, lambda r: r.threads)]
    for number, (threads, group) in enumerate(series):
        height = 0.8 / len(series)
        places = [names.index(row.name) - 0.4 + (number + 0.5) * height for row in group]
        lengths = [row.ratio - 1 for row in group]
        axes.barh(places, lengths, height, left=1, label=f"{threads} thread(s)")
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.axvline(1, color="black", linewidth=1)
    axes.set_yticks(range(len(names)), names)
    axes.invert_yaxis()
    axes.set_xlabel("The fastest peer's time over dlc's")
    axes.legend()
    figure.savefig(path)
