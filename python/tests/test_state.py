"""Inputs that are tied to outputs, against the same model with its state passed by hand."""

import json

import language_models
import numpy as np
import onnx
import pytest
from cases import bits
from decoder_export import export_decoder, feeds_for, state_of
from numpy.testing import assert_allclose, assert_array_equal
from onnx_models import network, run_onnxruntime
from programs import output_of, refusal
from quantized_models import Fed, Net
from test_ahead_of_time import compile_model, run_c

import dlc


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


#: A causal convolution keeps its last samples, and a recurrent layer its hidden state.
AUDIO = network(
    """(float[batch, 1, n] samples, float[batch, 1, 4] tail, float[1, batch, 7] hidden)
    => (float[] level, float[] next_tail, float[] next_hidden)""",
    """joined = Concat<axis = 2>(tail, samples)
    next_tail = Slice(joined, start, end, axis)
    features = Conv(joined, filters)
    frames = Transpose<perm = [2, 0, 1]>(features)
    level, next_hidden = GRU<hidden_size = 7>(frames, w, r, "", "", hidden)""",
    start=[-4],
    end=[2**62],
    axis=[2],
    filters=normal(3, 1, 5),
    w=normal(1, 21, 3),
    r=normal(1, 21, 7),
)
AUDIO_STATE = {"tail": "next_tail", "hidden": "next_hidden"}

SUMS = network(
    "(float[n, 3] x, float[past, 3] seen) => (float[3] total, float[] all)",
    """all = Concat<axis = 0>(seen, x)
    total = ReduceSum<keepdims = 0>(all, axis)""",
    axis=[0],
)


def rows(count, first=0):
    return np.arange(3 * first, 3 * (first + count), dtype=np.float32).reshape(count, 3)


def test_audio_in_pieces_is_audio_at_once(targets):
    samples = normal(2, 1, 40)
    zeros = {"tail": np.zeros((2, 1, 4), np.float32), "hidden": np.zeros((1, 2, 7), np.float32)}
    expected = dlc.compile(AUDIO, "reference").run({"samples": samples} | zeros)["level"]
    assert_allclose(expected, run_onnxruntime(AUDIO, {"samples": samples} | zeros)[0], atol=1e-5)
    for target in ["reference", *targets()]:
        model = dlc.compile(AUDIO, target, state=AUDIO_STATE)
        assert (model.input_names, model.output_names) == (("samples",), ("level",))
        stream = model.stream()
        pieces = [stream(piece) for piece in np.split(samples, [8, 16, 17, 30], 2)]
        assert bits(np.concatenate(pieces)) == bits(expected), target


@pytest.mark.parametrize("form", ["mlir", "pinned"])
def test_a_saved_graph_keeps_its_state(form, tmp_path):
    source, saved = tmp_path / "sums.onnx", tmp_path / "sums.mlir"
    onnx.save(SUMS, source)
    flags = ["--state=seen=all", "--dim=past=0..20", "--dim=n=1..8", f"--emit={form}"]
    output_of("dlc-compile", source, *flags, "-o", saved)
    for target in ("reference", "host"):
        model = dlc.compile(saved, target)
        assert (model.input_names, model.output_names) == (("x",), ("total",))
        stream = model.stream()
        stream(rows(2))
        assert_array_equal(stream(rows(3, 2)), rows(5).sum(0))
        with pytest.raises(dlc.Error, match="has state"):
            model(rows(1))


def test_streams_are_apart_and_can_be_reset():
    model = dlc.compile(SUMS, state={"seen": "all"})
    first, second = model.stream(), model.stream()
    first(rows(2))
    assert_array_equal(second(rows(1)), rows(1).sum(0))
    assert_array_equal(first.run({"x": rows(3, 2)})["total"], rows(5).sum(0))
    first.reset()
    assert_array_equal(first(rows(3)), rows(3).sum(0))


def test_full_state_refuses_a_call_and_stays_as_it_was(targets):
    for target in targets():
        stream = dlc.compile(SUMS, target, state={"seen": "all"}, dims={"past": (0, 5)}).stream()
        stream(rows(3))
        with pytest.raises(dlc.Error, match=r"longer than 5, .* dimension 'past'"):
            stream(rows(3))
        assert_array_equal(stream(rows(2, 3)), rows(5).sum(0))


