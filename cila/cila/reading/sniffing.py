"""Infers a layout from the first lines of a file or stream."""

import re
from collections import Counter
from collections.abc import Sequence

from cila.errors import InputError
from cila.names import name_key
from cila.reading.cells import is_value, name_and_unit, number, split
from cila.reading.clock import time_unit
from cila.reading.layout import PAIR, Layout, stripped
from cila.reading.roles import TIMES, Table, assign_roles
from cila.units import is_unit

HEAD_LINES = 300
_BODY_LINES = 24  # The last of the head's lines, which are past any title and show what samples look like.
_ANY_CELL = "\x1f"  # As a separator, it leaves a line whole.


def sniff(lines: Sequence[str], *, live: bool = False) -> Layout | None:
    """The layout of `lines`, or None if they hold no table of numbers.

    A `live` stream starts with whatever the board prints at boot, so less there is taken for a header.
    """
    head = [stripped(line) for line in lines[:HEAD_LINES]]
    body = [line for line in head if line][-_BODY_LINES:]
    separator, table = _best_split(body)
    keys, pairs = _best_pairs(body)
    if pairs and _count_values(pairs) >= _count_values(table):
        start = next(i for i, line in enumerate(head) if keys[0] in dict(PAIR.findall(line)))
        return assign_roles(
            Layout(",", len(keys), (), keys=keys, preamble=start), list(keys), [], pairs, head
        )
    if not table:
        return None
    at, names, units = _header(head, separator, table, live)
    if names and len(names) < len(table[0]) and _has_split_decimals(separator, table):
        if len(names) > 1:
            raise InputError("commas separate both its cells and its decimals; save it with semicolons.")
        separator, table = _ANY_CELL, [[",".join(row)] for row in table]
    width = max(map(len, table))
    if len(names) < width:
        at, names, units = _first_row(head, separator, table) - 1, [], []
        counting = [str(index) for index in range(width)]  # How pandas heads columns with no names.
        at += split(head[at + 1], separator) == counting and width > 1 and "." in "".join(table[-1])
    width = max(width, len(names))
    layout = Layout(separator, width, (), header=head[at] if names else None, preamble=at + 1 + bool(units))
    return assign_roles(layout, names, units, [row + [""] * (width - len(row)) for row in table], head)


def _count_values(table: Table) -> int:
    return sum(is_value(cell) for row in table for cell in row)


def _best_split(body: list[str]) -> tuple[str, Table]:
    """The separator that turns most cells into values, and the rows of the usual width that it gives."""
    best: tuple[float, str, Table] = 0, _ANY_CELL, []
    for separator in "\t;|, " + _ANY_CELL:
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


def _has_split_decimals(separator: str, table: Table) -> bool:
    """Whether rows such as `0,53,-1,07` are likelier two decimals than four whole numbers."""
    halves = all(len(row) % 2 == 0 and all(map(str.isdigit, row[1::2])) for row in table)
    return separator == "," and halves and not any("." in cell for row in table for cell in row)


def _first_row(head: list[str], separator: str, table: Table) -> int:
    """Where the lines start to have values in the columns that `table` has them in."""
    wanted = [i for i, cells in enumerate(zip(*table, strict=True)) if all(map(is_value, cells))]
    rows = (split(line, separator) for line in head)
    fitting = (len(row) > max(wanted, default=0) and all(is_value(row[i]) for i in wanted) for row in rows)
    return next((at for at, fits in enumerate(fitting) if fits), 0)


def _header(head: list[str], separator: str, table: Table, live: bool) -> tuple[int, list[str], list[str]]:
    """The header's line, its names, and the units from a row of their own if there is one."""
    above = [
        (at, cells)
        for at, line in enumerate(head[: _first_row(head, separator, table)])
        if (cells := split(line.lstrip("#% "), separator))
        and (not any(map(is_value, cells)) or TIMES.fullmatch(name_key(cells[0])))
    ]
    if not above:
        return 0, [], []
    at, names = above[-1]
    if len(above) > 1 and above[-2][0] == at - 1 and _is_units_row(names, above[-2][1]):
        return at - 1, above[-2][1], [unit.strip("()[]") for unit in names]
    if live:
        pattern = r"\w*[xyzXYZ\d_]|\w{1,3}" if separator in (" ", _ANY_CELL) else r"[\w.-]*( \w)?"
        wordy = not all(re.fullmatch(pattern, name_and_unit(name)[0]) for name in names)
        if wordy or len(names) < len(table[0]):
            return 0, [], []
    return next(((at, row, []) for at, row in reversed(above) if len(row) >= len(table[0])), (at, names, []))


def _is_units_row(cells: list[str], names: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    units = [cell for cell in filled if cell[0] in "([" or is_unit(cell) or time_unit("", cell)]
    repeats = len(set(filled)) < len(filled) and len(set(names)) == len(names)
    return len(names) >= len(cells) and (2 * len(units) > len(filled) or repeats)
