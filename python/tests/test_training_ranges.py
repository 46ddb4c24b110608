"""A trainer soon stops compiling, and over ranges it has the bits of each fixed shape."""

import numpy as np
import pytest
from cases import normal
from networks import digest, linear, steps_at_fixed_shapes
from onnx_models import network

import dlc


def weights(**shapes):
    return {
        name: normal(shape, np.float32, seed) / 4
        for seed, (name, shape) in enumerate(shapes.items())
    }


def steps(trainer, batches):
    return [(trainer.step(*batch), digest(trainer)) for batch in batches]


def mlp():
    return network(
        "(float[N, 20] x) => (float[N, 4] y)",
        "h = Gemm(x, w1, b1)\na = Tanh(h)\ny = Gemm(a, w2, b2)",
        **weights(w1=[20, 33], b1=[33], w2=[33, 4], b2=[4]),
    )


def classes(*shapes):
    return [
        (normal(shape, np.float32, i), np.arange(shape[0]) % 4) for i, shape in enumerate(shapes)
    ]


def test_batch_sizes(compiled, targets, tmp_path):
    batches = classes(*([size, 20] for size in (8, 8, 3, 1, 17, 65, 8, 2)))
    options = {"optimizer": dlc.AdamW(0.01), "sample_group": 2}
    expected = steps_at_fixed_shapes(mlp(), batches, tmp_path, **options)
    for target in targets():
        compiled.clear()
        assert steps(dlc.Trainer(mlp(), target=target, threads=3, **options), batches) == expected
        assert compiled == ["step", "step over ranges"]

    compiled.clear()
    assert steps(dlc.Trainer(mlp(), micro_batch=4, **options), batches) == expected
    assert sorted(compiled[:3]) == ["merge", "sums", "update"]
    assert sorted(compiled[3:]) == [
        f"{part} over ranges" for part in ("merge", "step", "sums", "update")
    ]


def test_predictions_stop_compiling_too(compiled):
    trainer = dlc.Trainer(mlp())
    ((x, _),) = classes([9, 20])
    whole = trainer.predict(x)
    for size in range(1, 9):
        np.testing.assert_array_equal(trainer.predict(x[:size]), whole[:size])
    assert compiled == ["model", "model over ranges"]


def images():
    ones = np.ones(5, np.float32)
    return network(
        "(float[N, 2, H, W] x) => (float[N, 4] y)",
        """c = Conv<pads = [1, 1, 1, 1]>(x, first)
           n = BatchNormalization(c, scale, shift, mean, variance)
           r = Relu(n)
           p = MaxPool<kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1>(r)
           d = Dropout(p)
           s = Conv<auto_pad = "SAME_UPPER", strides = [2, 2]>(d, second, bias)
           g = GlobalAveragePool(s)
           y = Flatten(g)""",
        **weights(first=[5, 2, 3, 3], second=[4, 5, 3, 3], bias=[4]),
        **{"scale": ones, "shift": 0 * ones, "mean": 0 * ones, "variance": ones},
    )


IMAGES = [[4, 2, 6, 6], [6, 2, 9, 7], [2, 2, 2, 19], [5, 2, 1, 8], [1, 2, 18, 3]]


def test_images_with_batch_statistics_and_dropout(compiled, tmp_path):
    batches, options = classes(*IMAGES), {"bn_rule": "pytorch", "seed": 3}
    expected = steps_at_fixed_shapes(images(), batches, tmp_path, **options)
    compiled.clear()
    assert steps(dlc.Trainer(images(), threads=3, **options), batches) == expected
    assert compiled == ["step", "step over ranges"]


@pytest.mark.parametrize("target", ["reference", pytest.param("host", marks=pytest.mark.slow)])
def test_groups_of_images_in_any_pieces(target, tmp_path):
    batches, options = classes(*IMAGES), {"bn_rule": "pytorch", "bn_group": 2}
    expected = steps_at_fixed_shapes(images(), batches, tmp_path, **options)
    for micro_batch in (None, 2):
        trainer = dlc.Trainer(images(), micro_batch=micro_batch, target=target, **options)
        assert steps(trainer, batches) == expected


def test_the_batch_size_as_a_number_counts_the_whole_batch():
    model = network(
        "(float[N, 1] x) => (float[N, 1] y)",
        """h = MatMul(x, w)
           shape = Shape(h)
           size = Gather(shape, first)
           divisor = Cast<to = 1>(size)
           y = Div(h, divisor)""",
        w=np.ones((1, 1), np.float32),
        first=np.int64(0),
    )
    results = []
    for micro_batch in (None, 1, 3):
        trainer = dlc.Trainer(model, "mse", dlc.SGD(0.5), micro_batch)
        results.append([])
        for size in (4, 7, 2, 4):
            x, w = normal([size, 1], np.float32), trainer.parameters()["w"].item()
            results[-1] += steps(trainer, [(x, 0 * x)])
            squares = np.mean(np.square(x / size))
            assert results[-1][-1][0] == pytest.approx(squares * w**2, 1e-5)
            assert trainer.parameters()["w"].item() == pytest.approx(w - squares * w, 1e-5)
    assert results[0] == results[1] == results[2]