def test_a_window_of_the_latest_rows():
    model = network(
        "(float[n, 3] x, float[past, 3] seen) => (float[3] total, float[] kept)",
        """all = Concat<axis = 0>(seen, x)
        kept = Slice(all, start, end, axis)
        total = ReduceSum<keepdims = 0>(all, axis)""",
        start=[-4],
        end=[2**62],
        axis=[0],
    )
    stream = dlc.compile(model, state={"seen": "kept"}).stream()
    for first, count in [(0, 3), (3, 1), (4, 2), (6, 5), (11, 1)]:
        assert_array_equal(stream(rows(count, first)), rows(first + count)[-4 - count :].sum(0))


def test_states_may_trade_places():
    model = network(
        "(int64[2] x, int64[2] a, int64[2] b) => (int64[2] y, int64[2] next_a, int64[2] next_b)",
        "next_a = Identity(b)\nboth = Add(a, b)\nnext_b = Add(both, x)\ny = Identity(a)",
    )
    stream = dlc.compile(model, state={"a": "next_a", "b": "next_b"}).stream()
    numbers = [stream(np.array([i == 0, 0], np.int64))[0] for i in range(9)]
    assert numbers == [0, 0, 1, 1, 2, 3, 5, 8, 13]


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"nothing": "all"}, "no input 'nothing'"),
        ({"seen": "nothing"}, "no output 'nothing'"),
        ({"seen": "total"}, r"the state 'seen' is f32\[past, 3\], but its output 'total'"),
        (["seen"], "state must be a dict"),
    ],
)
def test_a_wrong_tie_is_refused(state, message):
    with pytest.raises(dlc.Error, match=message):
        dlc.compile(SUMS, state=state).stream()(rows(2))


def test_state_is_neither_fed_nor_skipped():
    model = dlc.compile(AUDIO, state=AUDIO_STATE)
    with pytest.raises(dlc.Error, match=r"model.stream\(\)"):
        model(normal(1, 1, 8))
    stream = model.stream()
    with pytest.raises(dlc.Error, match="'tail' is state"):
        stream.run({"samples": normal(1, 1, 8), "tail": normal(1, 1, 4)})
    stream(normal(1, 1, 8))
    with pytest.raises(dlc.Error, match="reset the stream"):
        stream(normal(2, 1, 8))


def test_each_call_of_a_stream_draws_afresh():
    model = network(
        "(float[4] x, float[4] sum) => (float[4] y, float[4] next)",
        "y = RandomUniformLike(x)\nnext = Add(sum, y)",
    )
    stream = dlc.compile(model, state={"sum": "next"}).stream()
    first, second = stream(normal(4)), stream(normal(4))
    stream.reset()
    assert bits(stream(normal(4))) == bits(first) != bits(second)


@pytest.mark.parametrize(
    "dynamo", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["torchscript", "dynamo"]
)
def test_an_exported_decoder_decodes_as_it_prefills(dynamo, tmp_path, targets):
    module, path = language_models.decoder(), tmp_path / "decoder.onnx"
    export_decoder(module, path, dynamo)
    tokens = np.array([language_models.tokens(21, seed) for seed in range(2)])
    empty = dict.fromkeys(state_of(2), np.zeros((2, 2, 0, 16), np.float32))
    expected = dlc.compile(path, "reference").run(feeds_for(tokens, 0) | empty)["logits"]
    assert_allclose(expected[1], language_models.logits_of(module, tokens[1].tolist()), atol=3e-5)
    for target in targets():
        model = dlc.compile(path, target, state=state_of(2), dims={"past_sequence_length": (0, 40)})
        stream = model.stream()
        for first, end in [(0, 9), (9, 10), (10, 11), (11, 20), (20, 21)]:
            actual = stream.run(feeds_for(tokens[:, first:end], first))["logits"]
            assert bits(actual) == bits(expected[:, first:end]), (target, first)


