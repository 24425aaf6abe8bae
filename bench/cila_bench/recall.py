"""How well a snapshot does on labelled recordings."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import fmean

from cila.signal import Stretch
from cila.snapshot import Snapshot
from cila_device.head import Head, Prediction


def answers(snapshot: Snapshot, stretches: Iterable[Stretch]) -> dict[str, list[Prediction]]:
    """For each label, what a device with no lessons says of its back-to-back windows."""
    head, window = Head(snapshot), snapshot.contract.signal.window
    found = defaultdict(list)
    for stretch in stretches:
        for answer in head.classify(stretch.windows(window, window)):
            found[str(stretch.label)].append(answer)
    return found


def recalls(found: Mapping[str, list[Prediction]]) -> dict[str, float]:
    """For each label, the percentage of windows that are nearest to that class."""
    return {label: 100 * fmean(each.nearest == label for each in own) for label, own in found.items()}


def recall(snapshot: Snapshot, stretches: Iterable[Stretch]) -> dict[str, float]:
    """The `recalls` of the classes that `snapshot` knows."""
    return recalls(answers(snapshot, (each for each in stretches if each.label in snapshot.contract.labels)))
