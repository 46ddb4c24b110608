"""Each architecture and kind of file, against transformers."""

import json
import shutil

import gguf
import numpy as np
import pytest
import safetensors.numpy
import torch
from cases import bits
from language_models import as_gguf, decoder, distance, logits_of, saved, tokens

import dlc

LLAMA3 = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
ARCHITECTURES = {
    "llama3": ("llama", {"rope_parameters": LLAMA3, "tie_word_embeddings": True}),
    "biases": ("llama", {"attention_bias": True, "mlp_bias": True, "num_key_value_heads": 6}),
    "linear": ("llama", {"rope_parameters": {"rope_type": "linear", "factor": 3.0}}),
    "mistral": ("mistral", {"sliding_window": 7, "head_dim": 10, "num_key_value_heads": 1}),
    "qwen2": ("qwen2", {"use_sliding_window": True, "sliding_window": 5, "max_window_layers": 1}),
    "qwen3": ("qwen3", {"head_dim": 24}),
    "smollm3": ("smollm3", {"no_rope_layer_interval": 2}),
}
SEQUENCE = tokens(70)
#: f32 sums in another order, through two layers.
ROUNDING = 5e-6
#: Activations in 127ths of each block's peak.
ROUNDED_ACTIVATIONS = 0.04


def load(source, **options):
    """The reference interpreter generates no code, and test_language_bits.py holds code to it."""
    return dlc.LanguageModel(source, **{"target": "reference", "cache": "f32"} | options)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = saved(decoder(), tmp_path_factory.mktemp("llama"))
    as_gguf(decoder(), folder / "model.gguf")
    return folder


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "a model's folder")


def configure(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_an_architecture_has_the_logits_of_transformers(name, tmp_path):
    family, settings = ARCHITECTURES[name]
    model = decoder(family, **settings)
    actual = load(saved(model, tmp_path)).logits(SEQUENCE)
    assert distance(actual, logits_of(model, SEQUENCE)) < ROUNDING


def test_an_older_configuration_means_the_same(folder):
    configure(folder, rope_parameters=LLAMA3)
    expected = load(folder).logits(SEQUENCE)
    scaling = {key: value for key, value in LLAMA3.items() if key != "rope_theta"}
    configure(folder, rope_parameters=None, rope_scaling=scaling, rope_theta=500, head_dim=None)
    config = folder / "config.json"
    config.write_bytes(b"\xef\xbb\xbf" + config.read_bytes().replace(b", ", b",\r\n"))
    assert bits(load(folder).logits(SEQUENCE)) == bits(expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_shards_of_narrow_floats(dtype, tmp_path):
    model = decoder()
    for parameter in model.parameters():
        parameter.copy_(parameter.to(dtype))
    expected = logits_of(model, SEQUENCE)
    saved(model.to(dtype), tmp_path, max_shard_size="100KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 2
    assert distance(load(tmp_path).logits(SEQUENCE), expected) < ROUNDING


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("llama", {"attention_bias": True}),
        ("qwen2", {}),
        ("qwen3", {"head_dim": 24, "tie_word_embeddings": True}),
        ("smollm3", {"num_hidden_layers": 4}),
    ],
)
def test_gguf_has_the_bits_of_the_folder(family, settings, tmp_path):
    model = decoder(family, **settings)
    as_gguf(model, tmp_path / "model.gguf", split_max_tensors=9)
    first = min(tmp_path.glob("*-of-*.gguf"))
    expected = load(saved(model, tmp_path)).logits(SEQUENCE[:20])
    assert bits(load(first).logits(SEQUENCE[:20])) == bits(expected)


def test_gguf_stores_the_rope_scaling_as_a_tensor(tmp_path):
    model = decoder(rope_parameters=LLAMA3)
    divisors = 500 ** -(np.arange(8) / 8) / model.model.rotary_emb.inv_freq.numpy()
    path = as_gguf(model, tmp_path / "m.gguf", extra=[("rope_freqs.weight", np.float32(divisors))])
    assert distance(load(path).logits(SEQUENCE), logits_of(model, SEQUENCE)) < ROUNDING


@pytest.mark.parametrize("kind", ["F16", "BF16", "Q8_0", "Q4_0", "Q5_0", "Q4_K", "Q5_K", "Q6_K"])
def test_a_gguf_type_has_the_weights_that_the_package_decodes(kind, tmp_path):
    sizes = {"hidden_size": 256, "intermediate_size": 512, "num_attention_heads": 8}
    model = decoder(num_hidden_layers=1, **sizes)
    for parameter in model.parameters():
        parameter *= 0.5
    actual = load(as_gguf(model, tmp_path / "model.gguf", kind)).logits(SEQUENCE[:12])
    limit = ROUNDED_ACTIVATIONS if kind.startswith("Q") else ROUNDING
    assert distance(actual, logits_of(model, SEQUENCE[:12])) < limit
    if not kind.startswith("Q"):
        return

    # With its activations rounded as dlc's are, only a few that lie near a tie can differ.
    def rounded(_, inputs):
        blocks = inputs[0].unflatten(-1, (-1, 16 if kind == "Q6_K" else 32))
        scales = blocks.abs().amax(-1, keepdim=True) / 127
        return ((blocks / scales).nan_to_num().round() * scales).flatten(-2)

    for layer in model.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.register_forward_pre_hook(rounded)
    expected = logits_of(model, SEQUENCE[:12])
    assert np.median([distance(*pair) for pair in zip(actual, expected, strict=True)]) < ROUNDING


@pytest.mark.parametrize(("weights", "kind"), [("int8", "Q8_0"), ("int4", "Q4_0")])
def test_quantizing_is_as_close_as_ggufs(weights, kind, folder):
    expected = logits_of(decoder(), SEQUENCE)
    theirs = load(as_gguf(decoder(), folder / "quantized.gguf", kind)).logits(SEQUENCE)
    ours = load(folder, weights=weights).logits(SEQUENCE)
    assert ROUNDING < distance(ours, expected) < 1.1 * distance(theirs, expected)


def test_weights_that_are_narrow_already_stay_as_they_are(folder):
    path = as_gguf(decoder(), folder / "quantized.gguf", "Q4_0")
    assert bits(load(path, weights="int8").logits([5, 6])) == bits(load(path).logits([5, 6]))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "gemma"}, "the architecture 'gemma' is not supported; dlc has llama"),
        ({"hidden_act": "gelu"}, "hidden_act is 'gelu'"),
        ({"rope_parameters": {"rope_type": "yarn"}}, "rope_type is 'yarn'"),
        ({"rope_scaling": {"type": "dynamic"}}, "rope_type is 'dynamic'"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor is 0.5"),
        ({"quantization_config": {"bits": 4}}, "quantization_config is not supported"),
        ({"num_hidden_layers": 1}, r"the tensor 'model.layers.1.*' is no part of"),
        ({"num_hidden_layers": 3}, r"the tensor 'model.layers.2.*' is missing"),
        ({"num_hidden_layers": 10**9}, "num_hidden_layers is 1000000000"),
        (
            {"intermediate_size": 64},
            r"has shape \[160, 96\], but the configuration gives \[64, 96\]",
        ),
        ({"num_key_value_heads": 4}, "6 heads of 16 cannot"),
        ({"hidden_size": "96"}, "hidden_size is '96'"),
    ],
)
def test_a_configuration_is_refused_by_name(changes, message, folder):
    configure(folder, **changes)
    with pytest.raises(dlc.Error, match=f"folder: .*{message}"):
        load(folder)


