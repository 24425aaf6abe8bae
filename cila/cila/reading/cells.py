"""Parses one cell of a table: a number, a timestamp, or the name of a column."""

import csv
import re
import unicodedata
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import cache, lru_cache

_GROUPED = {
    False: re.compile(r"[-+]?[1-9]\d{0,2}([, ']\d{3})+(\.\d*)?"),
    True: re.compile(r"[-+]?[1-9]\d{0,2}([. ']\d{3})+(,\d*)?"),
}
_ACCOUNTANTS_NEGATIVE = re.compile(r"\(([\d.,]+)\)|([\d.,]+)-")
_TIME_OF_DAY = re.compile(
    r"([\w./ -]+(?:, \d{4})?,?[ T])??"  # Any date.
    r"(?:(\d\d?):)?(\d\d?):(\d\d(?:[.,]\d+|:\d{3})?) ?([AaPp][Mm])?"
    r" ?(?:UTC|Z)?(?:[+-][\d:]+)?"
)
_PLAIN_NUMBERS = re.compile(r"(?:-?\d++(?:\.\d++)?+(?:[eE][-+]?\d++)?+(?:\n(?!$)|$))++")
_ENDS_IN_SECONDS = re.compile(r"(.*\d:\d\d):([0-5]\d(?:\.\d+)?)Z?")
_MISSING = {"", "nan", "-nan", "na", "n/a", "#n/a", "<na>", "null", "-", "?"}
_DECIMAL = re.compile(r"[-+]?\d{1,15}[.,]\d+([eE][-+]?\d\d?)?")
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
    date, hours, minutes, seconds, half = found.groups()
    if hours is None and (date or half) and seconds.isdigit():  # Excel leaves the seconds out of a date.
        hours, minutes, seconds = minutes, seconds, "0"
    hour = int(hours or 0) % 12 + 12 * (half.lower() == "pm") if half else int(hours or 0)
    return hour * 3600 + int(minutes) * 60 + float(re.sub("[,:]", ".", seconds))


def timestamps_s(cells: Iterable[str]) -> list[float | None]:
    """`timestamp_s` of many cells. Dates are slow to parse, so each minute is parsed only once."""
    minute_s = cache(lambda minute: timestamp_s(f"{minute}:00".strip()))

    def parse(cell: str) -> float | None:
        if found := _ENDS_IN_SECONDS.fullmatch(cell):
            start_s = minute_s(found[1])
            return None if start_s is None else start_s + float(found[2])
        return timestamp_s(cell.strip())

    return list(map(parse, cells))


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


@lru_cache(1024)
def label_of(cell: str) -> str:
    """The label in a cell. A table with blanks turns the class 1 into 1.0, and the blanks into NA.

    >>> [label_of(cell) for cell in ("1.0", "1.2e+01", "1.5", "NA", " none ")]
    ['1', '12', '1.5', '', 'none']
    """
    cell = cell.strip()
    if _DECIMAL.fullmatch(cell) and (value := float(cell.replace(",", "."))).is_integer():
        return str(int(value))
    return "" if is_missing(cell) else cell


def is_value(cell: str) -> bool:
    """Whether a cell stands where a reading or a time would. Arduino prints `ovf` for a float too large."""
    if number(cell) is not None or cell in ("ovf", "-ovf"):
        return True
    return number(cell, decimal_comma=True) is not None or timestamp_s(cell) is not None


def are_plain_numbers(cells: Iterable[str]) -> bool:
    """A quick test that settles most cells, before the slower ones are tried."""
    return bool(_PLAIN_NUMBERS.fullmatch("\n".join(cells)))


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
