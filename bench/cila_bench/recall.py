"""How well a snapshot does on labelled recordings."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean

from cila.signal import Stretch
from cila.snapshot import Snapshot
from cila_device.head import Head


def recall(snapshot: Snapshot, stretches: Iterable[Stretch]) -> dict[str, float]:
    """For each class that it knows, the percentage of windows that are nearest to that class."""
    head, window = Head(snapshot), snapshot.contract.signal.window
    hits: dict[str, list[bool]] = defaultdict(list)
    for stretch in stretches:
        if stretch.label in head.labels:
            answers = head.classify(stretch.windows(window, window))
            hits[stretch.label] += [each.nearest == stretch.label for each in answers]
    return {label: 100 * fmean(own) for label, own in hits.items() if own}
