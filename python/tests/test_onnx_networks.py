"""Whole networks as PyTorch exports them, against ONNX Runtime. With -s, prints each error."""

from pathlib import Path

import numpy as np
import pytest
import scipy.io.wavfile
import skimage.data
import skimage.transform
import torch
from onnx_models import relative_error, run_onnxruntime

import dlc

slow = pytest.mark.slow
pytestmark = [
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning"),
    pytest.mark.filterwarnings("ignore::UserWarning", "ignore::torch.jit.TracerWarning"),
]

SPEECH = Path(
    "/usr/share/pocketsphinx/test/data/librivox/sense_and_sensibility_01_austen_64kb-0870.wav"
)
SENTENCE = "A compiler should give the same answer on every machine."
PARAGRAPH = "Floating-point addition is not associative, so the order of a sum decides its bits. "


class FirstOutput(torch.nn.Module):
    def __init__(self, network, names):
        super().__init__()
        self.network, self.names = network, names

    def forward(self, *inputs):
        y = self.network(**dict(zip(self.names, inputs, strict=True)))
        return y if isinstance(y, torch.Tensor) else next(iter(y.values()))


def export(network, feeds, folder, dynamo, symbols=("batch",)):
    axes = dict(enumerate(symbols))
    dynamic = (
        {"dynamic_shapes": ((axes,) * len(feeds),), "verbose": False}
        if dynamo
        else {"dynamic_axes": dict.fromkeys(feeds, axes), "opset_version": 17}
    )
    path = folder / "network.onnx"
    wrapped = FirstOutput(network, list(feeds)).eval()
    inputs = tuple(torch.from_numpy(x) for x in feeds.values())
    torch.onnx.export(wrapped, inputs, path, input_names=list(feeds), dynamo=dynamo, **dynamic)
    return path


def check(path, feeds, name):
    got = next(iter(dlc.compile(path).run(feeds).values()))
    error = relative_error(got, run_onnxruntime(path, feeds)[0])
    print(f"\n{name}: relative L2 error {error:.1e}")
    assert error <= 1e-4


def photographs(size):
    images = [skimage.data.chelsea(), skimage.data.astronaut()]
    resized = np.stack([skimage.transform.resize(image, (size, size)) for image in images])
    return np.ascontiguousarray(resized.transpose(0, 3, 1, 2) * 2 - 1, np.float32)


def calibrated(name, images):
    """Random weights that keep the signal alive, so that every layer shows in the result."""
    import torchvision

    torch.manual_seed(0)
    options = {"weights_backbone": None} if name.startswith("deeplab") else {}
    network = torchvision.models.get_model(name, **options).eval()
    with torch.no_grad():
        for module in network.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.train().momentum = 0.9
                module.weight.uniform_(0.5, 1.5)
                module.bias.normal_(0, 0.2)
            if hasattr(module, "layer_scale"):
                module.layer_scale.fill_(0.3)
        network(torch.from_numpy(images))
    return network


VISION = [
    "resnet18",
    "resnext50_32x4d",
    "vgg11",
    "squeezenet1_1",
    "densenet121",
    "mobilenet_v2",
    "mobilenet_v3_small",
    "efficientnet_b0",
    "convnext_tiny",
    "deeplabv3_mobilenet_v3_large",
]
EXPORTERS = pytest.mark.parametrize("dynamo", [False, True], ids=["torchscript", "dynamo"])


def check_vision(name, size, dynamo, folder):
    feeds = {"x": photographs(size)}
    path = export(calibrated(name, feeds["x"]), feeds, folder, dynamo)
    check(path, {"x": feeds["x"][:1]}, name)


def test_a_small_image_network(tmp_path):
    check_vision("squeezenet1_1", 64, False, tmp_path)


@slow
@EXPORTERS
@pytest.mark.parametrize("name", VISION)
def test_torchvision(name, dynamo, tmp_path):
    check_vision(name, 224, dynamo, tmp_path)


