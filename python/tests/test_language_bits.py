"""A token's logits depend on the tokens before it, and on nothing else."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cases import bits
from language_models import as_gguf, decoder, saved, tokens

import dlc

#: Longer than one run takes.
SEQUENCE = tokens(141)
WIDE = {"hidden_size": 256, "intermediate_size": 256, "num_attention_heads": 8}
SLOW = ["F16", "BF16", "Q8_0", "Q4_0", "Q5_0", "Q5_K"]
KINDS = ["F32", "int8", "int4", "Q4_K", "Q6_K"]


def opener(kind, folder):
    if kind.startswith("int"):
        model = decoder("mistral", sliding_window=19, tie_word_embeddings=kind == "int4").bfloat16()
        source, weights = saved(model, folder), kind
    else:
        sizes = WIDE if kind.endswith("K") else {}
        model = decoder("qwen3", head_dim=32, tie_word_embeddings=kind != "Q5_K", **sizes)
        source, weights = as_gguf(model, folder / "model.gguf", kind), None
    return lambda **options: dlc.LanguageModel(source, weights, **options)


def in_pieces(model, sequence, cuts):
    session = model.session()
    return np.array([session.feed(piece) for piece in np.split(sequence, cuts)])


@pytest.mark.parametrize("kind", [*KINDS, *(pytest.param(k, marks=pytest.mark.slow) for k in SLOW)])
def test_any_way_to_feed_gives_the_same_bits(kind, tmp_path, targets):
    load = opener(kind, tmp_path)
    model = load(threads=1, context=200)
    whole = model.logits(SEQUENCE)
    assert np.isfinite(whole).all()
    assert bits(in_pieces(model, SEQUENCE, range(1, 141))) == bits(whole)
    other = load(threads=3, context=141)
    assert bits(in_pieces(other, SEQUENCE, [3, 4, 6, 140])) == bits(whole[[2, 3, 5, 139, 140]])

    engine, lengths = other._engine, [70, 1, 33, 140, 5]
    cache = engine.new_cache(len(lengths), 141)
    for row, length in enumerate(lengths):
        engine.feed(cache.part(row, 1), np.array(SEQUENCE[:length]), 0)
    assert bits(engine.step(cache, [SEQUENCE[n] for n in lengths], lengths)) == bits(whole[lengths])

    assert bits(load(target="reference").logits(SEQUENCE[:9])) == bits(whole[:9])
    for target in targets():
        actual = in_pieces(load(target=target, context=16), SEQUENCE[:9], [7, 8])
        assert bits(actual) == bits(whole[6:9]), target


def test_a_later_token_that_overflows_spoils_no_earlier_one(tmp_path):
    model = decoder()
    model.model.embed_tokens.weight[7] = np.inf
    model = dlc.LanguageModel(saved(model, tmp_path))
    spoiled = model.logits([1, 2, 3, 7, 4])
    assert np.isnan(spoiled[3:]).all()
    assert bits(spoiled[:3]) == bits(model.logits([1, 2, 3]))
    session = model.session()
    session.feed([1, 7, 7, 7])
    session.rewind(1)
    assert bits(session.feed([2])) == bits(spoiled[1])
    with pytest.raises(dlc.Error, match="the logits for position 2 are not finite"):
        model.generate_tokens([1, 7])


def test_values_past_f16_are_an_error_and_not_a_wrong_text(tmp_path):
    model = decoder()
    model.model.layers[0].self_attn.v_proj.weight[0] *= 1e6
    with pytest.raises(dlc.Error, match="cache='f32'"):
        dlc.LanguageModel(saved(model, tmp_path), target="reference").generate_tokens([1, 2])
    assert dlc.LanguageModel(tmp_path, target="reference", cache="f32").generate_tokens([1, 2], 1)


def test_threads_may_share_a_model(tmp_path):
    model = opener("F32", tmp_path)()
    prompts = [tokens(n, n) for n in range(1, 9)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(model.generate_tokens, prompts)) == model.generate_tokens(prompts)
