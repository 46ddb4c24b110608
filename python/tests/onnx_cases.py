"""The test cases that the onnx package ships, run by its own runner through `dlc.backend`.

As a program, prints the outcome of each, and fails if one is not the expected outcome.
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

`python/tests/onnx_cases.py --write-page` writes this page. [ONNX models](onnx.md) has the types,
the limits and the test results.

The second column counts the test cases of onnx {version} that use the op.

| Op | Cases |
|---|---:|
"""

#: The cases that dlc refuses. Every other one must pass, apart from those below.
REFUSED = frozenset(Path(__file__).with_name("onnx_refused_cases.txt").read_text().split())
#: The cases whose expected values dlc departs from on purpose. docs/onnx.md says why.
DEPARTURES = frozenset(
    {
        "test_dft_inverse",
        "test_dft_inverse_opset19",
        "test_maxunpool_export_with_output_shape",
        "test_resize_downsample_scales_cubic_align_corners",
        "test_resize_downsample_scales_linear_align_corners",
    }
)


class BitsDiffer(Exception):
    """Compiled code and the reference interpreter disagree."""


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
            if ((got == got) != is_number).any():
                raise BitsDiffer("NaNs differ from the reference's")
            if got[is_number].tobytes() != expected[is_number].tobytes():
                raise BitsDiffer("bits differ from the reference's")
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
    nodes = onnx.load(cases()[name] / "model.onnx").graph.node
    return {f"{node.domain}.{node.op_type}".lstrip(".") for node in nodes}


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
        causes = ("unsupported op", "not supported", "dlc reads opsets", "on the data in")
        is_refusal = any(cause in str(error) for cause in causes)
        return "refused" if is_refusal else "fault", str(error)
    except BitsDiffer as error:
        return "fault", str(error)
    except AssertionError as error:
        return "random" if draws_at_random(name) else "differs", " ".join(str(error).split())
    return "passed", ""


def expected_outcome(name):
    if name in REFUSED:
        return "refused"
    if name in DEPARTURES:
        return "differs"
    return "random" if draws_at_random(name) else "passed"


def one_case_of_each_op():
    """For each op, a case that uses no other and must pass."""
    chosen = {}
    for name in cases():
        if len(ops := ops_of(name)) == 1 and expected_outcome(name) == "passed":
            chosen.setdefault(ops.pop(), name)
    return chosen


def listed_ops():
    listing = [dlc._compiler.TOOLS / "dlc-compile", "--list-onnx-ops"]
    return subprocess.check_output(listing, text=True).split()


def write_page():
    counts = collections.Counter(op for name in cases() for op in ops_of(name))
    rows = [f"| {op} | {counts[op]} |\n" for op in listed_ops()]
    PAGE.write_text(INTRODUCTION.format(version=onnx.__version__) + "".join(rows))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the cases whose name has one of these")
    parser.add_argument("--target", default="host")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--write-page", action="store_true", help="rewrite docs/onnx-ops.md")
    arguments = parser.parse_args()
    if arguments.write_page:
        write_page()
        return
    CheckedBackend.target = arguments.target
    names = [name for name in cases() if any(word in name for word in arguments.words or [""])]
    outcomes = {}
    _runner()
    with ThreadPoolExecutor(arguments.jobs) as pool:
        for name, (result, detail) in zip(names, pool.map(outcome, names), strict=True):
            outcomes[name] = result
            print(result, name, detail[:300], flush=True)
    print(dict(collections.Counter(outcomes.values())))
    if unexpected := [name for name in names if outcomes[name] != expected_outcome(name)]:
        raise SystemExit(f"unexpected outcomes: {' '.join(unexpected)}")


if __name__ == "__main__":
    main()
