"""Which windows the gate keeps for itself, so that no model ever trains on them or their neighbours."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Literal

from cila.signal import Signal
from cila_export.gate.segments import StoredSegment, window_ids

DEFAULT_WINDOWS = 100
_DEFAULT_BYTES = 64_000_000  # A round loads them all, and a full store cannot drop them.
_SHARE = 0.2
FEWEST_TO_SPLIT = 15  # Of a class. Fewer are all needed for learning.
_SHORTEST_TO_CUT = 6  # A shorter segment is held whole or not at all.

Basis = Literal["person", "file", "time"]


@dataclass
class Split:
    learned: list[StoredSegment] = field(default_factory=list)
    gaps: list[StoredSegment] = field(default_factory=list)
    held: list[StoredSegment] = field(default_factory=list)


def default_bound(signal: Signal, classes: int) -> int:
    """Windows to hold of each class: fewer, down to ten, where they are large and classes many."""
    affordable = _DEFAULT_BYTES // (4 * len(signal.channels) * signal.window * max(classes, 1))
    return min(DEFAULT_WINDOWS, max(10, affordable))


def split(segments: Iterable[StoredSegment], held: Iterable[StoredSegment], bound: int) -> Split:
    """Hold out a fifth of each class: the ends of its long segments, after a gap, and whole short ones.

    A class that has its `bound` already renews a quarter of it, so that the hold-out follows the fleet.
    """
    result, already = Split(), _by_label(held)
    for label, own in _by_label(segments).items():
        total, wanted = len(window_ids(own)), max(bound - len(window_ids(already[label])), bound // 4)
        share = min(_SHARE, wanted / total) if label and total >= FEWEST_TO_SPLIT else 0.0
        owed, held_ends = 0.0, {_position(segment, len(segment.samples)) for segment in already[label]}
        for segment in own:
            if len(segment) >= _SHORTEST_TO_CUT and _position(segment, 0) in held_ends:
                result.gaps.append(segment[:1])  # The last round cut this segment, and holds its end.
                segment = segment[1:]
            owed += share * len(segment)
            if len(segment) >= _SHORTEST_TO_CUT and (count := min(int(owed), len(segment) // 3)):
                result.learned.append(segment[: -count - 1])
                result.gaps.append(segment[-count - 1 : -count])
                result.held.append(segment[-count:])
                owed -= count
            elif owed >= len(segment):
                result.held.append(segment)
                owed -= len(segment)
            else:
                result.learned.append(segment)
    return result


def split_recordings(
    segments: Sequence[StoredSegment], people: Mapping[str, str]
) -> tuple[Split, dict[str, Basis]]:
    """Hold out the last fifth of each class's people, or else of its files, or else as `split` does.

    `people` gives the person of each file, if that is known. The result says how each class was split.
    """
    result, bases = Split(), dict[str, Basis]()
    for label, own in _by_label(segments).items():
        if label is None:
            result.learned += own
            continue
        by_person = _by_group(own, lambda segment: people.get(segment.source, ""))
        by_file = _by_group(own, lambda segment: segment.source)
        parts = by_person or by_file or split(own, [], DEFAULT_WINDOWS)
        if parts.held:
            bases[label] = "person" if by_person else "file" if by_file else "time"
        result.learned += parts.learned
        result.gaps += parts.gaps
        result.held += parts.held
    return result, bases


def _by_group(own: Sequence[StoredSegment], group_of: Callable[[StoredSegment], str]) -> Split | None:
    """None if there is only one group."""
    if len(groups := list(dict.fromkeys(map(group_of, own)))) < 2:
        return None
    held, parts = set(groups[-max(1, round(_SHARE * len(groups))) :]), Split()
    for segment in own:
        (parts.held if group_of(segment) in held else parts.learned).append(segment)
    return parts


def surplus(held: Iterable[StoredSegment], bound: int) -> list[int]:
    """The ids of the windows past each class's `bound`: the oldest of the devices that have the most."""
    extra = []
    for own in _by_label(held).values():
        devices: dict[str, list[int]] = defaultdict(list)
        for segment in own:
            devices[segment.source] += segment.ids
        newest_first = sorted((sorted(ids, reverse=True) for ids in devices.values()), reverse=True)
        interleaved = [window for rank in zip_longest(*newest_first) for window in rank if window is not None]
        extra += interleaved[bound:]
    return extra


def _position(segment: StoredSegment, sample: int) -> tuple[str, int, int]:
    """Where one of a segment's samples lies in its device's stream."""
    return segment.source, segment.session_id, round(segment.start_s * segment.signal.rate_hz) + sample


def _by_label(segments: Iterable[StoredSegment]) -> dict[str | None, list[StoredSegment]]:
    groups = defaultdict(list)
    for segment in segments:
        groups[segment.label].append(segment)
    return groups
