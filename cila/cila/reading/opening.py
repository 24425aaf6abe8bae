"""Opens the files of a recording, in whatever format, as rows of its channels."""

import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np

from cila.compatibility import RATE_TOLERANCE
from cila.errors import InputError
from cila.kinds import LOWEST_SOUND_HZ
from cila.names import listed, numbered
from cila.reading import sheets
from cila.reading.channels import choose_channels
from cila.reading.clock import Timing, column_timing, monitor_timing
from cila.reading.files import File
from cila.reading.impulse import read_payload
from cila.reading.interleaving import unmarked_sensors
from cila.reading.joining import SENSOR, join, joined_columns
from cila.reading.layout import Column, Layout, SensorRows
from cila.reading.options import Hints
from cila.reading.rows import Rejects, Rows
from cila.reading.sniffing import HEAD_LINES, sniff
from cila.reading.sound import CLIPS, SOUND, clip_channels, clip_chunks
from cila.reading.table import TableReader
from cila.reading.text import NoTableError, chunks
from cila.signal import MAX_CHANNELS, Floats

log = logging.getLogger(__name__)

_SLOWEST_JOINED = 1 / 25  # Of the fastest sensor's rate. A slower one would hardly change in a window.


@dataclass
class Contents:
    """A recording whose first rows have been read."""

    layout: Layout
    first: Rows
    rest: Iterator[Rows]
    timing: Timing | None  # None if the recording states no rate and shows none.
    rejects: dict[str, Rejects] = field(default_factory=dict)  # By sensor, or under "" if there is only one.
    is_sound: bool = False


def open_files(files: dict[str, File], hints: Hints) -> Contents:
    if len(files) == 1:
        return _open(files[""], hints)
    sensors = {}
    for sensor, file in files.items():
        try:
            sensors[sensor] = _open(file, _for_one_sensor(hints))
        except NoTableError:  # An app exports an empty file for a sensor that the phone lacks.
            log.warning("%s is skipped, since it holds no table of numbers.", file.name)
        except InputError as error:
            raise InputError(f"in {file.parts[-1]}, {error}") from error
    return _joined(sensors, hints)


def _open(file: File, hints: Hints) -> Contents:
    if file.suffix in CLIPS:
        return _open_clip(file, hints)
    if file.suffix in (".json", ".cbor"):
        return _open_impulse(file, hints)
    if file.suffix in sheets.WORKBOOKS:
        return _open_workbook(sheets.workbook_sheets(file), hints)
    read = {".parquet": sheets.parquet_chunks, ".npy": sheets.array_chunks}.get(file.suffix, chunks)
    return _open_table(lambda: read(file), hints)


def _started(layout: Layout, rows: Iterator[Rows], rejects: Rejects) -> Contents:
    if len(layout.channels) > MAX_CHANNELS:
        advice = " If each line is a window, give its length with --samples-per-line."
        raise InputError(f"it has {len(layout.channels)} channels; Cila takes up to {MAX_CHANNELS}.{advice}")
    rows = filter(len, rows)
    if (first := next(rows, None)) is None:
        raise NoTableError(f"it holds no samples{f': {rejects}' if rejects.count else ''}.")
    return Contents(
        layout, first, rows, Timing.at_rate(layout.stated_hz) if layout.stated_hz else None, {"": rejects}
    )


def _open_table(read: Callable[[], Iterator[list[str]]], hints: Hints) -> Contents:
    """`read` is called once, and again for each sensor if several take turns in the rows."""
    lines = read()
    head = next(lines, [])
    if (layout := sniff(head, hints)) is None:
        if sum(bool(line.strip()) for line in head) < 2:
            raise NoTableError("it has no rows of samples; record or export it again.")
        raise NoTableError(f"its first {HEAD_LINES} lines hold no table of numbers; save it as CSV.")
    if not layout.sensors:
        return _read_table(layout, chain([head], lines), hints)
    sensors = {
        sensor.name or sensor.channels[0].name: _read_table(_of_sensor(layout, sensor), read(), hints, sensor)
        for sensor in layout.sensors
    }
    return _joined(sensors, hints)


def _of_sensor(layout: Layout, sensor: SensorRows) -> Layout:
    named = bool(layout.headings or layout.keys)
    return replace(layout, channels=choose_channels(sensor.channels, sensor.channels, Hints(), named=named))


def _read_table(
    layout: Layout, lines: Iterator[list[str]], hints: Hints, sensor: SensorRows | None = None
) -> Contents:
    reader = TableReader(layout, rejects := Rejects(), sensor=sensor, of_takes=hints.of_takes)
    contents = _started(layout, map(reader.read, lines), rejects)
    if layout.stamped:
        contents.timing = monitor_timing(contents.first, hints)
    elif not hints.is_table:
        contents.timing = column_timing(layout, contents.first, hints.likely_hz) or contents.timing
    else:
        with suppress(InputError):  # A table's rows may be in any order, and need no rate.
            contents.timing = column_timing(layout, contents.first, hints.likely_hz)
    if not (
        layout.ambiguity or layout.window_columns or hints.signal or hints.options.channels or hints.is_table
    ):
        contents.layout = replace(layout, ambiguity=unmarked_sensors(contents.first, contents.timing))
    return contents


