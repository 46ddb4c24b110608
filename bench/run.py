"""Times dlc beside its peers, in alternating turns, and prints the table of docs/performance.md."""

import argparse
import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from courses import COURSES, print_courses
from estimate import print_estimates
from exported_decoder import print_exported_decoder
from language import LANGUAGE, print_language, print_smollm
from many_cores import print_many_cores
from quantized import QUANTIZED, print_quantized
from ranges import print_ranges
from report import Result, Row, draw_chart, print_report
from scaling import print_scaling
from sentences import print_sentences
from sorting import print_sorting
from training import TRAINING, print_training
from worker import Worker, alternate
from workloads import RANGED, WORKLOADS, Workload, vision

#: Peers round differently, but one that is further off is computing something else.
AGREEMENT = 1e-2


def compile_cold(model: Path) -> tuple[float, float]:
    """Fills the empty cache. Returns the seconds that took, and the flops that dlc does."""
    import dlc

    start = time.perf_counter()
    dlc.compile(model)
    seconds = time.perf_counter() - start
    (compiled,) = Path(os.environ["DLC_CACHE_DIR"]).rglob("*.so")
    flops = re.findall(rb'"flops":([0-9.e+]+)', compiled.read_bytes())
    return seconds, sum(map(float, flops))


def measure_peak(threads: int) -> float:
    """The FMA peak in flops per second, as `dlc-run --profile` measures it."""
    demo = Path(__file__).parents[1] / "examples/demo.mlir"
    command = ["dlc-run", demo, "--random-inputs", "--profile", f"--threads={threads}"]
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return 1e9 * float(re.findall(r"FMA peak ([0-9.]+)", printed)[0])


def race(engines: list[str], folder: Path, threads: int) -> dict[str, Result]:
    workers: dict[str, Worker] = {}
    with contextlib.ExitStack() as stack:
        for engine in engines:
            try:
                workers[engine] = Worker(engine, folder, threads)
            except (RuntimeError, EOFError) as error:
                if engine == engines[0]:
                    raise
                print(f"{engine} is left out: {error!s:.300}", file=sys.stderr)
            else:
                stack.callback(workers[engine].close)
        alternate(list(workers.values()), drops_slow_peers=True)
        ours = workers[engines[0]].output
        for engine, worker in workers.items():
            distance = np.linalg.norm(worker.output - ours) / np.linalg.norm(ours)
            if not distance <= AGREEMENT:
                print(f"{engine}'s result is {distance:.1e} from dlc's", file=sys.stderr)
        return {
            engine: Result(each.seconds, each.open_seconds, each.peak_bytes())
            for engine, each in workers.items()
        }


def measure(workload: Workload, options: argparse.Namespace, peaks: dict[int, float]) -> list[Row]:
    folder = workload.prepare(options.models)
    engines = ["dlc", *(peer for peer in workload.peers if peer not in options.without)]
    with tempfile.TemporaryDirectory() as cache:
        os.environ["DLC_CACHE_DIR"] = cache
        compile_seconds, flops = compile_cold(folder / "model.onnx")
        rows = []
        for threads in options.threads:
            results = race(engines, folder, threads)
            # Whatever else runs only lowers a reading, so the highest of the whole run counts.
            peaks[threads] = max(peaks[threads], measure_peak(threads))
            rows.append(
                Row(workload.name, workload.group, threads, compile_seconds, flops, results)
            )
            times = ", ".join(f"{name} {each.seconds * 1e3:.4g}" for name, each in results.items())
            print(f"{workload.name} on {threads}: {times} ms", file=sys.stderr)
        return rows


def parse_arguments() -> argparse.Namespace:
    groups = [*sorted({workload.group for workload in WORKLOADS})]
    groups += ["courses", "sentences", "ranges", "sorting", "training", "torch.compile"]
    groups += ["quantized", "language", "generation", "state", "scaling", "cores", "estimates"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"workloads, or groups of them: {groups}")
    parser.add_argument(
        "--torchvision", nargs="+", default=[], metavar="NAME", help="further networks to time"
    )
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--without", nargs="+", default=[], metavar="PEER")
    parser.add_argument("--chart", type=Path, help="draw the ratios to this file")
    parser.add_argument("--json", type=Path, help="save the measurements to this file")
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    parser.add_argument("--models", type=Path, default=cache / "dlc-dev/bench")
    options = parser.parse_args()
    workloads = WORKLOADS + RANGED + COURSES + QUANTIZED + LANGUAGE + TRAINING
    known = [*groups, *(workload.name for workload in workloads)]
    for name in options.names:
        if name not in known:
            parser.error(f"unknown workload '{name}'; choose from {', '.join(known)}")
    return options


def main() -> None:
    options = parse_arguments()
    # These hold OpenBLAS to an older CPU's kernels, and CI keeps OpenVINO's telemetry off.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    os.environ["CI"] = "true"
    peaks = dict.fromkeys(options.threads, 0.0)
    wants_all = not options.names and not options.torchvision

    def among(workloads: list[Workload]) -> list[Workload]:
        return [x for x in workloads if wants_all or {x.name, x.group} & {*options.names}]

    chosen = among(WORKLOADS)
    chosen += [vision(name, "further") for name in options.torchvision]
    rows = [row for workload in chosen for row in measure(workload, options, peaks)]
    if rows:
        print_report(rows, peaks)
    if wants_all or "sentences" in options.names:
        print_sentences(options.threads)
    if ranged := among(RANGED):
        print_ranges(ranged, options.models, options.threads)
    if courses := among(COURSES):
        print_courses(courses, options.models, options.threads, race)
    if quantized := among(QUANTIZED):
        print_quantized(quantized, options.models, options.threads, race)
    if language := among(LANGUAGE):
        print_language(language, options.models, max(options.threads))
    if wants_all or "generation" in options.names:
        print_smollm(options.models, max(options.threads))
    if wants_all or "state" in options.names:
        print_exported_decoder(options.models, max(options.threads))
    if trained := among(TRAINING):
        print_training(trained, options.models, options.threads, race)
    if wants_all or "sorting" in options.names:
        print_sorting(options.threads)
    if wants_all or "scaling" in options.names:
        print_scaling(options.models)
    if wants_all or "cores" in options.names:
        print_many_cores(options.models)
    if wants_all or "estimates" in options.names:
        resnet = next(workload for workload in WORKLOADS if workload.name == "resnet50")
        print("\nResNet-50 on CPUs that are not at hand, by llvm-mca:\n")
        print_estimates(resnet.prepare(options.models) / "model.onnx")
    if options.json:
        options.json.write_text(json.dumps(rows, default=vars))
    if options.chart:
        draw_chart(rows, options.chart)


if __name__ == "__main__":
    main()
