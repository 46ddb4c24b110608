"""The tokenizers that GGUF files describe, against those that the files were made from."""

from pydoc_data.topics import topics

import gguf
import pytest
import sentencepiece
import tokenizers
from language_files import smollm_folder
from language_models import as_gguf, decoder

import dlc
from dlc._language.source import Source

TEXTS = [
    topics["numbers"],
    "  Don't PANIC: 12345 + 6.78 = ?\r\n\n\ttabs  and   spaces ",
    "naïve cafe\u0301 日本語 🙂",
]


def test_byte_pairs_are_those_of_the_original(tmp_path):
    folder, model = smollm_folder(), decoder(vocab_size=49152, hidden_size=12)
    ours = Source(as_gguf(model, tmp_path / "model.gguf", tokenizer=folder)).text
    theirs = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    for text in [*TEXTS, "<|im_start|>user\nHi<|im_end|>"]:
        assert ours.encode(text) == theirs.encode(text).ids
        assert ours.decode(ours.encode(text), keeps_special=True) == text
    chat = [{"role": "user", "content": "Hi"}]
    assert ours.encode_chat(chat) == Source(folder).text.encode_chat(chat)


def test_sentence_pieces_are_those_of_the_original(tmp_path):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(topics["specialnames"].splitlines()),
        model_prefix=tmp_path / "pieces",
        # As Llama 2's and Mistral's were trained.
        model_type="bpe",
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        split_digits=True,
        vocab_size=900,
        minloglevel=2,
    )
    theirs, tokens = sentencepiece.SentencePieceProcessor(f"{tmp_path}/pieces.model"), range(900)
    writer = gguf.GGUFWriter(tmp_path / "model.gguf", "llama")
    writer.add_tokenizer_model("llama")
    writer.add_token_list([theirs.id_to_piece(token) for token in tokens])
    writer.add_token_scores([theirs.get_score(token) for token in tokens])
    writer.add_token_types([2, 3, 3, *[6] * 256, *[1] * 641])
    writer.add_bos_token_id(1)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    ours = Source(tmp_path / "model.gguf").text
    for text in TEXTS:
        assert ours.encode(text) == theirs.encode(text, add_bos=True)
        assert ours.decode(ours.encode(text)) == text


def test_an_unknown_way_to_cut_words_is_refused(tmp_path):
    model = decoder(vocab_size=49152, hidden_size=12)
    path = as_gguf(model, tmp_path / "model.gguf", tokenizer=smollm_folder(), pre="falcon")
    with pytest.raises(dlc.Error, match="pre-tokenizer 'falcon' is not supported; name another"):
        dlc.LanguageModel(path, target="reference").encode("Hi")
    assert dlc.LanguageModel(path, target="reference", tokenizer=smollm_folder()).encode("Hi")
