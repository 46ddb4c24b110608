"""ONNX models that loop, branch or measure, each with feeds that take different courses."""

import numpy as np
from onnx_models import network

RANDOM = np.random.default_rng(15)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def i64(value):
    return np.asarray(value, np.int64)


def f32(value):
    return np.asarray(value, np.float32)


CONSTANTS = {
    "zero": i64(0), "one": i64(1), "two": i64(2), "last": i64(-1), "yes": np.asarray(True),
    "l0": i64([0]), "l1": i64([1]), "l2": i64([2]), "open": i64([-1]), "end": i64([2**63 - 1]),
    "forever": i64(2**63 - 1), "f0": f32(0), "half": f32(0.5), "ten": f32(10), "w": normal(3, 3),
}  # fmt: skip
ROWS = [{"x": normal(n, 3)} for n in (5, 1, 18)]
SIGNS = [{"x": sign * np.abs(normal(n, 3))} for n, sign in ((4, 1), (4, -1), (19, 1), (2, -1))]
#: A signature, the nodes, and sets of feeds.
MODELS = {}


def define(name, signature, body, feeds):
    MODELS[name] = (network(signature, body, **CONSTANTS), feeds)


X_TO_Y = "(float[n,3] x) => (y)"
IS_POSITIVE = "s = ReduceSum<keepdims=0>(x) positive = Greater(s, f0)"
LENGTH = "shape = Shape(x) n = Gather(shape, zero)"
STEP = "(int64 i, bool go"

define("if_on_data", X_TO_Y, IS_POSITIVE + """
    h = If(positive) <then_branch = a () => (float[?,3] u) { u = MatMul(x, w) },
                      else_branch = b () => (float[?,3] v) { v = Identity(x) }>
    y = Tanh(h)""", SIGNS)  # fmt: skip
define("if_with_other_shapes", "(float[n,3] x) => (y, z)", IS_POSITIVE + """
    h, z = If(positive) <
        then_branch = a () => (float[?,?] u, int64 p) { u = Concat<axis=1>(x, x) p = Abs(one) },
        else_branch = b () => (float[?,?] v, int64 q) { v = Transpose(x) q = Size(x) }>
    y = Softmax(h)""", SIGNS)  # fmt: skip
define("if_on_a_size", X_TO_Y, LENGTH + """
    long = Greater(n, two)
    y = If(long) <then_branch = a () => (float[3] u) { u = Gather(x, two) },
                  else_branch = b () => (float[3] v) { v = ReduceSum<keepdims=0>(x, l0) }>""",
    [{"x": normal(n, 3)} for n in (3, 1, 2, 9)])  # fmt: skip
define("for_with_rows", "(float[n,3] x) => (y, rows, steps)", LENGTH + """
    start = ReduceMean<keepdims=0>(x, l0)
    y, rows, steps = Loop(n, yes, start) <body = b """ + STEP + """, float[3] h)
            => (bool on, float[3] next, float[3] row, int64 step) {
        on = Identity(go) item = Gather(x, i) mixed = MatMul(h, w) sum = Add(mixed, item)
        next = Tanh(sum) row = Identity(next) step = Mul(i, i) }>""", ROWS)  # fmt: skip
define("while_with_rows", "(float[n,3] x) => (y, rows)", """
    a = Abs(x)
    y, rows = Loop("", yes, a) <body = b """ + STEP + """, float[?,3] h)
            => (bool on, float[?,3] next, float top) {
        next = Mul(h, half) top = ReduceMax<keepdims=0>(next) on = Greater(top, half) }>""",
    [{"x": normal(2, 3) * f32(scale)} for scale in (1e3, 0.01, 1e30)])  # fmt: skip
define("count_from_data", "(float[n,3] x, int64 count, bool begin) => (y, rows)", """
    y, rows = Loop(count, begin, x) <body = b """ + STEP + """, float[?,3] h)
            => (bool on, float[?,3] next, float[?,3] row) {
        on = Identity(go) next = Add(h, x) row = Neg(h) }>""",
    [{"x": normal(2, 3), "count": i64(count), "begin": np.asarray(True)} for count in (3, 1, 700)],
)  # fmt: skip
define("swapped_and_kept", "(float[n,3] x) => (y, z, same)", LENGTH + """
    other = Neg(x)
    y, z, same = Loop(n, "", x, other, w) <body = b """ + STEP + """, float[?,3] p, float[?,3] q,
            float[3,3] m) => (bool on, float[?,3] p2, float[?,3] q2, float[3,3] m2) {
        on = Identity(go) p2 = Identity(q) m2 = Identity(m) r = MatMul(p, m) q2 = Sin(r) }>""",
    ROWS)  # fmt: skip
