"""Motion, and any other series of samples. The firmware repeats this front end in C."""

import math
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Generator, Tensor
from torch.nn.functional import softsign

from cila.signal import Signal, find_triads
from cila_train.signals.base import Frontend, band_powers
from cila_train.views import retimed

MAX_TRIADS = 3
MAX_PAIRED = 9  # Pairs grow with the square of the channels, so only the first are paired.
FLOOR = 1e-6  # Of a sensor's variance: anything fainter counts as silence.


def band_edges(fft_size: int) -> list[int]:
    """Bins that split the spectrum, less its mean, into bands of about equal ratio."""
    bins, bands = fft_size // 2 + 1, max(3, 2 * int(math.log2(fft_size)) - 5)
    edges = [1]
    while edges[-1] < bins:
        left = max(1, bands + 1 - len(edges))
        edges.append(max(edges[-1] + 1, round(edges[-1] * (bins / edges[-1]) ** (1 / left))))
    return edges


class MotionFrontend(Frontend):
    """Describes `rows`: the channels, then each triad's length, then each triad's vertical part.

    The last two kinds are the same however the sensor is turned.
    """

    axes: Tensor  # The channels of each triad, in turn.
    gravity: Tensor  # The channels of the triad that shows which way is down.
    sensors: Tensor  # (rows, rows): gives each row the mean over its sensor's channels.
    bands: Tensor  # (bins, bands): sums a power spectrum into bands.
    first: Tensor  # The rows that are paired; onnxruntime gathers faster than it slices.
    pairs: Tensor  # Where the upper triangles of two stacked square matrices are, once flattened.
    floor: Tensor  # (rows, 1): the variance of silence.

    def __init__(self, signal: Signal) -> None:
        super().__init__()
        triads = torch.tensor(find_triads(signal.channels)[:MAX_TRIADS], dtype=torch.long).view(-1, 3)
        self.channels, self.triads, self.window = len(signal.channels), len(triads), signal.window
        self.rows, self.paired = self.channels + 2 * self.triads, min(self.channels, MAX_PAIRED)
        self.fft_size = max(2, 1 << (signal.window - 1).bit_length())

        sensors = torch.eye(self.channels, self.rows)
        for triad in triads:
            sensors[triad[:, None], triad] = 1 / 3
        edges = band_edges(self.fft_size)
        bands = torch.zeros(edges[-1], len(edges) - 1)
        for band, (low, high) in enumerate(pairwise(edges)):
            bands[low:high, band] = 1 / signal.window**2
        pairs = torch.ones(2, self.paired, self.paired).triu(1).flatten().nonzero().flatten()
        self.register_buffer("axes", triads.flatten(), persistent=False)
        self.register_buffer("sensors", torch.cat([sensors, *2 * [sensors[triads[:, 0]]]]), persistent=False)
        self.register_buffer("bands", bands, persistent=False)
        self.register_buffer("first", torch.arange(self.paired), persistent=False)
        self.register_buffer("pairs", pairs, persistent=False)
        self.register_buffer("gravity", self.axes[:3].clone())
        self.register_buffer("floor", torch.full((self.rows, 1), FLOOR))

    def calibrate(self, windows: Tensor) -> None:
        """Find, from the first windows, how large the signal's units are and which sensor feels gravity."""
        variance = self.sensors[:, : self.channels] @ windows.var((0, 2), correction=0)[:, None]
        self.floor = FLOOR * variance.where(variance > 1e-24, 1.0)
        if self.triads:
            triads = windows[:, self.axes].unflatten(1, (-1, 3))
            steadiness = triads.mean(3).square().sum(2) / triads.square().mean(3).sum(2).clamp(min=1e-30)
            self.gravity = self.axes.view(-1, 3)[steadiness.mean(0).argmax()].clone()

    def trace(self, windows: Tensor) -> Tensor:
        _, motion, variance = _centred(self._rows(windows))
        return self._trace(motion, variance)

    def statistics(self, windows: Tensor) -> Tensor:
        rows = self._rows(windows)
        return self._statistics(windows, rows, *_centred(rows))

    def forward(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        """Both, from rows that are worked out once."""
        rows = self._rows(windows)
        mean, motion, variance = _centred(rows)
        return self._statistics(windows, rows, mean, motion, variance), self._trace(motion, variance)

    def _trace(self, motion: Tensor, variance: Tensor) -> Tensor:
        """Each row's shape, whatever its level and its sensor's strength, bounded to (-1, 1)."""
        return softsign(motion / ((self.sensors @ variance + self.floor) * 4.0).sqrt())

    def _statistics(
        self, windows: Tensor, rows: Tensor, mean: Tensor, motion: Tensor, variance: Tensor
    ) -> Tensor:
        shape = motion / (variance + self.floor).sqrt()
        bands = band_powers(motion, self.bands, (self.rows, self.window), self.fft_size)
        powers = torch.cat([variance, bands], 2)
        extremes = rows.amin(2, keepdim=True), rows.amax(2, keepdim=True)
        evenness = shape.abs().mean(2, keepdim=True)
        found = [torch.cat([mean, *extremes, evenness, (powers + self.floor).log()], 2).flatten(1)]
        if self.triads:  # The direction of gravity, less its sign, which changes with the wrist.
            down = self._down(windows)
            found.append((down * down.reshape(-1, 1, 3)).flatten(1))
        if self.paired > 1 and self.window > 1:  # How channels move together, and which one leads.
            shape = shape.index_select(1, self.first)
            lagged = shape[:, :, 1:] @ shape[:, :, :-1].permute(0, 2, 1)
            both = torch.cat([shape @ shape.permute(0, 2, 1), lagged - lagged.permute(0, 2, 1)], 1)
            found.append(both.flatten(1).index_select(1, self.pairs))
        return torch.cat(found, 1)

    def _down(self, windows: Tensor) -> Tensor:
        """Unit vectors shaped (count, 3, 1)."""
        down = windows.index_select(1, self.gravity).mean(2, keepdim=True)
        length: Tensor = down.norm(dim=1, keepdim=True)
        return down / (length + 1e-15)

    def _rows(self, windows: Tensor) -> Tensor:
        if not self.triads:
            return windows
        triads = windows.index_select(1, self.axes).unflatten(1, (self.triads, 3))
        vertical = (self._down(windows).reshape(-1, 1, 1, 3) @ triads).flatten(2)
        return torch.cat([windows, (triads * triads).sum(2).sqrt(), vertical], 1)


def _centred(rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each row's mean, what is left without it, and its variance."""
    mean = rows.mean(2, keepdim=True)
    # A stuck row must be exactly still: the rounding of its mean differs between processors.
    motion = (rows - mean) * (rows.amax(2, keepdim=True) - rows.amin(2, keepdim=True)).sign()
    return mean, motion, (motion * motion).mean(2, keepdim=True)


@dataclass(frozen=True)
class MotionViews:
    """Another pace, moment, vigour and fit of the same movement."""

    triads: list[list[int]]
    pace: float = 0.18  # The largest log ratio of speeds.
    shift: float = 0.25  # The largest shift, as a share of the window.
    vigour: float = 0.2  # The deviation of a window's log gain; each channel adds half as much.
    tilt_degrees: float = 12.0

    def __call__(self, windows: Tensor, generator: Generator) -> Tensor:
        return self.refitted(retimed(windows, self.pace, self.shift, generator), generator)

    def refitted(self, windows: Tensor, generator: Generator) -> Tensor:
        """With another vigour, and the sensor at another tilt."""
        count, channels, _ = windows.shape
        level = windows.mean(2, keepdim=True)
        log_gain = torch.randn(count, 1, 1, generator=generator)
        log_gain = log_gain + torch.randn(count, channels, 1, generator=generator) / 2
        windows = level.lerp(windows, (self.vigour * log_gain).exp())
        if self.triads:
            axes = torch.tensor(self.triads)
            windows[:, axes] = rotations(count, self.tilt_degrees, generator)[:, None] @ windows[:, axes]
        return windows


def rotations(count: int, degrees: float, generator: Generator) -> Tensor:
    """Rotation matrices shaped (count, 3, 3), with a deviation of `degrees` about each axis."""
    angles = (torch.randn(count, 3, 3, generator=generator) * math.radians(degrees)).triu(1)
    return torch.matrix_exp(angles - angles.mT)
