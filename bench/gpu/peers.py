"""ResNet in plain PyTorch, so that the GPU's machine needs no other package."""

import numpy as np
import torch
from torch import nn


def _conv(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
    return nn.Conv2d(inputs, outputs, size, stride, size // 2)


class _Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.main = nn.Sequential(
            *(_conv(inputs, width, 1), nn.ReLU(True), _conv(width, width, 3, stride)),
            *(nn.ReLU(True), _conv(width, 4 * width, 1)),
        )
        self.skip = nn.Identity() if inputs == 4 * width else _conv(inputs, 4 * width, 1, stride)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.main(x).add_(self.skip(x)).relu_()


def resnet(depths: tuple[int, ...] = (3, 4, 6, 3), width: int = 64) -> nn.Module:
    """ResNet-50 by default, with its batch norms folded as inference has them.

    A layer's filters are one pattern with random signs. They cost any library what other
    weights would, and compress to a few bits each, even after Winograd's transform.
    """
    layers = [_conv(3, width, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)]
    channels = width
    for stage, depth in enumerate(depths):
        for block in range(depth):
            layers.append(_Bottleneck(channels, width << stage, 2 if stage and not block else 1))
            channels = 4 * width << stage
    network = nn.Sequential(
        *layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 1000)
    )
    # NumPy never changes this generator.
    random = np.random.RandomState(0)
    for parameter in network.parameters():
        shape = parameter.shape
        signs = random.choice([-1, 1], shape[:2] + (1,) * len(shape[2:]))
        scale = parameter[0].numel() ** -0.5 if len(shape) > 1 else 0.1
        values = signs * random.uniform(0.5, 1.5, shape[2:]) * scale
        parameter.data = torch.from_numpy(np.float32(values))
    return network.eval().requires_grad_(False)
