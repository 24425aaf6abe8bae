"""Notices sensors that take turns in the rows of one table."""

import re
from collections import Counter

import numpy as np

from cila.names import name_key
from cila.reading.cells import is_missing
from cila.reading.clock import Timing
from cila.reading.joining import SENSOR
from cila.reading.layout import Column, SensorRows
from cila.reading.preview import Preview
from cila.reading.rows import Rows
from cila.signal import find_triads

_SENSOR_HEADINGS = re.compile(r"(sensor|imu|node)(id|type|name|no|number)?|type|source|device(id|name)?")
_MOST_SENSORS = 8


def find_sensors(
    columns: list[Column], values: list[Column], text: list[Column], preview: Preview
) -> tuple[SensorRows, ...]:
    """The sensors that take turns in a table's rows, or nothing if every row is a whole sample."""
    return _by_marker(columns, values, text, preview) or _by_blanks(values, preview)


def _by_marker(
    columns: list[Column], values: list[Column], text: list[Column], preview: Preview
) -> tuple[SensorRows, ...]:
    """A column names each row's sensor, as in `acc,0.1,0.2,9.8`."""
    for column in columns:
        is_headed_so = bool(_SENSOR_HEADINGS.fullmatch(name_key(column.name)))
        if not (column in text or (is_headed_so and preview.is_whole(column))):
            continue
        counts = Counter(preview.all(column))
        names = [name for name, count in counts.items() if name and count > 2]
        if not 1 < len(names) <= _MOST_SENSORS or not preview.changes(column):
            continue
        are_sensors = all(SENSOR.search(name) for name in names)
        takes_turns = preview.changes(column) > 0.5 * min(counts[name] for name in names) / counts.total()
        if are_sensors or (takes_turns and _is_regular(preview.all(column))):
            others = [each for each in values if each is not column]
            sensors = [
                SensorRows(
                    name if column in text else f"{column.name} {name}",
                    _filled(others, [row for row in preview.many if row[column.index] == name]),
                    column.index,
                    name,
                )
                for name in sorted(names)
            ]
            return tuple(sensor for sensor in sensors if sensor.channels)
    return ()


def _is_regular(cells: list[str]) -> bool:
    """Whether names come round in turn, unlike the labels of a shuffled table."""
    names = np.array(cells)
    return any(np.mean(names[lag:] == names[:-lag]) > 0.8 for lag in range(2, min(33, len(names) // 3)))


def _filled(columns: list[Column], rows: list[list[str]]) -> tuple[Column, ...]:
    return tuple(c for c in columns if 2 * sum(not is_missing(row[c.index]) for row in rows) > len(rows))


def _by_blanks(values: list[Column], preview: Preview) -> tuple[SensorRows, ...]:
    """Each sensor has its own columns, which are blank in the rows where it has no sample."""
    dense = tuple(column for column in values if preview.shares(column)[0] > 0.5)
    sparse = [column for column in values if column not in dense]
    if not sparse:
        return ()
    if dense and (triads := find_triads([column.name for column in sparse])):
        slower = (tuple(sparse[axis] for axis in sorted(axes)) for axes in triads)
        return tuple(SensorRows("", group, group[0].index) for group in (dense, *slower))
    patterns = Counter(tuple(c for c in values if not is_missing(row[c.index])) for row in preview.many)
    groups = [group for group, count in patterns.items() if group and count > 0.03 * len(preview.many)]
    if len(groups) < 2 or len({column for group in groups for column in group}) < sum(map(len, groups)):
        return ()
    groups.sort(key=lambda group: group[0].index)
    return tuple(SensorRows("", group, group[0].index) for group in groups)


def unmarked_sensors(rows: Rows, timing: Timing | None) -> str:
    """Why rows seem to be those of several sensors in turn although no column says so, or nothing."""
    for turns in (2,) if timing and timing.regular else (2, 3):
        if (count := min(len(rows), 96) // turns * turns) < 24 or len(set(rows.labels[:count])) > 1:
            continue
        values = rows.values[:count].reshape(-1, turns, rows.values.shape[1])
        low, high = values.min(axis=0), values.max(axis=0)  # Of each turn's rows, in each channel.
        if (low.max(axis=0) - high.min(axis=0) > (high - low).min(axis=0)).any():
            return (
                f"its rows alternate between {turns} ranges of values, as if sensors took turns. Add a "
                "column that names the sensor of each row or, if they are one signal, give its --channels."
            )
    return ""
