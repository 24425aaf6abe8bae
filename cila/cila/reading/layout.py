"""Describes how a table's lines hold samples, and parses one such line."""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from cila.names import name_key, numbered
from cila.reading.cells import number, split, timestamp_s

LARGEST_VALUE = 1e15  # Its square still fits a float32.
LATEST_TIME = 1e20  # Beyond Unix time in nanoseconds.
PAIR = re.compile(r"(?:^|[\s,;>])([^\W\d][^\t,;:=]{0,40}?) *[:=] *([^\s,;]+)")
MONITOR_STAMP = re.compile(r"^\d\d:\d\d:\d\d[.:]\d{3} -> ?")  # Arduino's serial monitor adds it.
LINE_TAIL = ",; \t\f"


def stripped(line: str) -> str:
    """A line without the serial monitor's timestamp and without trailing separators."""
    if "->" in line:
        line = MONITOR_STAMP.sub("", line)
    return line.lstrip("\ufeff").rstrip(LINE_TAIL)


@dataclass(frozen=True)
class Column:
    index: int
    name: str
    unit: str = ""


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
    channels: tuple[Column, ...]
    time: Column | None = None
    label: Column | None = None
    ignored: tuple[str, ...] = ()  # The names of the other columns.
    dated: bool = False  # Whether the time column holds dates rather than numbers.
    decimal_comma: bool = False
    keys: tuple[str, ...] = ()  # The names in a line of `name:value` pairs.
    header: str | None = None
    preamble: int = 0  # How many lines come before the samples.

    def keeping(self, names: tuple[str, ...]) -> Self:
        """The layout with only these channels, so that a blank in another column rejects no line."""
        keys, named = set(map(name_key, names)), names != numbered(len(names))
        kept = tuple(column for column in self.channels if name_key(column.name) in keys)
        return replace(self, channels=kept) if len(kept) == len(names) and named else self

    def cells(self, line: str) -> list[str]:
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
            raise NotASampleError(f"{len(cells)} cells where the others have {self.width}")
        cells += [""] * (self.width - len(cells))
        time = self._value(cells, self.time, self.dated, LATEST_TIME) if self.time else 0.0
        values = [self._value(cells, column, False, LARGEST_VALUE) for column in self.channels]
        return Sample(values, time, cells[self.label.index] if self.label else "")

    def _value(self, cells: list[str], column: Column, dated: bool, limit: float) -> float:
        cell = cells[column.index]
        value = timestamp_s(cell) if dated else number(cell, self.decimal_comma)
        if value is None or not abs(value) < limit:
            raise NotASampleError(f"{column.name} is {cell[:30]!r}" if cell else f"{column.name} is missing")
        return value
