"""Whether classes are told apart better than shuffled labels would be."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Literal, NamedTuple

import numpy as np

_SHUFFLES = 500
_SIGNIFICANCE = 0.02


class Chance(NamedTuple):
    """Mean recalls from 0 to 1, with each window given to its nearest class, and so none `unknown`."""

    finding: Literal["better", "no better", "unproven"]  # Unproven: well above it, but on too few recordings.
    recall: float
    shuffled_recall: float


def against_chance(windows: Iterable[tuple[Hashable, str, str]]) -> Chance | None:
    """A permutation test on each window's recording, label and nearest class. It needs two classes.

    Labels are shuffled among whole recordings, since the windows of one are alike whatever its label.

    >>> against_chance((n, "ab"[n % 2], "ab"[n % 2]) for n in range(20)).finding
    'better'
    >>> against_chance((n, "ab"[n % 2], "aabb"[n % 4]) for n in range(20)).finding
    'no better'
    """
    recordings = defaultdict(list)
    for recording, label, nearest in windows:
        recordings[recording, label].append(nearest)
    labels, truths = np.unique([label for _, label in recordings], return_inverse=True)
    if len(labels) < 2:
        return None
    shares = np.array([np.equal.outer(answers, labels).mean(0) for answers in recordings.values()])
    weights = 1 / np.bincount(truths) / len(labels)

    def mean_recall(classes: np.ndarray) -> float:
        return float(shares[np.arange(len(classes)), classes] @ weights[classes])

    random, recall = np.random.default_rng(0), mean_recall(truths)
    shuffled = np.array([mean_recall(random.permutation(truths)) for _ in range(_SHUFFLES)])
    level = float(shuffled.mean())
    if np.mean(shuffled >= recall - 1e-9) <= _SIGNIFICANCE:
        return Chance("better", recall, level)
    return Chance("unproven" if recall > level + (1 - level) / 3 else "no better", recall, level)
