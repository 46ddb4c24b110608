"""The ops of ONNX Runtime's own domain, against ONNX Runtime."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx_models import run_onnxruntime
from quantized_models import Fed, Net, levels, normal

import dlc

BATCH, TOKENS, HEADS, SIZE = 2, 5, 4, 16
HIDDEN = HEADS * SIZE


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def agrees(run_onnx):
    def check(net, *outputs):
        model = net.model(*outputs)
        results, expected = run_onnx(model, net.feeds), run_onnxruntime(model, net.feeds, False)
        for name, got, wanted in zip(outputs, results, expected, strict=True):
            assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), name
            if got.dtype.itemsize == 1:
                # It scales by reciprocals, and so may round the other way near a tie.
                assert abs(got.astype(int) - wanted).max() <= 1, name
                assert (got != wanted).mean() < 0.02, name
            else:
                assert_allclose(got, wanted, rtol=0, atol=3e-6 * abs(wanted).max(), err_msg=name)

    return check


def test_gelus_norms_and_products(random, agrees):
    net = Net()
    x, skip = (net.name_of(Fed(normal(random, BATCH, TOKENS, HIDDEN))) for _ in range(2))
    gamma, beta, bias = normal(random, 3, HIDDEN)
    outputs = [net.ms_Gelu(x), net.ms_FastGelu(x), net.ms_FastGelu(x, bias), net.ms_QuickGelu(x)]
    outputs += [net.ms_BiasGelu(x, bias), net.SimplifiedLayerNormalization(x, gamma, epsilon=0.1)]
    outputs += net.ms_SkipLayerNormalization(x, skip, gamma, beta, bias, outputs=[0, 3])
    outputs += net.ms_SkipSimplifiedLayerNormalization(x, skip, gamma, bias, outputs=[0, 3])
    outputs.append(net.ms_SkipLayerNormalization(x, normal(random, TOKENS, HIDDEN), gamma))
    outputs.append(net.ms_FusedMatMul(x, skip, transB=1, alpha=0.5))
    outputs.append(net.ms_FusedMatMul(x, skip, transA=1, transBatchA=1, transBatchB=1))
    agrees(net, *outputs)


def test_embeddings(random, agrees):
    net = Net()
    ids, segments, positions, mask = (
        net.name_of(Fed(random.integers(0, high, (BATCH, TOKENS), np.int32)))
        for high in (30, 2, 9, 2)
    )
    shapes = [(30, HIDDEN), (9, HIDDEN), (2, HIDDEN), (HIDDEN,), (HIDDEN,)]
    words, places, kinds, *norm = (normal(random, *shape) for shape in shapes)
    embed = net.ms_EmbedLayerNormalization
    outputs = embed(ids, segments, words, places, kinds, *norm, mask, positions, outputs=3)
    outputs += embed(ids, None, words, places, None, *norm, outputs=2)
    tables = [levels(random, shape, np.uint8) for shape in shapes]
    scales, zeros = np.float32(random.uniform(0.01, 0.02, 5)), levels(random, 5, np.uint8)
    quantized = [*tables, mask, *scales, *zeros]
    agrees(net, *outputs, *net.ms_QEmbedLayerNormalization(ids, segments, *quantized, outputs=2))


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_the_qlinear_family(random, agrees, dtype):
    net = Net()

    def parameters(scale):
        return np.float32(scale * random.uniform(1, 2)), levels(random, (), dtype) // 2

    a, b = (
        [net.name_of(Fed(levels(random, (3, 40, 6, 7), dtype))), *parameters(0.03)] for _ in "ab"
    )
    y, small = parameters(0.05), (np.float32(1 / 256), dtype(np.iinfo(dtype).min))
    outputs = [net.ms_QLinearAdd(*a, *b, *y), net.ms_QLinearMul(*a, *b, *y)]
    outputs += [net.ms_QLinearSigmoid(*a, *small), net.ms_QLinearLeakyRelu(*a, *y, alpha=0.2)]
    outputs.append(net.ms_QLinearConcat(*y, *a, *b, axis=1))
    outputs.append(net.ms_QLinearWhere(Fed(random.random((3, 40, 6, 7)) < 0.5), *a, *b, *y))
    # Its softmax wraps around at a signed probability of 1, so these stay below that.
    gentle = [a[0], *parameters(0.005)]
    outputs += [net.ms_QLinearSoftmax(*gentle, *small, axis=2, opset=each) for each in (11, 13)]
    for last in (0, 1):
        outputs.append(net.ms_QLinearGlobalAveragePool(*a, *y, channels_last=last))
        window = {"kernel_shape": [3, 2], "pads": [1, 0, 1, 0], "strides": [2, 1]}
        outputs.append(net.ms_QLinearAveragePool(*a, *y, channels_last=last, **window))
    agrees(net, *outputs)


def test_quantized_products(random, agrees):
    net = Net()
    # ONNX Runtime saturates on AVX2 unless the weights have 7 bits.
    a, w = levels(random, (24, 24), np.uint8), levels(random, (24, 24), np.int8) // 2
    sa, za, sw = np.float32(0.02), np.uint8(100), np.float32(random.uniform(0.01, 0.02, 24))
    zw, bias, a = np.zeros(24, np.int8), normal(random, 24), net.name_of(Fed(a))
    sums = random.integers(-999, 999, 24, np.int32)
    outputs = [net.ms_QGemm(a, sa, za, w, sw, zw, sums, transA=1, alpha=0.5)]
    outputs.append(net.ms_QGemm(a, sa, za, w, sw, zw, sums, np.float32(0.1), za, transB=1))
    outputs.append(net.ms_MatMulIntegerToFloat(a, w, sa, sw, za, zw, bias))
    outputs.append(net.ms_DynamicQuantizeMatMul(Fed(normal(random, 2, 3, 24)), w, sw, zw, bias))
    x, w = levels(random, (BATCH, TOKENS, 24), np.uint8), levels(random, (24, 3 * HIDDEN), np.int8)
    given = [Fed(x), w // 2, normal(random, 3 * HIDDEN), sa, np.float32(0.003), np.int32([5, 3])]
    agrees(net, *outputs, net.ms_QAttention(*given, za, np.int8(1), num_heads=HEADS))


def masks(random, keys):
    flags = random.integers(0, 2, (BATCH, TOKENS, keys), np.int32)
    flags[..., 0] = 1
    return [None, np.int32([keys, 3]), flags[:, 0].copy(), flags]


def test_attention(random, agrees):
    net = Net()
    x = net.name_of(Fed(normal(random, BATCH, TOKENS, 24)))
    given = [x, normal(random, 24, 3 * HIDDEN) / 5, normal(random, 3 * HIDDEN)]
    every_mask = [*masks(random, TOKENS), np.int32([5, 4, 1, 2])]
    outputs = [net.ms_Attention(*given, mask, num_heads=HEADS) for mask in every_mask]
    past, mask = Fed(normal(random, 2, BATCH, HEADS, 3, SIZE)), masks(random, 8)[2]
    outputs += net.ms_Attention(*given, mask, past, num_heads=HEADS, unidirectional=1, outputs=2)
    bias = Fed(normal(random, 1, HEADS, TOKENS, TOKENS))
    sizes = {"num_heads": HEADS, "qkv_hidden_sizes": [80, 80, 32], "scale": 0.1}
    agrees(net, *outputs, net.ms_Attention(*given, None, None, bias, **sizes))


def test_multi_head_attention(random, agrees):
    net = Net()

    def attend(*inputs, **attributes):
        return net.ms_MultiHeadAttention(*inputs, num_heads=HEADS, **attributes)

    query, same = (net.name_of(Fed(normal(random, BATCH, TOKENS, HIDDEN))) for _ in range(2))
    key, value = (net.name_of(Fed(normal(random, BATCH, 7, HIDDEN))) for _ in range(2))
    heads = [net.name_of(Fed(normal(random, BATCH, HEADS, 3, SIZE))) for _ in range(2)]
    bias = normal(random, 3 * HIDDEN)
    outputs = [attend(query, key, value, bias, mask) for mask in masks(random, 7)]
    outputs += [attend(query, *heads), attend(query, same, same, unidirectional=1)]
    scores = Fed(normal(random, BATCH, 1, TOKENS, 8))
    outputs += attend(query, same, query, bias, None, scores, *heads, unidirectional=1, outputs=3)
    agrees(net, *outputs)


def test_packed_heads_mean_the_same_as_separate_ones(random, run_onnx):
    net, x = Net(), normal(random, BATCH, TOKENS, HEADS, 3, SIZE)
    parts = [Fed(x[:, :, :, part].reshape(BATCH, TOKENS, HIDDEN)) for part in range(3)]
    forms = [parts, [Fed(x)], [parts[0], Fed(x[:, :, :, 1:].copy())]]
    model = net.model(*(net.ms_MultiHeadAttention(*each, num_heads=HEADS) for each in forms))
    separate, *others = run_onnx(model, net.feeds)
    assert_array_equal(others, [separate] * 2)


def test_rotary_embedding(random, agrees):
    net = Net()
    flat, heads = normal(random, BATCH, TOKENS, HIDDEN), normal(random, BATCH, HEADS, TOKENS, SIZE)
    positions, angles = random.integers(0, 20, (BATCH, TOKENS)), normal(random, 2, 20, SIZE // 2)
    turn = net.ms_RotaryEmbedding
    outputs = [
        turn(Fed(flat), Fed(positions), *angles),
        turn(Fed(heads), Fed(np.int64([3])), *angles),
    ]
    part = {"rotary_embedding_dim": 8, "num_heads": HEADS, "interleaved": 1}
    agrees(net, *outputs, turn(Fed(flat), Fed(positions), *angles[..., :4].copy(), **part))


@pytest.mark.parametrize(
    ("batch", "tokens", "past", "ends", "attributes"),
    [
        (2, 5, 0, [5, 5], {}),
        (2, 1, 6, [7, 4], {"do_rotary": 1}),
        (1, 3, 4, [7], {"do_rotary": 1, "rotary_interleaved": 1, "local_window_size": 3}),
        (2, 1, 9, [5, 3], {"softcap": 2.0, "scale": 0.3}),
        (2, 4, 0, [4, 4], {"smooth_softmax": 1, "packed": True}),
        (2, 1, 3, [4, 4], {"sink": True}),
    ],
)
def test_group_query_attention(random, agrees, batch, tokens, past, ends, attributes):
    net, attributes = Net(), attributes | {"num_heads": HEADS, "kv_num_heads": 2}
    parts = [normal(random, batch, tokens, heads * SIZE) for heads in (HEADS, 2, 2)]
    if attributes.pop("packed", False):
        given = [Fed(np.concatenate(parts, 2)), None, None]
    else:
        given = [Fed(part) for part in parts]
    given += [Fed(normal(random, batch, 2, past, SIZE)) for _ in range(2)]
    given += [Fed(np.int32(ends) - 1), Fed(np.int32(max(ends)))]
    if "do_rotary" in attributes:
        given += list(normal(random, 2, 20, SIZE // 2))
    if attributes.pop("sink", False):
        scores = Fed(normal(random, batch, HEADS, tokens, max(ends)))
        given += [None, None, None, scores, normal(random, HEADS)]
    agrees(net, *net.ms_GroupQueryAttention(*given, outputs=3, **attributes))


def test_one_compile_decodes_as_it_prefills(random):
    net, x = Net(), normal(random, 1, 9, HIDDEN + 4 * SIZE)
    empty = np.zeros((1, 2, 0, SIZE), np.float32)
    tokens = net.name_of(Fed(x, {1: "tokens"}))
    caches = [net.name_of(Fed(empty, {2: "past"})) for _ in range(2)]
    mask = net.name_of(Fed(np.ones((1, 9), np.int32), {1: "total"}))
    last = net.Sub(net.ReduceSum(mask, np.int64([1])), np.int32(1))
    total = net.Cast(net.Gather(net.Shape(mask), np.int64(1)), to=6)
    given = [tokens, None, None, *caches, last, total, *normal(random, 2, 20, SIZE // 2)]
    heads = {"num_heads": HEADS, "kv_num_heads": 2, "do_rotary": 1}
    source = net.model(*net.ms_GroupQueryAttention(*given, outputs=3, **heads))
    model = dlc.compile(source, dims={"tokens": (1, 20), "past": (0, 20), "total": (1, 20)})
    expected, state = model(x, empty, empty, net.feeds[mask])[0], [empty, empty]
    for first, end in [(0, 4), (4, 5), (5, 9)]:
        y, *state = model(x[:, first:end], *state, net.feeds[mask][:, :end])
        assert_array_equal(y, expected[:, first:end])


@pytest.mark.parametrize("attribute", ["do_rotary", "past_present_share_buffer"])
def test_a_feature_that_dlc_lacks_is_refused_by_name(random, attribute):
    net = Net()
    given = [Fed(normal(random, 1, 2, 8)), normal(random, 8, 24), normal(random, 24)]
    with pytest.raises(dlc.Error, match=f"the attribute {attribute} is not supported"):
        dlc.compile(net.model(net.ms_Attention(*given, num_heads=2, **{attribute: 1})))
