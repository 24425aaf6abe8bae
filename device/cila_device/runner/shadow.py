"""A canary's trial: a candidate sees the same windows as the running snapshot, and decides nothing."""

from collections import Counter

from cila.head import Head
from cila.labels import UNKNOWN, label_key
from cila.messages import Trial
from cila.signal import Floats
from cila.snapshot import Snapshot


class Shadow:
    def __init__(self, running: Snapshot, candidate: Snapshot) -> None:
        self._heads = Head(running), Head(candidate)
        self._old_classes = {label_key(label) for label in (*running.metadata.labels, UNKNOWN)}
        self._tally: Counter[str] = Counter()

    @property
    def trial(self) -> Trial:
        return Trial(**self._tally)

    def see(self, windows: Floats, label: str | None) -> None:
        for pair in zip(*(head.classify(windows) for head in self._heads), strict=True):
            old, new = (label_key(prediction.label) for prediction in pair)
            self._tally["windows"] += 1
            if old != UNKNOWN:
                self._tally["known"] += 1
                self._tally["kept"] += new == old or new not in self._old_classes
            if label is not None:
                self._tally["labelled"] += 1
                self._tally["running_right"] += old == label_key(label)
                self._tally["candidate_right"] += new == label_key(label)
