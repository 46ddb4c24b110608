"""Random numbers: their known answers, their distributions, and the ONNX ops."""

import subprocess

import numpy as np
import onnx.parser
import pytest
import scipy.stats
from cases import bits

import dlc

KINDS = ["bits", "uniform", "normal", "bernoulli"]


def words(text):
    return [int(word, 16) for word in text.split()]


def graph(*draws):
    """`draws` are pairs of a `dlc.random` op's text and its type."""
    body = "\n".join(f"%{i} = dlc.random {text} : {kind}" for i, (text, kind) in enumerate(draws))
    types, values = (
        ", ".join(kind for _, kind in draws),
        ", ".join(f"%{i}" for i in range(len(draws))),
    )
    return f"func.func @main() -> ({types}) {{\n{body}\nreturn {values} : {types}\n}}"


def test_known_answers():
    assert dlc.random.bits(4).tolist() == words("6627e8d5 e169c58d bc57ac4c 9b00dbd8")
    assert dlc.random.bits(2, offset=4).tolist() == words("f8e4cca4 5cb200db")
    assert dlc.random.bits(2, stream=1).tolist() == words("844515e1 f08d6eaa")
    assert dlc.random.bits(2, seed=1234).tolist() == words("2090b348 da7cf0ab")


def test_counter_and_key_of_all_ones():
    text = graph(("bits number 0 {per_sample}", "tensor<1x4xui32>"))
    program = dlc._program.Program.of_graph(dlc._program.open_session(1), text, [])
    ones, block = 2**64 - 1, np.empty((1, 4), np.uint32)
    program.run_into({}, {program.outputs[0][0]: block}, ones, ones, first_sample=ones)
    assert block[0].tolist() == words("408f276d 41c83b0e a20bc7c6 6d5451fd")


