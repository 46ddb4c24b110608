"""ONNX graphs over ranges: drawn ones against fixed shapes, and each kind of refusal."""

import subprocess
import zlib

import numpy as np
import pytest
from onnx import helper
from onnx_models import model_of, network, save
from onnx_ranges import (
    FROM_ZERO,
    WIDE,
    assert_same_bits,
    at_fixed_shapes,
    check,
    dims_of,
    feeds_at,
    over,
)

import dlc
from dlc._errors import NeedsFixedSizes, SizesRefused

END = 2**63 - 1


class Drawing:
    """Nodes with drawn attributes. An operand that is no name becomes an initializer."""

    def __init__(self, seed):
        self.random, self.nodes, self.weights = np.random.default_rng(seed), [], {}

    def one_of(self, *options):
        return options[self.random.integers(len(options))]

    def __call__(self, op, *operands, outputs=1, **attributes):
        names = []
        for operand in operands:
            names.append(operand if isinstance(operand, str) else f"w{len(self.weights)}")
            if not isinstance(operand, str):
                self.weights[names[-1]] = operand
        results = [f"t{len(self.nodes)}_{index}" for index in range(outputs)]
        self.nodes.append(helper.make_node(op, names, results, **attributes))
        return self.one_of(*results)

    def extent(self, x, axis):
        return self("Gather", self("Shape", x), [axis])

    def model(self, shape, outputs):
        model = model_of(self.nodes, {"x": shape}, outputs, self.weights)
        model.opset_import[0].version = 21
        return model


def drawn_sizes(model, ranges, random, count=4):
    """Each dimension is also 0 if it may be, and 1."""
    names = dims_of(model)
    for index in range(count + 2):
        sizes = {name: int(random.integers(2, 14)) for name in names}
        if index >= count:
            name = names[random.integers(len(names))]
            sizes[name] = max(index - count, ranges[name][0])
        yield feeds_at(model, sizes, random)


def size_step(draw, a, b):
    number = [draw.one_of(2, 3, 7, -2, -5)]
    kind = draw.one_of(*range(9))
    if kind == 0:
        return draw(draw.one_of("Add", "Sub", "Min", "Max"), a, draw.one_of(b, number))
    if kind == 1:
        return draw(draw.one_of("Mul", "Div", "Mod"), a, number)
    if kind == 2:
        return draw(draw.one_of("Neg", "Abs"), a)
    if kind == 3:
        relation = draw.one_of("Less", "Equal", "GreaterOrEqual")
        return draw("Where", draw(relation, a, number), b, number)
    if kind == 4:
        both = draw("Concat", a, number, b, axis=0)
        return draw(draw.one_of("ReduceSum", "ReduceMax"), draw("Slice", both, [1], [END]))
    if kind == 5:
        return draw("Cast", draw("Cast", a, to=6), to=7)
    if kind == 6:
        return draw("Div", a, draw("Max", b, [1]))
    real = draw("Cast", draw("Max", a, [0]), to=1)
    real = draw(*draw.one_of(("Div", real, np.float32(7)), ("Mul", real, np.float32(1.5))))
    return draw("Cast", draw(draw.one_of("Floor", "Ceil", "Identity"), real), to=7)


@pytest.mark.parametrize("seed", range(8))
def test_drawn_shape_arithmetic(seed):
    draw, outputs = Drawing(seed), []
    for _ in range(8):
        size, other = (draw.extent("x", axis) for axis in draw.one_of((0, 1), (1, 0)))
        for _ in range(3):
            size = size_step(draw, size, other)
        shown = draw("Add", draw("Clip", size, np.int64(-200), np.int64(200)), [200])
        outputs += [size, draw("ConstantOfShape", shown)]
    model = draw.model(["rows", "columns"], outputs)
    ranges = {"rows": (seed % 2, 500), "columns": (0, 100)}
    assert check(model, ranges, drawn_sizes(model, ranges, draw.random)) == 6


def window(draw):
    placed = draw.one_of(
        {"auto_pad": draw.one_of("SAME_UPPER", "SAME_LOWER", "VALID")},
        {"pads": draw.random.integers(2, size=4).tolist()},
    )
    return placed | {"strides": [draw.one_of(1, 2), draw.one_of(1, 2)]}


