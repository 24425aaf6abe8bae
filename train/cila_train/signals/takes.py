"""Gestures and keywords. A window holds one whole take in its middle, or else it holds no event.

Each kind has views of a take, and makes its own windows of nothing and of half a take.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Protocol, runtime_checkable

import torch
from torch import Generator, Tensor
from torch.nn.functional import pad

from cila.kinds import frame_step
from cila.signal import Signal
from cila_train.signals.audio import AudioFrontend, AudioViews
from cila_train.signals.base import Framing, Frontend
from cila_train.signals.motion import MotionFrontend, MotionViews
from cila_train.views import interpolated, smooth_noise, uniform, warped_times

PARTS = 8
PROFILE = PARTS + 1  # The last statistics: each part's share of the activity, and its strength.
OFF_CENTRE = 0.22  # A take that is this share of a window from its middle is no event.
_STEADY = 0.3  # The share of the windows with no event that show no take at all.
_TWITCH = 0.1  # Of a gesture's strength, at most.
_NEIGHBOURS = 0.3  # The share of the windows with no event that also show part of another take.


class TakeFrontend(Frontend):
    """Another front end, with statistics that show in which parts of the window the activity lies."""

    parts: Tensor  # (steps, PARTS): averages each part.

    def __init__(self, inner: Frontend, framing: Framing, steps: int) -> None:
        super().__init__()
        self.inner, self.framing, self.rows = inner, framing, inner.rows
        parts = torch.eye(PARTS)[torch.arange(steps) * PARTS // steps]
        self.register_buffer("parts", parts / parts.sum(0), persistent=False)

    @abstractmethod
    def power(self, frames: Tensor) -> Tensor:
        """Of the activity at each moment, shaped (count, steps)."""

    def calibrate(self, windows: Tensor) -> None:
        self.inner.calibrate(windows)

    def trace(self, windows: Tensor) -> Tensor:
        return self.inner.trace(windows)

    def statistics(self, windows: Tensor) -> Tensor:
        return self._with_profile(self.inner.statistics(windows), windows)

    def forward(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        statistics, trace = self.inner.forward(windows)
        return self._with_profile(statistics, windows), trace

    def _with_profile(self, statistics: Tensor, windows: Tensor) -> Tensor:
        parts = self.power(windows).sqrt() @ self.parts
        strength = parts.mean(1, keepdim=True) + 1e-9
        return torch.cat([statistics, (parts / strength + 0.01).sqrt(), strength.log()], 1)


class MeanFraming(Framing):
    """Each frame is the mean of a few samples, so that a gesture at any rate has about as many."""

    def __init__(self, signal: Signal) -> None:
        super().__init__()
        self.channels, self.step = len(signal.channels), frame_step(signal)
        self.frames = signal.window // self.step

    def forward(self, windows: Tensor) -> Tensor:
        whole = windows[:, :, : self.frames * self.step]
        return whole.reshape(-1, self.channels, self.frames, self.step).mean(3)

    def applied(self, inputs: Tensor) -> Tensor:
        return inputs if inputs.shape[2] == self.frames else self(inputs)


class GestureFrontend(TakeFrontend):
    inner: MotionFrontend

    def __init__(self, signal: Signal) -> None:
        framing = MeanFraming(signal)
        super().__init__(MotionFrontend(replace(signal, window=framing.frames)), framing, framing.frames - 1)

    def power(self, frames: Tensor) -> Tensor:
        changes = frames[:, :, 1:] - frames[:, :, :-1]
        # The floor is a fixed share of each sensor's variance, so every sensor counts equally.
        return (changes * changes / self.inner.floor[: self.inner.channels, :]).mean(1)


class KeywordFrontend(TakeFrontend):
    def __init__(self, signal: Signal) -> None:
        inner = AudioFrontend(signal)
        super().__init__(inner, inner.framing, inner.framing.frames)

    def power(self, frames: Tensor) -> Tensor:
        return frames.mean(1)


@runtime_checkable
class TakeViews(Protocol):
    def __call__(self, windows: Tensor, generator: Generator) -> Tensor: ...

    def non_events(self, frames: Tensor, generator: Generator) -> Tensor:
        """From takes, what a stream shows between them: part of one, parts of two, or only rest."""

    def made_up(self, frames: Tensor, generator: Generator) -> Tensor:
        """From takes, whole takes of no known class. They stand for those that a device may yet be taught."""


@dataclass(frozen=True)
class GestureViews:
    """Another pace, moment, vigour and fit of the same gesture, with any kind of fidgeting around it."""

    framing: Framing
    motion: MotionViews
    pace: float = 0.2  # The largest log ratio of speeds.
    shift: float = 0.08  # The largest shift, as a share of the window.
    # The largest of each, in deviations of the gesture:
    drift: float = 4.0  # Over a whole window of rest.
    fidget: float = 0.6
    noise: float = 0.1

    def __call__(self, windows: Tensor, generator: Generator) -> Tensor:
        frames = self.framing.applied(windows)
        moved = self._moved(frames, self.shift * uniform(len(frames), generator), generator)
        return self._unsettled(moved, frames.std(2, keepdim=True), generator)

    def non_events(self, frames: Tensor, generator: Generator) -> Tensor:
        shifts, others, has_other = _off_centre(len(frames), generator)
        first, other = (
            self._moved(frames, shifts, generator),
            self._moved(frames.roll(1, 0), others, generator),
        )
        at_rest = other[:, :, :1].where(shifts > 0, other[:, :, -1:])
        parts = self._unsettled(first + has_other * (other - at_rest), frames.std(2, keepdim=True), generator)
        return self._steady(frames, generator).where(uniform(len(frames), generator).abs() < _STEADY, parts)

    def made_up(self, frames: Tensor, generator: Generator) -> Tensor:
        """Backwards, with more turns, and in any direction."""
        frames, time = frames.flip(2), torch.linspace(0, 1, frames.shape[2])
        at_rest = frames[:, :, :1].lerp(frames[:, :, -1:], time)
        turns = 5 * uniform(len(frames), generator).clamp(min=0)
        moves = (frames - at_rest) * (2 * torch.pi * turns * time).cos()
        turned = replace(self.motion, tilt_degrees=90).refitted(moves, generator)
        return at_rest + turned

    def _steady(self, frames: Tensor, generator: Generator) -> Tensor:
        """Anything from a sensor on a table to a hand that is never still."""
        count, _, length = frames.shape
        strength = frames.std(2, keepdim=True)
        for triad in self.motion.triads:
            strength[:, triad] = strength[:, triad].mean(1, keepdim=True)
        noise = torch.zeros_like(frames)
        for knots in length, length // 3, length // 8:
            size = 10 ** (-3 * uniform(count, generator).abs())
            noise += size * smooth_noise(frames.shape, knots, generator)
        # A twitch amid dead calm has the shape of an event, and only its size tells that it is none.
        is_twitch = uniform(count, generator) > 0.3
        is_around = torch.linspace(-1, 1, length).abs() > 0.2 + 0.6 * uniform(count, generator).abs()
        noise *= torch.where(is_twitch, _TWITCH * ~is_around, 1.0)
        return self.motion.refitted(frames[:, :, :1] + strength * noise, generator)

    def _moved(self, frames: Tensor, shifts: Tensor, generator: Generator) -> Tensor:
        return interpolated(frames, warped_times(frames.shape[2], self.pace, shifts, generator))

    def _unsettled(self, frames: Tensor, strength: Tensor, generator: Generator) -> Tensor:
        """A take is padded with held values, where a real sensor would drift and tremble."""
        count, _, length = shape = frames.shape
        is_held = (frames.diff(dim=2).abs() <= 1e-4 * strength + 1e-6 * frames[:, :, 1:].abs()).all(1, True)
        held = pad(is_held.float(), (1, 0), "replicate")
        drift, fidget, noise, hiss = (uniform(count, generator).abs() ** 2 for _ in range(4))
        walk = (smooth_noise(shape, 4, generator) * held).cumsum(2) * (self.drift / length * drift)
        knots = int(torch.randint(length // 6, length // 2 + 1, (), generator=generator))
        tremor = smooth_noise(shape, knots, generator) * (self.fidget * fidget * held + self.noise * noise)
        tremor += self.noise * hiss * torch.randn(shape, generator=generator)
        unsettled = frames + strength * (walk - walk[:, :, length // 2, None] + tremor)
        return self.motion.refitted(unsettled, generator)


class KeywordViews(AudioViews):
    def made_up(self, frames: Tensor, generator: Generator) -> Tensor:
        """Backwards, and in other bands."""
        count, bands, _ = frames.shape
        moved = torch.arange(bands) + bands / 3 * uniform(count, generator)
        return interpolated(frames.flip(2).mT, moved).mT

    def non_events(self, frames: Tensor, generator: Generator) -> Tensor:
        shifts, others, has_other = _off_centre(len(frames), generator)
        other = self.changed(frames.roll(1, 0), others, generator)
        parts = self.changed(frames, shifts, generator) + has_other * other
        return self._steady(frames, generator).where(uniform(len(frames), generator).abs() < _STEADY, parts)

    def _steady(self, frames: Tensor, generator: Generator) -> Tensor:
        """Noise of any loudness, which may start or stop, as a fan or a recording does."""
        count, _, length = frames.shape
        loudness, side, moment, drop = (uniform(count, generator) for _ in range(4))
        is_off = side.sign() * torch.linspace(-1, 1, length) > moment
        decades = -1 - 6 * loudness.abs() - 5 * drop.abs() * is_off
        noise: Tensor = self._hiss(count, generator) * frames.amax((1, 2), keepdim=True) * 10**decades
        return noise


def _off_centre(count: int, generator: Generator) -> tuple[Tensor, Tensor, Tensor]:
    """Shifts that move a take aside or right out, shifts to the other side, and whether to use those."""
    first, second, chance = (uniform(count, generator) for _ in range(3))
    shifts = first.sign() * OFF_CENTRE + first * (1 - OFF_CENTRE)
    return shifts, -first.sign() * (0.35 + 0.5 * second.abs()), chance.abs() < _NEIGHBOURS
