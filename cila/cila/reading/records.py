"""Reads a sample that is printed over several named lines, as sensor libraries' example sketches do.

    Acceleration X: 0.94, Y: 0.95, Z: 9.91 m/s^2
    Temperature: 24.00 degC

The text around the numbers repeats in a cycle. Each cycle becomes one line of CSV.
"""

import re
from collections import Counter

from cila.reading.layout import BREAK, PAIR, Template, stripped
from cila.units import is_unit

# Not the digits in a name, as in "A0" or "Sensor 1:", nor those in a unit, as in "m/s^2".
_NUMBER = re.compile(
    r"(?<![\w^/.])(?<!\w-)([-+]?(?:\d++(?:\.\d*+)?+(?:[eE][-+]?\d++)?+|(?:nan|inf|ovf)\b))(?! *[:=])"
)
_NAMED = re.compile(r"[^\W\d]\w* ?\d*[)\]]? *[:=]")
_AXIS_LAST = re.compile(r"(.*?)[\s:_-]*\b([xyzw])", re.IGNORECASE)
_PUNCTUATION = " \t,;|:=>"
_LONGEST_RECORD = 32
_LINES_SEEN = 120


def find_record(head: list[str]) -> tuple[int, tuple[Template, ...]] | None:
    """The line at which records start and the templates of one record's lines, if `head` ends in records."""
    if not _NAMED.search("\n".join(head[-6:])):
        return None
    places = [at for at, line in enumerate(head) if line]
    templates = [_parsed(head[at])[0] for at in places]
    if not (size := _cycle_length(templates[-_LINES_SEEN:])):
        return None
    runs = [tuple(templates[at : at + size]) for at in range(len(templates) - size + 1)]
    usual = Counter(runs[-_LINES_SEEN:]).most_common(1)[0][0]
    rotations = {usual[turn:] + usual[:turn] for turn in range(size)}
    starts = [at for at, run in enumerate(runs) if run in rotations]
    # A capture may begin in the middle of a record. A blank line shows where one really begins.
    after_blank = (at for at in starts[size : 2 * size] if not head[places[at] - 1])
    record = runs[next(after_blank, starts[0])]
    texts = [" ".join(template) for template in record]
    if not all(
        re.search(r"[^\W\d]", text) for text, each in zip(texts, record, strict=True) if len(each) > 1
    ):
        return None
    if size == 1:  # `name:value` pairs have their own parser, unless a name such as Y comes twice.
        line = head[places[starts[0]]]
        keys = [key for key, _ in PAIR.findall(line)]
        if len(set(keys)) == len(keys):
            return None
    return (places[runs.index(record)], record) if any(len(each) > 1 for each in record) else None


def _cycle_length(templates: list[Template]) -> int | None:
    """The shortest period that holds three times or more. A few lines may be damaged."""
    for size in range(1, min(_LONGEST_RECORD, len(templates) // 3) + 1):
        repeats = [one == other for one, other in zip(templates, templates[size:], strict=False)]
        if sum(repeats) >= 0.8 * len(repeats):
            return size
    return None


def _parsed(line: str) -> tuple[Template, list[str]]:
    parts = _NUMBER.split(line)
    return tuple(" ".join(text.split()) for text in parts[::2]), parts[1::2]


def headings(record: tuple[Template, ...]) -> list[str]:
    """A heading for each number, such as `Acceleration Y (m/s^2)`."""
    found, title = [], ""
    for first, *rest in record:
        if not rest:
            title = first.strip(_PUNCTUATION)  # A line of its own may name the sensor of those after it.
            continue
        units, later = zip(*map(_unit_and_name, rest), strict=True)
        names = [first.strip(_PUNCTUATION + "("), *later[:-1]]
        sensor = title
        if len(names) > 1 and not any(names[1:]):  # As in "Gyro (rad/s): 0.1, 0.2, 0.3".
            name, _, unit = names[0].rstrip(")]").replace("[", "(").partition("(")
            suffixes = "xyz" if len(names) == 3 else range(1, len(names) + 1)
            names, units = [f"{name.strip()} {each}" for each in suffixes], (units[-1] or unit,) * len(names)
        for name, unit in zip(names, units, strict=True):
            if axis := _AXIS_LAST.fullmatch(name):
                sensor = axis[1] or sensor
                name, unit = f"{sensor} {axis[2]}".strip(), unit or (units[-1] if len(names) <= 4 else "")
            found.append(f"{name or 'value'} ({unit})" if unit else name or "value")
    return found


def _unit_and_name(text: str) -> tuple[str, str]:
    """Splits the text after a number into that number's unit and the next one's name."""
    words = text.strip(_PUNCTUATION + "()").replace(",", " ").split()
    is_last = not text.endswith((":", "="))
    for count in range(min(2, len(words) - (not is_last)), 0, -1):
        if is_unit(unit := " ".join(words[:count])):
            return unit, " ".join(words[count:]).strip(_PUNCTUATION)
    return "", " ".join(words)


class RecordAssembler:
    """Collects the lines of records, which may come in any number of calls."""

    def __init__(self, record: tuple[Template, ...]) -> None:
        self._record = record
        self._position = 0
        self._values: list[str] = []

    def push(self, line: str) -> str | None:
        """A line of CSV when `line` completes a record, None when it does not, or `line` if it is foreign."""
        if not (text := stripped(line)):
            return line if line == BREAK else None
        template, values = _parsed(text)
        if template != self._record[self._position]:
            self._position, self._values = 0, []
            if template != self._record[0]:
                return None if template in self._record else line
        self._values += values
        self._position = (self._position + 1) % len(self._record)
        if self._position:
            return None
        values, self._values = self._values, []
        return ",".join(values)
