"""A head's answers for whole recordings, and how often they are right."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, Self

import numpy as np

from cila.errors import InputError
from cila.head import Head, Prediction
from cila.labels import UNKNOWN, spelled
from cila.monitor import Monitor
from cila.reading import stretches
from cila.reading.finding import Paths
from cila.signal import Floats, Segment, Signal

_BATCH_WINDOWS, _BATCH_VALUES = 256, 1_000_000

_Window = tuple[Segment, float, Floats]  # With its segment, and the second at which it starts.


class Row(NamedTuple):
    """One window's answer. `label` may be `unknown`; `nearest` never is."""

    file: str
    start_s: float
    label: str
    nearest: str
    confidence: float
    anomaly: float


@dataclass(frozen=True)
class Evaluation:
    """`confusion[truth][answer]` counts windows. An answer may be `unknown`, which is a miss."""

    confusion: dict[str, dict[str, int]]

    @classmethod
    def of(cls, pairs: Iterable[tuple[str, str]], labels: Sequence[str]) -> Self:
        """From each window's true label and its answer. True labels are spelled as in `labels`."""
        confusion: dict[str, Counter[str]] = defaultdict(Counter)
        for (truth, answer), count in Counter(pairs).items():
            confusion[spelled(truth, [*labels, *confusion])][answer] += count
        return cls({truth: dict(confusion[truth]) for truth in sorted(confusion)})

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


def predict(head: Head, paths: Paths, hop: int | None, rate_hz: float | None) -> Iterator[Row]:
    signal, monitor, source, next_s = head.snapshot.metadata.signal, Monitor(), "", 0.0
    for (segment, start_s, _), answer in _answers(head, paths, hop, rate_hz, labelled=False):
        if segment.source != source or start_s > next_s:
            monitor.restart()
        source, next_s = segment.source, start_s + 2 * (hop or signal.window) / signal.rate_hz
        anomaly = monitor.see(answer.anomaly, smooth=head.uses_normal)
        yield Row(segment.source, start_s, answer.label, answer.nearest, answer.confidence, anomaly)


def evaluate(head: Head, paths: Paths, hop: int | None, rate_hz: float | None) -> Evaluation:
    answers = _answers(head, paths, hop, rate_hz, labelled=True)
    return Evaluation.of(((str(segment.label), it.label) for (segment, _, _), it in answers), head.labels)


def _answers(
    head: Head, paths: Paths, hop: int | None, rate_hz: float | None, *, labelled: bool
) -> Iterator[tuple[_Window, Prediction]]:
    """Batches run across segments, so that many short ones cost no more than one long one."""
    signal = head.snapshot.metadata.signal
    hop = checked_hop(hop, signal.window)
    windows = _windows(stretches(paths, signal, rate_hz=rate_hz, labelled=labelled, hop=hop), signal, hop)
    size = min(_BATCH_WINDOWS, 1 + _BATCH_VALUES // (len(signal.channels) * signal.window))
    while batch := list(islice(windows, size)):
        yield from zip(batch, head.classify(np.array([window for _, _, window in batch])), strict=True)


def checked_hop(hop: int | None, default: int) -> int:
    if hop is not None and hop < 1:
        raise InputError(f"A hop is 1 sample or more, not {hop}.")
    return hop or default


def _windows(segments: Iterable[Segment], signal: Signal, hop: int) -> Iterator[_Window]:
    for segment in segments:
        for index, window in enumerate(segment.windows(signal.window, hop)):
            yield segment, segment.start_s + index * hop / signal.rate_hz, window
