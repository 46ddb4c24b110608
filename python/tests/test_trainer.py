"""`dlc.Trainer` on ONNX files: its rules and its errors."""

import numpy as np
import onnx
import onnxruntime
import pytest
from cases import normal
from networks import cnn, cnn_batch, digest, linear
from onnx_models import network

import dlc

ONE = np.ones((1, 1), np.float32)


@pytest.mark.parametrize(
    ("optimizer", "gradient", "expected"),
    [
        (dlc.SGD(0.01, 0.9, weight_decay=0.5), 2, [0.975, 0.927625]),
        (dlc.SGD(0.01, 0.9, nesterov=True, weight_decay=0.5), 2, [0.9525, 0.88520125]),
        (dlc.SGD(0.1, weight_decay=0.5), 0, [0.95]),
    ],
)
def test_known_updates(optimizer, gradient, expected):
    trainer = dlc.Trainer(linear(ONE), "mse", optimizer)
    for value in expected:
        trainer.step(ONE, trainer.predict(ONE) - gradient / 2)
        assert trainer.parameters()["w"].item() == pytest.approx(value, abs=1e-7)


@pytest.mark.parametrize(("rule", "variance"), [(None, 1.025), ("pytorch", 1.0666667)])
def test_running_statistics(rule, variance):
    one = ONE[0]
    body = "y = BatchNormalization(x, scale, shift, mean, variance)"
    weights = {"scale": one, "shift": one, "mean": 0 * one, "variance": one}
    model = network("(float[4, 1] x) => (float[4, 1] y)", body, opset=9, **weights)
    trainer = dlc.Trainer(model, "mse", bn_rule=rule, target="reference")
    x = np.array([[1], [2], [3], [4]], np.float32)
    trainer.step(x, x)
    assert trainer.parameters()["variance"].item() == pytest.approx(variance, abs=1e-7)
    assert trainer.parameters()["mean"].item() == pytest.approx(0.25)


def test_which_initializers_train():
    model = network(
        "(float[N, 2] x) => (float[N, 2] y)",
        """twin = Identity(w)
           a = Mul(x, w)
           b = Add(a, twin)
           c = Pow(b, power)
           y = Mul(c, half)""",
        w=np.ones(2, np.float32),
        power=np.full(1, 2, np.float32),
        half=np.float32(0.5),
    )
    trainer, x = dlc.Trainer(model, "mse", target="reference"), normal([3, 2], np.float32)
    trainer.step(x, x)
    trained = trainer.parameters()
    assert trained.keys() == {"w", "twin"}
    assert (trained["w"] != trained["twin"]).all()


def test_frozen_parameters_and_statistics():
    trainer = dlc.Trainer(cnn(), frozen=["s*", "b"], freeze_bn=True, target="reference")
    before = trainer.parameters()
    trainer.step(*cnn_batch(4))
    moved = {name for name, array in trainer.parameters().items() if (array != before[name]).any()}
    assert moved == {"filters", "w"}


def test_resuming_and_predicting_change_nothing(tmp_path):
    first, second = (dlc.Trainer(cnn(), optimizer=dlc.AdamW(), seed=seed) for seed in (1, 2))
    first.step(*cnn_batch(4))
    first.save(tmp_path / "run.safetensors")
    second.load(tmp_path / "run.safetensors")
    second.predict(cnn_batch(4)[0])
    assert first.step(*cnn_batch(4, 1)) == second.step(*cnn_batch(4, 1))
    assert (digest(first), second.step_count) == (digest(second), 2)
    assert [path.name for path in tmp_path.iterdir()] == ["run.safetensors"]

    first.export(tmp_path / "trained.onnx")
    onnx.checker.check_model(tmp_path / "trained.onnx")
    x = cnn_batch(4)[0]
    (expected,) = onnxruntime.InferenceSession(tmp_path / "trained.onnx").run(None, {"x": x})
    np.testing.assert_allclose(first.predict(x), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("y = Reshape(h, four)", "culprit.*batch size built in"),
        ("y = Softmax<axis = 0>(h)", "culprit.*place in the batch, so splitting"),
        ("y = ReduceSum(h)", "culprit.*must be axis 0"),
        ("y = Gemm<transB = 1>(h, h)", "culprit.*pairs samples"),
        ("y = Transpose(h)", "must be axis 0"),
    ],
)
def test_what_keeps_a_batch_from_being_split_is_named(node, message):
    model = network("(float[4, 1] x) => (float[] y)", f"h = Mul(x, w)\n{node}", w=ONE, four=[4, 1])
    model.graph.node[-1].name = "culprit"
    x = np.ones((4, 1), np.float32)
    with pytest.raises(dlc.Error, match=message):
        dlc.Trainer(model, "mse", micro_batch=2).step(x, x)


def test_bad_batches():
    trainer, (x, labels) = dlc.Trainer(cnn()), cnn_batch(4)
    for arguments, message in [
        ((x, labels + 1), "a label is 4, but the classes are 0 to 3"),
        ((x, labels[:3]), r"the labels are int64\[3\]"),
        ((x.astype(np.float64), labels), "input 'x' is float64"),
        ((x[:, :, :4], labels), "input 'x' has shape"),
        ((x[:0], labels[:0]), "the batch is empty"),
        (({"z": x}, labels), "dict of the model's inputs"),
        ((x, labels, float("nan")), "lr is nan"),
    ]:
        with pytest.raises(dlc.Error, match=message):
            trainer.step(*arguments)
    assert trainer.step_count == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "hinge"}, "loss is 'hinge'"),
        ({"frozen": ["v"]}, "names no parameter"),
        ({"frozen": "*"}, "no parameter to train"),
        ({"micro_batch": 0}, "micro_batch is 0"),
        ({"target": "vax"}, "vax"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(dlc.Error, match=message):
        dlc.Trainer(linear(ONE), **options)
