"""The test cases that the onnx package ships, run by its own runner through `dlc.backend`.

As a program, runs them all and rewrites docs/onnx-ops.md.
"""

import argparse
import collections
import functools
import subprocess
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnx
import onnx.backend.test
from onnx.backend.test.loader import load_model_tests

import dlc
import dlc._compiler

KINDS = ("node", "simple", "pytorch-converted", "pytorch-operator")
PAGE = Path(__file__).parents[2] / "docs" / "onnx-ops.md"
INTRODUCTION = """\
# Supported ONNX ops

`python/tests/onnx_cases.py` writes this page. [ONNX models](onnx.md) has the types and limits.

Of the {total:,} test cases of onnx {version} under node, simple, pytorch-converted and
pytorch-operator, **{passed:,} pass**, each with the bits of the reference interpreter.
{refused:,} are refused with a message that names the op, type or opset. {random} expect
NumPy's random draws, and {wrong} give a wrong value.

A row counts the cases that use the op. A refused one has a type or another op that dlc lacks.

| Op | Pass | Refused |
|---|---:|---:|
"""


class CheckedBackend:
    """`dlc.backend`, with every result held to the reference interpreter's bits."""

    target = "host"
    supports_device = staticmethod(dlc.backend.supports_device)

    def __init__(self, model):
        targets = dict.fromkeys([self.target, "reference"])
        self._prepared = [dlc.backend.prepare(model, target=target) for target in targets]

    @classmethod
    def prepare(cls, model, device):
        return cls(model)

    def run(self, inputs):
        results = [prepared.run(inputs) for prepared in self._prepared]
        for got, expected in zip(results[0], results[-1], strict=True):
            is_number = expected == expected
            assert ((got == got) == is_number).all(), "NaNs differ from the reference's"
            assert got[is_number].tobytes() == expected[is_number].tobytes(), "bits differ"
        return results[0]


@functools.cache
def _runner():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return onnx.backend.test.BackendTest(CheckedBackend).tests


@functools.cache
def cases():
    """The folder of each case, by name."""
    found = [case for kind in KINDS for case in load_model_tests(kind=kind)]
    return dict(sorted((case.name, Path(case.model_dir)) for case in found))


def ops_of(name):
    return {node.op_type for node in onnx.load(cases()[name] / "model.onnx").graph.node}


def draws_at_random(name):
    if name.startswith("test_training_dropout"):
        return "zero_ratio" not in name
    return any(op.startswith(("Random", "Bernoulli")) for op in ops_of(name))


def run(name):
    """Raises `dlc.Error` if the case is refused, and `AssertionError` if its result is wrong."""
    method = f"{name}_cpu"
    getattr(_runner()(method), method)()


def outcome(name):
    try:
        run(name)
    except dlc.Error as error:
        # Any other error is a fault, such as a compiler that crashed.
        causes = ("unsupported op", "not supported", "dlc reads opsets", "for static shapes")
        is_refusal = any(cause in str(error) for cause in causes)
        return "refused" if is_refusal else "wrong", str(error)
    except AssertionError as error:
        return "random" if draws_at_random(name) else "wrong", " ".join(str(error).split())
    return "passed", ""


def write_page(outcomes):
    counts = collections.Counter(
        (op, result) for name, result in outcomes.items() for op in ops_of(name)
    )
    listing = [dlc._compiler.TOOLS / "dlc-compile", "--list-onnx-ops"]
    rows = [
        f"| {op} | {counts[op, 'passed']} | {counts[op, 'refused']} |\n"
        for op in subprocess.check_output(listing, text=True).split()
    ]
    results = list(outcomes.values())
    totals = {kind: results.count(kind) for kind in ("passed", "refused", "random", "wrong")}
    introduction = INTRODUCTION.format(total=len(results), version=onnx.__version__, **totals)
    PAGE.write_text(introduction + "".join(rows))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the cases whose name has one of these")
    parser.add_argument("--target", default="host")
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    CheckedBackend.target = arguments.target
    names = [name for name in cases() if any(word in name for word in arguments.words or [""])]
    outcomes = {}
    _runner()
    with ThreadPoolExecutor(arguments.jobs) as pool:
        for name, (result, detail) in zip(names, pool.map(outcome, names), strict=True):
            outcomes[name] = result
            print(result, name, detail[:300], flush=True)
    print(dict(collections.Counter(outcomes.values())))
    if not arguments.words and arguments.target == "host":
        write_page(outcomes)


if __name__ == "__main__":
    main()
