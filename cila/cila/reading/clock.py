"""Finds the rate and the gaps in a time column, and turns it into seconds that never decrease."""

import math
from dataclasses import dataclass, replace

import numpy as np

from cila.errors import InputError
from cila.reading.layout import Layout
from cila.reading.options import SECONDS, Hints
from cila.reading.rows import Rows, Times, quantile
from cila.reading.time_units import likely_time_unit, minutes_or_seconds, stated_time_unit

GAP_PERIODS = 2.5  # One lost sample is bridged; two in a row are a gap.
ARRIVAL_TOLERANCE = 0.05  # A rate measured by arrival is no more exact than this.
_WRAPS = 2.0**16, 2.0**32, 86_400.0, 3600.0, 1440.0  # Two widths of counter, and clocks' days and hours.
_ROUNDED_STEPS = 1.0, 0.1, 0.01, 0.001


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
    by_arrival: bool = False  # The times are those at which a computer received the samples.

    @classmethod
    def at_rate(cls, rate_hz: float) -> "Timing":
        if not 0 < rate_hz < math.inf:
            raise InputError(f"{rate_hz} Hz cannot be a rate; give a positive number.")
        return cls(rate_hz, GAP_PERIODS / rate_hz)

    @classmethod
    def from_rows(cls, rows: Rows, unit_s: float) -> "Timing | None":
        """The timing that a time column shows, or None if its time does not advance enough to tell."""
        steps = np.diff(rows.times) * unit_s
        if len(steps) and steps[0] > 0 and np.ptp(steps) <= 1e-4 * steps[0]:
            period_s = float(steps.mean())
            return cls(rounded_rate(1 / period_s, 0.0003), GAP_PERIODS * period_s, unit_s)
        if 2 * np.count_nonzero(steps < 0) > np.count_nonzero(steps) > 1:
            raise InputError("its time runs backwards; sort it with the oldest row first.")
        if len(forward := steps[steps > 0]) < 1 + (len(steps) > 2):
            return None
        # The second term keeps the pause between two bursts from counting as a gap.
        gap_s = max(
            GAP_PERIODS * quantile(forward), 1.75 * quantile(forward, 0.95), _coarsest_step(steps) * 1.25
        )
        is_rounded = _is_rounded(rows, steps, unit_s)
        steps = steps[np.abs(steps) <= gap_s]
        usual = quantile(steps)
        alike = np.mean(np.abs(steps - usual) <= usual / 4) >= 0.7
        is_rounded |= abs(usual - 1e-3) < 1e-5  # In whole milliseconds, a step of 2 need be no lost sample.
        regular = bool(alike and not is_rounded and usual > 0.7 * steps.mean() > 0)
        if regular:  # Repeats and lost samples would bias the mean.
            steps = steps[np.abs(steps - usual) <= 0.75 * usual]
        elif len(moves := np.flatnonzero(steps > steps.mean())) > 1:
            steps = steps[moves[0] + 1 : moves[-1] + 1]  # The first and last bursts may be partial.
        if (period_s := float(steps.mean())) <= 0:
            return None
        tolerance = np.clip(3 * steps.std() / period_s / math.sqrt(len(steps)), 0.0003, 0.005)
        return cls(rounded_rate(1 / period_s, float(tolerance)), float(gap_s), unit_s, regular)


def _coarsest_step(steps: Times) -> float:
    """The longest step that the rows before it account for, as they do once stamps keep too few digits."""
    moves = np.flatnonzero(steps > 0)
    rows = np.diff(moves, prepend=-1)
    periods = steps[moves] / rows
    return float(steps[moves][(rows > 1) & (periods <= 1.5 * quantile(periods))].max(initial=0))


def _is_rounded(rows: Rows, steps: Times, unit_s: float) -> bool:
    """Whether the uneven steps come from stamps with too few digits, not from repeated or lost samples."""
    usual = quantile(steps)
    if not any(math.isclose(usual, digit * unit_s, rel_tol=1e-3) for digit in _ROUNDED_STEPS):
        return False
    same = np.flatnonzero(steps == 0)
    if 2 * np.count_nonzero((rows.values[same] != rows.values[same + 1]).any(axis=1)) > len(same):
        return True
    doubled = np.flatnonzero(np.abs(steps - 2 * usual) < usual / 4)
    return len(doubled) > 3 and bool(np.ptp(np.diff(doubled)) <= 2)  # Samples are not lost so evenly.


def arrival_rate(times_s: Times, tolerance: float = 0.015) -> float | None:
    """The rate of samples that arrived at these times, through bursts, stalls and pauses."""
    index = np.flatnonzero(np.diff(times_s, append=np.inf))  # Only the last of a burst arrived on time.
    steps = np.diff(times_s[index])
    if len(steps) < 3:
        return None
    pauses = (steps < 0) | (steps > max(0.5, 4 * quantile(steps)))
    index = max(np.split(index, np.flatnonzero(pauses) + 1), key=len)
    if len(index) < 4 or times_s[index[-1]] - times_s[index[0]] < 0.5:
        return None
    early, late = index[: -(len(index) // 2)], index[len(index) // 2 :]
    return rounded_rate(quantile((late - early) / (times_s[late] - times_s[early])), tolerance)


def column_timing(layout: Layout, rows: Rows, hint_hz: float | None) -> Timing | None:
    """The timing that a layout's time column shows in its first rows, if it shows one."""
    if (time := layout.time) is None:
        return None
    guess = minutes_or_seconds if layout.dated else likely_time_unit
    unit = stated_time_unit(time.name, time.unit) or guess(time.name, rows.times, hint_hz)
    return Timing.from_rows(rows, SECONDS[unit]) if unit else None


def monitor_timing(rows: Rows, hints: Hints) -> Timing | None:
    """The timing by the serial monitor's stamps. As on a port, `--rate` and a model's rate are more exact."""
    measured_hz, likely_hz = arrival_rate(rows.times, 0.005), hints.likely_hz
    is_near = measured_hz and likely_hz and abs(measured_hz / likely_hz - 1) <= ARRIVAL_TOLERANCE
    if not (rate_hz := likely_hz if hints.rate_hz or is_near else measured_hz):
        return None
    pause_s = max(1.0, 2 * GAP_PERIODS / min(rate_hz, measured_hz or rate_hz))
    return Timing(rate_hz, pause_s, 1.0, regular=False, by_arrival=True)


class Clock:
    """Turns the times of consecutive rows into seconds since the first, marking gaps and dropping repeats."""

    def __init__(self, timing: Timing, *, blank_lines_break: bool = False) -> None:
        self.timing = timing
        # Otherwise the stamps alone show the gaps.
        self._keeps_breaks = blank_lines_break or timing.by_arrival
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
            breaks = (np.abs(steps) > timing.gap_s) | (rows.breaks & self._keeps_breaks)
            # The logger restarted, and nothing says how long that took.
            steps[steps < -timing.gap_s] = 1 / timing.rate_hz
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
