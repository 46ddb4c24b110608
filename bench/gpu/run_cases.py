"""Does one kind of check for one target and some cases, and prints a line of JSON for each."""

import json
import os
import sys

import clocks
import numpy as np
import replay
from library import UNSUPPORTED_CPU, CallFailed, Runtime

CHECKS = {
    "bits": replay.check_bits,
    "speed": clocks.beside_pytorch,
    "tiles": clocks.by_launch,
    "threads": clocks.by_threads,
}


def main(check: str, target: str, *names: str) -> None:
    # What libraries print must not mix with the results.
    with os.fdopen(os.dup(1), "w") as results, Runtime() as keeper:
        os.dup2(2, 1)
        if target.startswith("sm_"):
            # Else each case would wait for a new CUDA context.
            keeper.on_device(np.zeros(1))
        for name in names:
            try:
                result = CHECKS[check](name, target)
            except CallFailed as failure:
                if failure.status != UNSUPPORTED_CPU:
                    # A fault spoils a CUDA context for good, so the next case needs a new process.
                    raise
                result = {"status": "skipped", "reason": str(failure)}
            print(json.dumps(result), file=results, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
