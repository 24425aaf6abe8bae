"""Joins the sensors of one recording by time, where each has its own file, sheet or rows."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from cila.errors import InputError
from cila.names import name_key, numbered
from cila.reading.clock import Clock, Timing
from cila.reading.layout import Column
from cila.reading.rows import Mask, Rows, Times
from cila.signal import Floats

# The name of a sensor, within the name of a file or a sheet.
SENSOR = re.compile(
    r"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))"  # A word starts, perhaps within camelCase.
    r"(?i:((linear|total|user|watch)[ _-]?)?"
    r"(acc(el(erometer|eration)?)?|gyr(o(scope)?)?|mag(n|netometer|netic[ _]field)?|gravity|barometer"
    r"|pressure|orientation|quaternion|euler[ _]angles)([ _]?uncalibrated)?)"
    r"(?![a-z]|(?<=[A-Z])[A-Z])"
)
_AXIS = re.compile(r"(axis|q)?[wxyz](axis)?")


def joined_columns(sensors: dict[str, tuple[Column, ...]]) -> dict[str, list[Column]]:
    """Each sensor's channels, numbered through all. Names such as `x` get their sensor's name in front."""
    uses = Counter(name_key(column.name) for columns in sensors.values() for column in columns)
    joined: dict[str, list[Column]] = {}
    for sensor, columns in sensors.items():
        names = [column.name for column in columns]
        names = ["x", "y", "z"] if tuple(names) == numbered(3) else names
        keys = [name_key(name) for name in names]
        if sensor not in names and any(uses[key] > 1 or _AXIS.fullmatch(key) for key in keys):
            names = [f"{sensor} {name}" for name in names]
        first = sum(map(len, joined.values()))
        joined[sensor] = [Column(first + i, name, columns[i].unit) for i, name in enumerate(names)]
    return joined


def join(sensors: Sequence[tuple[Iterator[Rows], Timing | None]], pacer: int) -> Iterator[Rows]:
    """The rows of the sensor at index `pacer`, with the other sensors' values interpolated at their times.

    Times are in seconds. Where a sensor has not begun, has ended or has a gap, the rows are left out.
    Sensors with no time column are joined row by row.
    """
    timed = [_in_seconds(rows, timing) for rows, timing in sensors]
    followers = [_Interpolator(rows) for rows in timed]
    given = kept = 0
    for rows in timed[pacer]:
        parts = [
            (rows.values, np.ones(len(rows), bool)) if index == pacer else follower.at(rows.times)
            for index, follower in enumerate(followers)
        ]
        known = np.logical_and.reduce([mask for _, mask in parts])
        given, kept = given + len(rows), kept + int(known.sum())
        yield replace(rows, values=np.hstack([values for values, _ in parts]))[known]
    if sensors[pacer][1] is None:
        counts = [given if index == pacer else follower.count() for index, follower in enumerate(followers)]
        if max(counts) - min(counts) > 2 + 0.01 * given:
            raise InputError(
                "its sensors have no time column and differ in length, so they cannot be joined; "
                "add a time column, or give one sensor's file or --channels."
            )
    elif 2 * kept < given:
        raise InputError(
            "its sensors' times hardly overlap, so they cannot be joined; "
            "give one sensor's file, or its columns with --channels."
        )


def _in_seconds(chunks: Iterator[Rows], timing: Timing | None) -> Iterator[Rows]:
    """With times on the clock that the sensors share, or else counted from 0."""
    clock, origin_s = Clock(timing or Timing.at_rate(1)), None
    for rows in chunks:
        if origin_s is None:
            origin_s = float(rows.times[0]) * timing.unit_s if timing and timing.unit_s else 0.0
        if len(rows := clock.read(rows)):
            yield replace(rows, times=origin_s + np.maximum.accumulate(rows.times))


class _Interpolator:
    """Reads one sensor only as far as it is asked, so that memory stays bounded."""

    def __init__(self, chunks: Iterator[Rows]) -> None:
        self._chunks, self._count = chunks, 0
        self._held: list[Rows] = []

    def at(self, times_s: Times) -> tuple[Floats, Mask]:
        """The values at these rising times, and which of them the sensor really covers."""
        while not self._held or self._held[-1].times[-1] < times_s[-1]:
            if (rows := next(self._chunks, None)) is None:
                break
            self._count += len(rows)
            self._held.append(rows)
            while len(self._held) > 1 and self._held[1].times[0] <= times_s[0]:
                del self._held[0]
        own_s, values, breaks = (
            np.concatenate([getattr(rows, name) for rows in self._held])
            for name in ("times", "values", "breaks")
        )
        after = np.searchsorted(own_s, times_s - 1e-6).clip(max=len(own_s) - 1)
        exact = np.abs(own_s[after] - times_s) <= 1e-6
        known = exact | ((times_s > own_s[0]) & (times_s < own_s[-1]) & ~breaks[after])
        columns = [np.interp(times_s, own_s, channel) for channel in values.T]
        return np.where(exact[:, None], values[after], np.stack(columns, axis=1, dtype=np.float32)), known

    def count(self) -> int:
        return self._count + sum(map(len, self._chunks))