def check_padding_changes_no_bit(path, batch, length):
    """The first sample of `batch` has `length` tokens, and then padding."""
    model = dlc.compile(path)
    alone = {name: x[:1, :length] for name, x in batch.items()}
    single, padded = (next(iter(model.run(feeds).values())) for feeds in (alone, batch))
    assert padded.shape[1] > 256
    assert single[0].tobytes() == padded[0, :length].tobytes()


def test_a_small_transformer(tmp_path):
    import transformers

    torch.manual_seed(0)
    sizes = {
        "vocab_size": 100,
        "hidden_size": 32,
        "intermediate_size": 48,
        "num_attention_heads": 2,
    }
    config = transformers.BertConfig(num_hidden_layers=1, initializer_range=0.3, **sizes)
    tokens = np.random.default_rng(0).integers(100, size=(2, 300))
    feeds = {"input_ids": tokens, "attention_mask": np.int64(np.arange(300) < [[11], [300]])}
    path = export(transformers.BertModel(config), feeds, tmp_path, False, ("batch", "sequence"))
    check(path, feeds, "a small BERT")
    check_padding_changes_no_bit(path, feeds, 11)


def tokenize(name, texts):
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return dict(tokenizer(texts, padding=True, return_tensors="np"))


@slow
def test_minilm_as_published():
    from huggingface_hub import hf_hub_download

    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    feeds = tokenize("Xenova/all-MiniLM-L6-v2", [SENTENCE, PARAGRAPH * 16, PARAGRAPH])
    check(path, feeds, "all-MiniLM-L6-v2")
    check_padding_changes_no_bit(path, feeds, feeds["attention_mask"][0].sum())


@slow
@pytest.mark.every_target
def test_minilm_has_one_digest_on_every_target(targets):
    from huggingface_hub import hf_hub_download

    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    feeds = tokenize("Xenova/all-MiniLM-L6-v2", [SENTENCE])
    expected = dlc.compile(path, "reference").run(feeds)["last_hidden_state"].tobytes()
    for target in targets():
        got = dlc.compile(path, target).run(feeds)["last_hidden_state"]
        assert got.tobytes() == expected, target


@slow
@EXPORTERS
@pytest.mark.parametrize("name", ["google-bert/bert-base-uncased", "distilbert/distilgpt2"])
def test_text_model(name, dynamo, tmp_path):
    import transformers

    if "gpt2" in name:
        network = transformers.AutoModelForCausalLM.from_pretrained(name, use_cache=False)
    else:
        network = transformers.AutoModel.from_pretrained(name)
    feeds = tokenize(name, [SENTENCE, PARAGRAPH])
    path = export(network, feeds, tmp_path, dynamo, ("batch", "sequence"))
    check(path, tokenize(name, [PARAGRAPH * 2, SENTENCE]), name)


@slow
@EXPORTERS
def test_vision_transformer(dynamo, tmp_path):
    import transformers

    name = "google/vit-base-patch16-224"
    network = transformers.AutoModelForImageClassification.from_pretrained(name)
    feeds = {"pixel_values": photographs(224)}
    check(export(network, feeds, tmp_path, dynamo), feeds, name)


@slow
@EXPORTERS
def test_whisper_encoder(dynamo, tmp_path):
    import transformers

    name = "openai/whisper-tiny"
    if not SPEECH.exists():
        pytest.skip("needs the recording in Debian's pocketsphinx-testdata")
    rate, sound = scipy.io.wavfile.read(SPEECH)
    extract = transformers.AutoFeatureExtractor.from_pretrained(name)
    feeds = dict(extract(sound / 2**15, sampling_rate=rate, return_tensors="np"))
    encoder = transformers.WhisperModel.from_pretrained(name).encoder
    check(export(encoder, feeds, tmp_path, dynamo, symbols=()), feeds, name)
