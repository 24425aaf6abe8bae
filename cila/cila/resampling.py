"""Changing the rate of a stream without aliasing.

soxr would do, but its streams hold back some 500 samples: ten seconds of a 50 Hz sensor.
"""

import math
from fractions import Fraction
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cila.signal import Floats

_LOBES = 16  # On each side of the kernel, in periods of the slower rate.
_CUTOFF = 0.86  # Of the new Nyquist frequency, so that the filter has closed by the time it gets there.
_PHASES = 1024  # At least, in a period of the slower rate. An output's time is rounded to one of them.
_BATCH_VALUES = 100_000  # Stays in the processor's cache.


@lru_cache
def _kernels(step: float) -> Floats:
    """Shaped (phases, taps): the weights for an output that lies each fraction past an input sample."""
    slow_down = max(1.0, step)
    reach, fewest = math.ceil(_LOBES * slow_down), math.ceil(_PHASES / slow_down)
    cycle = Fraction(step).limit_denominator(fewest).denominator
    phases = cycle * math.ceil(fewest / cycle)  # So that a simple ratio needs no rounding.
    offsets = np.arange(1 - reach, reach + 1) - np.arange(phases)[:, None] / phases
    blackman = 0.42 + 0.5 * np.cos(np.pi * offsets / reach) + 0.08 * np.cos(2 * np.pi * offsets / reach)
    weights = blackman * np.sinc(offsets * (_CUTOFF / slow_down if slow_down > 1 else 1))
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


class Resampler:
    """Windowed sinc, for any ratio. The first and last samples are held beyond a segment's ends."""

    def __init__(self, from_hz: float, to_hz: float) -> None:
        self._step = from_hz / to_hz
        self._kernels = _kernels(self._step)
        self._reach = self._kernels.shape[1] // 2
        self._held: Floats  # The input from index `_first` on, shaped (channels, time).
        self._first, self._taken, self._made = -self._reach, 0, 0

    def push(self, samples: Floats) -> Floats:
        """The output that `samples` complete. Both are shaped (time, channels)."""
        before = self._held if self._taken else samples[:1].T.repeat(self._reach, axis=1)
        self._held = np.ascontiguousarray(np.hstack([before, samples.T]))
        self._taken += len(samples)
        return self._make(math.ceil((self._taken - self._reach - 1) / self._step))

    def finish(self) -> Floats:
        """The rest of the output. The resampler is spent after it."""
        self._held = np.hstack([self._held, self._held[:, -1:].repeat(self._reach + 1, axis=1)])
        return self._make(math.floor(self._taken / self._step + 1e-6))

    def _make(self, until: int) -> Floats:
        phases, taps = self._kernels.shape
        positions = np.rint(np.arange(self._made, until) * self._step * phases).astype(int)
        starts, phase = np.divmod(positions - (self._first + self._reach - 1) * phases, phases)
        output = np.empty((len(positions), len(self._held)), np.float32)
        batch = max(1, _BATCH_VALUES // (taps * len(self._held)))
        for first in range(0, len(positions), batch):
            part = slice(first, first + batch)
            inputs = sliding_window_view(self._held, taps, axis=1)[:, starts[part]]
            output[part] = np.vecdot(inputs, self._kernels[phase[part]]).T
        self._made += len(positions)
        spent = max(0, int(self._made * self._step) - self._reach - self._first)
        self._held, self._first = self._held[:, spent:], self._first + spent
        return output
