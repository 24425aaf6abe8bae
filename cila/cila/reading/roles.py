"""Which of a table's columns are channels, which is the time and which the label."""

import re
from collections import Counter
from dataclasses import replace
from itertools import pairwise

from cila.names import name_key, numbered
from cila.reading.cells import is_value, name_and_unit, number
from cila.reading.clock import time_unit
from cila.reading.layout import Column, Layout
from cila.units import is_unit

Table = list[list[str]]

# Each pattern is matched against a heading's `name_key`.
TIMES = re.compile(
    r".*timestamp.*|(unix|epoch|date|elapsed)?time([mun]?s|secs?|seconds|millis)?|millis|micros|secondselapsed"
)
_MAYBE_TIMES = re.compile(r"t|t?[mun]?s|sec|nanos|.*seconds|epoch.*|elapsed.*|.*time.*|samples?|n|i")
_METADATA = re.compile(
    r"|unnamed\d*|index|idx|row|seq|sequence|date|subject|user"
    r"|(sample|packet|subject|user|device)?(id|no|number|counter)"
)
_LABELS = "label", "labels", "class", "activity", "gesture"
_DECIMAL_COMMA = re.compile(r"[-+−]?\d[\d.\s']*,\d+([eE][-+]?\d+)?")


def assign_roles(
    layout: Layout, names: list[str], units: list[str], table: Table, head: list[str]
) -> Layout | None:
    """`layout` with a role for each column, or None if none is a channel. `table` has rows of `head`."""
    layout = replace(layout, decimal_comma=_has_decimal_commas(table))
    columns = _columns(names, units, layout.width)
    label = next((column for key in _LABELS for column in columns if name_key(column.name) == key), None)
    channels: list[Column] = []
    clocks: dict[Column, tuple[bool, ...]] = {}  # Candidates for the time, ranked.
    dates: set[Column] = set()
    for column in columns:
        cells, key = [row[column.index] for row in table], name_key(column.name)
        if column is label or 2 * sum(map(is_value, cells)) <= len(cells):
            continue
        if 2 * sum(":" in cell for cell in cells) > len(cells):
            dates.add(column)
        if names:
            could_be_time = bool(_MAYBE_TIMES.fullmatch(key) or time_unit("", column.unit))
        else:
            could_be_time = column.index == 0 or (number(cells[-1]) or 0) > 1e9
        if column in dates or TIMES.fullmatch(key) or (could_be_time and _rises(layout, column, head)):
            stated = bool(time_unit(column.name, column.unit))
            clocks[column] = len(set(cells)) > 1, stated, column in dates, "time" in key
        elif not _METADATA.fullmatch(key):
            channels.append(column)
    time = max(clocks, key=clocks.__getitem__, default=None)
    used = {*channels, time, label}
    ignored = tuple(column.name for column in columns if column.name and column not in used)
    layout = replace(
        layout, channels=tuple(channels), time=time, label=label, ignored=ignored, dated=time in dates
    )
    return None if not channels else layout if names else _unnamed(layout)


def _unnamed(layout: Layout) -> Layout:
    """`layout` with its channels numbered from 1, whatever other columns lie between them."""
    names = numbered(len(layout.channels))
    return replace(
        layout,
        channels=tuple(
            Column(column.index, name) for column, name in zip(layout.channels, names, strict=True)
        ),
        time=layout.time and Column(layout.time.index, "time"),
        ignored=tuple(name.replace("ch", "column ") for name in layout.ignored),
    )


def _has_decimal_commas(table: Table) -> bool:
    """`1,234` has one, unless other cells have decimal points."""
    cells = [cell for row in table for cell in row]
    commas = [cell for cell in cells if "," in cell and _DECIMAL_COMMA.fullmatch(cell)]
    if any(number(cell) is None for cell in commas):
        return True
    return bool(commas) and not any("." in cell and number(cell) is not None for cell in cells)


def _columns(names: list[str], units: list[str], width: int) -> list[Column]:
    """Columns with unique names: `acc (x)` becomes `acc x`, and a second `x` becomes `x2`."""
    parts = [name_and_unit(name) for name in names or numbered(width)]
    uses = Counter(name_key(name) for name, _ in parts)
    columns: list[Column] = []
    seen: Counter[str] = Counter()
    for index, (name, unit) in enumerate(parts):
        if unit and uses[name_key(name)] > 1:
            name, unit = f"{name} {unit}", unit if is_unit(unit) or time_unit("", unit) else ""
        seen[key := name_key(name)] += 1
        name += str(seen[key]) if key and seen[key] > 1 else ""
        columns.append(Column(index, name, unit or "".join(units[index : index + 1])))
    return columns


def _rises(layout: Layout, column: Column, head: list[str]) -> bool:
    """Whether a column rises as only a clock or a counter does: all the way, but for a rare restart."""
    rows = map(layout.cells, head[layout.preamble :])
    cells = (number(row[column.index], layout.decimal_comma) for row in rows if len(row) > column.index)
    values = [value for value in cells if value is not None]
    rises = sum(after > before for before, after in pairwise(values))
    falls = sum(after < before for before, after in pairwise(values))
    if layout.width == 1 or rises < 2 or falls > 0.03 * len(values):
        return False
    return 2 * rises >= len(values) or values[0] > 1e9  # Unix time may be coarser than the samples.
