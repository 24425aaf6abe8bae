"""Decides which of a table's columns is the time, which is the label and which are channels."""

import re
from collections import Counter
from dataclasses import replace
from itertools import pairwise
from statistics import median

from cila.errors import InputError
from cila.names import listed, name_key, numbered
from cila.reading.ambiguity import ambiguity
from cila.reading.cells import name_and_unit, number
from cila.reading.channels import choose_channels, described, find_column
from cila.reading.interleaving import find_sensors
from cila.reading.layout import Column, Layout
from cila.reading.options import NONE, Hints
from cila.reading.preview import Preview
from cila.reading.time_units import fitting_unit, stated_time_unit
from cila.units import is_unit

# These patterns are matched against a heading's `name_key`.
TIMES = re.compile(
    r".*timestamp.*|(unix|epoch|date|elapsed)?time([mun]?s|secs?|seconds|millis)?|millis|micros|secondselapsed"
)
_MAYBE_TIMES = re.compile(r"t|t?[mun]?s|sec|nanos|.*seconds|epoch.*|elapsed.*|.*time.*|date|samples?|n|i")
_NUMBERING = "id|no|nr|num|number|idx|index|counter"
_METADATA = re.compile(
    rf"|unnamed\d*|row|seq|sequence|date|subject|user|(sample|packet|device)?({_NUMBERING})"
)
_METADATA_IF_WHOLE = re.compile(
    r"(subj(ect)?|user|participant|person|patient|volunteer|session|trial|take|run|rep(etition)?|set|frame"
    rf"|exp(eriment)?|recording|file|segment|window|series|seq(uence)?|fold|split|packet|device)({_NUMBERING})?"
)
_PLAIN_LABELS = "label", "labels", "class", "activity", "gesture"
_LABEL_WORDS = "label", "class", "activity", "gesture", "target", "category", "action", "exercise"
_LABELS = re.compile(rf"({'|'.join(_LABEL_WORDS)})(s|name|label|class|type|code|encoded|{_NUMBERING})?")
_ENDS_IN_ID = re.compile(r".*([\W_](id|Id|ID)|[a-z]I[dD])")  # Matched against the heading itself.
_MOST_CODES = 50  # A column with more whole numbers than this, which keep changing, is a measurement.
_HOURS_OR_MINUTES = re.compile(r"\d\d?:\d\d")


def assign_roles(
    layout: Layout, names: list[str], units: list[str], preview: Preview, hints: Hints
) -> Layout | None:
    """`layout` with a role for each column, or None if no column is a channel."""
    named, columns = bool(names), _columns(names, units, layout.width)
    shares = {column: preview.shares(column) for column in columns}
    numeric = [column for column, (values, text) in shares.items() if values > text]
    per_line = _samples_per_line(hints, len(numeric))
    label_is_stated, label = _stated_column("label_column", columns, hints, named)
    if not label_is_stated:
        label = _find_label(columns, numeric, preview)
    others = [column for column in numeric if column is not label]
    time, others = _take_time(columns, others, preview, hints, named, could_be_unheaded=per_line == 1)
    if time and time is label:
        raise InputError(f"{time.name} cannot be both the time and the label; check --time-column.")
    readings = [column for column in others if not _is_metadata(column, preview)]
    readings = [column for column in readings if not preview.counts_rows(column)] or readings
    filled = [column for column in readings if shares[column][0] > 0.5]
    text = [column for column in columns if shares[column][1] and column not in (*numeric, label)]

    layout = replace(layout, decimal_comma=preview.has_decimal_commas, label=label)
    if label and not label_is_stated and name_key(label.name) not in _PLAIN_LABELS:
        layout = replace(layout, label_may_yield=True)
    if time:
        layout = _with_time(layout, time, preview, hints, named)
    if per_line > 1:
        return _as_windows(layout, filled, per_line, hints)
    if not hints.is_table and (sensors := find_sensors(columns, readings, text, preview)):
        return replace(layout, channels=sensors[0].channels, sensors=sensors)
    if not numeric or not (channels := choose_channels(columns, filled, hints, named=named)):
        return None
    layout = _with_channels(layout, channels, columns)
    if reason := ambiguity(layout, columns, text, preview, hints, named, label_is_stated):
        layout = replace(layout, ambiguity=reason)
    sparse = [column.name for column in readings if column not in filled]
    if sparse and not (hints.signal or hints.options.channels):
        return replace(
            layout, warnings=(f"has {listed(sparse)} blank on most lines, so Cila leaves that out",)
        )
    return layout


