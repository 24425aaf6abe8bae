"""Finds the rate and the gaps in a time column, and turns it into seconds that never decrease."""

import math
import re
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from cila.errors import InputError
from cila.reading.rows import Rows, Times, quantile

GAP_PERIODS = 2.5  # One lost sample is bridged; two in a row are a gap.
SECONDS = {"s": 1.0, "ms": 1e-3, "µs": 1e-6, "ns": 1e-9, "min": 60.0}
_SPELLINGS = {
    "s": "s|secs?|seconds?",
    "ms": "ms|msecs?|millis|milliseconds?",
    "µs": "[uμ]s|usecs?|micros|microseconds?",
    "ns": "ns|nsecs?|nanos|nanoseconds?",
    "min": "min|minutes?",
}
_WRAPS = 2.0**16, 2.0**32, 86_400.0  # Counters of two widths, and a time of day.


@lru_cache(1024)
def time_unit(name: str, unit: str) -> str | None:
    """The unit of time that a heading states, as in `Time (s)`, `time_ms` or `timeMillis`."""
    words = [unit] if unit else re.findall(r"[A-Z]?[a-zμ]+|[A-Z]+", name)
    spelled = (
        known for word in words for known, forms in _SPELLINGS.items() if re.fullmatch(forms, word.casefold())
    )
    return next(spelled, None)


def likely_time_unit(name: str, times: Times, hint_hz: float | None) -> str | None:
    """The unit of a time column that states none, or None if the column only counts rows."""
    steps = np.diff(times)
    if not (steps > 0).any():
        return None
    step = quantile(steps[steps > 0])
    for unit, seconds in SECONDS.items():
        if 1.2e9 < times[0] * seconds < 2.3e9 and step * seconds < 1000 and unit != "min":  # Unix time.
            return unit
    if step == 1 and not (steps == 0).any() and name.casefold() != "timestamp":  # Edge Impulse's is in ms.
        return None
    for unit in "s", "ms", "µs", "ns":
        if hint_hz and 1 / 4 < hint_hz * step * SECONDS[unit] < 4:
            return unit
    return "s" if step < 1 else "ms" if step <= 1000 else "µs" if step <= 1e6 else "ns"


def rounded_rate(rate_hz: float, tolerance: float) -> float:
    """The simplest rate, or rate of the simplest period, within a fraction `tolerance` of `rate_hz`.

    >>> rounded_rate(62.47, 0.002), rounded_rate(49.96, 0.002), rounded_rate(104.34, 0.0005)
    (62.5, 50.0, 104.3)
    """
    for digits in 1, 2, 3:
        simple = float(f"{rate_hz:.{digits}g}"), 1 / float(f"{1 / rate_hz:.{min(digits, 2)}g}")
        nearest = min(simple, key=lambda rate: abs(rate - rate_hz))
        if abs(nearest - rate_hz) <= tolerance * rate_hz:
            return float(f"{nearest:.5g}")
    return float(f"{rate_hz:.4g}")


@dataclass(frozen=True)
class Timing:
    """The rate of a recording, and how to read its time column."""

    rate_hz: float
    gap_s: float  # A longer step is a gap.
    unit_s: float | None = None  # The unit of the time column, or None if there is no such column.
    regular: bool = True  # False where several samples share a stamp, or the stamps come in bursts.

    @classmethod
    def at_rate(cls, rate_hz: float) -> "Timing":
        if not 0 < rate_hz < math.inf:
            raise InputError(f"{rate_hz} Hz cannot be a rate; give a positive number.")
        return cls(rate_hz, GAP_PERIODS / rate_hz)

    @classmethod
    def from_times(cls, times: Times, unit_s: float) -> "Timing | None":
        """The timing that a time column shows, or None if its time never advances."""
        steps = np.diff(times) * unit_s
        if 2 * np.count_nonzero(steps < 0) > np.count_nonzero(steps) > 1:
            raise InputError("its time runs backwards; sort it with the oldest row first.")
        if not len(forward := steps[steps > 0]):
            return None
        # The second term keeps the pause between two bursts from counting as a gap.
        gap_s = max(GAP_PERIODS * quantile(forward), 1.75 * quantile(forward, 0.95))
        steps = steps[np.abs(steps) <= gap_s]
        usual = quantile(steps)
        alike = np.mean(np.abs(steps - usual) <= usual / 4) >= 0.7
        coarse = abs(usual - 1e-3) < 1e-5  # In whole milliseconds, a step of 2 need be no lost sample.
        regular = bool(alike and not coarse and usual > 0.7 * steps.mean() > 0)
        if regular:  # Repeats and lost samples would bias the mean.
            steps = steps[np.abs(steps - usual) <= 0.75 * usual]
        elif len(moves := np.flatnonzero(steps > steps.mean())) > 1:
            steps = steps[moves[0] + 1 : moves[-1] + 1]  # The first and last bursts may be partial.
        if (period_s := float(steps.mean())) <= 0:
            return None
        tolerance = np.clip(3 * steps.std() / period_s / math.sqrt(len(steps)), 0.0003, 0.005)
        return cls(rounded_rate(1 / period_s, float(tolerance)), float(gap_s), unit_s, regular)


class Clock:
    """Turns the times of consecutive rows into seconds since the first, marking gaps and dropping repeats."""

    def __init__(self, timing: Timing) -> None:
        self.timing = timing
        self.repeats = 0
        self._last: Rows | None = None
        self._now_s = 0.0

    def read(self, rows: Rows) -> Rows:
        if not len(rows):
            return rows
        timing, last = self.timing, self._last or rows[:1]
        ticks = np.diff(rows.times, prepend=last.times)
        if timing.unit_s is None:
            steps = np.full(len(rows), 1 / timing.rate_hz)
            breaks = rows.breaks
            if ticks.any():  # A column counts the samples, perhaps in one byte.
                breaks = breaks | (ticks % 256 > GAP_PERIODS)
        else:
            steps = ticks * timing.unit_s
            for wrap in _WRAPS if steps.min() < -timing.gap_s else ():
                unwrapped = steps + wrap * timing.unit_s
                steps = np.where(
                    (steps < 0) & (unwrapped >= 0) & (unwrapped <= timing.gap_s), unwrapped, steps
                )
            breaks = np.abs(steps) > timing.gap_s
            steps[steps < -timing.gap_s] = (
                1 / timing.rate_hz
            )  # The logger restarted; nothing says for how long.
        repeated = (steps == 0) & timing.regular & ~breaks
        if repeated.any():
            repeated &= (rows.values == np.concatenate([last.values, rows.values[:-1]])).all(axis=1)
        if self._last is None:
            steps[0], breaks[0], repeated[0] = 0, False, False
        times = self._now_s + np.cumsum(steps)
        self._last, self._now_s = rows[-1:], float(times[-1])
        self.repeats += int(repeated.sum())
        rows = replace(rows, times=times, breaks=breaks)
        return rows[~repeated] if repeated.any() else rows
