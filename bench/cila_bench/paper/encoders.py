"""The paper's two networks, and a narrow one for quick runs. Each takes levels from 0 to 255."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, normalize, relu

from cila_train.encoder import Encoder, batches


class ImageEncoder(Encoder):
    """A chain of stages. The losses see the last one's output; prototypes also read earlier ones."""

    def __init__(self, stages: Sequence[nn.Module], width: int, projected: int, grids: Sequence[int]) -> None:
        """`grids` gives the side to which each of the last few stages is pooled for prototypes."""
        super().__init__(width, width, projected)
        self.stages, self.grids = nn.ModuleList(stages), grids
        self.instance_projector = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(), nn.Linear(width, projected)
        )

    def activations(self, images: Tensor) -> list[Tensor]:
        # `contiguous` would leave a grey image as it is, and the convolutions would then take twice as long.
        flow = self.scaled(images).to(memory_format=torch.channels_last)
        return [flow := stage(flow) for stage in self.stages]

    def scaled(self, images: Tensor) -> Tensor:
        return images / 64 - 2

    def forward(self, images: Tensor) -> Tensor:
        return self.activations(images)[-1].mean((2, 3))

    def describe(self, inputs: Tensor) -> Tensor:
        last = self.activations(inputs)[-len(self.grids) :]
        pooled = [
            adaptive_avg_pool2d(each, side).flatten(1) for each, side in zip(last, self.grids, strict=True)
        ]
        return torch.cat(pooled, 1).sqrt()

    def project_instances(self, features: Tensor) -> Tensor:
        """A second projection head, for InfoNCE beside SupCon."""
        return normalize(self.instance_projector(features))


def resnet18() -> ImageEncoder:
    """With the 3x3 stem and no first pooling, as is usual for small images."""
    stages = [
        nn.Sequential(_Residual(before, after), _Residual(after, after))
        for before, after in pairwise((64, 64, 128, 256, 512))
    ]
    return ImageEncoder([nn.Sequential(_convolution(3, 64, 3, 1), nn.ReLU()), *stages], 512, 128, (1, 1, 1))


class DigitNetwork(ImageEncoder):
    """Co2L's network for MNIST. Pooling comes before each ReLU, which gives the same values sooner."""

    def __init__(self, hidden: int = 500, projected: int = 500) -> None:
        """`hidden` and `projected` are the widths of the projection head."""
        stages = [
            nn.Sequential(nn.Conv2d(1, 20, 5), nn.MaxPool2d(2), nn.ReLU()),
            nn.Sequential(nn.Conv2d(20, 50, 5), nn.MaxPool2d(2), nn.ReLU()),
            nn.Sequential(nn.Flatten(), nn.Linear(800, 500), nn.ReLU(), nn.Unflatten(1, (500, 1, 1))),
        ]
        super().__init__(stages, 500, projected, (4, 1))
        self.projector = nn.Sequential(nn.Linear(500, hidden), nn.ReLU(), nn.Linear(hidden, projected))
        self.instance_projector = nn.Sequential()  # It is never trained with InfoNCE.

    def scaled(self, images: Tensor) -> Tensor:
        return images / 255

    def learned(self, views: Tensor) -> Tensor:
        """In parts that fit the cache. It has no batch norm, so the result is the same."""
        return torch.cat([*map(super().learned, batches(views))])

    def describe(self, inputs: Tensor) -> Tensor:
        """With no square root: the map that carries prototypes is linear, and so is the dense layer."""
        return torch.cat([each.flatten(1) for each in self.activations(inputs)[-2:]], 1)


def narrow(widths: Sequence[int], last_kernel: int, grids: Sequence[int]) -> ImageEncoder:
    """Convolutions that each halve the image, then one without padding. `widths` starts with the colours."""
    *halving, (before, width) = pairwise(widths)
    stages = [
        nn.Sequential(_convolution(a, b, 3 if index else 5, 2), nn.ReLU())
        for index, (a, b) in enumerate(halving)
    ]
    last = nn.Sequential(nn.Conv2d(before, width, last_kernel, bias=False), nn.BatchNorm2d(width), nn.ReLU())
    return ImageEncoder([*stages, last], width, 64, grids)


class _Residual(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        stride = 1 if before == after else 2
        self.body = nn.Sequential(
            _convolution(before, after, 3, stride), nn.ReLU(), _convolution(after, after, 3, 1)
        )
        self.shortcut = nn.Identity() if before == after else _convolution(before, after, 1, stride)

    def forward(self, flow: Tensor) -> Tensor:
        return relu(self.body(flow) + self.shortcut(flow))


def _convolution(before: int, after: int, kernel: int, stride: int) -> nn.Module:
    convolution = nn.Conv2d(before, after, kernel, stride, kernel // 2, bias=False)
    nn.init.kaiming_normal_(convolution.weight, mode="fan_out", nonlinearity="relu")
    return nn.Sequential(convolution, nn.BatchNorm2d(after))
