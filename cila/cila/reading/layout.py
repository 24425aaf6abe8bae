"""Describes how a table's lines hold samples, and parses one such line."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from cila.names import name_key
from cila.reading.cells import is_missing, number, split, timestamp_s

LARGEST_VALUE = 1e15  # Its square still fits a float32.
LATEST_TIME = 1e20  # Beyond Unix time in nanoseconds.
BREAK = "\f"  # A line that stands for samples known to be lost.
PAIR = re.compile(r"(?:^|[\s,;>])([^\W\d][^\t,;:=]{0,40}?) *[:=] *([^\s,;]+)")
MONITOR_STAMP = re.compile(r"^(\d\d):(\d\d):(\d\d)[.:](\d{3}) -> ?")  # Arduino's serial monitor adds it.
_TUPLE = re.compile(r"[(\[][^()\[\]]*, [^()\[\]]*[)\]]")  # As MicroPython prints a tuple or a list.
_LINE_TAIL = ",; \t\f"

Template = tuple[str, ...]  # The text before, between and after the numbers of a line.


def stripped(line: str) -> str:
    """A line without the serial monitor's timestamp, enclosing brackets or trailing separators."""
    if "->" in line:
        line = MONITOR_STAMP.sub("", line.lstrip("\ufeff"))
    line = line.lstrip("\ufeff").rstrip(_LINE_TAIL)
    return line[1:-1] if line.endswith((")", "]")) and _TUPLE.fullmatch(line) else line


def all_stripped(lines: Sequence[str]) -> list[str]:
    text = "".join(lines)
    if any(mark in text for mark in ("->", "\ufeff", ", ")):
        return list(map(stripped, lines))
    return [line.rstrip(_LINE_TAIL) for line in lines]


@dataclass(frozen=True)
class Column:
    index: int
    name: str
    unit: str = ""


@dataclass(frozen=True)
class SensorRows:
    """The rows of one sensor, in a table where several sensors take turns."""

    name: str
    channels: tuple[Column, ...]
    marker: int  # The column that marks these rows: by holding `value` or, with no value, by being filled.
    value: str = ""

    def owns(self, cells: list[str]) -> bool:
        cell = cells[self.marker] if self.marker < len(cells) else ""
        return cell == self.value if self.value else not is_missing(cell)


class Sample(NamedTuple):
    values: list[float]
    time: float
    label: str


class NotASampleError(ValueError):
    """Says why a line holds no sample."""


@dataclass(frozen=True)
class Layout:
    separator: str
    width: int
    channels: tuple[Column, ...] = ()
    time: Column | None = None
    label: Column | None = None
    label_may_yield: bool = False  # Its heading, such as `category`, may mean something else than the class.
    ignored: tuple[str, ...] = ()  # The names of the other columns.
    dated: bool = False  # Whether the time column holds dates rather than numbers.
    stamped: bool = False  # Whether the serial monitor's stamps stand in for a time column.
    stated_hz: float | None = None  # A rate that the table states above its samples.
    decimal_comma: bool = False
    keys: tuple[str, ...] = ()  # The names in a line of `name:value` pairs.
    record: tuple[Template, ...] = ()  # The lines of a sample that is printed over several.
    window_columns: tuple[Column, ...] = ()  # Where a line holds a window: its channels, sample by sample.
    sensors: tuple[SensorRows, ...] = ()
    headings: tuple[str, ...] = ()
    preamble: int = 0  # How many lines come before the samples.
    warnings: tuple[str, ...] = ()
    ambiguity: str = ""  # Why the table must not be learned or scored until an option settles it.

    @property
    def value_columns(self) -> tuple[Column, ...]:
        return self.window_columns or self.channels

    def under(self, headings: list[str]) -> Self | None:
        """The layout after a later header, or None if that lacks a column which is in use."""
        if tuple(headings) == self.headings:
            return self
        positions = {name_key(heading): index for index, heading in enumerate(headings)}
        moves = {i: positions[key] for i, key in enumerate(map(name_key, self.headings)) if key in positions}
        used = [column.index for column in (*self.value_columns, self.time, self.label) if column]
        if len({moves[index] for index in used if index in moves}) < len(used):
            return None

        def moved(column: Column) -> Column:
            return replace(column, index=moves[column.index])

        return replace(
            self,
            width=len(headings),
            headings=tuple(headings),
            channels=tuple(map(moved, self.channels)),
            window_columns=tuple(map(moved, self.window_columns)),
            time=self.time and moved(self.time),
            label=self.label and moved(self.label),
        )

    def cells(self, line: str) -> list[str]:
        """The cells of a line that has been `stripped`."""
        if self.keys:
            pairs = dict(PAIR.findall(line))
            return [pairs.get(key, "") for key in self.keys]
        return split(line, self.separator)

    def parse(self, line: str) -> Sample | None:
        """The sample on a line, or None if the line is blank."""
        line = stripped(line)
        cells = self.cells(line)
        if not line or not (cells or self.keys):
            return None
        if len(cells) > self.width:
            raise NotASampleError(f"it has {len(cells)} cells where the others have {self.width}")
        cells += [""] * (self.width - len(cells))
        time = self._value(cells, self.time, self.dated, LATEST_TIME) if self.time else 0.0
        values = [self._value(cells, column, False, LARGEST_VALUE) for column in self.value_columns]
        return Sample(values, time, cells[self.label.index] if self.label else "")

    def _value(self, cells: list[str], column: Column, dated: bool, limit: float) -> float:
        cell = cells[column.index]
        value = timestamp_s(cell) if dated else number(cell, self.decimal_comma)
        if value is None or not abs(value) < limit:
            raise NotASampleError(f"{column.name} is {cell[:30]!r}" if cell else f"{column.name} is missing")
        return value
