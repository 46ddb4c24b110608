"""Sessions, sampling and memory, on a small model with no tokenizer."""

import numpy as np
import pytest
import scipy.special
import scipy.stats
import torch
from cases import bits
from language_models import VOCABULARY, decoder, saved, tokens
from numpy.testing import assert_allclose
from programs import output_of
from test_ahead_of_time import run_c

import dlc

PROMPT = tokens(6)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return saved(decoder(), tmp_path_factory.mktemp("llama"))


@pytest.fixture(scope="module")
def model(folder):
    return dlc.LanguageModel(folder, context=64)


def test_greedy_tokens_are_those_of_transformers(model):
    expected = decoder().generate(torch.tensor([PROMPT]), max_new_tokens=30, do_sample=False)
    assert model.generate_tokens(PROMPT, 30) == expected[0, 6:].tolist()


def test_log_probs_are_the_log_softmax(model):
    actual = model.log_probs(PROMPT)
    expected = scipy.special.log_softmax(np.float64(model.logits(PROMPT)), 1)
    assert_allclose(actual, expected, atol=2e-6)
    assert bits(model.session().feed(PROMPT, log_probs=True)) == bits(actual[-1])
    assert model.log_probs([]).shape == (0, VOCABULARY)


def test_a_session_rewinds(model):
    session = model.session()
    session.feed([*PROMPT[:4], 9, 9, 9])
    session.rewind(4)
    assert bits(session.feed(PROMPT[4:])) == bits(model.logits(PROMPT)[-1])
    assert (session.length, session.tokens) == (6, PROMPT)
    with pytest.raises(dlc.Error, match=r"length is 7, but .* from 0 to 6"):
        session.rewind(7)


def test_a_full_context_is_an_error_that_loses_nothing(model):
    sequence, session = tokens(64), model.session()
    session.feed(sequence[:60])
    with pytest.raises(dlc.Error, match="context is full: it holds 64 tokens, and this needs 65"):
        session.feed([1] * 5)
    assert bits(session.feed(sequence[60:])) == bits(model.logits(sequence)[-1])
    assert len(model.generate_tokens(sequence[:60], 5)) == 5
    for call in (lambda: model.logits([1] * 65), lambda: model.generate_tokens(sequence[:60], 6)):
        with pytest.raises(dlc.Error, match="the context is full"):
            call()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([VOCABULARY], "the token 211 is not in the vocabulary, 0 to 210"),
        ([3, -1], "the token -1"),
        ([1.0], "whole numbers, not float64"),
        ([[1, 2]], r"of shape \(1, 2\)"),
        ("text", "whole numbers"),
        ([], "no token to feed"),
    ],
)
def test_bad_tokens_are_refused(model, given, message):
    with pytest.raises(dlc.Error, match=message):
        model.session().feed(given)


@pytest.mark.parametrize(
    "options",
    [
        {"temperature": -1},
        {"temperature": np.nan},
        {"top_k": 0},
        {"top_p": 1.5},
        {"max_tokens": -1},
        {"seed": -1},
        {"seed": [1, 2]},
        {"stop": 1.5},
    ],
    ids=str,
)
def test_a_bad_option_is_refused_by_name(model, options):
    with pytest.raises(dlc.Error, match=next(iter(options))):
        model.generate_tokens(PROMPT, **options)


