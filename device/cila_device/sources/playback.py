"""Files played as if they were a sensor."""

import itertools
import time
from collections.abc import Generator, Iterator
from dataclasses import replace

from cila.reading.clock import Clock, Timing
from cila.reading.finding import find
from cila.reading.options import Hints
from cila.reading.reader import new_signal
from cila.reading.recording import Recording, open_each
from cila.reading.rows import Rows
from cila.signal import Signal
from cila_device.sources.base import POLL_S, Source

_UNTIMED_BATCH_ROWS = 1024


class Playback(Source):
    """Only a label column labels the samples: a file's name must not teach a device."""

    def __init__(self, name: str, hints: Hints, *, speed: float | None, loop: bool) -> None:
        super().__init__(name)
        self.live = speed is not None
        self._speed = speed
        self._wanted: Signal | None = None
        self._entries, self._hints, self._loops = (
            find(name, replace(hints.options, label_pattern="")),
            hints,
            loop,
        )
        recordings = self._open(hints)
        first = next(recordings)
        if first.timing:  # So that `signal` and `check` hold before the first read.
            self._begin_file(first, first.timing)
        self._slices = self._slice(itertools.chain([first], recordings))
        self._due_s: float | None = None

    def close(self) -> None:
        self._slices.close()

    def _open(self, hints: Hints) -> Iterator[Recording]:
        rounds = itertools.repeat(self._entries) if self._loops else [self._entries]
        return (each for files in rounds for each in open_each(files, hints))

    def _begin_file(self, recording: Recording, timing: Timing) -> None:
        found = recording.signal(timing.rate_hz)
        self._begin(recording.name, new_signal(found) if found.kind == "sound" else found, timing)

    def _slice(self, recordings: Iterator[Recording]) -> Generator[tuple[Rows, float], None, None]:
        """Small batches of rows, each with its duration in seconds."""
        # Only the model tells that a blank line ends a take, and the first file was opened without it.
        if of_takes := (hints := replace(self._hints, signal=self._wanted)).of_takes:
            recordings = self._open(hints)
        for recording in recordings:
            timing = recording.timing or self._remarks.assumed_timing(
                recording.name, self._wanted or self.signal
            )
            self._begin_file(recording, timing)
            assert self.signal
            recording.fill_window(self._wanted or self.signal)
            size = (
                max(1, int(timing.rate_hz * self._speed * POLL_S / 2)) if self._speed else _UNTIMED_BATCH_ROWS
            )
            for rows in recording.rows(Clock(timing, blank_lines_break=of_takes), use_file_label=False):
                for start in range(0, len(rows), size):
                    yield (batch := rows[start : start + size]), len(batch) / timing.rate_hz
            recording.check_rejects()
            if recording.rejects.count:
                self.rejected_lines += recording.rejects.count
                self._remarks.say(recording.name, f"has lines with no sample, such as {recording.rejects}")

    def _poll(self, signal: Signal | None) -> bool:
        if self._due_s is None:
            self._due_s = time.monotonic()
        if (early_s := self._due_s - time.monotonic()) > 0:
            time.sleep(min(early_s, POLL_S))
            if early_s > POLL_S:
                return True
        self._wanted = signal
        if (batch := next(self._slices, None)) is None:
            return False
        rows, seconds = batch
        self._due_s += seconds / self._speed if self._speed else 0
        self._push(rows, signal)
        return True
