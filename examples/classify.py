"""Classifies a photograph with pretrained ResNets, and checks the result against PyTorch.

Needs torch, timm, onnxscript and scikit-image, and downloads the weights on its first run.
With `--keep FOLDER` it leaves each model and its input there, for dlc-run.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import skimage.data
import timm
import torch
from PIL import Image
from timm.data import ImageNetInfo, create_transform, resolve_model_data_config

import dlc

MODELS = ["resnet18.a1_in1k", "resnet50.a1_in1k"]
MAX_ERROR = 1e-5


def top_five(logits: np.ndarray) -> list[int]:
    return np.argsort(-logits[0])[:5].tolist()


def classify(name: str, photograph: Image.Image, folder: Path) -> bool:
    """Prints the likeliest classes, and returns whether they are PyTorch's."""
    network = timm.create_model(name, pretrained=True).eval()
    image = create_transform(**resolve_model_data_config(network))(photograph)[None]
    path = folder / f"{name}.onnx"
    torch.onnx.export(
        network, (image,), path, input_names=["image"], output_names=["logits"], verbose=False
    )
    np.save(folder / f"{name}.npy", image.numpy())

    logits = dlc.compile(path)(image.numpy())

    with torch.no_grad():
        agrees = top_five(logits) == top_five(network(image).numpy())
        exact = network.double()(image.double()).numpy()
    error = np.linalg.norm(logits - exact) / np.linalg.norm(exact)
    odds = np.exp(logits[0] - logits.max())
    print(name)
    for index in top_five(logits):
        print(f"  {odds[index] / odds.sum():7.2%}  {ImageNetInfo().index_to_description(index)}")
    print(f"  the same five as PyTorch: {'yes' if agrees else 'NO'}")
    print(f"  relative L2 error against float64: {error:.1e}")
    return agrees and bool(error <= MAX_ERROR)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photograph", nargs="?", help="by default, scikit-image's cat")
    parser.add_argument("--model", action="append", help="a name from timm; may be repeated")
    parser.add_argument("--keep", type=Path, metavar="FOLDER")
    arguments = parser.parse_args()
    if arguments.photograph:
        photograph = Image.open(arguments.photograph).convert("RGB")
    else:
        photograph = Image.fromarray(skimage.data.chelsea())
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.keep or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        results = [classify(name, photograph, folder) for name in arguments.model or MODELS]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
