"""How well a snapshot does on labelled recordings."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import fmean

import numpy as np

from cila.head import Head, Prediction
from cila.signal import Floats, Segment
from cila.snapshot import Snapshot


def windows_by_label(snapshot: Snapshot, segments: Iterable[Segment]) -> dict[str, Floats]:
    """Back to back, so that none overlaps another."""
    window, parts = snapshot.metadata.signal.window, defaultdict(list)
    for segment in segments:
        if len(segment.samples) >= window:
            parts[str(segment.label)].append(segment.windows(window, window))
    return {label: np.concatenate(own) for label, own in parts.items()}


def answers(snapshot: Snapshot, segments: Iterable[Segment]) -> dict[str, list[Prediction]]:
    """For each label, what a device with no lessons says of its windows."""
    head = Head(snapshot)
    return {label: head.classify(own) for label, own in windows_by_label(snapshot, segments).items()}


def recalls(found: Mapping[str, list[Prediction]], *, unknown_misses: bool = False) -> dict[str, float]:
    """For each label, the percentage of windows that are nearest to that class, or that are given it."""
    return {
        label: 100 * fmean((each.label if unknown_misses else each.nearest) == label for each in own)
        for label, own in found.items()
    }


def recall(snapshot: Snapshot, segments: Iterable[Segment]) -> dict[str, float]:
    """The `recalls` of the classes that `snapshot` knows."""
    return recalls(answers(snapshot, (each for each in segments if each.label in snapshot.metadata.labels)))
