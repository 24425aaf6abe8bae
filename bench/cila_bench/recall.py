"""How well a snapshot does on labelled recordings."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import fmean

from cila.head import Head, Prediction
from cila.signal import Segment
from cila.snapshot import Snapshot


def answers(snapshot: Snapshot, segments: Iterable[Segment]) -> dict[str, list[Prediction]]:
    """For each label, what a device with no lessons says of its back-to-back windows."""
    head, window = Head(snapshot), snapshot.metadata.signal.window
    found = defaultdict(list)
    for segment in segments:
        for answer in head.classify(segment.windows(window, window)):
            found[str(segment.label)].append(answer)
    return found


def recalls(found: Mapping[str, list[Prediction]]) -> dict[str, float]:
    """For each label, the percentage of windows that are nearest to that class."""
    return {label: 100 * fmean(each.nearest == label for each in own) for label, own in found.items()}


def recall(snapshot: Snapshot, segments: Iterable[Segment]) -> dict[str, float]:
    """The `recalls` of the classes that `snapshot` knows."""
    return recalls(answers(snapshot, (each for each in segments if each.label in snapshot.metadata.labels)))
