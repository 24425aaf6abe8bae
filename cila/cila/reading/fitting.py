"""Converts the rows of a file or stream to a model's channel order and rate."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from cila.compatibility import SignalMismatch, channel_order, same_rate
from cila.labels import class_of, label_key
from cila.reading.clock import Timing
from cila.reading.rows import Rows, Times
from cila.resampling import Resampler
from cila.signal import Block, Floats, Signal

_DRIFT_SAMPLES = 64
_BLOCK_VALUES = 1_000_000


class Converter:
    """Turns rows, timed in seconds, into blocks of `wanted`. A gap or a new label starts a segment."""

    def __init__(self, name: str, found: Signal, timing: Timing, wanted: Signal) -> None:
        self.wanted = wanted
        self._name, self._timing = name, timing
        if found.rate_hz != timing.rate_hz:  # A played clip states the rate that a model would take.
            found = replace(found, rate_hz=timing.rate_hz)
        try:
            self.order = channel_order(found, wanted)
        except SignalMismatch as error:
            raise SignalMismatch(f"{name} does not fit the model: {error}.") from None
        self.resamples = not same_rate(found, wanted)
        ratio = wanted.rate_hz / found.rate_hz if self.resamples else 1
        self._rows_at_once = max(1, int(_BLOCK_VALUES / len(self.order) / max(1, ratio)))
        self._resampler: Resampler | None = None
        self._next: Block | None = None  # The label and time of the current segment's next block.

    def push(self, rows: Rows) -> list[Block]:
        blocks: list[Block] = []
        if not len(rows):
            return blocks
        cuts = rows.breaks[1:] | (rows.labels[1:] != rows.labels[:-1])
        edges = {*range(0, len(rows), self._rows_at_once), *(np.flatnonzero(cuts) + 1).tolist(), len(rows)}
        for start, stop in pairwise(sorted(edges)):
            label, start_s = class_of(rows.labels[start]), float(rows.times[start])
            if self._next and (
                rows.breaks[start] or label_key(label or "") != label_key(self._next.label or "")
            ):
                blocks += self.finish()
            samples = self._interpolated(rows.values[start:stop, self.order], rows.times[start:stop])
            if self._next is None:
                self._next = Block(samples, label, self._name, start_s)
                self._resampler = (
                    Resampler(self._timing.rate_hz, self.wanted.rate_hz) if self.resamples else None
                )
            if self._resampler:
                samples = self._resampler.push(samples)
            else:
                self._next = replace(self._next, start_s=start_s)
            blocks += self._emit(samples)
        return blocks

    def finish(self) -> list[Block]:
        """End the current segment."""
        blocks = self._emit(self._resampler.finish()) if self._resampler else []
        self._next = self._resampler = None
        return blocks

    def _emit(self, samples: Floats) -> list[Block]:
        if not len(samples) or self._next is None:
            return []
        block = replace(self._next, samples=np.ascontiguousarray(samples))
        self._next = replace(
            block, start_s=block.start_s + len(samples) / self.wanted.rate_hz, continues=True
        )
        return [block]

    def _interpolated(self, samples: Floats, times: Times) -> Floats:
        """Samples on an even grid if they drift from the rate. Jitter alone is an error of the stamps."""
        timing = self._timing
        if (
            timing.unit_s is None
            or timing.by_arrival
            or self.wanted.window == 1
            or len(times) <= _DRIFT_SAMPLES
        ):
            return samples
        drift_s = times[_DRIFT_SAMPLES:] - times[:-_DRIFT_SAMPLES] - _DRIFT_SAMPLES / timing.rate_hz
        if np.abs(drift_s).max() <= 1.25 * timing.gap_s:
            return samples
        times = np.maximum.accumulate(times)
        grid = times[0] + np.arange(round((times[-1] - times[0]) * timing.rate_hz) + 1) / timing.rate_hz
        return np.stack([np.interp(grid, times, channel) for channel in samples.T], axis=1, dtype=np.float32)
