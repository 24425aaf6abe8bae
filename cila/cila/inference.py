"""A head's answers for whole recordings."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from cila.errors import InputError
from cila.evaluation import Answered, Evaluation
from cila.head import Head
from cila.monitor import Monitor
from cila.reading import ReadOptions, stretches
from cila.reading.finding import Paths, Split
from cila.signal import Floats, Segment, Signal
from cila.snapshot import Snapshot

_BATCH_WINDOWS, _BATCH_VALUES = 256, 1_000_000


class Row(NamedTuple):
    """One window's answer. `label` may be `unknown`; `nearest` never is."""

    file: str
    start_s: float
    label: str
    nearest: str
    confidence: float
    anomaly: float


@dataclass(frozen=True)
class Recordings:
    """Which recordings to read, and how. Windows are `hop` samples apart."""

    paths: Paths
    hop: int | None = None
    rate_hz: float | None = None
    options: ReadOptions | None = None

    def __post_init__(self) -> None:
        if self.hop is not None and self.hop < 1:
            raise InputError(f"A hop is 1 sample or more, not {self.hop}.")

    def segments(self, snapshot: Snapshot, split: Split, *, labelled: bool) -> Iterator[Segment]:
        """In the snapshot's signal, and with the options that it remembers where none is given."""
        metadata = snapshot.metadata
        options = (self.options or ReadOptions()).over(metadata.options)
        return stretches(
            self.paths,
            metadata.signal,
            rate_hz=self.rate_hz,
            labelled=labelled,
            hop=self.hop,
            options=options,
            split=split,
        )


def predict(head: Head, recordings: Recordings) -> Iterator[Row]:
    signal, monitor, file, next_s = head.snapshot.metadata.signal, Monitor(), "", 0.0
    for each in _answers(head, recordings, "all", labelled=False):
        if each.file != file or each.start_s > next_s:
            monitor.restart()
        file, next_s = each.file, each.start_s + 2 * (recordings.hop or signal.window) / signal.rate_hz
        label, nearest, confidence, _, anomaly = each.prediction
        yield Row(
            file, each.start_s, label, nearest, confidence, monitor.see(anomaly, smooth=head.uses_normal)
        )


def evaluate(head: Head, recordings: Recordings) -> Evaluation:
    """Of a data set that has a test split, only that counts."""
    return Evaluation.of(_answers(head, recordings, "test", labelled=True), head.labels)


def _answers(head: Head, recordings: Recordings, split: Split, *, labelled: bool) -> Iterator[Answered]:
    """Batches run across segments, so that many short ones cost no more than one long one."""
    signal = head.snapshot.metadata.signal
    segments = recordings.segments(head.snapshot, split, labelled=labelled)
    windows = _windows(segments, signal, recordings.hop or signal.window)
    size = min(_BATCH_WINDOWS, 1 + _BATCH_VALUES // (len(signal.channels) * signal.window))
    while batch := list(islice(windows, size)):
        outputs = head.snapshot.run(np.array([window for *_, window in batch]))
        for place, embedding, prediction in zip(batch, outputs.embeddings, head.match(outputs), strict=True):
            yield Answered(*place, embedding, prediction)


def _windows(
    segments: Iterable[Segment], signal: Signal, hop: int
) -> Iterator[tuple[str, float, str, Floats]]:
    for segment in segments:
        for index, window in enumerate(segment.windows(signal.window, hop)):
            yield segment.source, segment.start_s + index * hop / signal.rate_hz, segment.label or "", window
