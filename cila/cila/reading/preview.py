"""A look at a table's first rows, by which its columns are judged."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise, takewhile

from cila.names import name_key
from cila.reading.cells import are_plain_numbers, is_missing, is_value, number
from cila.reading.layout import Column, Layout, stripped

_RUN_ROWS = 4
_MANY_CELLS = 40_000
_DECIMAL_COMMA = re.compile(r"[-+−]?\d[\d.\s']*,\d+([eE][-+]?\d+)?")
_NO_READING = {"inf", "-inf", "ovf", "-ovf"}


class Preview:
    """Most columns are plain from a few rows. Splitting many costs more than reading a small file does."""

    def __init__(self, layout: Layout, lines: Sequence[str]) -> None:
        self._layout, self._lines = layout, lines
        head = lines[:300]
        # Runs of consecutive rows, since evenly spaced ones could all be one sensor's.
        starts = sorted({0, len(head) // 2, max(0, len(head) - _RUN_ROWS)})
        runs = [line for start in starts for line in head[start : start + _RUN_ROWS]]
        self._few = self._rows(runs, until_header=False)
        if len(head) < 4 * _RUN_ROWS or len(self._few) < 2 * _RUN_ROWS or self._has_later_header(head):
            self._few = self.many

    @cached_property
    def many(self) -> list[list[str]]:
        """The first rows, up to any later header. All have the layout's width."""
        return self._rows(self._lines[: max(300, _MANY_CELLS // self._layout.width)], until_header=True)

    @cached_property
    def has_decimal_commas(self) -> bool:
        """`1,234` has one, unless other cells have decimal points."""
        cells = [cell for row in self._few for cell in row]
        commas = [cell for cell in cells if "," in cell and _DECIMAL_COMMA.fullmatch(cell)]
        if any(number(cell) is None for cell in commas):
            return True
        return bool(commas) and not any("." in cell and number(cell) is not None for cell in cells)

    def few(self, column: Column) -> list[str]:
        return [row[column.index] for row in self._few]

    def all(self, column: Column) -> list[str]:
        return [row[column.index] for row in self.many]

    def shares(self, column: Column) -> tuple[float, float]:
        """The shares of a column's cells that hold a value, and that hold text. The others are missing."""

        def is_filled(cell: str) -> bool:
            return not (is_missing(cell) or cell.lower() in _NO_READING)

        cells = self.few(column)
        if are_plain_numbers(cells) or (cells and all(is_value(cell) and is_filled(cell) for cell in cells)):
            return 1.0, 0.0
        filled = list(filter(is_filled, self.all(column)))
        values, rows = sum(map(is_value, filled)), max(1, len(self.many))
        return values / rows, (len(filled) - values) / rows

    def numbers(self, column: Column) -> list[float]:
        values = (number(cell, self.has_decimal_commas) for cell in self.all(column))
        return [value for value in values if value is not None]

    def is_whole(self, column: Column) -> bool:
        values = (number(cell, self.has_decimal_commas) for cell in self.few(column) if not is_missing(cell))
        return all(value is not None and value.is_integer() for value in values)

    def changes(self, column: Column) -> float:
        """The share of the rows at which a column's cell differs from the one above."""
        cells = [cell for cell in self.all(column) if not is_missing(cell)]
        return sum(one != other for one, other in pairwise(cells)) / max(1, len(self.many) - 1)

    def rises(self, column: Column, share: float = 0.49) -> bool:
        """Whether a column rises on a `share` of the rows and never falls, but for a rare restart."""
        few = [number(cell, self.has_decimal_commas) or 0 for cell in self.few(column)]
        if self._layout.width == 1 or 3 * sum(after < before for before, after in pairwise(few)) > len(few):
            return False
        values = self.numbers(column)[:300]
        rises = sum(after > before for before, after in pairwise(values))
        falls = sum(after < before for before, after in pairwise(values))
        if rises < 2 or falls > 0.03 * len(values):
            return False
        return rises >= share * len(values) or values[0] > 1e9  # Unix time may be coarser than the samples.

    def counts_rows(self, column: Column) -> bool:
        """Whether a column goes up by exactly one on nearly every row."""
        if not (self.is_whole(column) and self.rises(column)):
            return False
        steps = [after - before for before, after in pairwise(self.numbers(column))]
        return len(steps) >= 16 and steps.count(1) >= 0.95 * len(steps)

    def _rows(self, lines: Iterable[str], until_header: bool) -> list[list[str]]:
        width = self._layout.width
        rows: Iterable[list[str]] = (self._layout.cells(stripped(line)) for line in lines)
        if until_header:
            rows = takewhile(lambda row: not self._is_other_header(row), rows)
        return [
            row + [""] * (width - len(row)) for row in rows if len(row) <= width and any(map(is_value, row))
        ]

    def _has_later_header(self, lines: Sequence[str]) -> bool:
        longest = max(self._layout.headings, key=len, default="")
        return bool(longest) and longest.lower() in "\n".join(lines).lower()

    def _is_other_header(self, row: list[str]) -> bool:
        headings = self._layout.headings
        if not headings or tuple(row) == headings or any(map(is_value, row)):
            return False
        return len(row) > 1 and bool(set(map(name_key, row)) & set(map(name_key, headings)) - {""})
