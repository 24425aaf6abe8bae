"""Which windows the gate keeps for itself, so that no model ever trains on them or their neighbours."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import zip_longest

import numpy as np

from cila.signal import Segment, Signal
from cila_edge.intake import RATE_TOLERANCE
from cila_edge.store.windows import Stored

DEFAULT_WINDOWS = 100
_DEFAULT_BYTES = 64_000_000  # A round loads them all, and a full store cannot drop them.
_SHARE = 0.2
_FEWEST_TO_SPLIT = 15  # Of a class. Fewer are all needed for learning.
_SHORTEST_TO_CUT = 6  # A shorter run is held whole or not at all.


@dataclass
class Split:
    learned: list[Stored] = field(default_factory=list)
    gaps: list[Stored] = field(default_factory=list)
    held: list[Stored] = field(default_factory=list)


def default_bound(signal: Signal, classes: int) -> int:
    """Windows to hold of each class: fewer, down to ten, where they are large and classes many."""
    affordable = _DEFAULT_BYTES // (4 * len(signal.channels) * signal.window * max(classes, 1))
    return min(DEFAULT_WINDOWS, max(10, affordable))


def runs(windows: Iterable[Stored], signal: Signal) -> list[list[Stored]]:
    """Windows of one device and label that lie end to end."""
    length_s = signal.window / signal.rate_hz
    slack_s = max(0.5 / signal.rate_hz, RATE_TOLERANCE * length_s)
    streams: dict[tuple[str, int, str | None], list[Stored]] = defaultdict(list)
    for window in windows:
        streams[window.device, window.session_id, window.label].append(window)
    found: list[list[Stored]] = []
    for stream in streams.values():
        expected_s = -np.inf
        for window in sorted(stream, key=lambda window: window.start_s):
            if abs(window.start_s - expected_s) > slack_s:
                found.append([])
            found[-1].append(window)
            expected_s = window.start_s + length_s
    return found


def joined(windows: Iterable[Stored], signal: Signal) -> list[Segment]:
    """Each run as one segment, from which the learner can crop at any offset."""
    return [
        Segment(np.concatenate([w.samples for w in run]), run[0].label, run[0].device, run[0].start_s)
        for run in runs(windows, signal)
    ]


def split(windows: Iterable[Stored], held: Iterable[Stored], bound: int, signal: Signal) -> Split:
    """Hold out a fifth of each class: the ends of its long runs, after a gap, and whole short ones.

    A class that has its `bound` already renews a quarter of it, so that the hold-out follows the fleet.
    """
    result, already = Split(), _by_label(held)
    for label, own in _by_label(windows).items():
        wanted = max(bound - len(already[label]), bound // 4)
        share = min(_SHARE, wanted / len(own)) if label and len(own) >= _FEWEST_TO_SPLIT else 0.0
        owed, taken = 0.0, {_place(window, signal) for window in already[label]}
        for run in runs(own, signal):
            if len(run) >= _SHORTEST_TO_CUT and _place(run[0], signal, -1) in taken:
                result.gaps.append(run.pop(0))  # The last round cut this segment, and holds its end.
            owed += share * len(run)
            if len(run) >= _SHORTEST_TO_CUT and (count := min(int(owed), len(run) // 3)):
                result.learned += run[: -count - 1]
                result.gaps.append(run[-count - 1])
                result.held += run[-count:]
                owed -= count
            elif owed >= len(run):
                result.held += run
                owed -= len(run)
            else:
                result.learned += run
    return result


def surplus(held: Iterable[Stored], bound: int) -> list[Stored]:
    """What lies past each class's `bound`: the oldest windows of the devices that have the most."""
    extra = []
    for own in _by_label(held).values():
        devices: dict[str, list[Stored]] = defaultdict(list)
        for window in sorted(own, key=lambda window: -window.id):
            devices[window.device].append(window)
        in_turn = [window for turn in zip_longest(*devices.values()) for window in turn if window]
        extra += in_turn[bound:]
    return extra


def _place(window: Stored, signal: Signal, shift: int = 0) -> tuple[str, int, float]:
    """Where in its stream `window` starts, or the one `shift` windows later."""
    return window.device, window.session_id, round(window.start_s * signal.rate_hz, 0) + shift * signal.window


def _by_label(windows: Iterable[Stored]) -> dict[str | None, list[Stored]]:
    groups = defaultdict(list)
    for window in windows:
        groups[window.label].append(window)
    return groups
