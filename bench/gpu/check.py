"""Checks dlc's bits and speed on this machine's CPU and first GPU. Needs NumPy and PyTorch."""

import argparse
import itertools
import json
import os
import platform
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from library import HERE, CallFailed, Runtime
from replay import CASES

WORKER = [sys.executable, str(HERE / "run_cases.py")]
#: In their order, each with the share of the time by which it must end, so that all get some.
CHECKS = {"bits": 0.4, "speed": 0.55, "threads": 0.7, "tiles": 0.9, "sanitizer": 1.0}
TIMED = [name for name, case in CASES.items() if case["peer"]]


def targets_of(name: str) -> list[str]:
    return list(CASES[name]["calls"][0]["code"])


def describe_machine() -> dict[str, Any]:
    with Runtime() as runtime:
        try:
            gpu = runtime.gpu()
        except CallFailed as failure:
            gpu = {"capability": 0, "reason": str(failure)}
        cpu = Path("/proc/cpuinfo").read_text().split("\n\n")[0]
        return {"system": platform.platform(), "cpu": cpu, "cores": runtime.cores, "gpu": gpu}


def run_for(seconds: float, command: list[str]) -> tuple[int | None, str, str]:
    """The status is None if time ran out."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # In a group of its own, so that a sanitizer's child ends with it.
    with subprocess.Popen(command, start_new_session=True, **pipes) as child:
        try:
            printed = child.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            os.killpg(child.pid, signal.SIGKILL)
            return None, *child.communicate()
        return child.returncode, *printed


def print_results(check: str, target: str, results: dict[str, dict[str, Any]]) -> None:
    """Neighbours with the same result share a line."""
    for result, group in itertools.groupby(results, results.get):
        first, *others = group
        cases = f"{1 + len(others)} cases" if others else first
        facts = {key: fact for key, fact in result.items() if key not in ("status", "launches")}
        print(f"{result['status']:8}{check} of {cases} on {target}", facts or "", flush=True)


class Visit:
    def __init__(self, report: Path, minutes: float) -> None:
        self._report, self._seconds, self._start = report, 60 * minutes, time.monotonic()
        self._lock = threading.Lock()
        self.machine = describe_machine()
        self.results: list[dict[str, Any]] = []

    def _seconds_left(self, check: str) -> float:
        return self._start + CHECKS[check] * self._seconds - time.monotonic()

    def _add(self, check: str, target: str, results: dict[str, dict[str, Any]]) -> None:
        """The report is whole after each step, in case the visit is cut short."""
        with self._lock:
            for name, result in results.items():
                self.results.append({"check": check, "target": target, "case": name} | result)
            print_results(check, target, results)
            report = {"format": "dlc-hardware-report", "version": 1, "machine": self.machine}
            report |= {"seconds": time.monotonic() - self._start, "results": self.results}
            partial = self._report.with_name(self._report.name + ".partial")
            partial.write_text(json.dumps(report, indent=1))
            partial.replace(self._report)

    def _why_not(self, check: str, target: str) -> str | None:
        gpu = self.machine["gpu"]
        if target.startswith("sm_") and int(target[3:5]) > gpu["capability"]:
            return gpu.get("reason", "the GPU is too old")
        return "out of time" if self._seconds_left(check) <= 0 else None

    def do(self, check: str, target: str, names: list[str]) -> None:
        """A case that ends its process fails, and a new process takes the rest."""
        names = [name for name in names if target in targets_of(name)]
        while names and not (reason := self._why_not(check, target)):
            command = [*WORKER, check, target, *names]
            status, lines, errors = run_for(self._seconds_left(check), command)
            results = [json.loads(line) for line in lines.split("\n")[:-1]]
            if status is not None and len(results) < len(names):
                results.append({"status": "failed", "exit": status, "reason": errors[-2000:]})
            self._add(check, target, dict(zip(names, results, strict=False)))
            names = names[len(results) :]
        self._add(check, target, {name: {"status": "skipped", "reason": reason} for name in names})

    def sanitize(self, target: str) -> None:
        sanitizer = shutil.which("compute-sanitizer")
        names = [name for name in CASES if name not in TIMED]
        tools = "memcheck", "racecheck", "synccheck"
        for done, tool in enumerate(tools):
            reason = self._why_not("sanitizer", target) if sanitizer else "it is not on the PATH"
            result = {"status": "skipped", "reason": reason}
            if not reason:
                command = [sanitizer, "--tool", tool, "--error-exitcode", "1", *WORKER]
                seconds = self._seconds_left("sanitizer") / (len(tools) - done)
                status, printed, errors = run_for(seconds, [*command, "bits", target, *names])
                verdict = {0: "passed", None: "skipped"}.get(status, "failed")
                result = {"status": verdict, "cases_done": printed.count('{"status"')}
                remarks = [line for line in printed.splitlines() if not line.startswith("{")]
                result["output"] = "\n".join([*remarks[:40], errors[-2000:]])
            self._add("sanitizer", target, {tool: result})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--report", type=Path, default=Path("dlc-report.json"))
    parser.add_argument("--minutes", type=float, default=10, help="what is left then is skipped")
    parser.add_argument("--checks", nargs="+", choices=list(CHECKS), default=list(CHECKS))
    parser.add_argument("--small", action="store_true", help="check only the small cases' bits")
    options = parser.parse_args()
    checks = ["bits"] if options.small else options.checks
    visit = Visit(options.report, options.minutes)
    targets = list(dict.fromkeys(target for name in CASES for target in targets_of(name)))
    plain = [target for target in targets if "@" not in target]
    is_new = visit.machine["gpu"]["capability"] >= 90
    gpu = "sm_90" if is_new and "sm_90" in targets else "sm_80"
    if "bits" in checks:
        names = [name for name in CASES if not (options.small and name in TIMED)]
        with ThreadPoolExecutor(visit.machine["cores"]) as pool:
            list(pool.map(lambda target: visit.do("bits", target, names), plain))
    timings = [("speed", gpu)]
    timings += [("threads", target) for target in plain if not target.startswith("sm_")]
    timings += [("tiles", target) for target in (gpu, *targets) if target == gpu or "@" in target]
    for check, target in dict.fromkeys(timings):
        if check in checks:
            visit.do(check, target, TIMED)
    if "sanitizer" in checks and gpu in targets:
        visit.sanitize(gpu)
    counts = Counter(result["status"] for result in visit.results)
    print(", ".join(f"{count} {status}" for status, count in counts.items()), "in", options.report)
    return bool(counts["failed"] or not counts["passed"])


if __name__ == "__main__":
    sys.exit(main())
