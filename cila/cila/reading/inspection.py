"""Reports what recordings hold, with no model involved."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from cila.compatibility import RATE_TOLERANCE, SignalMismatch, channel_order, pooled
from cila.errors import InputError
from cila.labels import class_of
from cila.names import counted
from cila.reading.clock import Clock, Timing
from cila.reading.finding import Entry, Paths, find
from cila.reading.naming import check_not_takes, file_name_warning
from cila.reading.options import SECONDS, Hints, ReadOptions
from cila.reading.reader import LabelSpellings
from cila.reading.recording import Recording, open_each
from cila.reading.remarks import with_progress
from cila.reading.rows import MAX_LISTED
from cila.signal import Signal
from cila.units import FRACTIONS


@dataclass(frozen=True)
class Gap:
    line: int  # Of the first sample after it.
    seconds: float | None  # None where nothing tells how long it lasted.


@dataclass(frozen=True)
class Rejected:
    line: int
    reason: str


@dataclass
class FileReport:
    """The counts are complete; the lists hold the first twenty."""

    path: str
    rate_hz: float | None
    time: str | None  # The time column and the unit that it was read in.
    channels: list[str]
    ignored_columns: list[str]
    held_out: bool = False  # Whether it is in a test or validation split, and so is never learned.
    samples: int = 0
    repeats: int = 0
    gap_count: int = 0
    gaps: list[Gap] = field(default_factory=list)
    rejected_count: int = 0
    rejected: list[Rejected] = field(default_factory=list)


@dataclass
class Inspection:
    """The rate and channels are the first file's, as a new model's would be. Samples are counted as read."""

    rate_hz: float | None = None
    channels: list[str] = field(default_factory=list)
    units: list[str] = field(default_factory=list)  # As stated or, failing that, as the values show.
    samples: int = 0
    labels: dict[str, int] = field(default_factory=dict)
    unlabelled: int = 0
    mean: list[float] = field(default_factory=list)
    gaps: int = 0
    rejected_lines: int = 0
    problems: list[str] = field(default_factory=list)  # What `learn` would refuse or warn of.
    files: list[FileReport] = field(default_factory=list)

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        rate = f"{self.rate_hz:g} Hz" if self.rate_hz else "an unknown rate"
        yield f"{counted(self.samples, 'sample')} at {rate} in {counted(len(self.files), 'file')}"
        yield f"{counted(self.gaps, 'gap')}, {counted(self.rejected_lines, 'rejected line')}"
        if held_out := sum(file.held_out for file in self.files):
            yield f"{counted(held_out, 'file')} in test or validation splits, which are never learned"
        for time in sorted({file.time for file in self.files if file.time}):
            yield f"Time from {time}"
        if ignored := sorted({name for file in self.files for name in file.ignored_columns}):
            yield f"Ignored columns: {', '.join(ignored)}"
        classes = self.labels | ({"(unlabelled)": self.unlabelled} if self.unlabelled else {})
        width = max(map(len, [*self.channels, *classes, "Channel"]))
        yield f"\n{'Channel':{width}}  {'Mean':>10}  Unit"
        for name, mean, unit in zip(self.channels, self.mean, self.units, strict=True):
            yield f"{name:{width}}  {mean:10.4g}  {unit}".rstrip()
        yield f"\n{'Class':{width}}  {'Samples':>10}"
        yield from (f"{label:{width}}  {count:10,}" for label, count in classes.items())
        remarks = [remark for file in self.files for remark in _remarks(file)] + self.problems
        yield from ["", *remarks] if remarks else []


def _remarks(file: FileReport) -> Iterator[str]:
    if file.gaps:
        places = [f"{gap.line}" + (f" ({gap.seconds:.3g} s)" if gap.seconds else "") for gap in file.gaps[:5]]
        more = ", ..." if file.gap_count > len(places) else ""
        yield f"{file.path}: {counted(file.gap_count, 'gap')}, before line {', '.join(places)}{more}"
    if file.repeats:
        yield f"{file.path}: {counted(file.repeats, 'repeated row')} dropped"
    yield from (f"{file.path}:{line.line}: rejected, as {line.reason}" for line in file.rejected[:5])
    if file.rejected_count > 5:
        yield f"{file.path}: {file.rejected_count - 5:,} more rejected"


def inspect(
    paths: Paths, *, rate_hz: float | None = None, kind: str | None = None, options: ReadOptions | None = None
) -> Inspection:
    """Read every sample once, in bounded memory. `rate_hz` is the rate of files with no time column."""
    inspector, hints = _Inspector(), Hints(options or ReadOptions(), None, rate_hz, kind or "")
    for recording in open_each(with_progress(find(paths, hints.options), "Reading", "file"), hints):
        inspector.add(recording)
    return inspector.result()


class _Inspector:
    def __init__(self) -> None:
        self._report = Inspection()
        self._signal: Signal | None = None
        self._spellings = LabelSpellings()
        self._labels: Counter[str] = Counter()
        self._sums: NDArray[np.float64] = np.zeros(1)  # Over the files that have the first one's channels.
        self._summed = 0
        self._ambiguities: set[str] = set()
        self._warnings: dict[str, str] = {}
        self._named: list[Entry] = []  # Those whose names are their labels.

    def add(self, recording: Recording) -> None:
        layout, timing = recording.layout, recording.timing
        unit = next((name for name, seconds in SECONDS.items() if timing and timing.unit_s == seconds), None)
        time = None
        if timing and timing.by_arrival:
            time = "the serial monitor's stamps"
        elif layout.time and recording.sensors > 1:
            time = f"column {layout.time.name}, which joins {recording.sensors} sensors"
        elif layout.time and unit:
            time = f"column {layout.time.name}, in {'dates' if layout.dated else unit}"
        channels = [column.name for column in layout.channels]
        file = FileReport(
            recording.name,
            timing.rate_hz if timing else None,
            time,
            channels,
            list(layout.ignored),
            recording.entry.held_out,
        )
        clock, total, last_s = Clock(timing or Timing.at_rate(1)), np.zeros(len(channels)), 0.0
        for rows in filter(len, with_progress(recording.rows(clock), file.path, "part")):
            file.samples += len(rows)
            total += rows.values.sum(axis=0, dtype=np.float64)
            changes = np.flatnonzero(rows.labels[1:] != rows.labels[:-1]) + 1
            for start, stop in pairwise([0, *changes.tolist(), len(rows)]):
                label = class_of(rows.labels[start]) or ""
                self._labels[label and self._spellings.of(label, file.path)] += stop - start
            steps, last_s = np.diff(rows.times, prepend=last_s), rows.times[-1]
            file.gap_count += int(rows.breaks.sum())
            for at in np.flatnonzero(rows.breaks)[: MAX_LISTED - len(file.gaps)]:
                seconds = round(float(steps[at]), 6) if steps[at] > clock.timing.gap_s else None
                file.gaps.append(Gap(int(rows.lines[at]), seconds))
        rejects = recording.rejects
        file.repeats, file.rejected_count = clock.repeats, rejects.count
        file.rejected = [Rejected(*reject) for reject in rejects.first[:MAX_LISTED]]
        self._report.files.append(file)
        if recording.is_labelled_by_name:
            self._named.append(recording.entry)
        self._note_failure(recording.check_rejects)
        if recording.ambiguity not in self._ambiguities:
            self._ambiguities.add(recording.ambiguity)
            self._note_failure(recording.check_unambiguous)
        self._warnings |= {warning: f"{file.path} {warning}." for warning in layout.warnings}
        if order := self._compare(file.path, recording.signal(timing.rate_hz if timing else 50)):
            self._sums = self._sums + total[order]
            self._summed += file.samples

    def _note_failure(self, check: Callable[[], None]) -> None:
        try:
            check()
        except InputError as error:
            self._report.problems.append(str(error))

    def _compare(self, name: str, found: Signal) -> list[int] | None:
        """Where `found` has the first file's channels, if it has them."""
        signal = self._signal or found
        try:
            order = channel_order(found, signal)
        except SignalMismatch as error:
            self._report.problems.append(f"{name} does not fit the files before it: {error}.")
            return None
        self._signal = pooled(signal, found)
        return order

    def result(self) -> Inspection:
        report, signal = self._report, self._signal
        assert signal is not None
        report.problems += self._warnings.values()
        self._note_failure(lambda: check_not_takes(self._named))
        if warning := file_name_warning(self._named, len(report.files)):
            report.problems.append(warning)
        rates = [file.rate_hz for file in report.files if file.rate_hz]
        if untimed := [file.path for file in report.files if not file.rate_hz]:
            others = f" (nor do {len(untimed) - 1} more)" if len(untimed) > 1 else ""
            report.problems.append(f"{untimed[0]} has no time column{others}; give the rate with --rate.")
        if rates and max(rates) > (1 + RATE_TOLERANCE) * min(rates):
            report.problems.append(
                f"Rates run from {min(rates):g} to {max(rates):g} Hz; the others are resampled."
            )
        return replace(
            report,
            rate_hz=rates[0] if rates else None,
            channels=list(signal.channels),
            units=[
                unit or shown.replace(FRACTIONS, "")
                for unit, shown in zip(signal.units, signal.shown, strict=True)
            ],
            samples=self._labels.total(),
            labels={label: count for label, count in self._labels.items() if label},
            unlabelled=self._labels[""],
            mean=[float(f"{mean:.7g}") for mean in self._sums / self._summed],
            gaps=sum(file.gap_count for file in report.files),
            rejected_lines=sum(file.rejected_count for file in report.files),
        )
