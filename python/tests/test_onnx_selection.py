"""ONNX ops that pick elements by their values, beside ONNX Runtime and NumPy."""

import numpy as np
import pytest
from cases import bits, normal
from onnx_models import network, one_node, run, run_onnxruntime, save
from programs import output_of

import dlc


def check(model, all_feeds, targets=("host",), **options):
    """Each target must give ONNX Runtime's results for each feed."""
    expected = [run_onnxruntime(model, feeds) for feeds in all_feeds]

    def compare(target):
        compiled = dlc.compile(model, target, **options)
        for feeds, results in zip(all_feeds, expected, strict=True):
            for (name, got), wanted in zip(compiled.run(feeds).items(), results, strict=True):
                assert (got.dtype, bits(got)) == (wanted.dtype, bits(wanted)), (target, name)

    compare("reference")
    for target in targets:
        compare(target)


def small_numbers(*shape):
    return np.random.default_rng(shape).integers(-1, 2, shape).astype(np.float32)


def test_non_zero_and_compress(targets):
    model = network(
        "(float[m, 3, n] x, bool[k] c) => (int64[] a, int64[] b, float[] p, float[] q, float[] r)",
        """a = NonZero(x)  b = NonZero(c)
        p = Compress<axis = -1>(x, c)  q = Compress(x, c)  r = Compress<axis = 0>(x, c)""",
    )
    all_feeds = [
        {"x": small_numbers(m, 3, n), "c": small_numbers(k) > 0}
        for m, n, k in [(2, 40, 37), (1, 1, 5), (4, 5, 0), (3, 9, 70)]
    ]
    all_feeds[0]["x"][0, 0, :2] = np.nan, -0.0
    all_feeds.append({"x": np.zeros((2, 3, 2), np.float32), "c": np.ones(2, bool)})
    check(model, all_feeds, targets(), dims=dict.fromkeys("mnk", (0, 100)))


@pytest.mark.parametrize("x", [np.float32(0), np.int64(7), np.zeros((2, 0), np.uint8)])
def test_non_zero_of_a_scalar_and_of_nothing(x):
    model, feeds = one_node("NonZero", x)
    check(model, [feeds])


def pinned(model, folder):
    return output_of("dlc-compile", save(model, folder / "net.onnx"), "--emit=pinned", "-o", "-")


def test_repeated_nodes_share_their_work(tmp_path):
    model = network("(bool[50] x) => (int64[] y)", "a = NonZero(x) b = NonZero(x) y = Add(a, b)")
    text = pinned(model, tmp_path)
    assert (text.count("dlc.argsort"), text.count("dlc.measure")) == (1, 1)


def test_known_inputs_give_fixed_shapes(tmp_path):
    model = network(
        "(float[2] x) => (int64[] a, float[] b, float[] c, int64[] d)",
        """a = NonZero(w)  b = Compress(x, mask)  c = Unique(w)
        d = NonMaxSuppression(boxes, scores, most, half, half)""",
        w=np.float32([3, 0, 3, 1]),
        mask=[False, True],
        boxes=np.float32([[[0, 0, 2, 2], [0, 0, 2, 3], [5, 5, 6, 6]]]),
        scores=np.float32([[[1, 2, 3]]]),
        most=[9],
        half=np.float32([0.5]),
    )
    text = pinned(model, tmp_path)
    assert not any(word in text for word in ("dlc.measure", "dlc.argsort", "dlc.suppress", "?x"))
    check(model, [{"x": np.float32([5, 6])}])


@pytest.mark.parametrize("is_sorted", [0, 1])
def test_unique(targets, is_sorted):
    nodes = {"a": "", "b": ", axis = 0"}
    model = network(
        f"""(float[n, 5, 1] x) => ({
            ", ".join(f"float[] {y}, int64[] {y}1, int64[] {y}2, int64[] {y}3" for y in "ab")
        })""",
        "\n".join(
            f"{y}, {y}1, {y}2, {y}3 = Unique<sorted = {is_sorted}{nodes[y]}>(x)" for y in "ab"
        ),
    )
    all_feeds = [{"x": small_numbers(n, 5, 1)} for n in (1, 2, 150)]
    check(model, [*all_feeds, {"x": normal((9, 5, 1), "f")}], targets(), dims={"n": (1, 200)})


def test_unique_along_an_inner_axis():
    model, feeds = one_node("Unique", small_numbers(2, 30, 1).astype(np.int8), axis=-2, outputs=4)
    check(model, [feeds])


def test_unique_takes_all_nans_for_one_value():
    x = np.float32([np.nan, 0, np.inf, -np.nan, -0.0, np.nan])
    expected = np.unique(x, return_index=True, return_inverse=True, return_counts=True)
    for got, wanted in zip(run(*one_node("Unique", x, outputs=4)), expected, strict=True):
        np.testing.assert_array_equal(got, wanted)


