"""What the learner needs from a network, and the compact 1D-CNN that sensors use."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from cila_train.signals.base import Frontend

POOL_FLOOR = 1e-4  # Keeps the square root's slope finite where a unit never fires.


class Layout(NamedTuple):
    widths: tuple[int, ...]
    kernels: tuple[int, ...]


TEXTURES = Layout((16, 32, 48, 40), (5, 5, 5, 3))  # For signals that go on: a unit sees part of the window.
SHAPES = Layout((32, 40, 48, 64), (3, 5, 7, 7))  # For takes: a last unit sees all of its 64 frames.
SMALL_SHAPES = Layout((24, 24, 32, 32), (3, 5, 7, 5))  # The same with under half of the weights.


class Encoder(nn.Module):
    """Maps a batch of inputs to `width` learned features."""

    def __init__(self, width: int, hidden: int, projected: int) -> None:
        super().__init__()
        self.width, self.projected = width, projected
        self.pooled = width  # How many of `describe`'s features are learned. They come last.
        self.projector = nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, projected))

    def frames(self, inputs: Tensor) -> Tensor:
        """`inputs` in the smaller form that views change. Every method takes either form."""
        return inputs

    def learned(self, views: Tensor) -> Tensor:
        """The `pooled` features, of which `forward` gives the last. In mixed precision on a GPU."""
        with torch.autocast("cuda", torch.bfloat16, enabled=views.is_cuda):
            features: Tensor = self(views)
        return features.float()

    def project(self, features: Tensor) -> Tensor:
        """The unit vectors that the contrastive losses compare."""
        return normalize(self.projector(features[:, -self.width :]))

    def describe(self, inputs: Tensor) -> Tensor:
        """The features that prototypes are made of, shaped (count, any)."""
        features: Tensor = self(inputs)
        return features

    @torch.no_grad()
    def features(self, inputs: Tensor, read: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        """`describe`, or `read`, for any number of inputs. On the CPU."""
        return torch.cat([(read or self.describe)(batch).cpu() for batch in batches(inputs)])

    def calibrate(self, inputs: Tensor) -> None:
        """Look over the first increment's inputs before training on them."""


class SensorEncoder(Encoder):
    """Four stride-2 convolutions over windows shaped (count, channels, time), beside fixed statistics."""

    def __init__(self, frontend: Frontend, layout: Layout = TEXTURES) -> None:
        widths, kernels = layout
        super().__init__(widths[-1], 128, 64)
        self.frontend, self.pooled = frontend, sum(widths)
        # Two-dimensional and channels-last, since torch's CPU kernels are fastest in that layout.
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(before, after, (1, kernel), (1, 2), (0, kernel // 2), bias=False),
                nn.BatchNorm2d(after),
                nn.ReLU(inplace=True),
            )
            for (before, after), kernel in zip(pairwise((frontend.rows, *widths)), kernels, strict=True)
        )

    def activations(self, windows: Tensor) -> list[Tensor]:
        """Each block's output, shaped (count, width, 1, time)."""
        return self._activations(self.frontend.trace(self.frames(windows)))

    def frames(self, inputs: Tensor) -> Tensor:
        return self.frontend.framing.applied(inputs)

    def learned(self, views: Tensor) -> Tensor:
        return torch.cat([*map(_pool, self.activations(views))], 1)

    def forward(self, windows: Tensor) -> Tensor:
        return _pool(self.activations(windows)[-1])

    def describe(self, inputs: Tensor) -> Tensor:
        return self.described(inputs)[0]

    def described(self, inputs: Tensor) -> tuple[Tensor, list[Tensor]]:
        """What `describe` and `activations` give, from one pass."""
        statistics, trace = self.frontend(self.frames(inputs))
        activations = self._activations(trace)
        return torch.cat([statistics, *map(_pool, activations)], 1), activations

    def calibrate(self, inputs: Tensor) -> None:
        self.frontend.calibrate(self.frames(inputs))

    def _activations(self, trace: Tensor) -> list[Tensor]:
        flow = trace.unsqueeze(2).contiguous(memory_format=torch.channels_last)
        return [flow := block(flow) for block in self.blocks]


def batches(inputs: Tensor) -> tuple[Tensor, ...]:
    """`inputs` in parts that fit the processor's cache."""
    return torch.split(inputs, 512 if inputs.is_cuda else max(2, 200_000 // inputs.shape[1:].numel()))


def _pool(activation: Tensor) -> Tensor:
    return (activation.mean((2, 3)) + POOL_FLOOR).sqrt()
