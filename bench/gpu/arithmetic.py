"""Cases that hold a GPU to every scalar op, cast, math function, norm and random op.

Each yields its name, a graph, its inputs, and a label for each output.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from cases import Case, graph_of, mlir_type
from onnx import helper
from onnx_models import model_of

Entry = tuple[str, Any, list[Any], list[str]]

FLOATS = [np.dtype(name) for name in ("float32", "float64")]
INTEGERS = [np.dtype(kind + size) for size in "1248" for kind in "iu"]
BOOL, HALF = np.dtype(bool), np.dtype(np.float16)

NUMBER_OPS = {1: "neg abs relu", 2: "add sub mul div remainder max min"}
FLOAT_OPS = {
    1: "floor ceil round sqrt exp expm1 log log1p tanh sigmoid erf sin cos atan",
    2: "pow",
    3: "fma",
}
BIT_OPS = {1: "not", 2: "and or xor"}
SHIFT_OPS = {2: "shift_left shift_right"}
#: The functions that the importer builds, for which the dialect has no op.
ONNX_FUNCTIONS = """Acos Acosh Asin Asinh Atanh Cosh Sinh Tan Celu Elu Gelu HardSigmoid HardSwish
    LeakyRelu Mish Reciprocal Selu Shrink Sign Softplus Softsign ThresholdedRelu"""


def corners(dtype: np.dtype[Any]) -> Any:
    """The values at which ops go wrong."""
    if dtype == BOOL:
        return np.array([False, True])
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        # Shifts by about the width, and ties of f16, bf16, f32 and f64.
        some = [0, 1, 2, 7, info.bits - 1, info.bits, info.bits + 1, 257, 2049, 65520, info.max - 1]
        some += [2**24 + 1, 2**53 + 1, 2**62 + 2**38 + 1, 2**62 + 2**54 + 1, info.max, info.min]
        some += [-value for value in some]
        return np.array(sorted({value for value in some if info.min <= value <= info.max}), dtype)
    info = np.finfo(dtype)
    some = [0, info.smallest_subnormal, info.tiny - info.smallest_subnormal, info.tiny, info.eps]
    some += [0.5, 1 - info.epsneg, 1, 1 + info.eps, 1.5, 2, 2.5, 3, np.pi, 2.0**info.nmant + 1]
    some += [info.max, np.inf, np.nan]
    return np.array([sign * float(value) for value in some for sign in (1, -1)], dtype)


def edges(dtype: np.dtype[Any]) -> Any:
    """Floats at and beside the points where a cast or a math function changes its ways."""
    points = [2.0**n + d for n in (7, 8, 15, 16, 31, 32, 63, 64) for d in (0, -1, -0.5, 1)]
    points += [1 + 2.0**-n for n in (8, 11, 24)] + [1 + 3 * 2.0**-n for n in (8, 11, 24)]
    points += [2.0**-n for n in (14, 24, 25, 126, 133, 134, 149, 150)] + [65504, 65520]
    points += [(2 - 2.0**-n) * 2.0**127 for n in (8, 24)] + [np.pi / 2 * n for n in (1, 3, 2**20)]
    points += [87.34, 88.72, 88.73, 103.97, 708.4, 709.78, 709.79, 745.13, 1e22]
    with np.errstate(over="ignore"):
        x = np.array(points + [-point for point in points]).astype(dtype)
        return np.concatenate([x, *(np.nextafter(x, dtype.type(to)) for to in (np.inf, -np.inf))])


def drawn(dtype: np.dtype[Any], count: int, seed: int) -> Any:
    """Half are any bits at all, and half are of an ordinary size."""
    random = np.random.default_rng(seed)
    if dtype == BOOL:
        return random.random(count) < 0.5
    anything = np.frombuffer(random.bytes(count // 2 * dtype.itemsize), dtype)
    ordinary = random.standard_normal(count // 2) * random.choice([1, 30], count // 2)
    ordinary = ordinary if dtype.kind == "f" else ordinary.astype(np.int64)
    return np.concatenate([anything, ordinary.astype(dtype)])


def operands(dtype: np.dtype[Any], arity: int, count: int) -> list[Any]:
    """Every combination of corners, and then `count` random values."""
    special = corners(dtype)
    if arity == 1 and dtype.kind == "f":
        special = np.concatenate([special, edges(dtype)])
    grids = np.meshgrid(*[special] * arity)
    return [np.concatenate([x.ravel(), drawn(dtype, count, i)]) for i, x in enumerate(grids)]


def _entry(name: str, cases: dict[str, Case]) -> Entry:
    text, feeds = graph_of(list(cases.values()))
    return name, text, list(feeds.values()), list(cases)


def _pointwise(op: str, inputs: list[Any], dtype: Any = None) -> Case:
    text = f"%y = dlc.{op} {', '.join(['$a', '$b', '$c'][: len(inputs)])}"
    return Case(f"{text} : {'$sig' if inputs[1:] else '$A'}", inputs, inputs[0], dtype=dtype)


def _in_a_map(body: str, inputs: list[Any]) -> Case:
    """`body` computes %r, of the type T, from %p and %q."""
    scalar = mlir_type([], inputs[0].dtype)[len("tensor<") : -1].lstrip("u")
    same = "affine_map<(i) -> (i)>"
    text = f"""%y = dlc.map ($a, $b) loops [{len(inputs[0])}]
                   reads [{same}, {same}] writes {same} {{
               ^bb0(%p: T, %q: T):
                 {body}
                 dlc.yield %r : T
               }} : $sig"""
    return Case(text.replace("T", scalar), inputs, inputs[0])


def _only_in_maps(dtype: np.dtype[Any]) -> dict[str, str]:
    """The scalar ops that no network op gives alone."""
    if dtype.kind == "f":
        bodies = {"copysign": "%r = math.copysign %p, %q : T", "trunc": "%r = math.trunc %p : T"}
        for predicate in ("one", "ord", "ueq", "ugt", "uge", "ult", "ule", "uno"):
            bodies[f"cmpf {predicate}"] = f"""%c = arith.cmpf {predicate}, %p, %q : T
                                              %r = arith.uitofp %c : i1 to T"""
        return bodies
    if dtype.kind == "u":
        return {"mului_extended": "%low, %r = arith.mului_extended %p, %q : T"}
    shift = f"""%mask = arith.constant {8 * dtype.itemsize - 1} : T
                %by = arith.andi %q, %mask : T
                %r = arith.shrsi %p, %by : T"""
    return {"shrsi": shift}


def scalar_ops(count: int) -> Iterator[Entry]:
    for dtype in [*FLOATS, *INTEGERS, BOOL]:
        tables = {"f": [NUMBER_OPS, FLOAT_OPS], "b": [BIT_OPS]}.get(
            dtype.kind, [NUMBER_OPS, BIT_OPS, SHIFT_OPS]
        )
        cases = {
            op: _pointwise(op, operands(dtype, arity, count))
            for table in tables
            for arity, ops in table.items()
            for op in ops.split()
        }
        pair = operands(dtype, 2, count)
        condition = np.arange(len(pair[0])) % 3 == 0
        cases["select"] = _pointwise("select", [condition, *pair], dtype)
        if dtype != BOOL:
            for relation in ("eq", "ne", "lt", "le", "gt", "ge"):
                cases[f"compare {relation}"] = _pointwise(f"compare {relation}", pair, bool)
            cases |= {op: _in_a_map(body, pair) for op, body in _only_in_maps(dtype).items()}
        yield _entry(f"scalar_{dtype.name}", cases)


def casts(count: int) -> Iterator[Entry]:
    types = [*FLOATS, HALF, *INTEGERS, BOOL]
    for source in [*types, "bfloat16"]:
        # NumPy has no bf16, so that comes in as bits and goes out as f32.
        if isinstance(source, str):
            x = (operands(FLOATS[0], 1, count)[0].view(np.uint32) >> 16).astype(np.uint16)
            own = f"tensor<{len(x)}xbf16>"
            start, name = f"%x = dlc.bitcast $a : $A -> {own}\n", source
        else:
            (x,) = operands(source, 1, count)
            own, start, name = "$A", "", source.name
        value, brain = "%x" if start else "$a", f"tensor<{len(x)}xbf16>"
        cases = {
            f"cast to {to}": Case(f"{start}%y = dlc.cast {value} : {own} -> $Y", [x], x, dtype=to)
            for to in types
        }
        text = f"%b = dlc.cast {value} : {own} -> {brain}\n%y = dlc.cast %b : {brain} -> $Y"
        cases["cast to bfloat16"] = Case(start + text, [x], x, dtype=np.float32)
        for to in types:
            if not start and BOOL not in (source, to) and to.itemsize == x.itemsize:
                # A NaN's payload is free, so none may become an integer.
                numbers = x[x == x]
                text = "%y = dlc.bitcast $a : $A -> $Y"
                cases[f"bitcast to {to}"] = Case(text, [numbers], numbers, dtype=to)
        yield _entry(f"casts_{name}", cases)


def rows(dtype: np.dtype[Any], length: int) -> Any:
    """Ordinary rows, rows at the ends of the range, and a row with each corner in it."""
    random, info, special = np.random.default_rng(length), np.finfo(dtype), corners(dtype)
    scales = [0, 1, 1, 50, info.tiny / 8, info.tiny**0.5, info.max**0.5, info.max / 8]
    x = random.standard_normal((len(scales) + len(special), length)).astype(dtype)
    x[: len(scales)] *= np.array(scales, dtype)[:, None]
    x[2] += 1000
    x[np.arange(len(scales), len(x)), random.integers(0, length, len(special))] = special
    return np.concatenate([x, np.full((2, length), [[-np.inf], [0.1]], dtype)])


def layers() -> Iterator[Entry]:
    for dtype in FLOATS:
        cases = {}
        for length, axis in [(7, 1), (300, 1), (40, 0)]:
            x = rows(dtype, length) if axis else rows(dtype, length).T.copy()
            for op in ("softmax", "log_softmax"):
                cases[f"{op} of {length}"] = Case(f"%y = dlc.{op} $a axis {axis} : $A", [x], x)
            for kind in ("sum", "mean", "max", "min", "prod"):
                text = f"%y = dlc.reduce {kind} $a [{axis}] : $A -> $Y"
                cases[f"reduce {kind} of {length}"] = Case(text, [x], x.take(0, axis))
        x = rows(dtype, 40)
        # Products of subnormals, through the tiled kernel in f32.
        text = "%y = dlc.gemm $a, $b {transpose_rhs} : $sig"
        cases["gemm"] = Case(text, [x, x], np.empty((len(x), len(x))))
        inputs = [x[None], *np.random.default_rng(0).random((4, len(x))).astype(dtype)]
        given = "$a, $b, $c, $d, $e epsilon 1.0e-5"
        cases["batch_norm"] = Case(f"%y = dlc.batch_norm {given} : $sig", inputs, inputs[0])
        for index, result in enumerate(("result", "mean", "variance")):
            names = ", ".join("%y" if i == index else f"%other{i}" for i in range(3))
            text = f"""{names} = dlc.batch_norm_training {given} momentum 0.9
                       : ($A, $B, $B, $B, $B) -> ($A, $B, $B)"""
            cases[f"batch_norm_training's {result}"] = Case(text, inputs, inputs[index])
        yield _entry(f"layers_{dtype.name}", cases)


def _onnx_entry(name: str, feeds: dict[str, Any], nodes: list[Any]) -> Entry:
    """Each of `nodes` is an op, its inputs and its attributes."""
    labels = [f"{op} {attributes or ''}".strip() for op, _, attributes in nodes]
    made = [
        helper.make_node(op, inputs, [f"y{index}"], **attributes)
        for index, (op, inputs, attributes) in enumerate(nodes)
    ]
    shapes = {name: array.shape for name, array in feeds.items()}
    element = helper.np_dtype_to_tensor_dtype(feeds["x"].dtype)
    model = model_of(made, shapes, [node.output[0] for node in made], element=element)
    model.opset_import[0].version = 23
    return name, model, list(feeds.values()), labels


def onnx_ops(count: int) -> Iterator[Entry]:
    for dtype in [*FLOATS, HALF]:
        functions = [(op, ["x"], {}) for op in ONNX_FUNCTIONS.split()]
        functions.append(("Gelu", ["x"], {"approximate": "tanh"}))
        yield _onnx_entry(f"functions_{dtype}", {"x": operands(dtype, 1, count)[0]}, functions)

        x, random = rows(dtype, 72).reshape(-1, 4, 18), np.random.default_rng(0)
        feeds = {"x": x, "row": random.random(18), "channel": random.random(4)}
        norms = [
            ("Softmax", ["x"], {}),
            ("LayerNormalization", ["x", "row", "row"], {}),
            ("RMSNormalization", ["x", "row"], {}),
            ("InstanceNormalization", ["x", "channel", "channel"], {}),
            ("GroupNormalization", ["x", "channel", "channel"], {"num_groups": 2}),
            ("LpNormalization", ["x"], {"p": 1}),
            ("LpNormalization", ["x"], {"p": 2}),
            ("MeanVarianceNormalization", ["x"], {"axes": [1, 2]}),
            ("LRN", ["x"], {"size": 3}),
        ]
        yield _onnx_entry(f"norms_{dtype}", {n: a.astype(dtype) for n, a in feeds.items()}, norms)


def random_ops(count: int) -> Iterator[Entry]:
    cases = {}
    kinds = [("bits", np.dtype(np.uint32)), *itertools.product(("uniform", "normal"), FLOATS)]
    for number, (kind, dtype) in enumerate(kinds):
        for attributes in ("", "{per_sample, salt = -3}"):
            text = f"%y = dlc.random {kind} number {number * 200_000} {attributes} : $Y"
            label = f"random {kind} {dtype} {attributes}".strip()
            cases[label] = Case(text, [], np.empty((count, 7)), dtype=dtype)
    yield _entry("random", cases)

    x = np.random.default_rng(0).random(count, np.float32)
    nodes = [(op, ["x"], {}) for op in ("Bernoulli", "RandomUniformLike", "RandomNormalLike")]
    nodes += [(op, [], {"shape": [count]}) for op in ("RandomUniform", "RandomNormal")]
    name, model, inputs, labels = _onnx_entry(
        "random_onnx", {"x": x}, [*nodes, ("Dropout", ["x", "", "training"], {})]
    )
    model.graph.initializer.append(helper.make_tensor("training", helper.TensorProto.BOOL, [], [1]))
    yield name, model, inputs, labels


def entries(count: int) -> Iterator[Entry]:
    """Each op gets `count` random values beside the special ones."""
    yield from scalar_ops(count)
    yield from casts(count)
    yield from layers()
    yield from onnx_ops(count)
    yield from random_ops(count)
