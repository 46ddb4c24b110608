"""SmolLM2 as it is published: its text, the command, and the example that compresses."""

import functools
import json
import lzma
import re
import sys
from pydoc_data.topics import topics

import compress
import pytest
import torch
import transformers
from cases import bits
from language_files import SMOLLM, smollm_folder
from programs import ROOT, output_of, python, refusal

import dlc

# A checked run copies the whole cache for each token.
pytestmark = pytest.mark.usefixtures("unchecked")

STORY = "Once upon a time"
CHAT = [{"role": "user", "content": "Name three colours."}]


@pytest.fixture(scope="module")
def model():
    return dlc.LanguageModel(SMOLLM)


def test_greedy_text_is_that_of_transformers_in_f32(model):
    tokenizer = transformers.AutoTokenizer.from_pretrained(smollm_folder())
    theirs = transformers.AutoModelForCausalLM.from_pretrained(smollm_folder(), dtype=torch.float32)
    chat = tokenizer.apply_chat_template(CHAT, add_generation_prompt=True)["input_ids"]
    for prompt, tokens in [(STORY, tokenizer.encode(STORY)), (CHAT, chat)]:
        assert model.encode(prompt) == tokens
        whole = theirs.generate(torch.tensor([tokens]), max_new_tokens=32, do_sample=False)[0]
        expected = tokenizer.decode(whole[len(tokens) :], skip_special_tokens=True)
        assert model.generate(prompt, 32) == expected


def test_prefill_and_decoding_give_the_same_bits(model, compiled):
    tokens, session = model.encode(topics["objects"])[:150], model.session()
    whole = model.logits(tokens)
    session.feed(tokens[:125])
    for position in range(125, 135):
        assert bits(session.feed(tokens[position : position + 1])) == bits(whole[position])
    assert not compiled


@pytest.mark.slow
def test_a_text_is_the_same_streamed_and_in_a_list(model):
    prompts, options = ["日本語の", CHAT, STORY], {"max_tokens": 20, "temperature": 0.8, "seed": 3}
    streamed = [list(model.stream(prompt, **options)) for prompt in prompts]
    assert model.generate(prompts, **options) == ["".join(pieces) for pieces in streamed]
    assert len(streamed[2]) == 20
    tokens = model.generate_tokens(model.encode(prompts[0]), **options)
    assert "".join(streamed[0]) == model.decode(tokens)


def test_text_ends_before_a_stop(model):
    text = model.generate(STORY, 16)
    # It begins and ends within tokens.
    stop = text[17:26]
    for stops in (stop, ["never said", stop]):
        assert "".join(model.stream(STORY, 16, stop=stops)) == text[: text.index(stop)]
    assert model.generate(STORY, 16, stop=text[-3:] + "never said") == text


def test_a_chat_feeds_each_turn_once(model, monkeypatch):
    session, fed = model.session(), []
    answer = "".join(model.stream(CHAT, 8, session=session))
    later = [*CHAT, {"role": "assistant", "content": answer}, {"role": "user", "content": "More."}]
    known, feed = session.length, session.feed
    monkeypatch.setattr(session, "feed", lambda tokens: fed.append(tokens) or feed(tokens))
    assert "".join(model.stream(later, 8, session=session)) == model.generate(later, 8)
    assert fed[0] == model.encode(later)[known:]


def test_the_command_prints_the_same_text(model):
    run = functools.partial(output_of, "dlc-generate", SMOLLM, "--max-tokens=12")
    expected = model.generate(STORY, 12, 0.8, seed=5) + "\n"
    assert run("--temperature=0.8", "--seed=5", "--threads=1", input=STORY) == expected
    answer = model.generate(CHAT, 12)
    later = [*CHAT, {"role": "assistant", "content": answer}, {"role": "user", "content": "Why?"}]
    printed = run("--chat", input="\ufeffName three colours.\r\n\r\nWhy?\r\n")
    assert printed == f"{answer}\n{model.generate(later, 12)}\n"
    assert json.loads(run("--memory-report")) == model.memory_report()
    assert "the context is full" in refusal("dlc-generate", SMOLLM, STORY, "--context=2")


@pytest.mark.parametrize("page", ["README.md", "docs/language.md"])
def test_the_manuals_commands_run(page, model):
    lines = (ROOT / page).read_text().splitlines()
    commands = [line for line in lines if line.startswith("dlc-generate ") and " -o " not in line]
    assert commands
    for command in commands:
        assert output_of("sh", "-ec", f"{command} --max-tokens=3").strip()


def test_the_manuals_script_runs(model):
    python(*re.findall(r"```python\n(.*?)```", (ROOT / "docs/language.md").read_text(), re.DOTALL))


def test_a_tied_embedding_is_stored_once(model):
    stored = (smollm_folder() / "model.safetensors").stat().st_size
    report = model.memory_report()
    assert report["weights"] + report["code"] < 1.02 * stored


def test_the_example_compresses_better_than_xz(model, monkeypatch):
    text = topics["objects"][:3000].encode()
    assert len(compress.encode(model, text)) < 0.5 * len(lzma.compress(text, preset=9))
    monkeypatch.setattr(compress, "WINDOW", 16)
    text = "\ufeffNaïve café 日本\r\n\tThe same bits on every machine, or nothing.\n".encode()
    packed = compress.encode(model, text)
    assert compress.decode(model, packed) == text
    assert compress.decode(model, compress.encode(model, b"")) == b""
    with pytest.raises(ValueError, match="damaged"):
        compress.decode(model, packed[:8] + bytes(4) + packed[12:])


@pytest.mark.slow
@pytest.mark.parametrize("target", ["aarch64-neon", "aarch64-sve"])
def test_what_x86_encodes_arm_decodes(target, tmp_path):
    text = topics["objects"][:150].encode()
    (tmp_path / "text").write_bytes(text)
    run = functools.partial(output_of, sys.executable, compress.__file__, cwd=tmp_path)
    run("text", "packed")
    run("--decode", "packed", "again", f"--target={target}", env={"QEMU_CPU": "max,sve256=on"})
    assert (tmp_path / "again").read_bytes() == text
    assert (tmp_path / "packed").stat().st_size < len(lzma.compress(text))
