"""Random changes that keep a window's class. Windows are shaped (count, channels, time)."""

from collections.abc import Callable, Sequence

import torch
from torch import Generator, Tensor
from torch.nn.functional import interpolate

Views = Callable[[Tensor, Generator], Tensor]

UNEVENNESS = 0.02  # How far a moment strays from an even pace, as a share of the window.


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


def uniform(count: int, generator: Generator) -> Tensor:
    """A number between -1 and 1 for each window, shaped (count, 1, 1)."""
    return 2 * torch.rand(count, 1, 1, generator=generator) - 1


def smooth_noise(shape: Sequence[int], knots: int, generator: Generator) -> Tensor:
    """Straight lines along the last of three axes, between so many normal values."""
    values = torch.randn(*shape[:2], knots, generator=generator)
    noise: Tensor = interpolate(values, shape[2], mode="linear", align_corners=True)
    return noise


def warped_times(length: int, pace: float, shifts: Tensor, generator: Generator) -> Tensor:
    """Where to read each window, shaped (count, 1, length): shifted, at another pace, and unevenly."""
    speed, *bends = (uniform(len(shifts), generator) for _ in range(4))
    times = torch.linspace(-0.5, 0.5, length)
    turns = 2 * torch.pi * times
    unevenness = bends[0] * turns.sin() + bends[1] * turns.cos() + bends[2] * (2 * turns).sin() / 2
    return (times * (pace * speed).exp() + shifts + UNEVENNESS * unevenness + 0.5) * (length - 1)


def interpolated(windows: Tensor, times: Tensor) -> Tensor:
    """Each window at its own `times`, shaped (count, 1, length). Its ends are held beyond them."""
    places = torch.arange(length := windows.shape[2])[:, None]
    return windows @ (1 - (places - times.clamp(0, length - 1)).abs_()).clamp_(min=0)
