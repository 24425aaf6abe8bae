"""Reads the lines of CSV files and serial captures into rows."""

from collections import Counter
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from cila.errors import InputError
from cila.names import listed, name_key
from cila.reading.bulk import read_bulk
from cila.reading.cells import is_value, label_of
from cila.reading.layout import BREAK, MONITOR_STAMP, Layout, NotASampleError, SensorRows, stripped
from cila.reading.records import RecordAssembler
from cila.reading.rows import Mask, Rejects, Rows, quantile
from cila.signal import find_triads

_SHORTEST_GESTURE = 8

Numbers = NDArray[np.int64]


class TableReader:
    """Reads consecutive lines into rows. With no time column, rejected and blank lines mark gaps.

    With a `sensor`, it reads only that sensor's rows. In a file `of_takes`, no blank line is a stray one.
    """

    def __init__(
        self,
        layout: Layout,
        rejects: Rejects,
        *,
        live: bool = False,
        sensor: SensorRows | None = None,
        of_takes: bool = False,
    ) -> None:
        self.layout, self._rejects, self._live, self._sensor = layout, rejects, live, sensor
        self._next_line = 1
        self._assembler = RecordAssembler(layout.record) if layout.record else None
        self._gestures = _Gestures(trusting=live or of_takes)
        self._stamp_s = 0.0
        self.lost = self._blank = 0  # Lines since the last sample.

    def read(self, lines: list[str]) -> Rows:
        first = self._next_line
        self._next_line += len(lines)
        skipped = min(len(lines), max(0, self.layout.preamble + 1 - first))
        samples, numbers = self._sample_lines(lines[skipped:], first + np.arange(skipped, len(lines)))
        rows = Rows.of(np.zeros((len(samples), len(self.layout.value_columns)), np.float32), numbers)
        if samples:
            rows = self._parsed(samples, rows)
        if self.layout.label:
            rows.labels[:] = list(map(label_of, rows.labels))
        if self.layout.stamped:
            rows.times[:] = [self._stamp(lines[at]) for at in (rows.lines - first).tolist()]
        return _unfolded(rows, len(self.layout.channels)) if self.layout.window_columns else rows

    def _sample_lines(self, lines: list[str], numbers: Numbers) -> tuple[list[str], Numbers]:
        """Joins the lines of each record, and leaves out the lines of other sensors."""
        kept: list[str | None]
        if self._assembler:
            kept = list(map(self._assembler.push, lines))
        elif sensor := self._sensor:
            kept = [self._of_sensor(sensor, *each) for each in zip(lines, numbers.tolist(), strict=True)]
        else:
            return lines, numbers
        return [line for line in kept if line is not None], numbers[[line is not None for line in kept]]

    def _of_sensor(self, sensor: SensorRows, line: str, number: int) -> str | None:
        cells, sensors = self.layout.cells(stripped(line)), self.layout.sensors
        if sensor is sensors[0] and cells and not any(each.owns(cells) for each in sensors):
            self._rejects.add(number, "it belongs to none of the sensors")
        return line if sensor.owns(cells) else None

    def _parsed(self, lines: list[str], rows: Rows) -> Rows:
        read = read_bulk(lines, self.layout, rows)
        if read.all() and not self.lost and not self._blank:
            self._gestures.saw_no_blanks()
            return rows
        lost, blank = np.zeros((2, len(lines)), np.int64)
        bulk_layout = self.layout
        for index, was_read in enumerate(read.tolist()):
            if was_read and self.layout is bulk_layout:
                continue
            read[index] = False
            try:
                sample = None if lines[index] == BREAK else self.layout.parse(lines[index])
            except NotASampleError as error:
                if self._take_header(lines[index], int(rows.lines[index])):
                    lost[index] = 2  # The logger started again.
                else:
                    shown = f"{error}, in {lines[index][:80]!r}" if self._live else str(error)
                    self._rejects.add(int(rows.lines[index]), shown)
                    lost[index] = 1
                continue
            if sample:
                rows.values[index], rows.times[index], rows.labels[index] = sample
                read[index] = True
            else:
                lost[index], blank[index] = (2, 0) if lines[index] == BREAK else (0, 1)
        lost, self.lost = _before_each(lost, read, self.lost)
        blank, self._blank = _before_each(blank, read, self._blank)
        return replace(rows[read], breaks=(lost > 1) | self._gestures.starts(blank, lost))

    def _take_header(self, line: str, number: int) -> bool:
        """Whether a line is a header. The lines after it are then read in its order."""
        headings = self.layout.headings
        cells = self.layout.cells(stripped(line).lstrip("#% "))
        if not headings or (tuple(cells) != headings and any(map(is_value, cells))):
            return False
        if layout := self.layout.under(cells):
            self.layout = layout
            return True
        shared = set(map(name_key, cells)) & set(map(name_key, headings)) - {""}
        if not self._live and len(cells) > 1 and (shared or find_triads(cells)):
            raise InputError(
                f"line {number} starts another table, with the columns {listed(cells)}; "
                "save each table in a file of its own."
            )
        return False

    def _stamp(self, line: str) -> float:
        if found := MONITOR_STAMP.match(line):
            hours, minutes, seconds, milliseconds = map(int, found.groups())
            self._stamp_s = 3600 * hours + 60 * minutes + seconds + milliseconds / 1000
        return self._stamp_s


