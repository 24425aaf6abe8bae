"""Learning when labels are scarce or late.

    only-labelled  Unlabelled windows are thrown away: what the other three have to beat.
    partial        An increment brings its labelled and its unlabelled windows together.
    late           Its windows all come unlabelled, and their labels come with the next increment.
    none-first     The same, but all labels come together, after the last increment.

A model needs a class to exist, so the first increment's labels are always on time.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, groupby

import numpy as np

from cila.signal import Segment
from cila_bench.methods.variants import Variant
from cila_bench.sensors.contestant import Product, accuracy
from cila_bench.sensors.streams import Stream

REGIMES = "only-labelled", "partial", "late", "none-first"
PERCENTS = 100, 10, 1


def score(stream: Stream, settings: Variant, regime: str, percent: int) -> float:
    model = Product(stream, settings)
    for increment in arrivals(stream, regime, percent):
        model.learn(increment)
    return accuracy(model, stream)


def arrivals(stream: Stream, regime: str, percent: int) -> list[list[Segment]]:
    """The increments as the learner gets them. Every regime labels the same windows."""
    random = np.random.default_rng(stream.seed)
    partial = [_thinned(each, percent, stream.signal.window, random) for each in stream.increments]
    labelled = [[each for each in increment if each.label] for increment in partial]
    blind = [[replace(each, label=None) for each in increment] for increment in stream.increments]
    match regime:
        case "only-labelled":
            return labelled
        case "partial":
            return partial
        case "late":
            later = [new + old for new, old in zip([*blind[1:], []], [[], *labelled[1:]], strict=True)]
        case _:
            later = [*blind[1:], list(chain(*labelled[1:]))]
    return [partial[0], *filter(None, later)]


def _thinned(
    segments: Sequence[Segment], percent: int, window: int, random: np.random.Generator
) -> list[Segment]:
    """Keeps the label on so many of each class's back-to-back windows, and on at least one."""
    by_label = defaultdict(list)
    for segment in segments:
        by_label[segment.label].append(segment)
    pieces = []
    for label, group in by_label.items():
        total = sum(len(each.samples) // window for each in group)
        lots = iter(random.permutation(total) < max(1, round(total * percent / 100)))
        for segment in group:
            start, marks = 0, [next(lots) for _ in range(len(segment.samples) // window)]
            for marked, run in groupby(marks):
                stop = start + window * len(list(run))
                pieces.append(Segment(segment.samples[start:stop], label if marked else None, segment.source))
                start = stop
    return pieces
