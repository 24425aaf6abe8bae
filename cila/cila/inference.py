"""A head's answers for whole recordings."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby, islice
from typing import NamedTuple

import numpy as np

from cila.errors import InputError
from cila.evaluation import Answered, Evaluation
from cila.events import Event, decoder_for
from cila.head import Head
from cila.kinds import TAKE_KINDS, event_hop
from cila.monitor import Monitor
from cila.reading import ReadOptions, stretches
from cila.reading.finding import Paths, Split
from cila.reading.options import Hints
from cila.reading.reader import Reader
from cila.signal import Block, Floats, Segment, Signal, Windower
from cila.snapshot import Outputs, Snapshot
from cila.takes import bridged, with_rest

_BATCH_WINDOWS, _BATCH_VALUES = 256, 1_000_000

_Window = tuple[str, float, str, Floats]  # After its file, the second at which it starts, and its label.


class Row(NamedTuple):
    """One window's answer. `label` may be `unknown`; `nearest` never is."""

    file: str
    start_s: float
    label: str
    nearest: str
    confidence: float
    anomaly: float


class EventRow(NamedTuple):
    """A gesture, a word, or a steady run of one class. Its `label` may be `unknown`."""

    file: str
    start_s: float
    end_s: float
    label: str
    confidence: float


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
        return stretches(
            self.paths,
            snapshot.metadata.signal,
            rate_hz=self.rate_hz,
            labelled=labelled,
            hop=self.hop,
            options=self._options(snapshot),
            split=split,
        )

    def blocks(self, snapshot: Snapshot) -> Iterator[Block]:
        """All their samples, as a device would get them."""
        hints = Hints(self._options(snapshot), snapshot.metadata.signal, self.rate_hz)
        return Reader(hints).blocks(self.paths, "all", labelled=False)

    def _options(self, snapshot: Snapshot) -> ReadOptions:
        return (self.options or ReadOptions()).over(snapshot.metadata.options)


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


def events(head: Head, recordings: Recordings) -> Iterator[EventRow]:
    """What a device would report as these recordings were played to it."""
    signal = head.snapshot.metadata.signal
    blocks, hop = recordings.blocks(head.snapshot), recordings.hop or event_hop(signal)
    for stream in _streams(bridged(blocks, signal) if signal.kind in TAKE_KINDS else blocks):
        yield from stream_events(head, stream, hop)


def stream_events(head: Head, blocks: Iterable[Block], hop: int | None = None) -> Iterator[EventRow]:
    """For the blocks of one stream that has no gap. A take at its very start or end counts too."""
    signal = head.snapshot.metadata.signal
    hop, blocks = hop or event_hop(signal), iter(blocks)
    first = next(blocks)
    blocks = chain([first], blocks)
    decoder, windower = decoder_for(signal, hop), Windower(signal, hop)
    segments = map(windower.join, with_rest(blocks, signal) if signal.kind in TAKE_KINDS else blocks)

    def decoded() -> Iterator[Event | None]:
        for batch, outputs in _run(head.snapshot, _windows(segments, signal, hop)):
            presences = outputs.presences.tolist() or [0.0] * len(batch)
            for (_, start_s, _, _), answer, presence in zip(
                batch, head.match(outputs), presences, strict=True
            ):
                yield decoder.see(start_s, answer, presence)
        yield decoder.finish()

    for event in filter(None, decoded()):
        yield EventRow(first.source, *event._replace(start_s=max(event.start_s, first.start_s)))


def evaluate(head: Head, recordings: Recordings) -> Evaluation:
    """Of a data set that has a test split, only that counts."""
    return Evaluation.of(_answers(head, recordings, "test", labelled=True), head.labels)


def _answers(head: Head, recordings: Recordings, split: Split, *, labelled: bool) -> Iterator[Answered]:
    signal = head.snapshot.metadata.signal
    segments = recordings.segments(head.snapshot, split, labelled=labelled)
    windows = _windows(segments, signal, recordings.hop or signal.window)
    for batch, outputs in _run(head.snapshot, windows):
        for place, embedding, prediction in zip(batch, outputs.embeddings, head.match(outputs), strict=True):
            yield Answered(*place, embedding, prediction)


def _run(snapshot: Snapshot, windows: Iterator[_Window]) -> Iterator[tuple[list[_Window], Outputs]]:
    """Batches run across segments, so that many short ones cost no more than one long one."""
    signal = snapshot.metadata.signal
    size = min(_BATCH_WINDOWS, 1 + _BATCH_VALUES // (len(signal.channels) * signal.window))
    while batch := list(islice(windows, size)):
        yield batch, snapshot.run(np.array([window for *_, window in batch]))


def _streams(blocks: Iterable[Block]) -> Iterator[Iterator[Block]]:
    """Runs of blocks that continue each other."""
    number = 0

    def stream_of(block: Block) -> int:
        nonlocal number
        number += not block.continues
        return number

    return (stream for _, stream in groupby(blocks, stream_of))


def _windows(segments: Iterable[Segment], signal: Signal, hop: int) -> Iterator[_Window]:
    for segment in segments:
        for index, window in enumerate(segment.windows(signal.window, hop)):
            yield segment.source, segment.start_s + index * hop / signal.rate_hz, segment.label or "", window
