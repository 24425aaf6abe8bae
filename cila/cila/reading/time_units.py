"""Works out the unit of a time column, or refuses where two units are equally likely."""

import re
from functools import lru_cache

import numpy as np

from cila.errors import InputError
from cila.reading.options import SECONDS
from cila.reading.rows import Times, quantile

_SPELLINGS = {
    "s": "s|secs?|seconds?|mm:ss",
    "ms": "ms|msecs?|millis|milliseconds?",
    "µs": "[uμ]s|usecs?|micros|microseconds?",
    "ns": "ns|nsecs?|nanos|nanoseconds?",
    "min": "min|minutes?|hh:mm",
    "h": "h|hrs|hours",
    "days": "days",
}
_EXCEL_DATES = 36_526, 58_440  # The years 2000 to 2060, as days since 1900.
_SLOW_LOGS_A_DAY = 24, 48, 96, 144, 288  # From hourly to every five minutes.


@lru_cache(1024)
def stated_time_unit(name: str, unit: str) -> str | None:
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
    rows_a_step = np.count_nonzero(steps >= 0) / np.count_nonzero(steps > 0)  # Several may share a stamp.
    for unit in "s", "ms", "µs", "ns":
        if 1.2e9 < times[0] * SECONDS[unit] < 2.3e9 and step * SECONDS[unit] < 100_000:  # Unix time.
            return unit
    if step == 1 and rows_a_step == 1 and name.casefold() != "timestamp":  # Edge Impulse's is in ms.
        return None
    is_excel_date = _EXCEL_DATES[0] < times[0] < _EXCEL_DATES[1] and step < 1
    is_excel_time = 1000 * step < times[0] < 1 and step < 2e-5
    units = ["s", "ms", "µs", "ns", *["days"] * bool(is_excel_date or is_excel_time)]
    if unit_by_hint := fitting_unit(units, step / rows_a_step, hint_hz):
        return unit_by_hint
    if is_excel_time or (is_excel_date and (step < 0.0015 or "date" in name.casefold())):
        return "days"
    if is_excel_date and any(abs(step * count - 1) < 0.002 for count in _SLOW_LOGS_A_DAY):
        raise _ambiguous(name, "seconds or Excel's dates", "s", "days")
    if step < 1 or (step == 1 and (rows_a_step > 8 or (times % 1).any())):
        return "s"
    if step == 1 and rows_a_step > 1.2:
        raise _ambiguous(name, "whole seconds or milliseconds", "s", "ms")
    return "ms" if step <= 1000 else "µs" if step <= 1e6 else "ns"


def minutes_or_seconds(name: str, times: Times, hint_hz: float | None) -> str | None:
    """Whether times such as 12:01 are HH:MM or MM:SS. `times` counts in the unit of their last part."""
    if not (moves := np.count_nonzero(np.diff(times))):
        return None
    if times.max() >= 24 * 60:
        return "s"
    step = quantile(np.abs(np.diff(times))[np.diff(times) != 0]) * moves / len(times)
    if unit := fitting_unit(["min", "s"], step, hint_hz):
        return unit
    if times[0] >= 60 or (np.diff(times) < -23 * 60).any():  # A stopwatch starts at 0, and runs past 23:59.
        return "min"
    raise _ambiguous(name, "HH:MM or MM:SS", "min", "s")


def fitting_unit(units: list[str], step: float, hint_hz: float | None) -> str | None:
    return next((unit for unit in units if hint_hz and 1 / 4 < hint_hz * step * SECONDS[unit] < 4), None)


def _ambiguous(name: str, meanings: str, one: str, other: str) -> InputError:
    return InputError(
        f"its column {name} could be {meanings}; give --time-unit {one} or --time-unit {other}."
    )