def sliced(draw, x):
    size = draw.extent(x, 3)
    ends = (
        [0],
        [1],
        [-1],
        [-3],
        [5],
        [END],
        [-END],
        draw("Div", size, [2]),
        draw("Sub", size, [4]),
    )
    step = draw.one_of(1, 1, 2, -1, -3)
    start, end = draw.one_of(*ends), draw.one_of(*ends)
    # ONNX Runtime reads this end as the one before the start.
    part = draw("Slice", x, start, [-END] if end == [END] and step < 0 else end, [2], [step])
    # Many slices are empty, which would leave later layers nothing to show.
    return draw("Concat", part, x, axis=2)


def resized(draw, x):
    mode = draw.one_of("nearest", "linear", "cubic")
    coordinates = draw.one_of("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel")
    turned = draw("Gather", draw("Shape", x), [0, 1, 3, 2])
    goal = draw.one_of([np.float32([1, 1, 2, draw.one_of(1, 0.5, 3)])], ["", turned])
    return draw("Resize", x, "", *goal, mode=mode, coordinate_transformation_mode=coordinates)


def padded(draw, x):
    mode = draw.one_of("constant", "edge", "wrap")
    to_even = draw("Mod", draw.extent(x, 2), [2])
    pads = draw("Concat", [0, 0, 1, draw.one_of(0, 1), 0, 0], to_even, [0], axis=0)
    return draw("Pad", x, pads, mode=mode)


def reshaped(draw, x):
    rows = draw("Reshape", x, [0, 2, -1])
    swapped = draw("Gather", draw("Shape", x), [0, 1, 3, 2])
    return draw("Reshape", rows, swapped, allowzero=1)


def weights(draw, *shape):
    return draw.random.standard_normal(shape, np.float32)


