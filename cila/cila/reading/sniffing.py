"""Infers a layout from the first lines of a file or stream."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from cila.errors import InputError
from cila.names import name_key
from cila.reading import records
from cila.reading.cells import are_plain_numbers, is_value, name_and_unit, number, split
from cila.reading.layout import MONITOR_STAMP, PAIR, Layout, all_stripped
from cila.reading.options import Hints
from cila.reading.preview import Preview
from cila.reading.roles import TIMES, assign_roles
from cila.reading.time_units import stated_time_unit
from cila.units import is_unit

HEAD_LINES = 300
_BODY_LINES = 24  # The last of the head's lines, which are past any title and show what samples look like.
_SEPARATORS = "\t;|, "
_ANY_CELL = "\x1f"  # As a separator, it leaves a line whole.
_HEADER_MARK = re.compile(r"^[#% ]*(;? ?(headers|columns|fields)[:,] ?)?", re.IGNORECASE)
_SPACED_HEADING = re.compile(r"[^\s\[(]+(?: ?[\[(][^\])]*[\])])?")  # As in `A_X [mg] A_Y [mg]`.

Table = list[list[str]]


def sniff(lines: Sequence[str], hints: Hints, *, live: bool = False) -> Layout | None:
    """The layout of `lines`, or None if they hold no table of numbers.

    A `live` stream starts with whatever the board prints at boot, so less there is taken for a header.
    """
    if lines and (known := hints.plain_layouts.get(lines[0])) and _is_plain(lines, known):
        return known  # A data set has thousands of files with one header, and this halves their cost.
    head = all_stripped(lines[:HEAD_LINES])
    if (found := _named_lines(head) or _table(head, live)) is None:
        return None
    layout, names, units = found
    body = lines[layout.preamble :]
    if layout.record:
        body = list(filter(None, map(records.RecordAssembler(layout.record).push, body[: 10 * HEAD_LINES])))
    preview = Preview(layout, body)
    if (assigned := assign_roles(layout, names, units, preview, hints)) is None:
        return None
    if not assigned.time and any(map(MONITOR_STAMP.match, lines[len(head) - 3 : len(head)])):
        return replace(assigned, stamped=True)
    # A whole-number column among fractional ones might be a label, which each file must be checked for.
    are_alike = len({preview.is_whole(column) for column in assigned.channels}) == 1
    if are_alike and not live and _is_plain(lines, assigned):
        hints.plain_layouts[lines[0]] = assigned
    return assigned


def _is_plain(lines: Sequence[str], layout: Layout) -> bool:
    """Whether `lines` are a header and plain numbers, all of which `layout` takes as time or channels."""
    is_special = layout.ambiguity or layout.sensors or layout.label or layout.decimal_comma
    if is_special or layout.preamble != 1 or len(layout.channels) + bool(layout.time) != len(layout.headings):
        return False
    rows = [line.split(layout.separator) for line in (*lines[1:4], lines[-1])]
    return all(len(row) == layout.width for row in rows) and are_plain_numbers(chain(*rows))


def _named_lines(head: list[str]) -> tuple[Layout, list[str], list[str]] | None:
    if not (found := records.find_record(head)):
        return None
    names = records.headings(found[1])
    return Layout(",", len(names), record=found[1], preamble=found[0]), names, []


def _table(head: list[str], live: bool) -> tuple[Layout, list[str], list[str]] | None:
    """A layout with no roles yet, and its columns' names and units."""
    body = [line for line in head[-4 * _BODY_LINES :] if line][-_BODY_LINES:] or list(filter(None, head))
    separator, table = _best_split(body)
    keys, pairs = _best_pairs(body)
    if pairs and _count_values(pairs) >= _count_values(table):
        start = next(i for i, line in enumerate(head) if keys[0] in dict(PAIR.findall(line)))
        return Layout(",", len(keys), keys=keys, preamble=start), list(keys), []
    if not table:
        return None
    first = _first_row(head, separator, table)
    at, names, units = _header(head[:first], separator, len(table[0]), live)
    if len(table[0]) == 2 * len(names) and separator == "," and _has_split_decimals(head[first:]):
        if len(names) > 1:
            raise InputError("commas separate both its cells and its decimals; save it with semicolons.")
        separator, table = _ANY_CELL, [[",".join(row)] for row in table]
    if len(names) >= len(table[0]):
        return Layout(separator, len(names), headings=(*names,), preamble=at + 1 + bool(units)), names, units
    # The last lines may be short of cells that the others have.
    widths = Counter(len(split(line, separator)) for line in head[first :: 1 + len(head) // 16] if line)
    width = max(len(table[0]), widths.most_common(1)[0][0])
    skipped, stated_hz = _numeric_preamble(head[first : first + 3], separator, table[-1])
    return Layout(separator, width, preamble=first + skipped, stated_hz=stated_hz), [], []


def _numeric_preamble(lines: list[str], separator: str, last: list[str]) -> tuple[int, float | None]:
    """How many of a table's first rows of numbers are not samples, and the rate if one of them states it."""
    rows = [split(line, separator) for line in lines]
    if rows[0] == [str(index) for index in range(len(last))] and len(last) > 1 and "." in "".join(last):
        return 1, None  # This is how pandas heads columns with no names.
    start, later = (max((abs(number(cell) or 0) for cell in row), default=0) for row in (rows[0], last))
    if len(rows) < 3 or not 1e9 < start < 2.3e12 or later > 1e6:
        return 0, None
    # Empatica writes the start in Unix time and then the rate, once for each column.
    rate_hz = number(rows[1][0]) if len(set(rows[0])) == len(set(rows[1])) == 1 else None
    return (2, rate_hz) if rate_hz and 0 < rate_hz < 1e6 else (1, None)


def _count_values(table: Table) -> int:
    cells = list(chain(*table))
    return len(cells) if are_plain_numbers(cells) else sum(map(is_value, cells))


def _best_split(body: list[str]) -> tuple[str, Table]:
    """The separator that turns most cells into values, and the rows of the usual width that it gives."""
    best: tuple[float, str, Table] = 0, _ANY_CELL, []
    for separator in _SEPARATORS + _ANY_CELL:
        rows = [split(line, separator) for line in body if separator in line or separator == _ANY_CELL]
        rows = [row for row in rows if any(map(is_value, row)) and (len(row) > 1 or separator == _ANY_CELL)]
        if not rows:
            continue
        width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
        usual = [row for row in rows if len(row) == width]
        share = _count_values(usual) / (width * len(usual))
        score = share * len(rows) if separator != " " or share > 0.5 else 0  # Prose has spaces too.
        if score > best[0]:
            best = score, separator, usual
        if score == len(body):
            break
    return best[1], best[2]


def _best_pairs(body: list[str]) -> tuple[tuple[str, ...], Table]:
    """The usual names in lines such as `x:0.1 y:9.8`, and those lines' values."""
    found = [dict(PAIR.findall(line)) for line in body if ":" in line or "=" in line]
    found = [pairs for pairs in found if any(number(value) is not None for value in pairs.values())]
    if not found:
        return (), []
    keys = Counter(map(tuple, reversed(found))).most_common(1)[0][0]
    return keys, [list(pairs.values()) for pairs in found if tuple(pairs) == keys]


def _has_split_decimals(lines: list[str]) -> bool:
    """Whether lines such as `0,53,-1,07` are likelier two decimals than four whole numbers.

    Decimals are written either to a fixed length or with no zero at the end.
    """
    rows = [row for line in lines if (row := split(line, ",")) and all(map(is_value, row))]
    decimals = [cell for row in rows for cell in row[1::2]]
    if not all(map(str.isdigit, decimals)) or any("." in cell for row in rows for cell in row):
        return False
    return len(set(map(len, decimals))) == 1 or not any(cell.endswith("0") for cell in decimals)


def _first_row(head: list[str], separator: str, table: Table) -> int:
    """Where the lines start to have values in most of the columns that `table` has them in."""
    wanted = [i for i, cells in enumerate(zip(*table[-4:], strict=True)) if all(map(is_value, cells))]
    for at, line in enumerate(head):
        row = split(line, separator)
        cells = [row[index] if index < len(row) else "" for index in wanted]
        filled = list(filter(None, cells))
        fits = row and all(map(is_value, filled)) and (len(filled) == len(cells) or len(filled) > 2)
        if fits and not _has_header_below(head, at, separator, len(table[0])):
            return at
    return next((at for at, line in enumerate(head) if line), 0)


def _has_header_below(head: list[str], at: int, separator: str, width: int) -> bool:
    """Whether a row of numbers belongs to a logger's settings, since the header is still to come."""
    for line in head[at + 1 : at + (5 if width > 1 else 2)]:
        cells = split(line, separator)
        if len(set(cells)) >= width and not any(map(is_value, cells)) and line not in head[:at]:
            return True
    return False


def _header(lines: list[str], separator: str, width: int, live: bool) -> tuple[int, list[str], list[str]]:
    """Among the lines above the samples: the header's place, its names, and the units in a row below it."""
    above = [
        (at, cells)
        for at, line in enumerate(lines)
        if (cells := _headings(_HEADER_MARK.sub("", line), separator, width, live))
        and (not any(map(is_value, cells)) or TIMES.fullmatch(name_key(cells[0])))
        and any(map(name_key, cells))
    ]
    if not above:
        return 0, [], []
    at, names = above[-1]
    if len(above) > 1 and above[-2][0] == at - 1 and _is_units_row(names, above[-2][1]):
        return at - 1, above[-2][1], [unit.strip("()[]") for unit in names]
    if live:
        pattern = r"\w*[xyzXYZ\d_]|\w{1,3}" if separator in (" ", _ANY_CELL) else r"[\w.-]*( \w)?"
        wordy = not all(re.fullmatch(pattern, name_and_unit(name)[0]) for name in names)
        if wordy or len(names) < width:
            return 0, [], []
    return next(((at, row, []) for at, row in reversed(above) if len(row) >= width), (at, names, []))


def _headings(line: str, separator: str, width: int, live: bool) -> list[str]:
    """A header's cells. Some loggers separate them in another way than they do the samples."""
    cells = split(line, separator)
    if len(cells) == width or width == 1 or (len(cells) > 1 and separator != " "):
        return cells
    others = [split(line, other) for other in _SEPARATORS[:-1]]
    spaced = _SPACED_HEADING.findall(line)
    if not live and all(re.search(r"[\[(_\d]|[xyz]$|^time", each, re.IGNORECASE) for each in spaced):
        others.append(spaced)  # Only such names, since a title also has words with spaces between them.
    return next((other for other in others if len(other) == width), cells)


def _is_units_row(cells: list[str], names: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    units = [cell for cell in filled if cell[0] in "([" or is_unit(cell) or stated_time_unit("", cell)]
    repeats = len(set(filled)) < len(filled) and len(set(names)) == len(names)
    return len(names) >= len(cells) and (2 * len(units) > len(filled) or repeats)
