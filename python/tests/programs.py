"""Small models, and ways to start the tools, for the tests of everything around the compiler."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import dlc._compiler

ROOT = Path(__file__).parents[2]
BUILD = dlc._compiler.TOOLS.resolve().parent
DEMO = ROOT / "examples" / "demo.mlir"

# Small whole numbers make float32 exact, so that NumPy gives the very bits to expect.
WEIGHTS = (np.arange(64 * 48).reshape(64, 48) % 7 - 3).astype(np.float32)


def model_of(nodes, inputs, outputs, initializers=None, element=TensorProto.FLOAT):
    """`inputs` has shapes by name, and `initializers` arrays by name."""
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info(name, element, shape) for name, shape in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(array, name) for name, array in (initializers or {}).items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)])


def dense(batch="batch", weights=WEIGHTS):
    """y = relu(x @ weights), in the nodes `product` and `relu`."""
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["h"], name="product"),
        helper.make_node("Relu", ["h"], ["y"], name="relu"),
    ]
    return model_of(nodes, {"x": [batch, len(weights)]}, ["y"], {"w": weights})


def dense_input(batch=2):
    return (np.arange(batch * 64).reshape(batch, 64) % 5 - 2).astype(np.float32)


def dense_output(x, weights=WEIGHTS):
    return np.maximum(x @ weights, 0)


def save(model, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path, **options)
    return path


def start(*command, env=None, **options):
    """Runs a command to its end. `env` adds to the environment."""
    return subprocess.run(
        [str(word) for word in command],
        env=os.environ | {name: str(value) for name, value in (env or {}).items()},
        capture_output=True,
        text=True,
        timeout=1800,
        **options,
    )


def output_of(*command, **options):
    result = start(*command, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def refusal(tool, *arguments, **options):
    """The one line with which a tool turns down its arguments."""
    result = start(tool, *arguments, **options)
    assert result.returncode == 1, result.stdout + result.stderr
    (line,) = result.stderr.splitlines()
    assert line.startswith(f"{tool}: error: ")
    return line.removeprefix(f"{tool}: error: ")


def python(script, *arguments, **options):
    return output_of(sys.executable, "-c", textwrap.dedent(script), *arguments, **options)


def digests(printed):
    """The digests in what dlc-run printed."""
    found = [line.split()[1] for line in printed.splitlines() if line.startswith("  sha256 ")]
    assert found
    return found
