"""Reads many recordings as segments of one signal."""

import logging
from collections.abc import Iterator
from dataclasses import replace

from cila.compatibility import pooled
from cila.errors import InputError
from cila.kinds import TAKE_KINDS, choose_kind, usual_window
from cila.labels import label_key, spelled
from cila.names import listed
from cila.reading.clock import Clock, Timing
from cila.reading.finding import Paths, Split, find
from cila.reading.fitting import Converter
from cila.reading.naming import check_not_takes, file_name_warning
from cila.reading.options import Hints, ReadOptions
from cila.reading.recording import Recording, open_each
from cila.reading.remarks import Remarks, with_progress
from cila.signal import Block, Segment, Signal, Windower, window_samples
from cila.takes import all_takes

log = logging.getLogger(__name__)

MAX_LABELS = 1000
SOUND_HZ = 16_000.0  # Enough for speech, and a second of it fits a window.
NO_LABELS = "These recordings have no labels; add a label column, or put them in a folder for each class."


class LabelSpellings:
    """Gives each class the spelling in which it first appeared."""

    def __init__(self) -> None:
        self._by_key: dict[str, str] = {}

    def of(self, label: str, source: str) -> str:
        if (key := label_key(label)) not in self._by_key:
            if len(self._by_key) == MAX_LABELS:
                raise InputError(f"{source} brings the labels to over {MAX_LABELS}; check its label column.")
            if "\ufffd" in label:
                raise InputError(f"{source}: the label {label!r} is garbled; save the file as UTF-8.")
            try:
                self._by_key[key] = spelled(label)
            except InputError as error:
                raise InputError(f"{source}: {error}") from error
        return self._by_key[key]


class Reader:
    """Reads files into blocks of one signal. With no `signal`, the first file decides it."""

    def __init__(self, hints: Hints, window: int | str | None = None) -> None:
        self.signal, self._hints, self._window = hints.signal, hints, window
        self._remarks = Remarks()

    def blocks(self, paths: Paths, split: Split, *, labelled: bool) -> Iterator[Block]:
        """The blocks of all files, in order. They have labels only if `labelled` is set."""
        options = self._hints.options if labelled else replace(self._hints.options, label_pattern="")
        entries = find(paths, options, split)
        spellings, named = LabelSpellings(), []
        for recording in open_each(with_progress(entries, "Reading", "file"), self._hints):
            if labelled:
                recording.check_unambiguous()
            for block in self._read(recording, labelled):
                label = spellings.of(block.label, block.source) if labelled and block.label else None
                yield block if label == block.label else replace(block, label=label)
            if recording.is_labelled_by_name:
                named.append(recording.entry)
        if labelled:
            check_not_takes(named)
            if warning := file_name_warning(named, len(entries)):
                log.warning("%s", warning)

    def _read(self, recording: Recording, labelled: bool) -> Iterator[Block]:
        timing = recording.timing or self._remarks.assumed_timing(recording.name, self.signal, self._window)
        converter = self._converter(recording, timing)
        recording.fill_window(converter.wanted)
        clock = Clock(timing, blank_lines_break=self._hints.of_takes)
        for rows in with_progress(recording.rows(clock), recording.name, "part"):
            if converter.wanted.window == 1:  # A shuffled table would make a block of every row.
                if labelled:
                    rows = rows.by_label()
                else:
                    rows.labels[:] = ""
            yield from converter.push(rows)
        yield from converter.finish()
        recording.check_rejects()
        if recording.rejects.count:
            log.warning("%s: skipped %s.", recording.name, recording.rejects)

    def _converter(self, recording: Recording, timing: Timing) -> Converter:
        name, found = recording.name, recording.signal(timing.rate_hz)
        if self.signal is None:
            self.signal = new_signal(found, self._hints.rate_hz, self._window, self._hints.kind)
        converter = self._remarks.converter(name, found, timing, self.signal)
        for warning in recording.layout.warnings:
            self._remarks.say(name, warning)
        if self._hints.signal is None:
            self.signal = pooled(self.signal, found)
            if extra := [each for index, each in enumerate(found.channels) if index not in converter.order]:
                self._remarks.say(
                    name, f"also has {listed(extra)}, which the first file lacks and so is left out"
                )
        return converter


def new_signal(
    found: Signal, rate_hz: float | None = None, window: int | str | None = None, kind: str = ""
) -> Signal:
    """The signal of a new model whose first recording is `found`. Its kind gives the defaults."""
    signal = replace(found, rate_hz=rate_hz or found.rate_hz, kind=kind or found.kind)
    signal = replace(signal, window=window_samples(window or found.window, signal.rate_hz))
    kind, _ = choose_kind(signal)
    if kind in ("sound", "keyword") and not rate_hz:
        signal = replace(signal, rate_hz=min(signal.rate_hz, SOUND_HZ))
    return replace(
        signal, window=window_samples(window or usual_window(kind, signal.rate_hz), signal.rate_hz)
    )


def no_window(window: int, longest: int) -> InputError:
    return InputError(
        f"Every segment is shorter than the window of {window} samples; the longest has {longest}. "
        "Record for longer or, for a new model, give a shorter --window."
    )


def stretches(
    paths: Paths,
    signal: Signal,
    *,
    rate_hz: float | None = None,
    labelled: bool = False,
    hop: int | None = None,
    options: ReadOptions | None = None,
    split: Split = "all",
) -> Iterator[Segment]:
    """The recordings in `signal`'s order and rate, lazily and in file order.

    A long one comes in parts, which overlap so that windows `hop` apart are neither lost nor repeated.
    With no `hop`, gestures and keywords come as takes, each in a window of its own.
    With `labelled`, unlabelled samples are left out; without it, no segment has a label.
    With a window of 1, labelled rows come grouped by class.
    `rate_hz` is the rate of the files that have no time column.
    To teach, give the `split` "train"; to score a model, give "test".
    """
    blocks = Reader(Hints(options or ReadOptions(), signal, rate_hz)).blocks(paths, split, labelled=labelled)
    blocks = (block for block in blocks if block.label or not labelled)
    as_takes, windower = signal.kind in TAKE_KINDS and not hop, Windower(signal, hop or signal.window)
    longest: dict[str, int] = {}
    for segment in all_takes(blocks, signal) if as_takes else map(windower.join, blocks):
        longest[segment.source] = max(longest.get(segment.source, 0), len(segment.samples))
        if len(segment.samples) >= signal.window:
            yield segment
    if labelled and not longest:
        raise InputError(NO_LABELS)
    if (most := max(longest.values(), default=0)) < signal.window:
        raise no_window(signal.window, most)
    if short := [source for source, length in longest.items() if length < signal.window]:
        others = f" (nor do {len(short) - 1} more files)" if len(short) > 1 else ""
        log.warning("%s does not fill a window of %d samples%s.", short[0], signal.window, others)