def _open_workbook(book: dict[str, list[str]], hints: Hints) -> Contents:
    """One sheet holds the samples, or each sensor has a sheet. Much shorter sheets are notes."""
    longest = max(map(len, book.values()), default=0)
    tables = {
        name: lines
        for name, lines in book.items()
        if 10 * len(lines) >= longest and "meta" not in name.lower()
    }
    tables = {name: lines for name, lines in tables.items() if len(tables) == 1 or sniff(lines, Hints())}

    def open_sheet(lines: list[str], hints: Hints) -> Contents:
        return _open_table(lambda: iter([lines]), hints)

    if len(tables) < 2:
        return open_sheet(next(iter(tables.values()), []), hints)
    if sum(bool(SENSOR.search(name)) for name in tables) < 2:
        raise InputError(
            f"it has a table on each of the sheets {listed([*tables])}; save each in its own file."
        )
    return _joined({name: open_sheet(lines, _for_one_sensor(hints)) for name, lines in tables.items()}, hints)


def _open_impulse(file: File, hints: Hints) -> Contents:
    payload, rejects = read_payload(file), Rejects()
    if not 0 < len(payload.sensors) <= MAX_CHANNELS:
        raise InputError(f"it has {len(payload.sensors)} sensors; Cila takes 1 to {MAX_CHANNELS}.")
    columns = [
        Column(index, " ".join(axis.name.split()), axis.units or "")
        for index, axis in enumerate(payload.sensors)
    ]
    channels = choose_channels(columns, columns, hints)
    layout = Layout(",", len(columns), channels, stated_hz=float(f"{1000 / payload.interval_ms:.6g}"))
    return _started(layout, iter([payload.rows([column.index for column in channels], rejects)]), rejects)


def _open_clip(file: File, hints: Hints) -> Contents:
    parts = clip_chunks(file)
    if (first := next(parts, None)) is None:
        raise NoTableError("it holds no samples.")
    rate_hz, count = first[0], first[1].shape[1]
    names = clip_channels(count, rate_hz, hints)
    columns = [Column(index, name) for index, name in enumerate(names)]
    channels = choose_channels(columns, columns, hints, named=names != numbered(count))

    def rows(parts: Iterator[tuple[float, Floats]]) -> Iterator[Rows]:
        done, shares = 0, np.full((count, 1), 1 / count, np.float32)
        for _, samples in parts:
            values = samples @ shares if names == SOUND else samples[:, [column.index for column in channels]]
            yield Rows.of(values, done + 1 + np.arange(len(samples)))
            done += len(samples)

    contents = _started(
        Layout(",", count, channels, stated_hz=rate_hz), rows(chain([first], parts)), Rejects()
    )
    return replace(contents, is_sound=len(channels) == 1 and rate_hz >= LOWEST_SOUND_HZ)


def _for_one_sensor(hints: Hints) -> Hints:
    """The channels are chosen once the sensors are joined."""
    return Hints(replace(hints.options, channels=(), units=()), None, hints.likely_hz, hints.kind)


def _joined(sensors: dict[str, Contents], hints: Hints) -> Contents:
    if not sensors:
        raise NoTableError("none of its sensors' files holds a table of numbers.")
    # An app's other tables, such as a spectrum, have no time.
    timed = {name: sensor for name, sensor in sensors.items() if sensor.timing} or sensors
    columns = joined_columns({name: sensor.layout.channels for name, sensor in timed.items()})
    usual = [column for name in _fast_sensors(timed) for column in columns[name]]
    channels = choose_channels(list(chain(*columns.values())), usual, hints)
    chosen = [column.index for column in channels]
    used = {name: timed[name] for name in timed if any(column.index in chosen for column in columns[name])}
    available = [column.index for name in used for column in columns[name]]
    order = [available.index(index) for index in chosen]

    pacer = _pacer(used)
    parts = [(chain([sensor.first], sensor.rest), sensor.timing) for sensor in used.values()]
    rows = (replace(each, values=each.values[:, order]) for each in join(parts, list(used).index(pacer)))
    ambiguity = max(sensor.layout.ambiguity for sensor in used.values())
    layout, timing = replace(used[pacer].layout, channels=channels, ambiguity=ambiguity), used[pacer].timing
    left_out = [name for name in sensors if name not in used]
    if left_out and not (hints.signal or hints.options.channels):
        layout = replace(
            layout, warnings=(f"leaves out {listed(left_out)}, which is too slow or has no time",)
        )
    return replace(
        _started(layout, rows, Rejects()),
        timing=timing and replace(timing, unit_s=1.0),
        rejects={name: rejects for name, sensor in used.items() for rejects in sensor.rejects.values()},
    )


def _rate_hz(sensor: Contents) -> float:
    return sensor.timing.rate_hz if sensor.timing else 1.0


def _fast_sensors(sensors: dict[str, Contents]) -> list[str]:
    """The sensors that are joined by default. Location is not, since it would give the classes away."""
    slowest_hz = _SLOWEST_JOINED * max(map(_rate_hz, sensors.values()))
    fast = [name for name, sensor in sensors.items() if _rate_hz(sensor) >= slowest_hz]
    return [name for name in fast if "location" not in name.lower()] or fast


def _pacer(sensors: dict[str, Contents]) -> str:
    """The sensor whose times the joined rows get: the first of the fastest, or of those that have labels."""
    sensors = {name: sensor for name, sensor in sensors.items() if sensor.layout.label} or sensors
    fastest_hz = max(map(_rate_hz, sensors.values()))
    return next(name for name in sensors if _rate_hz(sensors[name]) >= (1 - RATE_TOLERANCE) * fastest_hz)
