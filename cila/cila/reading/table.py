"""Reads the lines of CSV files and serial captures into rows."""

from collections import Counter
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from cila.reading.layout import Layout, NotASampleError, stripped
from cila.reading.rows import Mask, Rejects, Rows, quantile

BREAK = "\f"  # A line that stands for samples known to be lost.
_SHORTEST_GESTURE = 8


class TableReader:
    """Reads consecutive lines into rows. With no time column, rejected and blank lines mark gaps."""

    def __init__(self, layout: Layout, rejects: Rejects, *, live: bool = False) -> None:
        self.layout, self._rejects, self._live = layout, rejects, live
        self._next_line = 1
        self._gestures = _Gestures(live)
        self.lost = self._blank = 0  # Lines since the last sample.

    def read(self, lines: list[str]) -> Rows:
        layout = self.layout
        skipped = min(len(lines), max(0, layout.preamble + 1 - self._next_line))
        numbers = self._next_line + np.arange(skipped, len(lines))
        self._next_line += len(lines)
        lines, count = lines[skipped:], len(numbers)
        rows = Rows.of(np.zeros((count, len(layout.channels)), np.float32, order="F"), numbers)
        if not count:
            return rows
        if self._live:
            read = np.zeros(count, bool)
        else:
            from cila.reading.bulk import read_bulk  # Here, to spare a runner the 45 MB of polars.

            read = read_bulk(lines, layout, rows)
        lost, blank = np.zeros((2, count), np.int64)
        for index in np.flatnonzero(~read).tolist():
            if lines[index] == BREAK or stripped(lines[index]) == layout.header:  # The logger started again.
                lost[index] = 2
                continue
            try:
                sample = layout.parse(lines[index])
            except NotASampleError as error:
                self._rejects.add(int(numbers[index]), str(error))
                lost[index] = 1
                continue
            if sample:
                rows.values[index], rows.times[index], rows.labels[index] = sample
            read[index], blank[index] = bool(sample), not sample
        rows = rows if read.all() else rows[read]
        lost, self.lost = _before_each(lost, read, self.lost)
        blank, self._blank = _before_each(blank, read, self._blank)
        return replace(rows, breaks=(lost > 1) | self._gestures.starts(blank, lost))


def _before_each(marks: NDArray[np.int64], read: Mask, carried: int) -> tuple[NDArray[np.int64], int]:
    """The sum of the marks between each sample and the one before, and of those after the last."""
    totals = carried + np.cumsum(marks)
    sums = np.diff(totals[read], prepend=0, append=totals[-1])
    return sums[:-1], int(sums[-1])


class _Gestures:
    """Decides whether blank lines separate gestures, or are double spacing or stray empty rows."""

    def __init__(self, live: bool) -> None:
        self._spacing: float | None = None  # The blank lines that every row has.
        # Each gesture's length: 0 if it varies or the stream is live, and None until gestures are seen.
        self._length = 0 if live else None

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
