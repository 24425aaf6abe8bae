"""`predict`, `events`, `teach` and `evaluate`: a device's own inference and learning, from files."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from cila import inference
from cila.evaluation import Evaluation
from cila.files import locked
from cila.head import LESSONS_KEPT, Head
from cila.inference import EventRow, Recordings, Row
from cila.kinds import TAKE_KINDS
from cila.labels import spelled
from cila.plausibility import without_spikes
from cila.reading import ReadOptions
from cila.reading.finding import Paths
from cila.signal import Floats
from cila.snapshot import Snapshot


def predict(
    snapshot: Path | str,
    paths: Paths,
    *,
    head: Path | str | None = None,
    hop: int | None = None,
    rate_hz: float | None = None,
    options: ReadOptions | None = None,
    sensitivity: float = 1.0,
) -> Iterator[Row]:
    """A row for every `hop` samples; by default, for each take or else for back-to-back windows."""
    return inference.predict(
        _open(Snapshot.load(snapshot), head, sensitivity), Recordings(paths, hop, rate_hz, options)
    )


def events(
    snapshot: Path | str,
    paths: Paths,
    *,
    head: Path | str | None = None,
    hop: int | None = None,
    rate_hz: float | None = None,
    options: ReadOptions | None = None,
    sensitivity: float = 1.0,
) -> Iterator[EventRow]:
    """A row for each gesture or word, or else for each steady run of one class."""
    return inference.events(
        _open(Snapshot.load(snapshot), head, sensitivity), Recordings(paths, hop, rate_hz, options)
    )


def evaluate(
    snapshot: Path | str,
    paths: Paths,
    *,
    head: Path | str | None = None,
    hop: int | None = None,
    rate_hz: float | None = None,
    options: ReadOptions | None = None,
    sensitivity: float = 1.0,
) -> Evaluation:
    """Compare the answers with the recordings' labels."""
    return inference.evaluate(
        _open(Snapshot.load(snapshot), head, sensitivity), Recordings(paths, hop, rate_hz, options)
    )


def teach(
    snapshot: Path | str,
    paths: Paths,
    head: Path | str,
    *,
    hop: int | None = None,
    rate_hz: float | None = None,
    options: ReadOptions | None = None,
) -> dict[str, int]:
    """Add labelled recordings to the file `head`, made if need be. Returns each class's count of windows.

    Of a class with more windows than a head keeps, an even draw is taught. By default they overlap by half.
    A gesture or a keyword has one window for each take.
    """
    loaded = Snapshot.load(snapshot)
    signal = loaded.metadata.signal
    if signal.kind in TAKE_KINDS:
        hop = None  # A window that holds part of a take is no example of it.
    elif hop is None:
        hop = max(1, signal.window // 2)
    drawn: dict[str, list[Floats]] = defaultdict(list)
    seen: Counter[str] = Counter()
    generator = random.Random(0)
    for recorded in Recordings(paths, hop, rate_hz, options).segments(loaded, "train", labelled=True):
        for segment in without_spikes([recorded], signal):
            for window in segment.windows(signal.window, hop or signal.window):
                seen[label := str(segment.label)] += 1
                if seen[label] <= LESSONS_KEPT:
                    drawn[label].append(window.copy())
                elif (place := generator.randrange(seen[label])) < LESSONS_KEPT:
                    drawn[label][place] = window.copy()
    with locked(Path(head).parent):
        model = _open(loaded, head if Path(head).exists() else None)
        for label, lessons in drawn.items():
            model.teach(np.stack(lessons), label)
        model.save(head)
    return {spelled(label, model.labels): len(lessons) for label, lessons in drawn.items()}


def teach_normal(
    snapshot: Path | str,
    paths: Paths,
    head: Path | str,
    *,
    rate_hz: float | None = None,
    options: ReadOptions | None = None,
) -> int:
    """Add recordings, whatever their labels, to what the file `head` takes as normal. Counts the windows."""
    loaded, count = Snapshot.load(snapshot), 0
    signal, path = loaded.metadata.signal, Path(head)
    with locked(path.parent):
        model = _open(loaded, path if path.exists() else None)
        for recorded in Recordings(paths, None, rate_hz, options).segments(loaded, "train", labelled=False):
            for segment in without_spikes([recorded], signal):
                model.learn_normal(windows := segment.windows(signal.window, signal.window))
                count += len(windows)
        model.save(path)
    return count


def _open(snapshot: Snapshot, head: Path | str | None, sensitivity: float = 1.0) -> Head:
    return Head(snapshot, sensitivity=sensitivity) if head is None else Head.load(head, snapshot, sensitivity)