@pytest.mark.parametrize(("top_k", "top_p"), [(None, None), (7, None), (None, 0.4), (20, 0.5)])
def test_draws_follow_the_probabilities(model, top_k, top_p):
    logits = model.logits(PROMPT)[-1]
    order = np.argsort(-logits)[:top_k]
    shares = scipy.special.softmax(np.float64(logits[order]) / 1.3)
    shares = shares[: (shares.cumsum() < (top_p or 2)).sum() + 1]
    choice = (1.3, top_k or VOCABULARY, top_p or 1)
    draws = [model._engine.choose(logits, *choice, n % 50, n // 50) for n in range(5000)]
    counts = np.bincount(draws, minlength=VOCABULARY)[order[: len(shares)]]
    assert counts.sum() == len(draws)
    assert scipy.stats.chisquare(counts, len(draws) * shares / shares.sum()).pvalue > 0.001


def test_the_narrowest_draws_are_greedy(model):
    greedy = model.generate_tokens(PROMPT, 8)
    for options in ({"top_k": 1}, {"top_p": 0}, {"temperature": 1e-40}):
        assert model.generate_tokens(PROMPT, 8, **{"temperature": 1} | options) == greedy


def test_a_prompt_has_one_text_alone_and_in_a_list(model, compiled):
    prompts = [tokens(1 + 7 * n % 23, n) for n in range(21)]
    # Many stops end the prompts at different times, so that rows move and are used again.
    options = {"max_tokens": 25, "temperature": 1.0, "stop": list(range(10))}
    for seeds in (5, list(range(21))):
        together = model.generate_tokens(prompts, seed=seeds, **options)
        pairs = zip(prompts, np.broadcast_to(seeds, 21), strict=True)
        assert together == [model.generate_tokens(p, seed=s, **options) for p, s in pairs]
        assert len(set(map(len, together))) > 5
    assert together[1] != model.generate_tokens(prompts[1], seed=0, **options)
    assert not compiled


def test_a_seed_gives_one_text_on_every_target(folder, model, targets):
    expected = model.generate_tokens(PROMPT, 6, 0.9, 50, 0.9, 3)
    for target in targets():
        other = dlc.LanguageModel(folder, context=16, target=target)
        assert other.generate_tokens(PROMPT, 6, 0.9, 50, 0.9, 3) == expected
        assert bits(other.log_probs(PROMPT)) == bits(model.log_probs(PROMPT))


def test_text_needs_a_tokenizer(model):
    with pytest.raises(dlc.Error, match=r"there is no tokenizer\.json"):
        model.generate("Hello")


def test_memory_is_announced_with_the_cache(folder, model):
    report = model.memory_report()
    assert report.pop("total") == sum(report.values())
    assert report["cache"] == sum(array.nbytes for array in model.session()._cache.arrays)
    assert model.memory_report(prompts=3)["cache"] == 3 * report["cache"]
    needed = model.memory_report()["total"]
    with pytest.raises(dlc.Error, match=f"needs {needed} bytes with a context of 64"):
        dlc.LanguageModel(folder, context=64, memory_limit=needed - 1)
    tight = dlc.LanguageModel(folder, context=64, memory_limit=needed)
    assert tight.memory_report(prompts=3)["total"] == needed
    assert tight.generate_tokens([PROMPT] * 3, 4) == [model.generate_tokens(PROMPT, 4)] * 3


def test_a_c_program_feeds_tokens(folder, model, tmp_path):
    output_of("dlc-generate", folder, "--context=8", "-o", tmp_path / "lm.o")
    program = r"""
    #define _POSIX_C_SOURCE 200809L
    #include "lm.h"
    #include <stdio.h>
    #include <stdlib.h>
    int main(void) {
      void *workspace, *state;
      int64_t tokens[] = {TOKENS, -1, 211}, start = 0;
      static float logits[LM_LOGITS_ELEMENTS];
      if (posix_memalign(&workspace, 64, lm_workspace_bytes(1)) ||
          posix_memalign(&state, 64, LM_STATE_BYTES))
        return 1;
      for (size_t i = 0; i < LM_STATE_BYTES; ++i)
        ((char *)state)[i] = 0;
      if (lm_step(NULL, workspace, state, 5, tokens, &start, logits) != DLC_OK)
        return 2;
      start = 5;
      if (lm_step(NULL, workspace, state, 1, tokens + 6, &start, logits) == DLC_OK ||
          lm_step(NULL, workspace, state, 1, tokens + 7, &start, logits) == DLC_OK ||
          lm_step(NULL, workspace, state, 4, tokens, &start, logits) == DLC_OK)
        return 3;
      if (lm_step(NULL, workspace, state, 1, tokens + 5, &start, logits) != DLC_OK)
        return 4;
      fwrite(logits, sizeof logits, 1, stdout);
      return 0;
    }
    """.replace("TOKENS", str(PROMPT)[1:-1])
    assert run_c(tmp_path, program, "lm.o").stdout == model.logits(PROMPT)[-1].tobytes()