def _take_time(
    columns: list[Column],
    numeric: list[Column],
    preview: Preview,
    hints: Hints,
    named: bool,
    could_be_unheaded: bool,
) -> tuple[Column | None, list[Column]]:
    """The time column, and the `numeric` columns that are not clocks. A table may have several clocks."""
    is_stated, time = _stated_column("time_column", columns, hints, named)
    may_guess = named or (could_be_unheaded and not is_stated)
    clocks = [column for column in numeric if may_guess and _is_clock(column, preview, named)]
    if not is_stated:
        time = max(clocks, key=lambda column: _rank_as_time(column, preview), default=None)
    return time, [column for column in numeric if column is not time and column not in clocks]


def _with_channels(layout: Layout, channels: tuple[Column, ...], columns: list[Column]) -> Layout:
    """A column that the options or the model name as a channel gives up any other role."""
    used = {column.index for column in channels}
    time, label = (None if role and role.index in used else role for role in (layout.time, layout.label))
    used |= {role.index for role in (time, label) if role}
    ignored = tuple(column.name for column in columns if column.name and column.index not in used)
    return replace(layout, channels=channels, time=time, label=label, ignored=ignored)


def _columns(names: list[str], units: list[str], width: int) -> list[Column]:
    """Columns with unique names: `acc (x)` becomes `acc x`, and a second `x` becomes `x2`."""
    if not names:
        return [Column(index, f"column {index + 1}") for index in range(width)]
    parts = [name_and_unit(name) for name in names]
    uses = Counter(name_key(name) for name, _ in parts)
    columns: list[Column] = []
    seen: Counter[str] = Counter()
    for index, (name, unit) in enumerate(parts):
        if unit and uses[name_key(name)] > 1:
            name, unit = f"{name} {unit}", unit if is_unit(unit) or stated_time_unit("", unit) else ""
        seen[key := name_key(name)] += 1
        name += str(seen[key]) if key and seen[key] > 1 else ""
        columns.append(Column(index, name, unit or "".join(units[index : index + 1])))
    return columns


def _stated_column(
    option: str, columns: list[Column], hints: Hints, named: bool
) -> tuple[bool, Column | None]:
    """Whether an option settles a role, and the column that it gives the role to."""
    reference, given = getattr(hints.options, option), hints.options.insists_on(option)
    if not reference or reference.casefold() == NONE:
        return bool(reference), None
    if (column := find_column(columns, reference, named=named, given=given)) is None and given:
        raise InputError(f"--{option.replace('_', '-')} names {reference}, but {described(columns, named)}.")
    fits = given or (column and (named or _fits_remembered_numbers(hints, len(columns))))
    return (True, column) if fits else (False, None)


def _fits_remembered_numbers(hints: Hints, width: int) -> bool:
    """Whether a file with no headings is wide enough to be laid out as the earlier ones were."""
    options = hints.options
    references = [
        options.time_column,
        options.label_column,
        *(c.rpartition("=")[2] for c in options.channels),
    ]
    has_more_than_channels = not hints.signal or width > len(hints.signal.channels)
    return has_more_than_channels and all(int(each) <= width for each in references if each.isdecimal())