@pytest.mark.parametrize("word", [0, -1])
def test_extreme_words_give_numbers_in_range(run_everywhere, word):
    """Runs the pinned transforms with the generator's last round replaced by a constant."""
    draws = [
        (f"{k} number 0", f"tensor<4x{t}>") for k in ("uniform", "normal") for t in ("f32", "f64")
    ]
    command = ["dlc-opt", "--dlc-pin"]
    pinned = subprocess.run(command, input=graph(*draws), capture_output=True, text=True).stdout
    maps = pinned.split("dlc.map")
    for index, text in enumerate(maps[1:], 1):
        lines = text.splitlines()
        products = [i for i, line in enumerate(lines) if "muli" in line][-4:]
        mixes = [i for i, line in enumerate(lines) if "xori" in line and i > products[-1]][:4]
        for i in products + mixes:
            name, kind = lines[i].partition("=")[0], lines[i].rpartition(":")[2]
            lines[i] = f"{name}= arith.constant {word} :{kind}"
        maps[index] = "\n".join(lines)
    *uniforms, single, double = run_everywhere("dlc.map".join(maps), {}).values()
    for uniform in uniforms:
        assert (uniform == (1 - np.finfo(uniform.dtype).epsneg if word else 0)).all()
    for normal, width in [(single, 32), (double, 64)]:
        radius = 0 if word else np.sqrt(2 * width * np.log(2))
        np.testing.assert_allclose(np.hypot(*normal[:2]), radius, rtol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_every_length_and_offset_is_part_of_one_stream(kind):
    draw = getattr(dlc.random, kind)
    whole = draw(2**20 + 1, seed=5)
    assert bits(draw(2**20 + 1, seed=5, threads=3)) == bits(whole)
    for length in (0, 1, 2, 3, 17):
        for offset in (0, 1, 7, 2**20 - 16):
            assert bits(draw(length, seed=5, offset=offset)) == bits(whole[offset:][:length])
    assert bits(draw((3, 5), seed=5)) == bits(whole[:15].reshape(3, 5))
    assert bits(draw(300, seed=5, target="reference")) == bits(whole[:300])


@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_the_op_gives_one_stream_in_every_shape_and_on_every_target(run_everywhere, dtype):
    shapes = ["1x", "3x", "17x", "3x8x", "5x3x", "4x2x3x", ""]
    draws = [
        (f"normal number 0 {'{per_sample}' * bool(shape)}", f"tensor<{shape}{dtype}>")
        for shape in shapes
    ]
    results = run_everywhere(graph(*draws), {}).values()
    stream = dlc.random.normal(24, dtype=f"float{dtype[1:]}")
    for result in results:
        assert bits(result.ravel()) == bits(stream[: result.size])


def test_high_bits_of_the_seed_and_the_offset_count():
    starts = [{"seed": 1}, {"seed": 1 + 2**40}, {}, {"offset": 2**34}, {"stream": 2**40}]
    assert len({bits(dlc.random.bits(4, **start)) for start in starts}) == len(starts)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_distributions(dtype):
    count = 2**20
    uniform = dlc.random.uniform(count, dtype=dtype).astype(np.float64)
    normal = dlc.random.normal(count, dtype=dtype).astype(np.float64)
    assert uniform.min() >= 0 and uniform.max() < 1
    assert scipy.stats.kstest(uniform, "uniform").pvalue > 0.01
    assert scipy.stats.kstest(normal, "norm").pvalue > 0.01
    # Each mean must lie within four of its standard errors.
    for values, mean in [
        *((uniform**power, 1 / (power + 1)) for power in (1, 2, 3)),
        *((normal**power, moment) for power, moment in [(1, 0), (2, 1), (3, 0), (4, 3)]),
        (normal[::2] * normal[1::2], 0),
        (normal[::2] ** 2 * normal[1::2] ** 2, 1),
        (dlc.random.bernoulli(count, 0.3), 0.3),
    ]:
        assert abs(values.mean() - mean) < 4 * values.std() / np.sqrt(len(values))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"shape": -1}, "a size is -1"),
        ({"shape": 3, "seed": 2**64}, "seed is"),
        ({"shape": 3, "dtype": int}, "must be float32 or float64"),
        ({"shape": (2**30, 2**30)}, "the number of elements"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(dlc.Error, match=message):
        dlc.random.normal(**arguments)


ONNX_OPS = """
<ir_version: 9, opset_import: ["" : 18]>
draws (float[N, 1000] x) => (float[] first, bool[] mask, float[] second, float[] uniform,
                             double[] normal, float[] coins, float[] seeded, float[] again) {
  ratio = Constant<value = float {0.25}>()
  training = Constant<value = bool {1}>()
  first, mask = Dropout(x, ratio, training)
  second = Dropout(x, ratio, training)
  uniform = RandomUniform<shape = [20000], low = 2.0, high = 4.0>()
  normal = RandomNormalLike<mean = 5.0, scale = 2.0, dtype = 11>(x)
  coins = Bernoulli(x)
  seeded = RandomUniformLike<seed = 3.0>(x)
  again = RandomUniformLike<seed = 3.0>(x)
}"""


def test_onnx_ops():
    model = dlc.compile(onnx.parser.parse_model(ONNX_OPS))
    feeds = {"x": np.full((20, 1000), 0.75, np.float32)}
    now, later = model.run(feeds), model.run(feeds)
    assert bits(now["first"]) == bits(now["mask"].astype(np.float32))
    assert bits(now["seeded"]) == bits(now["again"])
    assert now["uniform"].min() >= 2 and now["uniform"].max() < 4
    for value, expected in [
        (now["mask"].mean(), 0.75),
        ((now["first"] * now["second"]).mean(), 0.75**2),
        (now["uniform"].mean(), 3),
        (now["normal"].mean(), 5),
        (now["normal"].std(), 2),
        (now["coins"].mean(), 0.75),
    ]:
        assert value == pytest.approx(expected, rel=0.025)
    replayed = model.run(feeds, step=0)
    for name in now:
        assert bits(replayed[name]) == bits(now[name]) != bits(later[name])
