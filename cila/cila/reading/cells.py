"""Parses one cell of a table: a number, a timestamp, or the name of a column."""

import csv
import re
import unicodedata
from datetime import UTC, datetime
from functools import lru_cache

_GROUPED = {
    False: re.compile(r"[-+]?[1-9]\d{0,2}([, ']\d{3})+(\.\d*)?"),
    True: re.compile(r"[-+]?[1-9]\d{0,2}([. ']\d{3})+(,\d*)?"),
}
_ACCOUNTANTS_NEGATIVE = re.compile(r"\(([\d.,]+)\)|([\d.,]+)-")
_TIME_OF_DAY = re.compile(
    r"(?:[\w./ -]+(?:, \d{4})?,?[ T])??"  # Any date.
    r"(?:(\d\d?):)?(\d\d?):(\d\d(?:[.,]\d+)?) ?([AaPp][Mm])?"
    r" ?(?:UTC|Z)?(?:[+-][\d:]+)?"
)
_BRACKETED_UNIT = re.compile(r"(.*?)\s*[(\[]([^()\[\]]*)[)\]]")
_SUFFIXED_UNIT = re.compile(
    r"(.*[xyz])[_ ](g|mg|mps2|m/?s2|dps|deg[/_]?s|rad[/_]?s|raw|counts)", re.IGNORECASE
)


def split(line: str, separator: str) -> list[str]:
    """A line's cells, trimmed, without the empty ones at its end."""
    if '"' in line:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    else:
        cells = line.split(None if separator == " " else separator)
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def number(cell: str, decimal_comma: bool = False) -> float | None:
    """The number in a cell, however a spreadsheet's locale wrote it.

    >>> number("−1.234,5", decimal_comma=True)
    -1234.5
    """
    if not (decimal_comma and "." in cell):  # There, 1.234 is over a thousand.
        try:
            return float(cell.replace(",", ".") if decimal_comma else cell)
        except ValueError:
            pass
    cell = unicodedata.normalize("NFKC", cell).replace("−", "-")
    if negative := _ACCOUNTANTS_NEGATIVE.fullmatch(cell):
        cell = "-" + (negative[1] or negative[2])
    if grouped := _GROUPED[decimal_comma].fullmatch(cell):
        cell = cell.replace(grouped[1][0], "")
    try:
        return float(cell.replace(",", ".") if decimal_comma else cell)
    except ValueError:
        return None


def timestamp_s(cell: str) -> float | None:
    """Seconds since 1970 for an ISO date, and since midnight for any other date or time.

    The time of day is enough to find the rate, so whether 01/02 is in January never has to be guessed.
    """
    if ":" not in cell:
        return None
    try:
        moment = datetime.fromisoformat(cell)
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except ValueError:
        if not (found := _TIME_OF_DAY.fullmatch(cell)):
            return None
    hours = int(found[1] or 0)
    if found[4]:
        hours = hours % 12 + (12 if found[4].lower() == "pm" else 0)
    return hours * 3600 + int(found[2]) * 60 + float(found[3].replace(",", "."))


def is_value(cell: str) -> bool:
    """Whether a cell stands where a reading or a time would. Arduino prints `ovf` for a float too large."""
    if number(cell) is not None or cell in ("ovf", "-ovf"):
        return True
    return number(cell, decimal_comma=True) is not None or timestamp_s(cell) is not None


@lru_cache(1024)
def name_and_unit(heading: str) -> tuple[str, str]:
    """
    >>> name_and_unit("X (m/s^2)"), name_and_unit("gyro_z_dps"), name_and_unit("light_g")
    (('X', 'm/s^2'), ('gyro_z', 'dps'), ('light_g', ''))
    """
    heading = "".join(filter(str.isprintable, unicodedata.normalize("NFKC", heading)))
    heading = heading.lstrip("#%=+-@ ").rstrip(": ")  # Comment marks, and what would start a formula.
    found = _BRACKETED_UNIT.fullmatch(heading) or _SUFFIXED_UNIT.fullmatch(heading)
    return (found[1], found[2].strip()) if found else (heading, "")