def _find_label(columns: list[Column], numeric: list[Column], preview: Preview) -> Column | None:
    """Names are preferred to codes. A column such as `activity` or `target` may also be a measurement."""
    ranked = []
    for column in columns:
        if not (found := _LABELS.fullmatch(key := name_key(column.name))):
            continue
        if column in numeric and key not in ("label", "labels", "class"):
            is_varied = len(set(preview.all(column))) > _MOST_CODES and preview.changes(column) > 0.5
            if column.unit or is_varied or not preview.is_whole(column):
                continue
        is_plain = key in _PLAIN_LABELS
        ranked.append(
            (not is_plain, column in numeric and not is_plain, _LABEL_WORDS.index(found[1]), column.index)
        )
    return columns[min(ranked)[-1]] if ranked else None


def _is_dated(column: Column, preview: Preview) -> bool:
    cells = preview.few(column)
    return 2 * sum(":" in cell for cell in cells) > len(cells)


def _is_clock(column: Column, preview: Preview, named: bool) -> bool:
    key = name_key(column.name)
    if TIMES.fullmatch(key) or _is_dated(column, preview):
        return True
    if named:
        could_be = bool(_MAYBE_TIMES.fullmatch(key) or stated_time_unit("", column.unit))
    else:
        could_be = column.index == 0 or (number(preview.few(column)[-1]) or 0) > 1e9
    return could_be and (preview.rises(column, 0.1) if named else preview.rises(column))


def _rank_as_time(column: Column, preview: Preview) -> tuple[bool, ...]:
    varies, stated = len(set(preview.few(column))) > 1, stated_time_unit(column.name, column.unit)
    return varies, bool(stated), _is_dated(column, preview), "time" in name_key(column.name)


def _is_metadata(column: Column, preview: Preview) -> bool:
    key = name_key(column.name)
    if _METADATA.fullmatch(key):
        return True
    if column.unit or not preview.is_whole(column):
        return False
    is_second_label = _LABELS.fullmatch(key) and preview.changes(column) < 0.5
    return bool(_METADATA_IF_WHOLE.fullmatch(key) or _ENDS_IN_ID.fullmatch(column.name) or is_second_label)


def _with_time(layout: Layout, time: Column, preview: Preview, hints: Hints, named: bool) -> Layout:
    dated, options = _is_dated(time, preview), hints.options
    if dated and not all(map(_HOURS_OR_MINUTES.fullmatch, filter(None, preview.few(time)))):
        time = replace(time, unit="s")
    elif options.insists_on("time_unit") or (options.time_unit and not _shows_its_unit(time, preview, hints)):
        time = replace(time, unit=options.time_unit)
    return replace(layout, time=time if named else replace(time, name="time"), dated=dated)


def _shows_its_unit(time: Column, preview: Preview, hints: Hints) -> bool:
    """Whether a remembered unit must give way, to the heading's or to the one that gives the model's rate."""
    if stated_time_unit(time.name, time.unit):
        return True
    steps = [later - earlier for earlier, later in pairwise(preview.numbers(time)) if later > earlier]
    by_rate = fitting_unit(["s", "ms", "µs", "ns"], median(steps or [0]), hints.likely_hz)
    return by_rate not in (None, hints.options.time_unit.replace("u", "µ"))


def _samples_per_line(hints: Hints, values: int) -> int:
    count = hints.options.samples_per_line or 1
    return count if values >= count or hints.options.insists_on("samples_per_line") else 1


def _as_windows(layout: Layout, values: list[Column], per_line: int, hints: Hints) -> Layout:
    """The layout of lines that each hold a window, with the channels taking turns as NanoEdge AI has them."""
    count, rest = divmod(len(values), per_line)
    if rest or not count:
        raise InputError(f"its lines hold {len(values)} values, which do not divide into {per_line} samples.")
    columns = [Column(index, name) for index, name in enumerate(numbered(count))]
    channels = choose_channels(columns, columns, hints, named=False)
    starts = range(0, len(values), count)
    window = tuple(values[start + channel.index] for start in starts for channel in channels)
    return replace(layout, channels=channels, window_columns=window, time=None)
