"""`predict`, `teach` and `evaluate`: a device's own inference and learning, from files."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cila.errors import InputError
from cila.head import LESSONS_KEPT, Head, Prediction
from cila.labels import UNKNOWN, spelled
from cila.reading import stretches
from cila.reading.finding import Paths
from cila.signal import Floats, Segment
from cila.snapshot import Snapshot

_BATCH_WINDOWS, _BATCH_VALUES = 256, 1_000_000

_Window = tuple[Segment, float, Floats]  # With its segment, and the second at which it starts.


class Row(NamedTuple):
    """One window's answer. `label` may be `unknown`; `nearest` never is."""

    file: str
    start_s: float
    label: str
    nearest: str
    confidence: float


@dataclass(frozen=True)
class Evaluation:
    """`confusion[truth][answer]` counts windows. An answer may be `unknown`, which is a miss."""

    confusion: dict[str, dict[str, int]]

    @property
    def recall(self) -> dict[str, float]:
        return {truth: row.get(truth, 0) / sum(row.values()) for truth, row in self.confusion.items()}

    @property
    def mean_recall(self) -> float:
        return sum(self.recall.values()) / len(self.confusion)

    @property
    def answers(self) -> list[str]:
        """The matrix's columns: the true classes, any others that were answered, then `unknown`."""
        others = {answer for row in self.confusion.values() for answer in row} - {*self.confusion, UNKNOWN}
        return [*self.confusion, *sorted(others), UNKNOWN]


def predict(
    snapshot: Path | str,
    paths: Paths,
    *,
    head: Path | str | None = None,
    hop: int | None = None,
    rate_hz: float | None = None,
) -> Iterator[Row]:
    """A row for every `hop` samples; by default, for back-to-back windows."""
    model = _open(snapshot, head)
    for (segment, start_s, _), answer in _answers(
        model, _windows(model, paths, hop, rate_hz, labelled=False)
    ):
        yield Row(segment.source, start_s, answer.label, answer.nearest, answer.confidence)


def teach(
    snapshot: Path | str,
    paths: Paths,
    head: Path | str,
    *,
    hop: int | None = None,
    rate_hz: float | None = None,
) -> dict[str, int]:
    """Add labelled recordings to the file `head`, made if need be. Returns each class's count of windows.

    Of a class with more windows than a head keeps, an even draw is taught. By default they overlap by half.
    """
    model = _open(snapshot, head if Path(head).exists() else None)
    hop = hop or max(1, model.snapshot.metadata.signal.window // 2)
    drawn: dict[str, list[Floats]] = defaultdict(list)
    seen: Counter[str] = Counter()
    lots = random.Random(0)
    for segment, _, window in _windows(model, paths, hop, rate_hz, labelled=True):
        seen[label := str(segment.label)] += 1
        if seen[label] <= LESSONS_KEPT:
            drawn[label].append(window.copy())
        elif (place := lots.randrange(seen[label])) < LESSONS_KEPT:
            drawn[label][place] = window.copy()
    for label, lessons in drawn.items():
        model.teach(np.stack(lessons), label)
    model.save(head)
    return {spelled(label, model.labels): len(lessons) for label, lessons in drawn.items()}


def evaluate(
    snapshot: Path | str,
    paths: Paths,
    *,
    head: Path | str | None = None,
    hop: int | None = None,
    rate_hz: float | None = None,
) -> Evaluation:
    """Compare the answers with the recordings' labels."""
    model = _open(snapshot, head)
    confusion: dict[str, Counter[str]] = defaultdict(Counter)
    for (segment, _, _), answer in _answers(model, _windows(model, paths, hop, rate_hz, labelled=True)):
        confusion[str(segment.label)][answer.label] += 1
    respelled = {spelled(truth, model.labels): dict(row) for truth, row in confusion.items()}
    return Evaluation(dict(sorted(respelled.items())))


def _open(snapshot: Path | str, head: Path | str | None) -> Head:
    loaded = Snapshot.load(snapshot)
    return Head(loaded) if head is None else Head.load(head, loaded)


def _windows(
    model: Head, paths: Paths, hop: int | None, rate_hz: float | None, *, labelled: bool
) -> Iterator[_Window]:
    signal = model.snapshot.metadata.signal
    if (hop := signal.window if hop is None else hop) < 1:
        raise InputError(f"A hop is 1 sample or more, not {hop}.")
    for segment in stretches(paths, signal, rate_hz=rate_hz, labelled=labelled, hop=hop):
        for index, window in enumerate(segment.windows(signal.window, hop)):
            yield segment, segment.start_s + index * hop / signal.rate_hz, window


def _answers(model: Head, windows: Iterator[_Window]) -> Iterator[tuple[_Window, Prediction]]:
    """Batches run across segments, so that many short ones cost no more than one long one."""
    signal = model.snapshot.metadata.signal
    size = min(_BATCH_WINDOWS, 1 + _BATCH_VALUES // (len(signal.channels) * signal.window))
    while batch := list(islice(windows, size)):
        yield from zip(batch, model.classify(np.array([window for _, _, window in batch])), strict=True)
