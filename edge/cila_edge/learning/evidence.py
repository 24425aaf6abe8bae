"""What the running snapshot and a candidate each make of labelled windows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from cila.head import Head
from cila.signal import Floats
from cila.snapshot import Snapshot
from cila_edge.store.windows import Stored

FEWEST_WINDOWS = 5  # Nothing is concluded from fewer.
Source = Literal["held", "replayed", "fresh", "taught"]
_AT_ONCE = 64  # Windows, since stacking them copies them.


@dataclass(frozen=True)
class Answer:
    """One labelled window under both snapshots.

    It was `held` out in an earlier round or is `replayed` by the learner, and its label is trusted;
    or it came in this round, to be held out `fresh` or `taught`, and its label is what is in question.
    """

    source: Source
    label: str
    device: str
    batch: int | None
    before: str
    after: str
    was: Floats  # From the prototype of `before` to its embedding, under the running snapshot...
    now: Floats  # ...and under the candidate.
    is_far: bool = False  # The running snapshot knows its label, and has it out of that class's reach.


def examine(
    source: Source, windows: Sequence[Stored], running: Snapshot, candidate: Snapshot
) -> Iterator[Answer]:
    """Both answer as a device with no lessons would, so a window called unknown counts as missed."""
    labelled = [window for window in windows if window.label]
    old, new = (
        dict(zip(each.metadata.labels, each.prototypes, strict=True)) for each in (running, candidate)
    )
    for window, (before, was), (after, now) in zip(
        labelled, _guesses(running, labelled), _guesses(candidate, labelled), strict=True
    ):
        label = str(window.label)
        is_far = label in old and bool(np.square(was - old[label]).sum() > running.metadata.unknown_threshold)
        offsets = was - old.get(before, 0), now - new.get(before, 0)
        yield Answer(source, label, window.device, window.batch, before, after, *offsets, is_far)


def trusted(own: Sequence[Answer]) -> list[Answer]:
    """Of an older class's windows, its hold-out or, if that is too small, what the learner replays."""
    return _best(own, ("held",), "replayed")


def offered(own: Sequence[Answer]) -> list[Answer]:
    """Of a new class's windows, its hold-out or, if that is too small, what the candidate was taught."""
    return _best(own, ("held", "fresh"), "taught")


def _best(own: Sequence[Answer], unseen: tuple[Source, ...], seen: Source) -> list[Answer]:
    best = [a for a in own if a.source in unseen]
    return best if len(best) >= FEWEST_WINDOWS else [a for a in own if a.source == seen] or best


def _guesses(snapshot: Snapshot, windows: Sequence[Stored]) -> Iterator[tuple[str, Floats]]:
    """Each window's label and embedding."""
    head = Head(snapshot)
    for start in range(0, len(windows), _AT_ONCE):
        embeddings = snapshot.embed(np.stack([each.samples.T for each in windows[start : start + _AT_ONCE]]))
        yield from zip([guess.label for guess in head.match(embeddings)], embeddings, strict=True)