def _unfolded(rows: Rows, channels: int) -> Rows:
    """Rows that each hold a window, as one row for each sample, with a break between the windows."""
    length = rows.values.shape[1] // channels
    lines = rows.lines.repeat(length)
    starts = np.arange(len(lines)) % length == 0
    return Rows(
        rows.values.reshape(-1, channels),
        rows.times.repeat(length),
        rows.labels.repeat(length),
        lines,
        starts,
    )


def _before_each(marks: NDArray[np.int64], read: Mask, carried: int) -> tuple[NDArray[np.int64], int]:
    """The sum of the marks between each sample and the one before, and of those after the last."""
    totals = carried + np.cumsum(marks)
    sums = np.diff(totals[read], prepend=0, append=totals[-1])
    return sums[:-1], int(sums[-1])


class _Gestures:
    """Decides whether blank lines separate gestures, or are double spacing or stray empty rows."""

    def __init__(self, *, trusting: bool) -> None:
        self._spacing: float | None = None  # The blank lines that every row has.
        # Each gesture's length: 0 if it varies or every blank line is trusted, and None until one is seen.
        self._length = 0 if trusting else None

    def saw_no_blanks(self) -> None:
        self._spacing = self._spacing or 0

    def starts(self, blanks: NDArray[np.int64], lost: NDArray[np.int64]) -> Mask:
        """Which samples start a gesture, given how many blank and lost lines come before each."""
        if not len(blanks):
            return np.zeros(0, bool)
        first = self._spacing is None
        if self._spacing is None:
            self._spacing = quantile(blanks)
        starts: Mask = blanks > self._spacing * (1 + lost)
        starts[0] &= not first
        places = np.flatnonzero(starts).tolist()
        lengths = np.diff([0, *places, len(starts)]).tolist()
        if self._length is None:
            length, count = Counter(lengths).most_common(1)[0]
            if count > 1 and 2 * count >= len(lengths) and length >= _SHORTEST_GESTURE:
                self._length = length
            elif len(places) > 2 and quantile(np.array(lengths)) >= _SHORTEST_GESTURE:
                self._length = 0
            else:
                return np.zeros_like(starts)
        so_far = lengths[0]
        for place, length in zip(places, lengths[1:], strict=True):
            # A stray row splits a gesture into parts that add up to no more than a whole one.
            starts[place] = so_far + length > self._length or (not first and place == places[0])
            so_far = length if starts[place] else so_far + length
        return starts
