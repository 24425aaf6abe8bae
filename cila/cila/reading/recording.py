"""Opens one file of any format as timed and labelled rows."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from cila.errors import InputError
from cila.kinds import LOWEST_SOUND_HZ, choose_kind
from cila.reading.clock import SECONDS, Clock, Timing, likely_time_unit, time_unit
from cila.reading.finding import Entry
from cila.reading.impulse import read_payload
from cila.reading.layout import Column, Layout
from cila.reading.rows import Rejects, Rows
from cila.reading.sniffing import HEAD_LINES, sniff
from cila.reading.sound import SOUND, open_sound, padded
from cila.reading.table import TableReader
from cila.reading.text import chunks
from cila.reading.units import shown_units
from cila.signal import DEFAULT_WINDOW, MAX_CHANNELS, Signal
from cila.units import canonical

log = logging.getLogger(__name__)


class NoTableError(InputError):
    """A file holds nothing that looks like samples."""


def column_timing(layout: Layout, rows: Rows, hint_hz: float | None) -> Timing | None:
    """The timing that a layout's time column shows in its first rows, if it shows one."""
    if layout.time is None:
        return None
    unit = "s" if layout.dated else time_unit(layout.time.name, layout.time.unit)
    unit = unit or likely_time_unit(layout.time.name, rows.times, hint_hz)
    return Timing.from_times(rows.times, SECONDS[unit]) if unit else None


def signal_of(layout: Layout, rows: Rows, rate_hz: float, names: tuple[str, ...] = ()) -> Signal:
    """The signal of a layout's first rows, with its channels renamed if `names` are given."""
    channels = names or tuple(column.name for column in layout.channels)
    units = tuple(canonical(column.unit) for column in layout.channels)
    return Signal(channels, units, rate_hz, DEFAULT_WINDOW, shown_units(channels, rows.values, rate_hz))


class Recording:
    """An open file. `timing` is None if it has no time and no rate was given."""

    def __init__(self, entry: Entry, wanted: Signal | None, rate_hz: float | None) -> None:
        self.name = entry.name.encode(errors="backslashreplace").decode()  # A path need not be valid text.
        self.samples, self.rejects = 0, Rejects()
        self.entry, path = entry, Path(entry.name)
        self._is_clip = path.suffix.lower() == ".wav"
        with self._named_errors():
            if self._is_clip:
                stated_hz, self._rest = open_sound(path)
                self.layout = Layout(",", 1, SOUND)
            elif path.suffix.lower() == ".json":
                self.layout, self._rest, stated_hz = _open_json(path, self.rejects)
            else:
                (self.layout, self._rest), stated_hz = _open_table(path, wanted, self.rejects), 0.0
            if not (first := next(self._rest, None)):
                raise NoTableError(f"it holds no samples{f': {self.rejects}' if self.rejects.count else ''}.")
            self.first = first
            self.timing = column_timing(self.layout, first, rate_hz or (wanted.rate_hz if wanted else None))
            if self.timing is None and (given_hz := stated_hz or rate_hz) is not None:
                self.timing = Timing.at_rate(given_hz)

    @property
    def name_as_label(self) -> str | None:
        """Its label, if that is only the name of the file."""
        return self.entry.labelling.label if self.entry.by_name and not self.layout.label else None

    def signal(self, rate_hz: float, names: tuple[str, ...] = ()) -> Signal:
        signal = signal_of(self.layout, self.first, rate_hz, names)
        return replace(signal, kind="sound") if self._is_clip and rate_hz >= LOWEST_SOUND_HZ else signal

    def fill_window(self, signal: Signal) -> None:
        """If this is a short clip of sound, lengthen it with silence."""
        if self._is_clip and self.timing and choose_kind(signal)[0] == "sound":
            self.first = padded(self.first, self.timing.rate_hz, signal)

    def rows(self, clock: Clock, *, use_file_label: bool = True) -> Iterator[Rows]:
        """All rows, once. With no label column and `use_file_label`, they get the file's label."""
        labelling = self.entry.labelling
        with self._named_errors():
            for rows in chain([self.first], self._rest):
                if use_file_label and self.layout.label is None:
                    rows.labels[:] = labelling.label or ""
                    for span in labelling.labels:
                        lines = np.add([span.start_index, span.end_index + 1], self.layout.preamble + 1)
                        rows.labels[slice(*np.searchsorted(rows.lines, lines))] = span.label
                self.samples += len(rows)
                yield clock.read(rows)

    def check_rejects(self) -> None:
        """Refuse a file in which most lines were rejected, since the rest would be a biased sample."""
        if self.rejects.count > self.samples:
            raise InputError(
                f"{self.name}: most lines hold no sample, such as {self.rejects}. Fix or remove them."
            )

    @contextmanager
    def _named_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise type(error)(f"{self.name}: {error}") from error


def _open_table(path: Path, wanted: Signal | None, rejects: Rejects) -> tuple[Layout, Iterator[Rows]]:
    rest = chunks(path)
    head = next(rest, [])
    if (layout := sniff(head)) is None:
        if sum(bool(line.strip()) for line in head) < 2:
            raise NoTableError("it has no rows of samples; record or export it again.")
        raise NoTableError(f"its first {HEAD_LINES} lines hold no table of numbers; save it as CSV.")
    layout = layout.keeping(wanted.channels) if wanted else layout
    if len(layout.channels) > MAX_CHANNELS:
        raise InputError(f"it has {len(layout.channels)} channels; Cila takes up to {MAX_CHANNELS}.")
    return layout, filter(len, map(TableReader(layout, rejects).read, chain([head], rest)))


def _open_json(path: Path, rejects: Rejects) -> tuple[Layout, Iterator[Rows], float]:
    payload = read_payload(path)
    if not 0 < len(payload.sensors) <= MAX_CHANNELS:
        raise InputError(f"it has {len(payload.sensors)} sensors; Cila takes 1 to {MAX_CHANNELS}.")
    columns = tuple(Column(i, sensor.name, sensor.units or "") for i, sensor in enumerate(payload.sensors))
    rate_hz = float(f"{1000 / payload.interval_ms:.6g}")
    return Layout(",", len(columns), columns), iter([payload.rows(rejects)]), rate_hz


def open_each(entries: Iterable[Entry], wanted: Signal | None, rate_hz: float | None) -> Iterator[Recording]:
    """Open one file after another, skipping the text notes that a folder holds beside them."""
    recording = None
    for entry in entries:
        try:
            yield (recording := Recording(entry, wanted, rate_hz))
        except NoTableError:
            if not entry.optional:
                raise
            log.warning("%s: skipped, as it holds no table of numbers.", entry.name)
    if recording is None:
        raise InputError("None of these files holds a table of numbers; name the folder of the recordings.")
