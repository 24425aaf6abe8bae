"""One recording, as timed and labelled rows."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, pairwise

import numpy as np

from cila.errors import InputError
from cila.kinds import choose_kind
from cila.labels import label_key
from cila.reading.clock import Clock, Timing
from cila.reading.finding import Entry
from cila.reading.impulse import Labelling
from cila.reading.layout import Layout
from cila.reading.opening import open_files
from cila.reading.options import Hints
from cila.reading.rows import Rejects, Rows
from cila.reading.sound import padded
from cila.reading.text import NoTableError
from cila.reading.units import shown_units
from cila.signal import DEFAULT_WINDOW, Signal
from cila.units import canonical

log = logging.getLogger(__name__)


def signal_of(layout: Layout, rows: Rows, rate_hz: float) -> Signal:
    """The signal of a layout's first rows."""
    channels = tuple(column.name for column in layout.channels)
    units = tuple(canonical(column.unit) for column in layout.channels)
    return Signal(channels, units, rate_hz, DEFAULT_WINDOW, shown_units(channels, rows.values, rate_hz))


class Recording:
    """An open recording. `timing` is None if it has no time and no rate was given."""

    def __init__(self, entry: Entry, hints: Hints) -> None:
        self.entry, self.name, self.samples = entry, entry.name, 0
        with self._named_errors():
            self._contents = contents = open_files(entry.files, hints)
        self.layout = contents.layout
        if self.layout.label_may_yield and len(cells := set(contents.first.labels)) == 1:
            has_class_folder = entry.labelling.label and not entry.by_name
            if has_class_folder or cells == {""}:
                self.layout = replace(self.layout, label=None)
        self.timing = contents.timing or (None if hints.rate_hz is None else Timing.at_rate(hints.rate_hz))
        self.ambiguity = self.layout.ambiguity
        self._fills_labels = hints.options.fill_labels
        if self.layout.label and not (self._fills_labels or hints.is_table):
            self._check_sparse_labels(self.layout.label.name)

    @property
    def is_labelled_by_name(self) -> bool:
        return self.entry.by_name and not self.layout.label

    @property
    def sensors(self) -> int:
        """How many were joined, each from its own file, sheet or rows."""
        return len(self._contents.rejects)

    @property
    def rejects(self) -> Rejects:
        """The lines that have been rejected so far."""
        total = Rejects()
        for sensor, rejects in self._contents.rejects.items():
            total.count += rejects.count
            total.first += [
                (line, f"{reason} ({sensor})" if sensor else reason) for line, reason in rejects.first
            ]
        return total

    def signal(self, rate_hz: float) -> Signal:
        signal = signal_of(self.layout, self._contents.first, rate_hz)
        return replace(signal, kind="sound") if self._contents.is_sound else signal

    def fill_window(self, signal: Signal) -> None:
        """If this is a short clip of sound, lengthen it with silence."""
        if self._contents.is_sound and self.timing and choose_kind(signal)[0] == "sound":
            self._contents.first = padded(self._contents.first, self.timing.rate_hz, signal)

    def rows(self, clock: Clock, *, use_file_label: bool = True) -> Iterator[Rows]:
        """All rows, once. With no label column and `use_file_label`, they get the file's label."""
        labelling, above = self.entry.labelling if use_file_label else Labelling(), ""
        with self._named_errors():
            for rows in chain([self._contents.first], self._contents.rest):
                if self.layout.label and self._fills_labels:
                    last_written = np.maximum.accumulate((rows.labels != "") * np.arange(1, len(rows) + 1))
                    rows.labels[:] = np.concatenate([np.array([above], object), rows.labels])[last_written]
                    above = rows.labels[-1]
                elif self.layout.label is None:
                    rows.labels[:] = labelling.label or ""
                    for span in labelling.labels:
                        lines = np.add([span.start_index, span.end_index + 1], self.layout.preamble + 1)
                        rows.labels[slice(*np.searchsorted(rows.lines, lines))] = span.label
                self.samples += len(rows)
                yield clock.read(rows)

    def check_unambiguous(self) -> None:
        if self.ambiguity:
            raise InputError(f"{self.name}: {self.ambiguity}")

    def check_rejects(self) -> None:
        """Refuse a file in which most lines were rejected, since the rest would be a biased sample."""
        if (rejects := self.rejects).count > self.samples:
            raise InputError(
                f"{self.name}: most lines hold no sample, such as {rejects}. "
                "Fix or remove them, or leave a column out with --channels."
            )

    def _check_sparse_labels(self, column: str) -> None:
        """A label that stands alone among blanks holds until the next one, unless it marks an event."""
        labels = self._contents.first.labels
        written = np.flatnonzero(labels != "")
        if (
            not 0 < 2 * len(written) <= len(labels)
            or np.count_nonzero(np.diff(written) == 1) > len(written) // 4
        ):
            return
        keys = [label_key(label) for label in labels[written]]
        self._fills_labels = all(one != other for one, other in pairwise(keys))
        if not self._fills_labels:
            self.ambiguity = (
                f"its column {column} labels single lines, with blanks between them. If a label holds "
                "until the next one, give --fill-labels; if each line is an example, give --kind table."
            )

    @contextmanager
    def _named_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise type(error)(f"{self.name}: {error}") from error


def open_each(entries: Iterable[Entry], hints: Hints) -> Iterator[Recording]:
    """Open one recording after another, skipping the notes that a folder holds beside them."""
    opened: set[str | None] = set()
    skipped: list[tuple[Entry, NoTableError]] = []
    for entry in entries:
        try:
            recording = Recording(entry, hints)
        except NoTableError as error:
            if not entry.optional:
                raise
            log.warning("Skipped %s", error)
            skipped.append((entry, error))
        else:
            opened.add(entry.labelling.label)
            yield recording
    if not opened:
        raise InputError(f"None of these files holds a table of numbers. {skipped[0][1]}")
    for entry, reason in skipped:
        label = entry.labelling.label
        if label and label not in opened and not entry.by_name and entry.file.suffix in (".json", ".dat"):
            raise InputError(
                f"The class {label} would be lost, since none of its files can be read. {reason}"
            )