define("growing", X_TO_Y, """
    y = Loop(forever, yes, x) <body = b """ + STEP + """, float[?,3] h)
            => (bool on, float[?,3] next) {
        total = ReduceSum(h, l0) more = Abs(total) next = Concat<axis=0>(h, more)
        top = ReduceMax<keepdims=0>(more) on = Less(top, ten) }>""", ROWS)  # fmt: skip
define("shrinking", X_TO_Y, """
    y = Loop("", yes, x) <body = b """ + STEP + """, float[?,3] h)
            => (bool on, float[?,3] next) {
        rest = Slice(h, l1, end, l0) next = Mul(rest, half)
        size = Size(next) left = Div(size, two) on = Greater(left, two) }>""",
    [{"x": normal(n, 3)} for n in (5, 2, 18)])  # fmt: skip
define("prefixes", X_TO_Y, LENGTH + """
    y = Loop(n, yes) <body = b """ + STEP + """) => (bool on, float[3] row) {
        on = Identity(go) after = Add(i, one) stop = Unsqueeze(after, l0)
        seen = Slice(x, l0, stop, l0)
        row = ReduceMean<keepdims=0>(seen, l0) }>""", ROWS)  # fmt: skip
define("nested", "(float[n,3] x) => (y, rows)", LENGTH + """
    y, rows = Loop(n, yes, w) <body = b """ + STEP + """, float[3,3] h)
            => (bool on, float[3,3] next, float[3,3] row) {
        on = Identity(go) item = Gather(x, i)
        row = Loop(i, yes, h) <body = c (int64 j, bool g, float[3,3] k) => (bool o, float[3,3] m) {
            o = Identity(g) sum = Add(k, item) m = Cos(sum) }>
        s = ReduceSum<keepdims=0>(item) positive = Greater(s, f0)
        next = If(positive) <then_branch = t () => (float[3,3] u) { u = Transpose(row) },
                             else_branch = e () => (float[3,3] v) { v = Identity(row) }> }>""",
    ROWS)  # fmt: skip
define("scan_both_ways", "(float[n,3] x) => (y, rows)", """
    start = Gather(w, zero)
    y, rows = Scan(start, x, x) <num_scan_inputs = 2, scan_input_directions = [0, 1],
        scan_output_axes = [1], scan_output_directions = [1],
        body = b (float[3] h, float[3] p, float[3] q) => (float[3] next, float[3] row) {
        r = Mul(p, q) next = Add(h, r) row = Sub(next, p) }>""", ROWS)  # fmt: skip
SEQUENCE = STEP + ", seq(float) s) => (bool on, seq(float) s2)"
define("appended", "(float[n,3] x) => (y, z, count)", """
    items = SplitToSequence<axis=0, keepdims=0>(x) n = SequenceLength(items)
    first = Gather(w, zero) start = SequenceConstruct(first)
    all = Loop(n, yes, start) <body = b """ + SEQUENCE + """ {
        on = Identity(go) item = SequenceAt(items, i) e = Exp(item) s2 = SequenceInsert(s, e) }>
    y = ConcatFromSequence<axis=1, new_axis=1>(all) z = SequenceAt(all, last)
    count = SequenceLength(all)""", ROWS)  # fmt: skip
define("ragged", X_TO_Y, LENGTH + """
    start = SequenceEmpty()
    all = Loop(n, yes, start) <body = b """ + SEQUENCE + """ {
        on = Identity(go) from = Unsqueeze(i, l0) rest = Slice(x, from, end, l0)
        s2 = SequenceInsert(s, rest) }>
    y = ConcatFromSequence<axis=0>(all)""", ROWS)  # fmt: skip
