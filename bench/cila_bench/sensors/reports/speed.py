"""The processor time that Cila and a peer each need to reach the peer's best accuracy.

Each goes through the whole stream on longer and longer schedules, and is credited with the quickest one
that gets there. Cila's time includes its int8 export, and its `unknown` counts as a miss.
"""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch

from cila_bench.methods.variants import Variant
from cila_bench.sensors.catalogue import DEFAULT, METHODS, TSCIL
from cila_bench.sensors.contestant import accuracy
from cila_bench.sensors.run import Figures
from cila_bench.sensors.streams import Stream
from cila_bench.sensors.tscil_er import MAX_EPOCHS

TOLERANCE = 0.5  # Points under the best that still count, or a peer would be charged for its own noise.
HALVINGS = 3  # Of the usual steps, down to the shortest schedule that trains.
EPOCHS = 1, 2, 4, 8, 16, 32, MAX_EPOCHS


class Lap(NamedTuple):
    """One method through the whole stream."""

    length: int  # Of an increment's training: steps, or TSCIL's epochs.
    accuracy: float
    cpu_s: float


def race(peer: str, stream: Stream, settings: Variant, limit_s: float) -> Figures:
    """The peer tries no longer schedule once one has taken `limit_s`."""
    torch.set_num_threads(1)  # Threads that wait for work would count as processor time.
    steps = sorted({max(1, settings.steps >> halvings) for halvings in range(HALVINGS + 1)})
    lengths, theirs, ours = EPOCHS if peer == TSCIL else steps, list[Lap](), list[Lap]()
    for lap in _laps(peer, lengths, stream, settings):
        theirs.append(lap)
        if lap.cpu_s > limit_s:
            break
    is_whole, target = len(theirs) == len(lengths), max(lap.accuracy for lap in theirs) - TOLERANCE
    if is_whole and (between := _just_shorter(theirs, target)):
        theirs.append(_lap(peer, between, stream, settings))
    for lap in _laps(DEFAULT, [0, *steps], stream, settings):
        ours.append(lap)
        if lap.accuracy >= target:
            break
    return {"peer_tried_all": float(is_whole)} | result(ours, theirs)


def result(ours: Sequence[Lap], theirs: Sequence[Lap]) -> Figures:
    """`share_of_time` is Cila's time over the peer's. It is missing if Cila never got there."""
    best = max(lap.accuracy for lap in theirs)
    peer_s, cila_s = (
        [lap.cpu_s for lap in laps if lap.accuracy >= best - TOLERANCE] for laps in (theirs, ours)
    )
    figures = {"peer_best": best, "peer_s": min(peer_s), "cila_reached": float(bool(cila_s))}
    if cila_s:
        figures |= {"cila_s": min(cila_s), "share_of_time": min(cila_s) / min(peer_s)}
    for name, laps in ("peer", theirs), ("cila", ours):
        for lap in sorted(laps):
            figures |= {f"{name}_{lap.length}_accuracy": lap.accuracy, f"{name}_{lap.length}_s": lap.cpu_s}
    return figures


def _just_shorter(laps: Sequence[Lap], target: float) -> int | None:
    """Halfway between the first length that reaches `target` and the one before, since lengths double."""
    place = next(place for place, lap in enumerate(laps) if lap.accuracy >= target)
    shorter = laps[place - 1].length if place else 0
    middle = (shorter + laps[place].length) // 2
    return middle if middle > shorter else None


def _laps(method: str, lengths: Sequence[int], stream: Stream, settings: Variant) -> Iterator[Lap]:
    """An untimed lap on a few segments comes first, so that none pays for what is loaded on first use."""
    first = stream.increments[0]
    few = first[:: max(1, len(first) // 4)]
    _lap(method, 1, replace(stream, increments=[few], unseen=few), settings)
    return (_lap(method, length, stream, settings) for length in lengths)


def _lap(method: str, length: int, stream: Stream, settings: Variant) -> Lap:
    torch.manual_seed(settings.seed)
    schedule = (
        replace(settings, epochs=(length, length)) if method == TSCIL else replace(settings, steps=length)
    )
    start_s = time.process_time()
    model = METHODS[method](stream, schedule)
    for increment in stream.increments:
        model.learn(increment)
    cpu_s = time.process_time() - start_s
    return Lap(length, accuracy(model, stream), cpu_s)