def test_a_cache_is_neither_copied_nor_expanded(tmp_path):
    path = tmp_path / "decoder.onnx"
    export_decoder(language_models.decoder(), path)
    ties = [f"--state={past}={present}" for past, present in state_of(2).items()]
    dims = ["batch_size=1", "sequence_length=1", "past_sequence_length=0..50000"]
    dims.append("total_sequence_length=1..50000")
    flags = [*ties, *(f"--dim={each}" for each in dims), "--threads=1", "--memory-report=json"]
    report = json.loads(output_of("dlc-compile", path, *flags))
    one_layers_keys = 2 * 50000 * 16 * 4
    assert report["inputs"] > 4 * one_layers_keys
    assert report["outputs"] + report["workspace"] < 0.75 * one_layers_keys


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_grouped_query_attention_keeps_its_cache(dtype, targets):
    net, x = Net(), normal(1, 9, 128).astype(dtype)
    empty = np.zeros((1, 2, 0, 16), dtype)
    tokens = net.name_of(Fed(x, {1: "tokens"}))
    caches = [net.name_of(Fed(empty, {2: "past"})) for _ in range(2)]
    mask = net.name_of(Fed(np.ones((1, 9), np.int32), {1: "total"}))
    last = net.Sub(net.ReduceSum(mask, np.int64([1])), np.int32(1))
    total = net.Cast(net.Gather(net.Shape(mask), np.int64(1)), to=6)
    given = [tokens, None, None, *caches, last, total, *normal(2, 20, 8).astype(dtype)]
    outputs = net.ms_GroupQueryAttention(
        *given, outputs=3, num_heads=4, kv_num_heads=2, do_rotary=1
    )
    source, state = net.model(*outputs), dict(zip(caches, outputs[1:], strict=True))
    expected = dlc.compile(source, "reference", state=state).stream()(x, net.feeds[mask])
    stateless = dlc.compile(source)(x, empty, empty, net.feeds[mask])[0]
    assert_allclose(expected, stateless, atol=0 if dtype == np.float32 else 0.01)
    for target in targets():
        stream = dlc.compile(source, target, state=state).stream()
        for first, end in [(0, 4), (4, 5), (5, 9)]:
            actual = stream(x[:, first:end], net.feeds[mask][:, :end])
            assert bits(actual) == bits(expected[:, first:end])


def test_the_runner_goes_on_from_a_state_file(tmp_path):
    onnx.save(SUMS, tmp_path / "sums.onnx")
    np.save(tmp_path / "x.npy", rows(2))
    flags = ["--input=x=x.npy", "--state-file=state.npz", "--output=y.npz"]
    command = ["dlc-run", "sums.onnx", "--state=seen=all", "--dim=past=0..5", *flags]
    for calls in (1, 2):
        output_of(*command, "--check", cwd=tmp_path)
        assert_array_equal(np.load(tmp_path / "y.npz")["total"], calls * rows(2).sum(0))
    before = (tmp_path / "state.npz").read_bytes()
    assert "longer than 5" in refusal(*command, cwd=tmp_path)
    assert (tmp_path / "state.npz").read_bytes() == before
    command[3] = "--dim=past=0..9"
    assert "state.npz is not the state of" in refusal(*command, cwd=tmp_path)


def test_a_c_program_keeps_one_block_of_state(tmp_path):
    compile_model(tmp_path, SUMS, "--state=seen=all", "--dim=n=1..4", "--dim=past=0..5")
    program = r"""
    #define _POSIX_C_SOURCE 200809L
    #include "net.h"
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    int main(void) {
      void *workspace, *state;
      float x[6] = {1, 2, 3, 4, 5, 6}, total[3] = {0};
      int rows[4] = {2, 2, 2, 1};
      if (posix_memalign(&workspace, 64, net_workspace_bytes(1)) ||
          posix_memalign(&state, 64, NET_STATE_BYTES))
        return 1;
      memset(state, 0, NET_STATE_BYTES);
      for (int call = 0; call < 4; ++call)
        if (net_step(NULL, workspace, state, rows[call], x, total) == DLC_OK)
          printf("%g ", total[0]);
        else
          printf("refused ");
      return 0;
    }
    """
    assert run_c(tmp_path, program, "net.o").stdout == b"5 10 refused 11 "
