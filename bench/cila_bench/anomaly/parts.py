"""Which recordings are learned, which set the thresholds, and which are scored."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cila.errors import InputError
from cila.labels import label_key
from cila.names import listed
from cila.signal import Segment
from cila_bench.sensors.recordings import natural_order

NORMAL = "normal"
LEAST_WINDOWS = 32  # To learn from.

Run = list[Segment]  # Recordings of one state, which are played end to end.


@dataclass(frozen=True)
class Parts:
    learned: list[Segment]
    calibration: list[Run]
    normal: list[Run]
    anomalous: dict[str, Run]


def divide(segments: Sequence[Segment], normal: Collection[str], window: int) -> Parts:
    """Of each normal state, the first half is learned, a quarter sets thresholds and the last is scored.

    If no state is named as `normal`, all the recordings are of one normal state.
    """
    states: dict[str, Run] = defaultdict(list)
    for segment in sorted(segments, key=lambda each: natural_order(each.source)):
        states[(segment.label or "") if normal else NORMAL].append(segment)
    if "" in states:
        raise InputError(f"{states[''][0].source} has no label; put each state in a folder of its own.")
    if missing := [name for name in normal if label_key(name) not in map(label_key, states)]:
        raise InputError(
            f"No state is called {listed(missing)}; choose --normal from {listed(list(states))}."
        )
    keys = set(map(label_key, normal or [NORMAL]))
    quarters = [_quarters(run, window) for label, run in states.items() if label_key(label) in keys]
    parts = Parts(
        [replace(each, label=NORMAL) for first, second, *_ in quarters for each in first + second],
        [third for _, _, third, _ in quarters if third],
        [fourth for *_, fourth in quarters if fourth],
        {label: run for label, run in states.items() if label_key(label) not in keys},
    )
    windows = sum(len(each.samples) // window for each in parts.learned)
    if windows < LEAST_WINDOWS or not parts.calibration or not parts.normal:
        raise InputError(
            f"The normal recordings are too short: half of them must hold {LEAST_WINDOWS} windows of "
            f"{window} samples. Record more, or give a shorter --window."
        )
    return parts


def at_same_level(segments: Sequence[Segment]) -> list[Segment]:
    """Each channel is shifted to the same mean in every recording, so that only its movement can differ."""
    means = [each.samples.mean(0, dtype=float) for each in segments]
    level = np.mean(means, axis=0)
    return [
        replace(each, samples=(each.samples - mean + level).astype(np.float32))
        for each, mean in zip(segments, means, strict=True)
    ]


def _quarters(run: Run, window: int) -> list[Run]:
    """By whole files where there are four or more, or else each segment is cut in time."""
    ranks = {source: rank for rank, source in enumerate(dict.fromkeys(each.source for each in run))}
    quarters: list[Run] = [[], [], [], []]
    for segment in run:
        if len(ranks) >= 4:
            quarters[4 * ranks[segment.source] // len(ranks)].append(segment)
        elif len(segment.samples) >= 4 * window:
            for quarter, samples in zip(quarters, np.array_split(segment.samples, 4), strict=True):
                quarter.append(replace(segment, samples=samples))
    return quarters