#: Each takes and gives a tensor of four axes with two channels.
LAYERS = [
    sliced,
    sliced,
    resized,
    resized,
    padded,
    reshaped,
    lambda draw, x: draw("Conv", x, weights(draw, 2, 2, 3, 2), **window(draw)),
    lambda draw, x: draw("ConvTranspose", x, weights(draw, 2, 2, 3, 2), strides=[2, 1]),
    lambda draw, x: draw("AveragePool", x, kernel_shape=[2, 3], **window(draw)),
    lambda draw, x: draw("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2], pads=[1] * 4),
    lambda draw, x: draw("Tile", x, [1, 1, 2, 1]),
    lambda draw, x: draw("Concat", x, draw("Neg", x), axis=draw.one_of(0, 2, 3)),
    lambda draw, x: draw("CumSum", x, np.int64(3), reverse=draw.one_of(0, 1), exclusive=1),
    lambda draw, x: draw("Trilu", x, upper=draw.one_of(0, 1)),
    lambda draw, x: draw("Softmax", x, axis=draw.one_of(2, 3)),
    lambda draw, x: draw("Einsum", x, x, equation="bchw,bckw->bchk"),
    lambda draw, x: draw("Sub", x, draw("ReduceMean", x, [0, 2])),
    lambda draw, x: draw("Expand", draw("ReduceSum", x, [2]), draw("Shape", x)),
]


@pytest.mark.parametrize(
    "seed",
    [pytest.param(x, marks=() if x < len(LAYERS) else pytest.mark.slow) for x in range(36)],
)
def test_drawn_networks(seed):
    draw = Drawing(seed)
    y = "x"
    for layer in (LAYERS[seed % len(LAYERS)], draw.one_of(*LAYERS), draw.one_of(*LAYERS)):
        y = layer(draw, y)
    model = draw.model(["batch", 2, "height", "width"], [y])
    ranges = dict.fromkeys(dims_of(model), draw.one_of(WIDE, FROM_ZERO))
    target = "host" if seed % 6 == 0 else "reference"
    assert check(model, ranges, drawn_sizes(model, ranges, draw.random), target) > 0


def graph(inputs, body, opset=21, **weights):
    """The output is `y`, of any type."""
    model = network(f"({inputs}) => (float y)", body, opset, **weights)
    model.graph.output[0].ClearField("type")
    return model


SIZE = "s = Shape(x) zero = Constant<value_int = 0>() n = Gather(s, zero) "
#: Rules that the drawn networks leave out.
FOLLOWERS = {
    "range": graph("float[n] x", SIZE + "y = Range(n, zero, k)", k=np.int64(-2)),
    "float_range": graph(
        "float[n] x",
        SIZE + "f = Cast<to = 1>(n) y = Range(a, f, b)",
        a=np.float32(1),
        b=np.float32(2),
    ),
    "size": graph("float[m, n] x", "c = Size(x) u = Unsqueeze(c, a) y = Reshape(x, u)", a=[0]),
    "split": graph("float[n] x", "a, y, b = Split<num_outputs = 3>(x)"),
    "last_row": graph("float[m, n] x", "y = Gather(x, i)", i=np.int64(-1)),
    "reflect": graph("float[m, n] x", 'y = Pad<mode = "reflect">(x, p)', p=[1, 0, 1, 1]),
    "crop": graph("float[m, n] x", "y = CenterCropPad(x, s)", s=[6, 7]),
    "arg_max": graph("float[m, n] x", "y = ArgMax<axis = 1>(x)"),
    "one_hot": graph("int64[n] x", SIZE + "y = OneHot(x, n, v)", v=np.float32([0, 1])),
    "window": graph("float[n] x", SIZE + "y = HannWindow(n)"),
    "layer_norm": graph("float[m, n] x, float[n] w", "y = LayerNormalization(x, w)"),
    "instance_norm": graph(
        "float[m, 2, n] x", "y = InstanceNormalization(x, w, w)", w=np.float32([1, 2])
    ),
    "two_sums": graph("float[2, m, n] x", 'y = Einsum<equation = "imn,jmn->ij">(x, x)'),
    "space_to_depth": graph("float[1, 1, m, 4] x", "y = SpaceToDepth<blocksize = 2>(x)"),
    "seven_tenths": graph(
        "float[m, n] x", 'y = Resize<mode = "linear">(x, "", s)', s=np.float32([1, 0.7])
    ),
    "attention": graph(
        "float[2, 4, m, 8] q, float[2, 2, n, 8] k",
        "y = Attention<is_causal = 1>(q, k, k)",
        opset=23,
    ),
    "gather_nd": graph("float[m, n] x, int64[m, 1] i", "y = GatherND<batch_dims = 1>(x, i)"),
    "scatter": graph(
        "float[m, n] x, int64[m, 1] i, float[m, 1] u", "y = ScatterElements<axis = 1>(x, i, u)"
    ),
    "dropout": graph("float[m, n] x", "y = Dropout(x, r, t)", r=np.float32(0.5), t=True),
    "recurrent": graph(
        "float[3, n, 2] x", "y = RNN<hidden_size = 2>(x, w, w)", w=np.float32([[[1, 0], [-1, 1]]])
    ),
}
#: ONNX Runtime draws other numbers, or refuses an index or a pad past the end.
WITHOUT_PEER = {"dropout", "gather_nd", "scatter", "reflect", "split", "one_hot"}


@pytest.mark.parametrize("name", FOLLOWERS)
def test_a_rule_follows_its_sizes(name):
    model, random = FOLLOWERS[name], np.random.default_rng(zlib.crc32(name.encode()))
    ranges = dict.fromkeys(dims_of(model), FROM_ZERO)
    sizes = [(0, 3), (3, 0), (1, 1), (4, 10), (9, 5), (6, 30)]
    feeds = [feeds_at(model, {"m": m, "n": n}, random) for m, n in sizes]
    assert check(model, ranges, feeds, onnxruntime=name not in WITHOUT_PEER) >= 3


def test_rounds_that_a_run_does_not_need_change_nothing():
    x = np.float32([-0.0, -0.0, np.inf, 1e-45, 3])
    for op in ("CumSum", "CumProd"):
        model = graph("float[n] x", f"y = {op}(x, a)", opset=26, a=np.int64(0))
        feeds = [{"x": x[:count]} for count in (1, 2, 5)]
        assert check(model, {"n": WIDE}, feeds, "host", onnxruntime=False) == 3


def test_a_resize_that_keeps_the_size_in_this_run_is_a_copy():
    model = graph("float[n] x", 'y = Resize<mode = "linear">(x, "", "", s)', s=[3])
    x = np.float32([-0.0, np.inf, 1])
    assert_same_bits(over(model, {"n": WIDE})({"x": x}), [x])


def test_a_crop_that_has_nothing_to_do_keeps_a_norm_out_of_its_layer():
    random = np.random.default_rng(0)
    model = graph(
        "float[1, 4, n] x",
        "c = Conv(x, w) s = Slice(c, z, e, a) y = BatchNormalization(s, v, v, v, v)",
        **{"w": random.standard_normal((4, 4, 1), np.float32), "v": random.random(4, np.float32)},
        **{"z": [0], "e": [8], "a": [2]},
    )
    assert check(model, {"n": WIDE}, [feeds_at(model, {"n": n}, random) for n in (7, 9)]) == 2


def test_zeros_on_any_summed_axis_of_an_einsum_change_no_bit():
    model = graph("float[m, n] a, float[m, n] b", 'y = Einsum<equation = "mn,mn->">(a, b)')
    feeds = feeds_at(model, {"m": 40, "n": 50}, np.random.default_rng(0))
    longer = {name: np.pad(x, [(0, 3), (0, 7)]) for name, x in feeds.items()}
    assert_same_bits(at_fixed_shapes(model, longer), at_fixed_shapes(model, feeds))


#: A graph, sizes that run, sizes that do not, and why not.
REQUIRED = {
    "two_names": (
        graph("float[m] a, float[n] b", "y = Add(a, b)"),
        (3, 3),
        (3, 1),
        "node 'y' needs n to equal m",
    ),
    "channels": (
        graph("float[m, n, 5] x", "y = Conv(x, w)", w=np.ones((2, 3, 1), np.float32)),
        (2, 3),
        (2, 4),
        "node 'y' needs n to equal 3",
    ),
    "positions": (
        graph(
            "float[n] x",
            "s = Shape(x) p = Slice(w, z, s) y = Add(x, p)",
            w=np.arange(8, dtype=np.float32),
            z=[0],
        ),
        (1, 8),
        (1, 9),
        r"node 'y' needs min\(n, 8\) to equal n",
    ),
    "skip_connection": (
        graph(
            "float[1, 1, n] x",
            'p = MaxPool<kernel_shape = [2], strides = [2]>(x) u = Resize(p, "", s) '
            "y = Concat<axis = 1>(u, x)",
            s=np.float32([1, 1, 2]),
        ),
        (1, 6),
        (1, 7),
        r"node 'y' needs 2 \* floordiv\(n, 2\) to equal n",
    ),
    "heads": (
        graph("float[n] x", "y = Reshape(x, s)", s=[4, -1]),
        (1, 8),
        (1, 9),
        r"node 'y' needs 4 \* floordiv\(n, 4\) to equal n",
    ),
    "a_zero_that_copies": (
        graph("float[m, n] x", "t = Transpose(x) s = Shape(t) y = Reshape(x, s)"),
        (2, 3),
        (0, 3),
        "node 'y' .* since a 0 copies an extent",
    ),
    "squeeze": (graph("float[n, 2] x", "y = Squeeze(x, a)", a=[0]), (1, 1), (1, 2), "n to equal 1"),
    "unused_window": (
        graph("float[1, 1, n] x", "p = MaxPool<kernel_shape = [3]>(x) y = Shape(p)"),
        (1, 3),
        (1, 2),
        "node 'p' needs n to be at least 3",
    ),
}


@pytest.mark.parametrize("name", REQUIRED)
def test_a_requirement_names_its_node(name):
    model, *sizes, reason = REQUIRED[name]
    random = np.random.default_rng(0)
    good, bad = (feeds_at(model, dict(zip("mn", each, strict=True)), random) for each in sizes)
    run = over(model, dict.fromkeys(dims_of(model), FROM_ZERO))
    assert_same_bits(run(good), at_fixed_shapes(model, good))
    with pytest.raises(SizesRefused, match=reason):
        run(bad)


def test_a_size_of_one_that_would_broadcast_gets_code_of_its_own():
    model = dlc.compile(REQUIRED["two_names"][0], "reference", dims={"m": WIDE, "n": WIDE})
    assert model(np.float32([1, 2]), np.float32([5])).tolist() == [6, 7]


def branches(condition):
    """They differ in rank."""
    return (
        f"c = {condition} y = If<then_branch = a () => (float p) {{ p = Unsqueeze(x, k) }}, "
        "else_branch = b () => (float q) { q = Abs(x) }>(c)"
    )


ONE = np.int64(1)
#: Each needs `n` fixed, and not `m`.
NEEDS = {
    "Unique": graph("float[m, n] x", "y = Unique<axis = 0>(x)"),
    "If": graph("float[n, m] x", SIZE + branches("Equal(n, k)"), k=np.int64([1])),
    "Squeeze": graph("float[n] x, float[m] z", "y = Squeeze(x)"),
    "Conv": graph("float[m, 1, 9] x, float[1, 1, n] w", "y = Conv(x, w)"),
    "Pow": graph("float[n, m] x", SIZE + "y = Pow(x, n)"),
    "Range": graph(
        "float[n, m] x",
        SIZE + "f = Cast<to = 1>(n) r = Sqrt(f) y = Range(k, r, k)",
        k=np.float32(1),
    ),
    # In f32, 0.21 times 300 is a little less than 63.
    "Resize": graph("float[m, n] x", 'y = Resize(x, "", s)', s=np.float32([2, 0.21])),
}


@pytest.mark.parametrize("op", NEEDS)
def test_a_node_names_just_the_dimensions_that_it_needs_fixed(op):
    reason = "needs one rank" if op == "If" else "'n' needs a fixed"
    with pytest.raises(NeedsFixedSizes, match=rf"node 'y' \({op}\): .*{reason}") as need:
        over(NEEDS[op], {"m": WIDE, "n": WIDE})
    assert need.value.dims == ["n"]
    feeds = feeds_at(NEEDS[op], {"m": 3, "n": 4}, np.random.default_rng(0))
    assert check(NEEDS[op], {"m": WIDE, "n": 4}, [feeds]) == 1


def test_ranges_can_decide_a_branch():
    feeds = feeds_at(NEEDS["If"], {"m": 3, "n": 4}, np.random.default_rng(0))
    assert check(NEEDS["If"], {"m": WIDE, "n": (2, 9)}, [feeds]) == 1


def test_formulas_cannot_grow_without_end():
    steps = (
        f"a{i} = Mod(s{i}, k) b{i} = Max(s{i}, a{i}) c{i} = Div(s{i}, j) d{i} = Sub(a{i}, c{i}) "
        f"e{i} = Abs(d{i}) s{i + 1} = Min(b{i}, e{i})"
        for i in range(60)
    )
    body = "s0 = Shape(x) " + " ".join(steps) + " y = ConstantOfShape(s60)"
    with pytest.raises(NeedsFixedSizes, match="no exact formula"):
        over(graph("float[n] x", body, k=[1000], j=[3]), {"n": WIDE})


def test_ranges_in_which_no_size_will_do():
    with pytest.raises(dlc.Error, match=r"node 'y' \(Conv\): the input has n channels"):
        over(REQUIRED["channels"][0], {"m": WIDE, "n": (4, 9)})


def imported(model, folder, *flags):
    command = ["dlc-compile", save(model, folder / "net.onnx"), *flags, "-o", folder / "net.mlir"]
    subprocess.run(command, check=True)
    return (folder / "net.mlir").read_text()


def test_only_a_graph_with_ranges_has_the_newer_version(tmp_path):
    model = graph("float[?, 2] x", "y = Neg(x)")
    assert "dlc.version = 1 " in imported(model, tmp_path, "--dim=x.0=3")
    assert "dlc.version = 2 " in imported(model, tmp_path, "--dim=x.0=1..3")


def test_inputs_that_name_a_size_differently_leave_reshapes_proven(tmp_path):
    model = graph(
        "float[m, 8] a, float[n, 8] b",
        "c = Add(a, b) s = Shape<end = 1>(b) t = Concat<axis = 0>(s, k) y = Reshape(c, t)",
        k=[-1, 4],
    )
    text = imported(model, tmp_path, "--dim=m=1..9", "--dim=n=1..9")
    assert "tensor<?x2x4xf32" in text
    assert "cannot reshape" not in text
