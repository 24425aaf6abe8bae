"""Whether `unknown` falls on the right windows."""

import statistics
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from cila.head import Head
from cila.labels import UNKNOWN
from cila.signal import Floats
from cila.snapshot import Snapshot
from cila_bench.sensors.contestant import back_to_back
from cila_bench.sensors.run import Figures
from cila_bench.sensors.streams import Stream

FAULTY_WINDOWS = 100  # Of each kind.
NOISE_STRENGTHS = 0.3, 1, 3, 10  # Times each channel's deviation over all classes.


def unknown(stream: Stream, snapshots: Sequence[Snapshot]) -> Figures:
    """`snapshots` are those after each increment. The last but one has never seen the last classes."""
    unseen, head = back_to_back(stream.unseen, stream), Head(snapshots[-1])
    windows, random = unseen.inputs.numpy(), np.random.default_rng(stream.seed)
    figures = {
        "known_rejected": _rejected(head, windows),
        "noise_caught": _rejected(head, _noise(windows, random)),
        "dead_sensor_caught": _rejected(head, _dead(windows, random)),
    }
    if len(snapshots) > 1:
        earlier = Head(snapshots[-2])
        is_new = np.array([label not in earlier.labels for label in stream.labels])[unseen.classes.numpy()]
        if is_new.any():
            distances = np.array([each.distance for each in earlier.classify(windows)])
            figures["new_classes_caught"] = _rejected(earlier, windows[is_new])
            figures["new_classes_auroc"] = 100 * auroc(distances[is_new], distances[~is_new])
    return figures


def auroc(positives: ArrayLike, negatives: ArrayLike) -> float:
    """The chance that a positive scores above a negative. A tie counts for half."""
    negatives = np.sort(negatives)
    beaten = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
    return float(np.mean(beaten) / 2 / len(negatives))


def _rejected(head: Head, windows: Floats) -> float:
    return 100 * statistics.fmean(each.label == UNKNOWN for each in head.classify(windows))


def _noise(windows: Floats, random: np.random.Generator) -> Floats:
    """Gaussian and uniform, about zero and about real windows' levels."""
    shape = FAULTY_WINDOWS, *windows.shape[1:]
    deviations, levels = windows.std((0, 2))[:, None], random.choice(windows.mean(2, keepdims=True), shape[0])
    return np.concatenate(
        [
            level + strength * deviations * noise
            for strength in NOISE_STRENGTHS
            for level in (0 * levels, levels)
            for noise in (random.normal(size=shape), 3**0.5 * random.uniform(-1, 1, shape))
        ],
        dtype=np.float32,
    )


def _dead(windows: Floats, random: np.random.Generator) -> Floats:
    """All zeros, stuck on a real sample, and stuck at each channel's extreme."""
    stuck = random.choice(windows[:, :, :1], FAULTY_WINDOWS)
    railed = np.abs(windows).max((0, 2))[:, None] * random.choice(np.array([-1, 1], np.float32), stuck.shape)
    return np.concatenate([0 * stuck, stuck, railed]).repeat(windows.shape[2], 2)
