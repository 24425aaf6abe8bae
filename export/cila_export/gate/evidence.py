"""What the running snapshot and a candidate each make of labelled windows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from cila.head import Head
from cila.signal import Floats
from cila.snapshot import Snapshot
from cila_export.gate.segments import StoredSegment

FEWEST_WINDOWS = 5  # Nothing is concluded from fewer.
Source = Literal["held", "replayed", "fresh", "taught"]


@dataclass(frozen=True)
class Answer:
    """One labelled window under both snapshots.

    The labels of two sources are trusted: `held` (held out in an earlier round) and `replayed`.
    Those of this round are in question: `fresh` (held out now) and `taught`.
    """

    source: Source
    label: str
    device: str
    batch: int | None
    before: str
    after: str
    offset_before: Floats  # From the prototype of `before` to its embedding, under the running snapshot...
    offset_after: Floats  # ...and under the candidate.
    is_far: bool = False  # The running snapshot knows its class, and finds it past the unknown threshold.
    statistics: Floats | None = None  # Those that no training changes, in units of their deviations.


def examine(
    source: Source, segments: Sequence[StoredSegment], running: Snapshot, candidate: Snapshot
) -> Iterator[Answer]:
    """Both classify as a device with no labels of its own would, so `unknown` counts as a miss."""
    old, new = (
        dict(zip(each.metadata.labels, each.prototypes, strict=True)) for each in (running, candidate)
    )
    heads, signal = (Head(running), Head(candidate)), candidate.metadata.signal
    for segment in segments:
        if (label := segment.label) is None:
            continue
        windows = segment.converted(signal).windows(signal.window, signal.window)
        predictions = [_predictions(head, windows) for head in heads]
        for (before, was, _), (after, now, statistics) in zip(*predictions, strict=True):
            is_far = label in old and np.square(was - old[label]).sum() > running.metadata.unknown_threshold
            offsets = was - old.get(before, 0), now - new.get(before, 0)
            scaled = statistics / candidate.deviations if statistics.size else None
            yield Answer(
                source, label, segment.source, segment.batch, before, after, *offsets, bool(is_far), scaled
            )


def of_older_class(own: Sequence[Answer]) -> list[Answer]:
    """The class's hold-out or, if that is too small, its replay windows."""
    return _best(own, ("held",), "replayed")


def of_new_class(own: Sequence[Answer]) -> list[Answer]:
    """The class's hold-out or, if that is too small, the windows that the candidate learned."""
    return _best(own, ("held", "fresh"), "taught")


def _best(own: Sequence[Answer], unseen: tuple[Source, ...], seen: Source) -> list[Answer]:
    best = [a for a in own if a.source in unseen]
    return best if len(best) >= FEWEST_WINDOWS else [a for a in own if a.source == seen] or best


def _predictions(head: Head, windows: Floats) -> Iterator[tuple[str, Floats, Floats]]:
    """Each window's predicted label, its embedding and its statistics."""
    outputs = head.snapshot.run(windows)
    labels = [prediction.label for prediction in head.match(outputs)]
    return zip(labels, outputs.embeddings, outputs.statistics, strict=True)
