"""Random changes that keep a window's class. Windows are shaped (count, channels, time)."""

from collections.abc import Callable

import torch
from torch import Generator, Tensor

Views = Callable[[Tensor, Generator], Tensor]


def retimed(windows: Tensor, pace: float, shift: float, generator: Generator) -> Tensor:
    """Each window read at another speed from another start, turning back at its ends.

    It takes the nearest sample, since interpolation would dull the high frequencies.
    """
    count, channels, length = windows.shape
    speed, start = 2 * torch.rand(2, count, 1, 1, generator=generator) - 1
    last = length - 1
    times = (torch.arange(length) - last / 2) * (pace * speed).exp() + last / 2 + start * shift * length
    times = (last - (last - times.abs()).abs()).round().long().clamp(0, last)
    return windows.gather(2, times.expand(-1, channels, -1))


def cropped(windows: Tensor, samples: int | None, generator: Generator) -> Tensor:
    """The same random part of every window, at most `samples` long. Nothing is copied."""
    if samples is None or windows.shape[2] <= samples:
        return windows
    return windows.narrow(
        2, int(torch.randint(windows.shape[2] - samples + 1, (), generator=generator)), samples
    )
