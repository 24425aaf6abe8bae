"""Sound: a log-mel spectrogram, and views with another pace, onset, voice, gain and background."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Generator, Tensor
from torch.nn.functional import softsign

from cila.kinds import frame_step
from cila.signal import Signal
from cila_train.signals.base import Framing, Frontend, band_powers
from cila_train.views import interpolated, smooth_noise, uniform, warped_times

MELS = 24
RANGE = 1e-4  # Of the window's loudest band: anything fainter is background.
NOISE_WINDOWS = 128
MOMENTS = (-1.5, -0.5, 0.5, 1.5)  # In deviations from the middle of the sound.


def mel_bands(size: int, rate_hz: float) -> Tensor:
    """Triangular filters shaped (size // 2 + 1, MELS)."""
    mels = (torch.fft.rfftfreq(size, 1 / rate_hz) / 700).log1p()
    centres = torch.linspace(math.log1p(60 / 700), mels[-1].item(), MELS + 2)
    bands: Tensor = (1 - (mels[:, None] - centres[1:-1]).abs() / (centres[1] - centres[0])).clamp(min=0)
    return bands


class MelFraming(Framing):
    """Each frame's power in the mel bands, shaped (count, MELS, frames). Frames overlap by half."""

    taper: Tensor  # (2 * step,)
    mels: Tensor  # (bins, MELS)

    def __init__(self, signal: Signal) -> None:
        super().__init__()
        self.window, self.step = signal.window, frame_step(signal)
        self.frames = signal.window // self.step - 1
        self.register_buffer("taper", torch.hann_window(2 * self.step), persistent=False)
        self.register_buffer("mels", mel_bands(2 * self.step, signal.rate_hz), persistent=False)

    def forward(self, windows: Tensor) -> Tensor:
        halves = windows[:, :, : (self.frames + 1) * self.step].reshape(-1, self.frames + 1, self.step)
        frames = torch.cat([halves[:, :-1], halves[:, 1:]], 2)
        frames = (frames - frames.mean(2, keepdim=True)) * self.taper
        return band_powers(frames, self.mels, (self.frames, 2 * self.step), 2 * self.step).permute(0, 2, 1)

    def applied(self, inputs: Tensor) -> Tensor:
        return inputs if inputs.shape[1] == MELS else self(inputs)

    def averaged(self, frames: Tensor) -> Tensor:
        """In decibels, so that the loudest does not drown the others."""
        floors = frames.amax((1, 2), keepdim=True) * RANGE / 10 + 1e-20
        return (frames + floors).log().mean(0).exp()


class AudioFrontend(Frontend):
    framing: MelFraming
    times: Tensor  # (1, frames), in windows.
    moments: Tensor  # (moments, 1)

    def __init__(self, signal: Signal) -> None:
        super().__init__()
        self.rows, self.framing = MELS, MelFraming(signal)
        self.register_buffer("times", torch.linspace(0, 1, self.framing.frames)[None], persistent=False)
        self.register_buffer("moments", torch.tensor(MOMENTS)[:, None], persistent=False)

    def statistics(self, windows: Tensor) -> Tensor:
        """The spectrum early in the sound, late in it and between, wherever and however long it is."""
        levels, peak = _levels(windows)
        weights = levels.mean(1, keepdim=True)
        weights = weights * weights + 1e-6
        weights = weights / weights.sum(2, keepdim=True)
        offsets = self.times - (weights * self.times).sum(2, keepdim=True)
        spread = ((weights * offsets * offsets).sum(2, keepdim=True) + 1e-6).sqrt()
        near = offsets / spread - self.moments
        focus = weights.sqrt() * (near * near * -2.0).exp() + 1e-9
        spectra = focus / focus.sum(2, keepdim=True) @ levels.permute(0, 2, 1)
        return torch.cat(
            [spectra.flatten(1), levels.amax(2), spread.log().flatten(1), peak.log().flatten(1)], 1
        )

    def trace(self, windows: Tensor) -> Tensor:
        return softsign(_levels(windows)[0] * 0.15)


def _levels(powers: Tensor) -> tuple[Tensor, Tensor]:
    """Log levels above the background, and the peak's power."""
    peak = powers.amax(2, keepdim=True).amax(1, keepdim=True) + 1e-12
    return (powers / (peak * RANGE) + 1.0).log(), peak


@dataclass(frozen=True)
class AudioViews:
    """They change the frames, which costs a small part of what changing the samples would."""

    framing: MelFraming
    pace: float = 0.2  # The largest log ratio of speeds.
    shift: float = 0.1  # The largest shift, as a share of the window.
    pitch: float = 0.06  # The most that the mel scale is stretched.
    colour: float = 0.7  # The deviation of a band's log gain, as from another microphone or room.
    masked: float = 0.1  # The longest dropout, as a share of the window.
    noise_db: tuple[float, float] = (-70.0, -25.0)  # Against the loudest band.

    def __call__(self, windows: Tensor, generator: Generator) -> Tensor:
        powers = self.framing.applied(windows)
        return self.changed(powers, self.shift * uniform(len(powers), generator), generator)

    def changed(self, powers: Tensor, shifts: Tensor, generator: Generator) -> Tensor:
        """With the sound moved by `shifts`, which are shares of the window shaped (count, 1, 1)."""
        count, bands, frames = powers.shape
        peaks = powers.amax((1, 2), keepdim=True)
        times = warped_times(frames, self.pace, shifts, generator)
        powers = interpolated(powers, times) * ((times > -1) & (times < frames))
        stretch, offset, moment, length, loudness, gain = (uniform(count, generator) for _ in range(6))
        powers = interpolated(powers.mT, torch.arange(bands) * (1 + self.pitch * stretch) + 0.7 * offset).mT
        over_bands = smooth_noise((count, 1, bands), 5, generator).mT
        over_time = smooth_noise((count, 1, frames), 6, generator) / 2
        is_heard = (torch.linspace(-1, 1, frames) - moment).abs() > self.masked * length.abs()
        powers = powers * (self.colour * over_bands).exp() * ((self.colour * over_time).exp() * is_heard)
        low_db, high_db = self.noise_db
        noise = peaks * 10 ** ((low_db + (high_db - low_db) * loudness.abs()) / 10)
        views: Tensor = (powers + noise * self._hiss(count, generator)) * (3 * gain).exp()
        return views

    def _hiss(self, count: int, generator: Generator) -> Tensor:
        """Steady noise of many colours, with a mean power near 1."""
        white = self._white[torch.randint(len(self._white), (count,), generator=generator)]
        colours = (1.5 * smooth_noise((count, 1, MELS), 3, generator)).mT.exp()
        return white * (colours / colours.mean(1, keepdim=True))

    @cached_property
    def _white(self) -> Tensor:
        noise = torch.randn(NOISE_WINDOWS, 1, self.framing.window, generator=torch.Generator().manual_seed(0))
        powers: Tensor = self.framing(noise)
        return powers / powers.mean()
