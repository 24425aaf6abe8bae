"""Labelled signal as windows: cutting it, numbering a stream's labels, and fitting it to a model."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from cila.compatibility import SignalMismatch, converted
from cila.kinds import TAKE_KINDS
from cila.labels import label_key
from cila.marked import marked_takes, with_window_for
from cila.messages import Samples, Window, new_id
from cila.signal import Floats, Segment, Signal
from cila.takes import one_take, take_windows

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
    """Windows end to end, or one for each take. The outbox will give them their sequence numbers."""
    if signal.kind in TAKE_KINDS:
        segment = replace(segment, label=label)
        signal = signal if learned else with_window_for(segment, signal)
        return [
            Window(0, Samples.of(signal, take.start_s, take.samples), label, command, learned)
            for take in marked_takes(segment, signal)
        ]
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
    if found.kind in TAKE_KINDS and wanted.kind in TAKE_KINDS:
        return np.stack([_take_window(window.samples, wanted) for window in lesson])
    runs = [[lesson[0].samples.array]]
    for earlier, later in pairwise(window.samples for window in lesson):
        if (later.start_s - earlier.start_s) * found.rate_hz > found.window + 1:
            runs.append([])
        runs[-1].append(later.array)
    segments = [Segment(converted(np.concatenate(run), found, wanted)) for run in runs]
    if wanted.kind in TAKE_KINDS:
        label = lesson[0].label
        return np.concatenate([take_windows(segment.samples, wanted, label) for segment in segments])
    windows = np.concatenate([segment.windows(wanted.window, wanted.window) for segment in segments])
    if not len(windows):
        raise SignalMismatch(
            f"it is shorter than the model's window of {wanted.window / wanted.rate_hz:.3g} s"
        )
    return windows


def _take_window(take: Samples, wanted: Signal) -> Floats:
    samples = converted(take.array, take.signal, wanted)
    return (samples if len(samples) == wanted.window else one_take(Segment(samples), wanted).samples).T
