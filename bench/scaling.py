"""What a larger batch costs dlc."""

import contextlib
import os
from pathlib import Path

from worker import Worker, alternate
from workloads import vision

NETWORKS = ["resnet18", "mobilenet_v2"]


def print_scaling(models: Path) -> None:
    cores = len(os.sched_getaffinity(0))
    print(f"\nTime as a multiple of that of batch 1 on {cores} threads:\n")
    print("| Network | Batch 10 |\n| --- | --- |")
    for name in NETWORKS:
        one, ten = (vision(name, batch=batch).prepare(models) for batch in (1, 10))
        with contextlib.ExitStack() as stack:
            workers = [
                stack.enter_context(contextlib.closing(Worker("dlc", folder, cores)))
                for folder in (one, ten)
            ]
            alternate(workers)
        base, batched = (worker.seconds for worker in workers)
        print(f"| {name} | {batched / base:.2f} |")
