"""A canary's trial: a candidate sees the same windows as the running snapshot, and decides nothing."""

from collections import Counter
from typing import NamedTuple

from cila.events import Event, Spotter
from cila.head import Head
from cila.kinds import TAKE_KINDS
from cila.labels import UNKNOWN, label_key
from cila.messages import Trial
from cila.signal import Floats
from cila.snapshot import Snapshot

_NO_EVENT = ""


class _Take(NamedTuple):
    """Spotted by one of the two snapshots, and waiting for the other's answer."""

    answers: list[str]
    label: str | None
    until: int  # The number of the window at which the wait ends.


class Shadow:
    """It compares the answers for each window or, of gestures and keywords, for each take."""

    def __init__(self, running: Snapshot, candidate: Snapshot) -> None:
        self._heads, self._signal = (Head(running), Head(candidate)), running.metadata.signal
        self._old_classes = {label_key(label) for label in (*running.metadata.labels, UNKNOWN)} | {_NO_EVENT}
        self._tally: Counter[str] = Counter()
        self._spots = {running.metadata.signal.kind, candidate.metadata.signal.kind} <= {*TAKE_KINDS}
        self._spotters: list[Spotter] = []
        self._take: _Take | None = None
        self._windows = 0

    @property
    def trial(self) -> Trial:
        return Trial(**self._tally)

    def see(self, windows: Floats, label: str | None, hop: int) -> None:
        if self._spots:
            self._spot(windows, label, hop)
            return
        for old, new in zip(*(head.classify(windows) for head in self._heads), strict=True):
            self._count(label_key(old.label), label_key(new.label), label)

    def _spot(self, windows: Floats, label: str | None, hop: int) -> None:
        self._spotters = self._spotters or [Spotter(self._signal, hop) for _ in self._heads]
        events: list[list[Event | None]] = []
        for head, spotter in zip(self._heads, self._spotters, strict=True):
            outputs = head.snapshot.run(windows)
            answers = zip(head.match(outputs), outputs.presences.tolist(), strict=True)
            events.append([spotter.see(0.0, *answer) for answer in answers])
        for pair in zip(*events, strict=True):
            self._windows += 1
            for side, event in enumerate(pair):
                if self._take and (self._windows > self._take.until or (event and self._take.answers[side])):
                    self._count_take(self._take)
                if event:
                    until = self._windows + self._signal.window // 2 // hop + 1
                    self._take = self._take or _Take([_NO_EVENT, _NO_EVENT], label, until)
                    self._take.answers[side] = label_key(event.label)
            if self._take and all(self._take.answers):
                self._count_take(self._take)

    def _count_take(self, take: _Take) -> None:
        old, new = take.answers
        self._count(old, new, take.label)
        self._take = None

    def _count(self, old: str, new: str, label: str | None) -> None:
        self._tally["windows"] += 1
        # An event that only the candidate raises counts against it, as does one that it misses.
        if old != UNKNOWN and (old or new != UNKNOWN):
            self._tally["known"] += 1
            self._tally["kept"] += new == old or new not in self._old_classes
        if label is not None:
            self._tally["labelled"] += 1
            self._tally["running_right"] += old == label_key(label)
            self._tally["candidate_right"] += new == label_key(label)
