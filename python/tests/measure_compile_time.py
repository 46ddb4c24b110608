"""Prints the CPU time that dlc-compile takes for graphs of growing length."""

import resource
import subprocess
import tempfile
from pathlib import Path

import onnx
from onnx_models import parse

import dlc._compiler

# The shape arithmetic is one chain, in which each layer's depends on the one before.
LAYER = """
    s{next} = Mul(s{this}, one)  a{this} = Reshape(x{this}, s{next})
    b{this} = MatMul(a{this}, w)  c{this} = Softmax(b{this})  x{next} = Add(c{this}, x{this})
"""


def chain(layers):
    body = "".join(LAYER.format(this=n, next=n + 1) for n in range(layers))
    return parse(f"""g (float[8,16] x0, float[16,16] w) => (float[8,16] x{layers})
        <int64[2] s0 = {{8, 16}}, int64 one = {{1}}> {{ {body} }}""")


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for layers in (20, 200, 2000):
            onnx.save(chain(layers), path := Path(folder, "chain.onnx"))
            start = cpu_seconds()
            command = [dlc._compiler.TOOLS / "dlc-compile", path, "-o", path.with_suffix(".so")]
            subprocess.run(command, check=True)
            print(f"{5 * layers} nodes: {cpu_seconds() - start:.2f} s", flush=True)