def test_sums_whose_shape_follows_the_length(tmp_path):
    """The sum for the positions has as many rows as were used, which no input's axis has."""
    model = network(
        "(float[N, L, 4] x) => (float[N, 4] y)",
        """odd = Slice(x, one, far, one, two)
           length = Shape<start = 1, end = 2>(odd)
           used = Slice(places, zero, length)
           h = Add(odd, used)
           t = Tanh(h)
           y = ReduceSum<keepdims = 0>(t, one)""",
        **weights(places=[8, 4]),
        **{"zero": [0], "one": [1], "two": [2], "far": [2**63 - 1]},
    )
    batches = classes([4, 6, 4], [5, 2, 4], [3, 17, 4], [4, 1, 4], [4, 0, 4])
    expected = steps_at_fixed_shapes(model, batches, tmp_path)
    trainer = dlc.Trainer(model, micro_batch=2)
    assert steps(trainer, batches) == expected
    with pytest.raises(dlc.Error, match=r"Add.*\b9\b"):
        trainer.step(*classes([4, 18, 4])[0])
    assert digest(trainer) == expected[-1][1]


def test_a_node_that_needs_one_size_keeps_only_that_dimension_fixed(compiled, tmp_path):
    model = network(
        "(float[N, L, 1] x) => (float[N, 4] y)",
        "rows = Squeeze(x) mean = ReduceMean(rows, one) y = Mul(mean, w)",
        **weights(w=[4]),
        one=[1],
    )
    batches = classes(*([size, length, 1] for size in (4, 2, 3, 5) for length in (2, 3)))
    expected = steps_at_fixed_shapes(model, batches, tmp_path)
    compiled.clear()
    assert steps(dlc.Trainer(model, target="reference"), batches) == expected
    assert compiled == ["step"] * 2 + ["step over ranges"] * 2


def test_a_shape_that_the_ranges_refuse_is_compiled_alone(compiled, tmp_path):
    model = network("(float[N, L] x) => (float[N, 4] y)", "y = Mul(x, w)", **weights(w=[4]))
    batches = classes([2, 4], [3, 4], [3, 1], [5, 4])
    expected = steps_at_fixed_shapes(model, batches, tmp_path)
    compiled.clear()
    assert steps(dlc.Trainer(model), batches) == expected
    assert compiled == ["step", "step over ranges", "step"]


def test_one_value_for_each_channel_is_refused_over_ranges():
    trainer = dlc.Trainer(images(), bn_rule="pytorch", target="reference")
    before = steps(trainer, classes(*IMAGES[:2]))
    with pytest.raises(dlc.Error, match="more than one value for each channel"):
        trainer.step(*classes([1, 2, 1, 1])[0])
    assert digest(trainer) == before[-1][1]


def test_no_extent_is_mistaken_for_the_batch():
    w = normal([10007, 1], np.float32) / 100
    x = normal([3, 10007], np.float32)
    loss = dlc.Trainer(linear(w), "mse").step(x, 0 * x[:, :1])
    assert loss == pytest.approx(np.mean(np.square(x @ w)), 1e-4)


def test_a_squeeze_keeps_a_batch_of_one():
    model = network(
        "(float[N, 2] x) => (float[N] y)", "h = MatMul(x, w)\ny = Squeeze(h)", **weights(w=[2, 1])
    )
    batches = [(normal([n, 2], np.float32), normal([n], np.float32)) for n in (3, 1, 2)]
    expected = steps(
        dlc.Trainer(linear(weights(w=[2, 1])["w"]), "mse", target="reference"),
        [(x, y[:, None]) for x, y in batches],
    )
    for micro_batch in (None, 1):
        trainer = dlc.Trainer(model, "mse", micro_batch=micro_batch, target="reference")
        assert steps(trainer, batches) == expected


def test_an_input_without_a_rank():
    model, batches = mlp(), classes([3, 20], [5, 20])
    expected = steps(dlc.Trainer(model, target="reference"), batches)
    model.graph.input[0].type.tensor_type.ClearField("shape")
    assert steps(dlc.Trainer(model, target="reference"), batches) == expected


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Add(h, rows)", "culprit.*joins or drops samples"),
        ("y = Slice(h, one, far)", "culprit.*joins or drops samples"),
        ("y = Slice(rows, n, far)", "culprit.*joins or drops samples"),
        ("wide = Concat<axis = 0>(one, n)\ny = Expand(h, wide)", "culprit.*pairs samples"),
        ("y = CumSum(h, zero)", "culprit.*batch"),
        ("y, places = TopK<axis = 0>(h, one)", "culprit.*batch"),
    ],
)
def test_what_depends_on_the_batch_around_a_sample_is_not_split(nodes, message):
    model = network(
        "(float[N, 1] x) => (float[] y)",
        f"h = Mul(x, w)\nn = Shape<end = 1>(x)\n{nodes}",
        **weights(w=[1], rows=[4, 1]),
        **{"zero": np.int64(0), "one": [1], "far": [2**63 - 1]},
    )
    model.graph.node[-1].name = "culprit"
    x = np.ones((4, 1), np.float32)
    with pytest.raises(dlc.Error, match=message):
        dlc.Trainer(model, "mse", micro_batch=2).step(x, x)
