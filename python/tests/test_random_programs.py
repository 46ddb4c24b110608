"""Random nests of loops, branches and measured sizes, whose tensors share buffers in every way.

All values are small whole numbers, so ONNX Runtime takes the same course and gives the same bits.
"""

import itertools
import random

import numpy as np
import pytest
from onnx_models import network, run_onnxruntime
from onnx_ranges import WIDE
from programs_in_onnx import CONSTANTS, f32, i64

import dlc

WEIGHTS = CONSTANTS | {
    "w": f32([[1, -2, 3], [2, 0, -1], [-3, 1, 2]]),
    "seven": f32(7),
    "three": i64(3),
    "four": i64(4),
    "row0": i64([[0]]),
    "l9": i64([9]),
}


class Writer:
    """Every tensor of a pool is `float[?,3]`, and may have no rows."""

    def __init__(self, seed):
        self.random, self.numbers, self.lines = random.Random(seed), itertools.count(), []

    def name(self):
        return f"t{next(self.numbers)}"

    def op(self, op, *inputs):
        self.lines.append(f"{(name := self.name())} = {op}({', '.join(inputs)})")
        return name

    def pick(self, pool):
        return self.random.choice(pool[-3:] if self.random.random() < 0.6 else pool)

    def small(self, x):
        return self.op("Mod<fmod=1>", x, "seven")

    def row(self, pool):
        return self.small(self.op("ReduceSum", self.pick(pool), "l0"))

    def count(self, pool):
        """From 0 to 3."""
        total = self.op("Cast<to=7>", self.op("ReduceSum<keepdims=0>", self.pick(pool)))
        return self.op("Mod", total, "four")

    def region(self, arguments, write):
        outer, self.lines = self.lines, []
        results = [f"{kind} {self.op('Identity', x)}" for kind, x in write()]
        body, self.lines = "\n".join(self.lines), outer
        return f"{self.name()} ({', '.join(arguments)}) => ({', '.join(results)}) {{\n{body}\n}}"

    def branch(self, pool, depth):
        def case():
            own = self.grow(pool, 3, depth + 1)
            return [("float[?,3]", self.pick(own)) for _ in results]

        results = [self.name() for _ in range(self.random.randint(1, 2))]
        holds = self.op("Greater", self.count(pool), "one")
        cases = f"then_branch = {self.region([], case)}, else_branch = {self.region([], case)}"
        self.lines.append(f"{', '.join(results)} = If({holds}) <{cases}>")
        return results

    def loop(self, pool, depth):
        def body():
            own = self.grow(pool + carried, 4, depth + 1)
            goes_on = self.op("Greater", self.count(own), "zero") if ends_early else go
            nexts = [
                self.small(self.op("Add", x, self.row(own))) if keeps_shapes else self.pick(own)
                for x in self.random.sample(carried, len(carried))
            ]
            return [
                ("bool", goes_on),
                *(("float[?,3]", x) for x in nexts),
                ("float[1,3]", self.row(own)),
            ]

        carried = [self.name() for _ in range(self.random.randint(1, 2))]
        ends_early, keeps_shapes = (self.random.random() < 0.5 for _ in range(2))
        trips = self.op("Add", self.count(pool), "one") if self.random.random() < 0.5 else "three"
        first, go = [self.pick(pool) for _ in carried], self.name()
        arguments = [f"int64 {self.name()}", f"bool {go}", *(f"float[?,3] {x}" for x in carried)]
        results = [self.name() for _ in range(len(carried) + 1)]
        text = f"Loop({trips}, yes, {', '.join(first)}) <body = {self.region(arguments, body)}>"
        self.lines.append(f"{', '.join(results)} = {text}")
        return [*results[:-1], self.op("Squeeze", results[-1], "l1")]

    def grow(self, pool, steps, depth=0):
        pool, op = list(pool), self.op
        for _ in range(self.random.randint(1, steps)):
            x, kind = self.pick(pool), self.random.randrange(11 if depth < 2 else 8)
            if kind == 0:
                pool.append(op("Neg", x))
            elif kind == 1:
                pool.append(self.small(op("Add", x, self.row(pool))))
            elif kind == 2:
                pool.append(self.small(op("MatMul", x, "w")))
            elif kind == 3:
                pool.append(op("Concat<axis=0>", x, self.pick(pool)))
            elif kind == 4:
                pool.append(op("Slice", x, op("Unsqueeze", self.count(pool), "l0"), "l9", "l0"))
            elif kind == 5:
                base = op("Concat<axis=0>", pool[-1], op("Abs", x), "w")
                pool.append(op("ScatterND", base, "row0", self.row(pool)))
            elif kind == 6:
                wide = op("Concat<axis=1>", op("Transpose", x), op("Transpose", self.pick(pool)))
                pool.append(op("Transpose", op("Abs", wide)))
            elif kind == 7:
                rows = op("Unsqueeze", op("Add", self.count(pool), "one"), "l0")
                pool.append(op("Expand", self.row(pool), op("Concat<axis=0>", rows, "l1")))
            else:
                pool += (self.branch if kind == 8 else self.loop)(pool, depth)
        return pool


def check(seed, targets):
    writer = Writer(seed)
    pool = writer.grow(writer.grow(["x", "w"], 6), 6)
    outputs = [writer.op("Identity", x) for x in dict.fromkeys([pool[-1], writer.pick(pool)])]
    model = network(f"(float[n,3] x) => ({', '.join(outputs)})", "\n".join(writer.lines), **WEIGHTS)
    values = np.random.default_rng(seed)
    feed_sets = [{"x": f32(values.integers(-6, 7, (n, 3)))} for n in (4, 1, 19, 2)]
    # Its optimizer breaks some nested regions.
    expected = [run_onnxruntime(model, feeds, optimizes=False) for feeds in feed_sets]
    for target in itertools.chain(["reference"], targets()):
        compiled = dlc.compile(model, target, dims={"n": WIDE})
        for feeds, results in zip(feed_sets, expected, strict=True):
            for ours, theirs in zip(compiled.run(feeds).values(), results, strict=True):
                np.testing.assert_array_equal(ours, theirs, target, strict=True)


@pytest.mark.parametrize("seed", range(6))
def test_a_random_program(seed, targets):
    check(seed, targets)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6, 150))
def test_more_random_programs(seed, targets):
    check(seed, targets)
