"""Parses many lines at once with polars. A line that polars cannot read is left to `Layout.parse`."""

import numpy as np
import polars as pl

from cila.reading.cells import timestamp_s
from cila.reading.layout import LARGEST_VALUE, LATEST_TIME, LINE_TAIL, MONITOR_STAMP, Layout
from cila.reading.rows import Mask, Rows

_FEWEST_LINES_TO_CLEAN = 100  # Lines. Fewer are read sooner one at a time.
_THOUSANDS_POINT = r"(^|[^:\d])[1-9]\d{0,2}\.\d{3}\b"


def read_bulk(lines: list[str], layout: Layout, rows: Rows) -> Mask:
    """Fill in `rows`, which has a row for each line, and say which lines were read."""
    read = np.zeros(len(lines), bool) if layout.keys else _read_plain("\n".join(lines), layout, rows)
    if np.count_nonzero(~read) > _FEWEST_LINES_TO_CLEAN + len(lines) // 2:
        read = _read_plain(_cleaned(pl.Series(lines), layout).str.join("\n").item(), layout, rows)
    if layout.decimal_comma:  # polars takes a point for a decimal one even then.
        read &= ~pl.Series(lines).str.contains(_THOUSANDS_POINT).to_numpy()
    return read


def _read_plain(text: str, layout: Layout, rows: Rows) -> Mask:
    numeric = [*layout.channels, *([layout.time] if layout.time and not layout.dated else [])]
    schema: dict[str, type[pl.DataType]] = {str(index): pl.String for index in range(layout.width + 1)}
    schema |= {str(column.index): pl.Float64 for column in numeric}
    table = pl.read_csv(
        f"{layout.separator.join(schema)}\n{text}\n".encode(),
        schema=schema,
        separator=layout.separator,
        decimal_comma=layout.decimal_comma and layout.separator != ",",
        quote_char=None,  # A stray quote must not swallow the lines after it.
        ignore_errors=True,
        truncate_ragged_lines=True,
    ).get_columns()
    values = np.stack([table[column.index].to_numpy() for column in layout.channels])
    read: Mask = (np.abs(values) < LARGEST_VALUE).all(axis=0) & table[-1].is_null().to_numpy()
    np.copyto(rows.values.T, values, where=read)
    if layout.time:
        cells = table[layout.time.index]
        rows.times[:] = (_timestamps_s(cells) if layout.dated else cells).to_numpy()
        read &= np.abs(rows.times) < LATEST_TIME
    if layout.label:
        cells = table[layout.label.index].fill_null("").str.strip_chars(LINE_TAIL)
        rows.labels[:] = cells.to_numpy()
        read &= ~cells.str.contains('"', literal=True).to_numpy()
    return read


def _cleaned(lines: pl.Series, layout: Layout) -> pl.Series:
    """The lines without timestamps, keys, padding or needless quotes. A line with other keys is emptied."""
    lines = lines.str.replace(MONITOR_STAMP.pattern, "").str.strip_chars_end(LINE_TAIL)
    if layout.keys:
        pairs = r"[\s,;]+>?".join(rf"{pl.escape_regex(key)} *[:=] *([^\s,;]+)" for key in layout.keys)
        cells = lines.str.extract_groups(rf"^[\s>]*{pairs}$").struct.unnest()
        return cells.select(pl.concat_str(pl.all(), separator=",").fill_null("")).to_series()
    separator = pl.escape_regex(layout.separator)
    if layout.decimal_comma and layout.separator == "," and not layout.label:
        lines = lines.str.replace_all(r'"(-?\d+),(\d+)"', "$1.$2")
    lines = lines.str.replace_all(f'"([^"{separator}]*)"', "$1").str.strip_chars(" ")
    return lines.str.replace_all(f" +{separator} *|{separator} +", layout.separator)


def _timestamps_s(cells: pl.Series) -> pl.Series:
    """Dates come in many forms, so `timestamp_s` reads each minute once, and the seconds are added to it."""
    pattern = r"^\s*(.*?\d:\d\d:)([0-5]\d(?:\.\d+)?)(.*)$"
    before, seconds, after = cells.str.extract_groups(pattern).struct.unnest()
    minutes = (before + "00" + after).fill_null("")
    known = {minute: timestamp_s(minute.rstrip()) for minute in minutes.unique()}
    return minutes.replace_strict(known, return_dtype=pl.Float64) + seconds.cast(pl.Float64, strict=False)
