"""Labelled signal as windows: cutting it, numbering a stream's labels, and fitting it to a model."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from cila.compatibility import SignalMismatch, converted
from cila.labels import label_key
from cila.messages import Samples, Window, new_id
from cila.signal import Floats, Segment, Signal

_PAUSE_S = 60.0  # A label that resumes within this time is still the same bout.


class AnySamples(Samples, frozen=True):
    """Stored samples, which may be too many for a message."""

    data: bytes


class AnyWindow(Window, frozen=True):
    """A window may be too large for a message, and still be learned."""

    samples: AnySamples


class Bouts:
    """Gives each bout of a stream's label column a lesson number, by which it can be undone."""

    def __init__(self) -> None:
        self._key, self._number, self._stop_s = "", 0, -math.inf

    def number(self, label: str, start_s: float, stop_s: float) -> int:
        if label_key(label) != self._key or start_s >= self._stop_s + _PAUSE_S:
            self._key, self._number = label_key(label), new_id()
        self._stop_s = stop_s
        return self._number


def cut(
    segment: Segment, signal: Signal, label: str | None, command: int = 0, learned: bool | None = None
) -> list[Window]:
    """Windows end to end. The outbox will give them their sequence numbers."""
    length_s = signal.window / signal.rate_hz
    return [
        Window(0, Samples.of(signal, segment.start_s + index * length_s, window.T), label, command, learned)
        for index, window in enumerate(segment.windows(signal.window, signal.window))
    ]


def has_label(window: Window, label: str) -> bool:
    return window.label is not None and label_key(window.label) == label_key(label)


def fitted(lesson: Sequence[Window], wanted: Signal) -> Floats:
    """A lesson as windows of `wanted`, shaped (count, channels, window), or else `SignalMismatch`.

    Before the first model, a device cuts windows at its own rate. Those that touch are joined for resampling.
    """
    found = lesson[0].samples.signal
    runs = [[lesson[0].samples.array]]
    for earlier, later in pairwise(window.samples for window in lesson):
        if (later.start_s - earlier.start_s) * found.rate_hz > found.window + 1:
            runs.append([])
        runs[-1].append(later.array)
    segments = [Segment(converted(np.concatenate(run), found, wanted)) for run in runs]
    windows = np.concatenate([segment.windows(wanted.window, wanted.window) for segment in segments])
    if not len(windows):
        raise SignalMismatch(
            f"it is shorter than the model's window of {wanted.window / wanted.rate_hz:.3g} s"
        )
    return windows
