"""Checks dlc's bits and speed on this machine's first visible GPU. Needs PyTorch and NumPy."""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from library import HERE, Runtime, digest, large_inputs

CASES = json.loads((HERE / "cases.json").read_text())
#: The share of PyTorch's speed that dlc aims for.
GOALS = {"gemm": 0.75, "resnet50": 0.7}


def report(passed: bool, text: str) -> bool:
    print("passed " if passed else "FAILED ", text, flush=True)
    return passed


def targets_for(runtime: Runtime) -> list[str]:
    return ["sm_80", "sm_90"] if runtime.capability >= 90 else ["sm_80"]


def check_bits(names: list[str]) -> bool:
    runtime = Runtime(checked=True)
    results = []
    for name in names:
        case = CASES[name]
        saved = HERE / "cases" / f"{name}.npz"
        inputs = list(np.load(saved).values()) if saved.exists() else large_inputs(case["inputs"])
        for target in targets_for(runtime):
            outputs = [np.empty(each["shape"], each["dtype"]) for each in case["outputs"]]
            runtime.run(runtime.load(name, target), inputs, outputs)
            wrong = [
                expected["label"]
                for output, expected in zip(outputs, case["outputs"], strict=True)
                if digest(output) != expected["digest"]
            ]
            verdict = (
                f"differs from the CPU in {'; '.join(wrong)}" if wrong else "has the CPU's bits"
            )
            results.append(report(not wrong, f"{name} for {target} on {runtime.name} {verdict}"))
    return all(results)


def check_with_sanitizer() -> bool:
    sanitizer = shutil.which("compute-sanitizer")
    if not sanitizer:
        print("skipped compute-sanitizer, which is not on the PATH")
        return True
    results = []
    for tool in ("memcheck", "racecheck", "synccheck"):
        command = [sanitizer, "--tool", tool, "--error-exitcode", "1", sys.executable, __file__]
        done = subprocess.run([*command, "--small"], capture_output=True, text=True, check=False)
        detail = f"\n{done.stdout}{done.stderr}" if done.returncode else ""
        results.append(report(done.returncode == 0, f"compute-sanitizer --tool {tool}{detail}"))
    return all(results)


def milliseconds(work: Callable[[], Any], synchronize: Callable[[], None]) -> float:
    """The median of 7 rounds of 10 calls, after one round to warm up."""
    rounds = []
    for _ in range(8):
        synchronize()
        start = time.perf_counter()
        for _ in range(10):
            work()
        synchronize()
        rounds.append((time.perf_counter() - start) * 100)
    return statistics.median(rounds[1:])


def check_speed(name: str) -> bool:
    import torch
    from resnet import resnet

    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    runtime = Runtime(checked=False)
    model = runtime.load(name, targets_for(runtime)[-1])
    peer = torch.matmul if name == "gemm" else resnet().cuda()
    inputs = [torch.from_numpy(array).cuda() for array in large_inputs(CASES[name]["inputs"])]
    expected = peer(*inputs)
    output = torch.empty_like(expected)
    stream = torch.cuda.current_stream().cuda_stream
    ours = milliseconds(
        lambda: runtime.enqueue(model, inputs, [output], stream), torch.cuda.synchronize
    )
    theirs = milliseconds(lambda: peer(*inputs), torch.cuda.synchronize)
    error = float((output - expected).norm() / expected.norm())
    return report(
        theirs / ours >= GOALS[name] and error < 1e-4,
        f"{name}: dlc {ours:.2f} ms, PyTorch {theirs:.2f} ms, {theirs / ours:.2f} of its speed "
        f"(goal {GOALS[name]}); results {error:.1e} apart",
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="check only the small cases' bits")
    if parser.parse_args().small:
        return not check_bits([name for name in CASES if name not in GOALS])
    results = [check_bits(list(CASES)), check_with_sanitizer()]
    results += [check_speed(name) for name in GOALS if name in CASES]
    return not all(results)


if __name__ == "__main__":
    sys.exit(main())
