"""Notices tables that could be read in two ways, and names the option that settles each."""

import re
import shlex

import numpy as np

from cila.names import name_key
from cila.reading.cells import number
from cila.reading.layout import Column, Layout
from cila.reading.options import Hints
from cila.reading.preview import Preview
from cila.reading.time_units import stated_time_unit
from cila.units import is_unit

_MAYBE_LABELS = re.compile(
    r"state|status|mode|condition|fault|event|tag|type|y|output|outcome|result|(ground)?truth|annotation"
    r"|phase|stage|pose|posture|motion|movement|anomaly|act"
)
_REMARKS = {"status", "event", "tag", "annotation"}  # As text, these are seldom the label.
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(\.\d{3})+")
_NUMBER_AND_WORD = re.compile(r"[-+]?[\d.,]+ ?(\D.*)")
_SHORTEST_LINE_WINDOW = 32


def ambiguity(
    layout: Layout,
    columns: list[Column],
    text: list[Column],
    preview: Preview,
    hints: Hints,
    named: bool,
    label_is_stated: bool,
) -> str:
    """Why a table must not be learned or scored until an option settles how to read it, or nothing."""
    fits_model = hints.signal and len(hints.signal.channels) == len(layout.channels)
    reasons = [
        _mixed_decimal_marks(layout, preview),
        _remembered_numbers(layout, columns, hints) if named else "",
    ]
    if not (hints.options.channels or fits_model):
        reasons += [_label_among_channels(layout, preview, named), _units_in_cells(text, preview)]
        if not (named or layout.time or hints.options.samples_per_line or hints.kind in ("table", "csi")):
            reasons.append(_window_on_each_line(layout, preview))
    if not (label_is_stated or layout.label):
        reasons.append(_label_among_text(text, preview, named))
    return next(filter(None, reasons), "")


def _remembered_numbers(layout: Layout, columns: list[Column], hints: Hints) -> str:
    """A column number from an earlier call may or may not hold for a table with headings."""
    unused = {str(column.index + 1): column.name for column in columns if column.name in layout.ignored}
    roles = (
        ("--time-column", hints.options.time_column, layout.time),
        ("--label-column", hints.options.label_column, layout.label),
    )
    open_roles = {option: place for option, place, found in roles if place in unused and not found}
    if not open_roles:
        return ""
    before = " ".join(f"{option} {place}" for option, place in open_roles.items())
    now = " ".join(f"{option} {shlex.quote(unused[place])}" for option, place in open_roles.items())
    never = " ".join(f"{option} none" for option in open_roles)
    return f"earlier files were read with {before}. If that still holds, give {now}; if not, give {never}."


def _mixed_decimal_marks(layout: Layout, preview: Preview) -> str:
    for column in layout.value_columns if layout.decimal_comma else ():
        cells = [cell for cell in preview.all(column) if "." in cell and "," not in cell]
        if len({bool(_THOUSANDS.fullmatch(cell)) for cell in cells}) > 1:
            return (
                f"its {column.name} has decimal points and other columns have commas; save it with one kind."
            )
    return ""


def _units_in_cells(text: list[Column], preview: Preview) -> str:
    for column in text:
        found = [_NUMBER_AND_WORD.fullmatch(cell) for cell in preview.few(column)]
        if all(each and (is_unit(each[1]) or stated_time_unit("", each[1])) for each in found):
            return (
                f"its {column.name} holds cells such as {preview.few(column)[0]!r}. Move the unit to the "
                "heading, or leave the column out with --channels."
            )
    return ""


def _label_among_channels(layout: Layout, preview: Preview, named: bool) -> str:
    whole = [column for column in layout.channels if preview.is_whole(column)]
    for column in whole if len(whole) < len(layout.channels) else ():
        if named and _MAYBE_LABELS.fullmatch(name_key(column.name)) and 0 < preview.changes(column) < 0.1:
            return _label_or_channel(column.name, column.name)
        if (
            not named
            and len(preview.many) >= 16
            and preview.changes(column) < 0.02
            and (preview.changes(column) or _is_bare(preview, column))
        ):
            return _label_or_channel(f"column {column.index + 1}", str(column.index + 1))
    return ""


def _label_among_text(text: list[Column], preview: Preview, named: bool) -> str:
    for column in text:
        key = name_key(column.name)
        if named and (key in _REMARKS or not _MAYBE_LABELS.fullmatch(key)):
            continue
        if 1 < len(set(preview.all(column)) - {""}) <= len(preview.many) // 2:
            name, reference = (
                (f"column {column.name}", column.name) if named else (column.name, column.index + 1)
            )
            return (
                f"its {name} holds text that changes. If that is the label, give "
                f"--label-column {reference}; if not, give --label-column none."
            )
    return ""


def _window_on_each_line(layout: Layout, preview: Preview) -> str:
    if len(layout.channels) < _SHORTEST_LINE_WINDOW or not _runs_along_lines(layout, preview):
        return ""
    return (
        f"each line holds {len(layout.channels)} values. If a line is a whole window, give its length with "
        "--samples-per-line; if it is one sample, give --samples-per-line 1."
    )


def _label_or_channel(name: str, reference: str) -> str:
    return (
        f"its {name} holds whole numbers that seldom change, as a label or a subject's number does. "
        f"If that is the label, give --label-column {reference}; "
        "otherwise say which columns to use with --channels."
    )


def _is_bare(preview: Preview, column: Column) -> bool:
    """Whether a column is written without decimals, unlike an axis that reads 0.0 because it lies still."""
    return all(cell.lstrip("-").isdigit() for cell in preview.few(column))


def _runs_along_lines(layout: Layout, preview: Preview) -> bool:
    """Whether values follow on from their neighbours in the line, rather than from the line above."""
    rows = preview.many[:64]
    if len(rows) < len(layout.channels) // 2:
        return True
    values = np.array(
        [[number(row[c.index], layout.decimal_comma) or 0 for c in layout.channels] for row in rows]
    )
    values = np.nan_to_num(values, posinf=0, neginf=0)
    along = min(np.abs(values[:, axes:] - values[:, :-axes]).mean() for axes in range(1, 10))
    return bool(np.abs(np.diff(values, axis=0)).mean() > 0.9 * along)