define("appended_if", X_TO_Y, LENGTH + """
    start = SequenceEmpty()
    all = Loop(n, yes, start) <body = b """ + SEQUENCE + """ {
        on = Identity(go) item = Gather(x, i) head = Gather(item, zero) keep = Greater(head, f0)
        s2 = If(keep) <then_branch = t () => (seq(float) u) { u = SequenceInsert(s, item) },
                       else_branch = e () => (seq(float) v) { v = Identity(s) }> }>
    y = ConcatFromSequence<axis=0, new_axis=1>(all)""",
    [{"x": np.r_[np.ones((1, 3), np.float32), normal(n, 3)]} for n in (6, 0, 30)])  # fmt: skip
define("reads_its_sequence", X_TO_Y, LENGTH + """
    start = SequenceConstruct(w)
    all = Loop(n, yes, start) <body = b """ + SEQUENCE + """ {
        on = Identity(go) before = SequenceAt(s, last) item = Gather(x, i) sum = Add(before, item)
        s2 = SequenceInsert(s, sum) }>
    y = ConcatFromSequence<axis=1>(all)""", ROWS)  # fmt: skip
define("unlike_parts", "(float[5,3] x) => (y)", """
    sizes = Constant<value_ints = [1, 4]>() parts = SplitToSequence(x, sizes)
    y = Loop(two, yes) <body = b """ + STEP + """) => (bool on, float[3] row) {
        on = Identity(go) part = SequenceAt(parts, i) row = ReduceSum<keepdims=0>(part, l0) }>""",
    ROWS[:1])  # fmt: skip

COUNT = """a = Abs(x) b = Mul(a, ten) c = ReduceMax<keepdims=0>(b) count = Cast<to=7>(c)
    listed = Unsqueeze(count, l0)"""
SCALES = [{"x": normal(n, 3) * f32(scale)} for n, scale in ((4, 1), (4, 40), (2, 0.001), (7, 2))]
define("range", "(float[n,3] x) => (y, down, real)", COUNT + """
    y = Range(zero, count, one) back = Neg(two) down = Range(count, one, back)
    real = Range(half, c, ten)""", SCALES)  # fmt: skip
define("expand_and_fill", "(float[n,3] x) => (y, filled, tiled)", COUNT + """
    wanted = Concat<axis=0>(listed, l1, l1) wide = Expand(x, wanted) y = Relu(wide)
    more = Add(listed, l2) filled = ConstantOfShape(more)
    times = Concat<axis=0>(l1, listed) tiled = Tile(x, times)""", SCALES)  # fmt: skip
BOUNDARIES = [(0, 4), (-3, 100), (5, 2), (-100, -1), (6, -100)]
define("slice", "(float[n,3] x, int64[1,2] ends) => (y, back)", """
    both = Squeeze(ends, l0) from = Gather(both, l0) to = Gather(both, l1)
    part = Slice(x, from, to, l0) y = MatMul(part, w)
    step = Neg(l2) back = Slice(x, from, to, l0, step)""",
    [{"x": normal(7, 3), "ends": i64([pair])} for pair in BOUNDARIES])  # fmt: skip
define("reshape", "(float[n,3] x, int64[1,2] wanted) => (y, z)", """
    both = Squeeze(wanted, l0) folded = Reshape(x, both) y = Softmax(folded)
    head = Gather(both, l1) size = Abs(head) rows = Concat<axis=0>(size, open) r = Reshape(x, rows)
    z = ReduceSum(r, l1)""",
    [{"x": normal(8, 3), "wanted": i64([s])} for s in ((4, 6), (-1, 2), (0, 3), (24, -1))],
)  # fmt: skip
define("measured_between_parts", X_TO_Y, "early = Exp(x)" + COUNT + """
    wanted = Concat<axis=0>(l1, listed) head = Slice(x, l0, l1, l1) late = Expand(head, wanted)
    y = Concat<axis=1>(early, late)""", SCALES)  # fmt: skip
define("unbind_as_torchscript_writes_it", X_TO_Y, """
    items = SplitToSequence<axis=0, keepdims=0>(x, one) row = SequenceAt(items, zero)
    y = Softmax<axis=0>(row)""", ROWS)  # fmt: skip
define("loop_over_an_empty_sequence", X_TO_Y, """
    none = Slice(w, l0, l0) parts = SplitToSequence(none, two) n = SequenceLength(parts)
    y = Loop(n, yes, x) <body = b """ + STEP + """, float[n,3] h) => (bool on, float[n,3] next) {
        on = Identity(go) part = SequenceAt(parts, i) s = ReduceSum(part) next = Add(h, s) }>
    """, ROWS)  # fmt: skip
