"""A `cila run` process, with recordings played into its standard input as a sensor would send them."""

import csv
import random
import subprocess
import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress

from cila.signal import Floats, Segment
from cila_bench.demo.exercises import SIGNAL

WINDOW_S = SIGNAL.window / SIGNAL.rate_hz
_PAUSE_SAMPLES = 2 * SIGNAL.window  # Between two recordings, so that no window spans both.


class Watch:
    """A window is known by its place in the watch's stream."""

    def __init__(self, name: str, process: "subprocess.Popen[str]", recordings: list[Segment]) -> None:
        assert process.stdin and process.stdout
        self.name, self._recordings = name, recordings
        self._sensor, self._samples = process.stdin, 0
        self._answers: dict[int, str] = {}
        self._idling: Iterator[Floats] = iter(())
        self._random = random.Random(name)
        self._sensor.write(f"time_ms,{','.join(SIGNAL.channels)},label\n")
        threading.Thread(target=self._listen, args=[process.stdout], daemon=True).start()

    def recordings(self, labels: Collection[str]) -> list[Segment]:
        return [each for each in self._recordings if each.label in labels]

    def play(self, segments: Iterable[Segment], *, labelled: bool = False) -> list[int]:
        """Send each segment's whole windows at once. Returns their places."""
        places, self._idling = [], iter(())
        for segment in segments:
            self._pause()
            places += [
                self._send(window, segment.label if labelled else None) for window in _windows(segment)
            ]
        return places

    def carry_on(self, labels: Collection[str]) -> None:
        """Send one more unlabelled window, of any of these exercises."""
        while (window := next(self._idling, None)) is None:
            self._pause()
            self._idling = iter(_windows(self._random.choice(self.recordings(labels))))
        self._send(window, None)

    def answers(self, places: Sequence[int]) -> list[str] | None:
        """What it called these windows; None until it has answered all."""
        return [self._answers[each] for each in places] if set(places) <= self._answers.keys() else None

    def _pause(self) -> None:
        self._samples += _PAUSE_SAMPLES if self._samples else 0

    def _send(self, window: Floats, label: str | None) -> int:
        with suppress(BrokenPipeError):  # `Processes.check` says why it ended.
            for number, sample in enumerate(window.T.tolist(), self._samples):
                values = ",".join(f"{value:.5f}" for value in sample)
                self._sensor.write(f"{1000 * number / SIGNAL.rate_hz:.0f},{values},{label or ''}\n")
            self._sensor.flush()
        self._samples += SIGNAL.window
        return self._samples // SIGNAL.window - 1

    def _listen(self, lines: Iterable[str]) -> None:
        with suppress(ValueError):  # The pipe is closed at the end.
            for row in csv.DictReader(lines):
                self._answers[round(float(row["start_s"]) / WINDOW_S)] = row["label"]


def _windows(segment: Segment) -> Floats:
    return segment.windows(SIGNAL.window, SIGNAL.window)
