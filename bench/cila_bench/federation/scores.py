"""How well a site's snapshot does on unseen people: on every class, and on those that the site holds."""

from collections.abc import Collection, Sequence
from dataclasses import astuple, dataclass
from itertools import chain
from statistics import fmean
from typing import Self

import numpy as np

from cila.labels import UNKNOWN
from cila.signal import Floats, Segment
from cila.snapshot import Snapshot
from cila_bench.recall import answers, recalls, windows_by_label


@dataclass(frozen=True)
class Score:
    """In percent. All but the last are mean recalls."""

    accuracy: float  # Over all classes, with `unknown` as a miss.
    nearest: float  # The same, by the nearest class.
    own: float  # Over the site's own classes, with `unknown` as a miss.
    among_own: float  # Over those, by the nearest of them: the choice that a site alone has to make.
    unknown: float  # Windows that a device would call unknown.

    @classmethod
    def mean(cls, scores: Sequence[Self]) -> Self:
        return cls(*map(fmean, zip(*map(astuple, scores), strict=True)))


def score(snapshot: Snapshot, unseen: Sequence[Segment], own: Collection[str]) -> Score:
    found = answers(snapshot, unseen)
    strict, held = recalls(found, unknown_misses=True), [label for label in found if label in own]
    windows = windows_by_label(snapshot, unseen)
    return Score(
        fmean(strict.values()),
        fmean(recalls(found).values()),
        fmean(strict[label] for label in held),
        fmean(_recall_among(own, snapshot, label, windows[label]) for label in held),
        100 * fmean(each.label == UNKNOWN for each in chain(*found.values())),
    )


def _recall_among(own: Collection[str], snapshot: Snapshot, label: str, windows: Floats) -> float:
    labels = np.array(snapshot.metadata.labels)
    is_own = np.isin(labels, list(own))
    distances = np.square(snapshot.embed(windows)[:, None] - snapshot.prototypes[is_own]).sum(2)
    return 100 * float(np.mean(labels[is_own][distances.argmin(1)] == label))
