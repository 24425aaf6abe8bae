"""Parses many lines at once with numpy. A line that numpy cannot read is left to `Layout.parse`."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cila.reading.cells import timestamps_s
from cila.reading.layout import LARGEST_VALUE, LATEST_TIME, Layout, stripped
from cila.reading.rows import Mask, Rows

_FEWEST_LINES = 8  # Fewer are read sooner one at a time.
_SWAPPED_MARKS = str.maketrans(".,", ",.")

Table = NDArray[Any]


def read_bulk(lines: list[str], layout: Layout, rows: Rows) -> Mask:
    """Fill in `rows`, which has a row for each line, and say which lines were read."""
    read = np.zeros(len(lines), bool)
    load = _loader(layout)
    is_plain = not (layout.keys or layout.decimal_comma or stripped(lines[0]) != lines[0])
    if is_plain and all(map(str.strip, lines)) and (table := load(lines)) is not None:
        return _store(table, slice(None), layout, rows)
    cleaned = list(map(_cleaner(layout), lines))
    places = np.flatnonzero(np.fromiter(map(bool, cleaned), bool))
    if parts := list(_readable_parts(list(filter(None, cleaned)), places, load)):
        table, places = (np.concatenate(each) for each in zip(*parts, strict=True))
        read[places] = _store(table, places, layout, rows)
    return read


def _loader(layout: Layout) -> Callable[[list[str]], Table | None]:
    kinds = ["U1"] * layout.width  # Every column is read, so that a line with a cell too many fails.
    for column in layout.value_columns:
        kinds[column.index] = "f8"
    if layout.time:
        kinds[layout.time.index] = "O" if layout.dated else "f8"
    if layout.label:
        kinds[layout.label.index] = "O"
    dtype = np.dtype([(str(index), kind) for index, kind in enumerate(kinds)])
    delimiter = None if layout.separator == " " else layout.separator

    def load(lines: list[str]) -> Table | None:
        try:
            table = np.loadtxt(lines, dtype, comments=None, delimiter=delimiter, quotechar='"', ndmin=1)
        except ValueError:
            return None
        return table if len(table) == len(lines) else None  # A stray quote swallows the lines after it.

    return load


def _cleaner(layout: Layout) -> Callable[[str], str]:
    """Makes a line plain CSV of the layout's width, or empty if it must be parsed alone."""
    separator = layout.separator
    pairs = r"[\s,;]+>?".join(rf"{re.escape(key)} *[:=] *([^\s,;\"]+)" for key in layout.keys)
    all_pairs = re.compile(rf"[\s>]*{pairs}")

    def clean(line: str) -> str:
        line = stripped(line)
        if layout.keys:
            return ",".join(found.groups()) if (found := all_pairs.fullmatch(line)) else ""
        if not line.strip() or line.count('"') % 2 or (layout.decimal_comma and separator == ","):
            return ""
        if layout.decimal_comma:  # A point is then a thousands mark, which this makes numpy refuse.
            line = line.translate(_SWAPPED_MARKS) if "." in line else line.replace(",", ".")
        return line + separator * (layout.width - 1 - line.count(separator))

    return clean


def _readable_parts(
    lines: list[str], places: NDArray[np.intp], load: Callable[[list[str]], Table | None]
) -> Iterator[tuple[Table, NDArray[np.intp]]]:
    """Splits the lines until each part loads, so that a bad line costs only its neighbours their speed."""
    if len(lines) < _FEWEST_LINES:
        return
    if (table := load(lines)) is not None:
        yield table, places
        return
    size = -(-len(lines) // 8)
    for start in range(0, len(lines), size) if len(lines) > 1 else ():
        yield from _readable_parts(lines[start : start + size], places[start : start + size], load)


def _store(table: Table, places: slice | NDArray[np.intp], layout: Layout, rows: Rows) -> Mask:
    """Copy a table into `rows`, and say which of its rows are whole samples."""

    def text(index: int) -> list[str]:
        cells: list[str] = table[str(index)].tolist()
        return [cell.translate(_SWAPPED_MARKS) for cell in cells] if layout.decimal_comma else cells

    values = np.array([table[str(column.index)] for column in layout.value_columns])
    good: Mask = (np.abs(values) < LARGEST_VALUE).all(axis=0)
    rows.values[places] = np.where(good, values, 0).T
    if time := layout.time:
        stamps = timestamps_s(text(time.index)) if layout.dated else table[str(time.index)]
        rows.times[places] = times = np.asarray(stamps, float)
        good &= np.abs(times) < LATEST_TIME
    if layout.label:
        rows.labels[places] = labels = text(layout.label.index)
        if odd := {label for label in set(labels) if '"' in label or label.endswith((",", ";"))}:
            good &= [label not in odd for label in labels]
    return good
