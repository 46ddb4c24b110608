"""Products of 8-bit integers are exact, whatever instructions a target has for them."""

import itertools
import platform

import numpy as np
import oracle
import pytest
from cases import Case
from numpy.testing import assert_array_equal
from onnx_models import save
from programs import refusal
from quantized_models import Fed, Net, levels

import dlc

pytestmark = pytest.mark.integer_targets

BYTES = (np.uint8, np.int8)
SEEDS = [*range(4), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(4, 64))]


def wide(x):
    return np.asarray(x, np.int64)


@pytest.mark.every_target
def test_full_range_operands_do_not_saturate(run_onnx):
    net, outputs, expected = Net(), [], []
    x, image = np.full((7, 1100), 255, np.uint8), np.full((1, 16, 5, 5), 255, np.uint8)
    rows, planes = net.name_of(Fed(x)), net.name_of(Fed(image))
    columns = np.resize(np.int8([127, -128]), 20)
    for place in (np.asarray, Fed):
        outputs.append(net.MatMulInteger(rows, place(np.tile(columns, (1100, 1)))))
        expected.append(np.tile(255 * 1100 * wide(columns), (7, 1)))
    for depth in (1, 16):
        filters = np.ascontiguousarray(np.tile(columns[:16], (3, 3, depth, 1)).T)
        outputs.append(net.ConvInteger(planes, filters, group=16 // depth))
        expected.append(np.tile(255 * 9 * depth * wide(columns[:16, None, None]), (1, 1, 3, 3)))
    for got, wanted in zip(run_onnx(net.model(*outputs), net.feeds), expected, strict=True):
        assert_array_equal(got, wanted.astype(np.int32), strict=True)


@pytest.mark.every_target
def test_every_pair_of_signs_in_the_dialect(check):
    random, cases = np.random.default_rng(0), []
    for left, right, constants in itertools.product(BYTES, BYTES, [(), (1,)]):
        a, b = levels(random, (9, 44), left), levels(random, (44, 19), right)
        expected = wide(a) @ wide(b)
        text = "%y = dlc.gemm $a, $b : $sig"
        cases.append(Case(text, [a, b], expected, dtype=np.int32, constants=constants))
    check(cases)


class Draws:
    """Adds random integer nodes to one model, and works out their results."""

    def __init__(self, seed):
        self.random, self.net = np.random.default_rng(seed), Net()

    def pick(self, *options):
        return options[self.random.integers(len(options))]

    def place(self, array):
        return Fed(array) if self.random.random() < 0.3 else array

    def operand(self, shape, zeros):
        """Levels, some of them of few bits, and zero points of that shape."""
        dtype = self.pick(*BYTES)
        values = levels(self.random, shape, dtype) >> self.pick(0, 0, 0, 1, 4, 6)
        usual = np.full(zeros, self.pick(0, 0 if dtype == np.int8 else 128), dtype)
        return values, self.pick(usual, levels(self.random, zeros, dtype))

    def scales(self, shape):
        return np.asarray(self.random.uniform(0.01, 0.05, shape), np.float32)

    def requantized(self, sums, scale, dtype):
        """The output's scale and zero point, and its levels."""
        step = np.float32(max(abs(sums * scale).max(), 1) / 150)
        zero, info = levels(self.random, (), dtype), np.iinfo(dtype)
        steps = np.rint(sums.astype(np.float32) * (scale / step))
        return step, zero, np.clip(steps + wide(zero), info.min, info.max).astype(dtype)

    def matrix_product(self):
        rows, columns = self.pick(1, 2, 7, 33), self.pick(1, 5, 16, 70)
        depth, batch = self.pick(1, 2, 3, 8, 31, 64, 1030), self.pick((), (), (3,))
        by_column = self.pick((), (columns,))
        a, za = self.operand((*batch, rows, depth), ())
        b, zb = self.operand((*self.pick((), batch), depth, columns), by_column)
        sums = (wide(a) - wide(za)) @ (wide(b) - wide(zb))
        if self.pick(True, False):
            name = self.net.MatMulInteger(Fed(a), *map(self.place, (b, za, zb)))
            return name, sums.astype(np.int32)
        sa, sb = self.scales(()), self.scales(by_column)
        step, zero, result = self.requantized(sums, sa * sb, a.dtype)
        others = map(self.place, (sa, za, b, sb, zb, step, zero))
        return self.net.QLinearMatMul(Fed(a), *others), result

    def convolution(self):
        rank, groups = self.pick(1, 2, 2, 2, 3), self.pick(1, 1, 2, 20)
        depth = self.pick(1, 1, 4) if groups == 20 else self.pick(1, 3, 4, 6, 16, 36)
        filters = groups * (self.pick(1, 1, 2) if groups == 20 else self.pick(1, 8, 35))
        lists = [(1, 2, 3), (1, 1, 2), (1, 1, 2), (0, 1, 2), (0, 1)]
        window = oracle.Window(*([self.pick(*each) for _ in range(rank)] for each in lists))
        extents = window.spans + self.random.integers(0, 24 // rank, rank)
        by_filter = self.pick((), (filters,))
        x, zx = self.operand((self.pick(1, 2), groups * depth, *extents), ())
        w, zw = self.operand((filters, depth, *window.kernel), by_filter)
        channels = (-1, *[1] * rank)
        centred = wide(w) - wide(zw).reshape(*channels, 1)
        sums = oracle.conv(wide(x) - wide(zx), centred, window, groups)
        geometry = {"strides": window.strides, "dilations": window.dilations, "group": groups}
        geometry["pads"] = window.before + window.after
        if self.pick(True, False):
            name = self.net.ConvInteger(Fed(x), *map(self.place, (w, zx, zw)), **geometry)
            return name, sums.astype(np.int32)
        bias = self.random.integers(-9999, 9999, filters).astype(np.int32)
        sx, sw = self.scales(()), self.scales(by_filter)
        sums += bias.reshape(channels)
        step, zero, result = self.requantized(sums, sx * sw.reshape(channels), x.dtype)
        others = map(self.place, (sx, zx, w, sw, zw, step, zero, bias))
        return self.net.QLinearConv(Fed(x), *others, **geometry), result


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", ["matrix_product", "convolution"])
def test_random_products_are_exact(run_onnx, kind, seed):
    draws = Draws(seed)
    names, expected = zip(*(getattr(draws, kind)() for _ in range(6)), strict=True)
    results = run_onnx(draws.net.model(*names), draws.net.feeds)
    for name, got, wanted in zip(names, results, expected, strict=True):
        assert_array_equal(got, wanted, strict=True, err_msg=name)


def test_zero_points_by_row(run_onnx):
    random, net = np.random.default_rng(1), Net()
    a, za = levels(random, (2, 5, 12), np.uint8), levels(random, (2, 5, 1), np.uint8)
    b, zb = levels(random, (2, 12, 3), np.int8), levels(random, (2, 1, 3), np.int8)
    (got,) = run_onnx(net.model(net.MatMulInteger(Fed(a), Fed(b), Fed(za), zb)), net.feeds)
    assert_array_equal(got, (wide(a) - za) @ (wide(b) - zb))


@pytest.mark.parametrize("parts", [(3, 5), (4, 4), (4, 3)])
def test_a_factor_that_is_also_part_of_a_concatenation(run_onnx, parts):
    random, net = np.random.default_rng(2), Net()
    x, w = levels(random, (6, 8), np.uint8), levels(random, (8, 17), np.int8)
    inverted = net.BitwiseNot(Fed(x))
    before, after = (Fed(levels(random, (6, width), np.uint8)) for width in parts)
    joined = net.Concat(net.BitwiseNot(before), inverted, after, axis=1)
    got, _ = run_onnx(net.model(net.MatMulInteger(inverted, w), joined), net.feeds)
    assert_array_equal(got, wide(~x) @ w)


def test_extents_that_vary(targets):
    random, net = np.random.default_rng(3), Net()
    w, zero = levels(random, (24, 8, 3, 3), np.int8), np.uint8(7)
    a = net.name_of(Fed(np.zeros((1, 1), np.uint8), {0: "rows", 1: "depth"}))
    b = net.name_of(Fed(np.zeros((1, 1), np.int8), {0: "depth", 1: "columns"}))
    x = net.name_of(Fed(np.zeros((1, 8, 1, 1), np.uint8), {0: "batch", 2: "rows", 3: "depth"}))
    outputs = net.MatMulInteger(a, b, zero, np.int8(-3)), net.ConvInteger(x, w, zero, pads=[1] * 4)
    dims = dict.fromkeys(["batch", "rows", "depth", "columns"], (1, 2000))
    window = oracle.Window([3, 3], *[[1, 1]] * 4)
    for target in targets():
        model = dlc.compile(net.model(*outputs), target, dims=dims)
        for batch, rows, depth, columns in [(1, 1, 1, 1), (2, 9, 14, 37), (1, 3, 1027, 5)]:
            left, right = (
                levels(random, (rows, depth), np.uint8),
                levels(random, (depth, columns), np.int8),
            )
            image = levels(random, (batch, 8, rows, depth), np.uint8)
            product, planes = model.run({a: left, b: right, x: image}).values()
            assert_array_equal(product, (wide(left) - 7) @ (wide(right) + 3))
            assert_array_equal(planes, oracle.conv(wide(image) - 7, wide(w), window))


@pytest.mark.parametrize(
    ("operands", "complaint"),
    [
        ({"zero": np.int8(0)}, "levels of type ui8 have a zero point of type i8"),
        ({"zero": np.zeros(3, np.uint8)}, r"shape \[3\] does not fit axis -2"),
        ({"zero": np.zeros((2, 4), np.uint8)}, "varies along the sum"),
        ({"b": np.zeros((4, 5), np.int16)}, "must hold 8-bit integers"),
        ({"b": np.zeros((3, 5), np.int8)}, "lhs has 4 columns but rhs has 3 rows"),
    ],
)
def test_operands_that_do_not_fit_are_refused(operands, complaint):
    net, given = Net(), {"b": np.zeros((4, 5), np.int8), "zero": None} | operands
    y = net.MatMulInteger(Fed(np.zeros((2, 4), np.uint8)), *given.values())
    with pytest.raises(dlc.Error, match=complaint):
        dlc.compile(net.model(y))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs qemu-aarch64")
@pytest.mark.parametrize(
    ("target", "cpu", "lacks"),
    [("aarch64-neon+dotprod", "cortex-a72", "SDOT"), ("aarch64-neon+i8mm", "neoverse-n1", "I8MM")],
)
def test_only_a_model_with_integer_products_needs_the_extension(
    tmp_path, monkeypatch, target, cpu, lacks
):
    net = Net()
    x = net.name_of(Fed(np.ones((2, 8), np.uint8)))
    path = save(net.model(net.MatMulInteger(x, np.ones((8, 2), np.int8))), tmp_path / "net.onnx")
    flags = ["--random-inputs", f"--target={target}"]
    assert lacks in refusal("dlc-run", path, *flags, env={"QEMU_CPU": cpu})
    monkeypatch.setenv("QEMU_CPU", cpu)
    assert (dlc.compile(net.model(net.Add(x, x)), target)(net.feeds[x]) == 2).all()