def detections(batch, classes, count, scale):
    """Corners in any order, many equal scores, and many overlaps that are a simple fraction."""
    random = np.random.default_rng(count)
    boxes = random.integers(-1, 9, (batch, count, 4)).astype(np.float32) * np.float32(scale)
    return {"boxes": boxes, "scores": random.integers(9, size=(batch, classes, count)).astype("f")}


SUPPRESSION = """(float[b, n, 4] boxes, float[b, c, n] scores, int64[1] most, float[1] overlap,
    float[1] least) => (int64[] corners, int64[] centers, int64[] none)"""


def suppression():
    return network(
        SUPPRESSION,
        """corners = NonMaxSuppression(boxes, scores, most, overlap, least)
        centers = NonMaxSuppression<center_point_box = 1>(boxes, scores, all, overlap)
        none = NonMaxSuppression(boxes, scores)""",
        all=[2**63 - 1],
    )


def settings(most, overlap, least):
    return {
        "most": np.int64([most]),
        "overlap": np.float32([overlap]),
        "least": np.float32([least]),
    }


def test_suppression_with_settings_that_are_fed(targets):
    all_feeds = [
        detections(*sizes) | settings(*given)
        for sizes, given in [
            ((2, 3, 90, 1), (2**63 - 1, 0.5, 3)),
            # A tenth rounds, so each step of the arithmetic decides some pair.
            ((1, 2, 200, 0.1), (150, 0.5, -np.inf)),
            ((1, 2, 199, 0.1), (150, 1 / 3, 0)),
            ((2, 2, 40, 1), (3, 0, 0)),
            ((1, 1, 20, 1), (99, 1, 7)),
            ((1, 2, 9, 1), (-1, 0.5, 0)),
            ((1, 2, 9, 1), (5, 0.5, 8)),
            ((1, 2, 0, 1), (5, 0.5, 0)),
        ]
    ]
    check(suppression(), all_feeds, targets(), dims={"b": (1, 2), "c": (1, 3), "n": (0, 250)})


@pytest.mark.parametrize("overlap", [-0.1, 1.5, np.nan])
@pytest.mark.parametrize("fed", [2, 4])
def test_an_overlap_threshold_is_a_fraction(overlap, fed):
    inputs = *detections(1, 1, 3, 1).values(), np.int64([2]), np.float32([overlap])
    model, feeds = one_node("NonMaxSuppression", *inputs, fed=fed)
    with pytest.raises(dlc.Error, match=r"the_node.*iou_threshold must be from 0 to 1"):
        dlc.compile(model).run(feeds)


def test_top_k_of_what_passes_a_threshold(targets):
    """As torchvision's detectors are exported."""
    model = network(
        "(float[700] x) => (float[] best, int64[] places)",
        """passes = Greater(x, one)  found = NonZero(passes)  rows = Transpose(found)
        scores = GatherND(x, rows)  count = Shape(scores)  k = Min(count, most)
        best, places = TopK(scores, k)""",
        one=np.float32(1),
        most=[30],
    )
    check(model, [{"x": normal([700], "f") + np.float32(by)} for by in (-9, -1, 0, 9)], targets())


def test_training_through_top_k_and_running_sums():
    import torch

    model = network(
        "(float[N, 3, 40] x) => (float[N, 4, 3] y)",
        """h = Mul(x, w)  sums = CumSum(h, last)  turned = Transpose<perm = [0, 2, 1]>(sums)
        y, places = TopK<axis = 1>(turned, k)""",
        w=normal([40], "f"),
        last=np.int64(-1),
        k=[4],
    )
    x, wanted = normal((5, 3, 40), "f"), normal((5, 4, 3), "f")
    trainer = dlc.Trainer(model, "mse", dlc.SGD(lr=0.1))
    trainer.step(x, wanted)
    w = torch.tensor(normal([40], "f"), dtype=torch.float64, requires_grad=True)
    y = (torch.tensor(x) * w).cumsum(-1).transpose(1, 2).topk(4, 1).values
    (y - torch.tensor(wanted)).square().mean().backward()
    np.testing.assert_allclose(trainer.parameters()["w"], (w - 0.1 * w.grad).detach(), atol=1e-5)


def test_layer_errors_see_through_these_ops(tmp_path):
    model = network(
        "(float[1, 1, 90] x, float[1, 70, 4] boxes) => (float[] y)",
        """[sums] s = CumSum(x, last)  [best] t, places = TopK(s, k)
        kept = NonMaxSuppression(boxes, t, k, half)  some = Cast<to = 1>(kept)
        y = ReduceSum(some)""",
        last=np.int64(-1),
        k=[70],
        half=np.float32([0.5]),
    )
    path = save(model, tmp_path / "net.onnx")
    printed = output_of("dlc-run", path, "--random-inputs", "--layer-errors")
    errors = {line.split()[-1]: line.split()[0] for line in printed.splitlines()}
    assert all(0 < float(errors[f"node:{name}"]) < 1e-6 for name in ("sums", "best"))