@pytest.mark.parametrize("name", ["model.safetensors", "model.gguf"])
@pytest.mark.parametrize("length", [6, 30, 700, -40])
def test_a_truncated_file_is_refused(name, length, folder):
    path = folder / name
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(dlc.Error, match=f"{name} is truncated"):
        load(path if name.endswith("gguf") else folder)


def test_an_unknown_type_is_refused_by_name(folder):
    with pytest.raises(dlc.Error, match=r"'token_embd.weight' has the type Q4_1"):
        load(as_gguf(decoder(), folder / "model.gguf", "Q4_1"))
    tensors = safetensors.numpy.load_file(path := folder / "model.safetensors")
    safetensors.numpy.save_file(tensors | {"model.norm.weight": np.ones(96)}, path)
    with pytest.raises(dlc.Error, match=r"'model.norm.weight' has the type F64"):
        load(folder)


def test_what_is_no_model_is_refused(folder):
    writer = gguf.GGUFWriter(folder / "other.gguf", "mamba")
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    (folder / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    for source, message in [
        (folder / "other.gguf", "the architecture 'mamba' is not supported"),
        (folder / "config.json", "config.json is no GGUF file"),
        (folder / "absent", "no such file or folder"),
        ("models/absent.gguf", "no such file or folder"),
        (folder.parent, "there is no config.json"),
        (folder, "Git LFS pointer"),
        (None, "not NoneType"),
    ]:
        with pytest.raises(dlc.Error, match=message):
            load(source)


def test_a_changed_file_is_read_again(folder):
    before = load(folder).logits([3])
    tensors = safetensors.numpy.load_file(path := folder / "model.safetensors")
    safetensors.numpy.save_file(tensors | {"lm_head.weight": 2 * tensors["lm_head.weight"]}, path)
    assert bits(load(folder).logits([3])) == bits(2 * before)
