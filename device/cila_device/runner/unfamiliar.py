"""The segments that a device offers for labelling, each with an excerpt that outlasts the recent signal."""

from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from cila.centres import RUN_WINDOWS, Centres
from cila.head import LESSON_TOLERANCE, LESSONS_KEPT, Prediction
from cila.kinds import TAKE_KINDS
from cila.messages import MAX_UNFAMILIAR, Samples, Span, Unfamiliar, new_id
from cila.signal import Floats, Segment, Signal
from cila.snapshot import Snapshot
from cila_device.runner.backlog import Backlog
from cila_device.runner.recent import Recent
from cila_device.runner.store import Store
from cila_device.runner.watch import signature_and_spread
from cila_device.runner.windows import AnySamples

_LEAST_WINDOWS = 2  # A lone unfamiliar window is mostly a change from one class to another.
_NOTABLE_WINDOWS = 8  # When the list is full, shorter segments make way first, and then the oldest.
_EXCERPT_BYTES = 1_000_000
_OFFERS_KEPT = 256


class Seen(NamedTuple):
    """One unfamiliar window."""

    span: Span
    prediction: Prediction
    statistics: Floats


@dataclass
class _Run:
    """The segment that is still growing."""

    id: int
    span: Span
    centre: Centres
    peak: float = 0.0
    nearest: Counter[str] = field(default_factory=Counter)
    is_dealt_with: bool = False  # Then it is followed to its end, but no longer offered.


class UnfamiliarSegments:
    """`now_s` is the device's time, in the seconds that spans use."""

    def __init__(self, store: Store, backlog: Backlog[Unfamiliar], now_s: Callable[[], float]) -> None:
        self.backlog = backlog
        self._store, self._now_s = store, now_s
        self._run: _Run | None = None
        self._strays: list[Seen] = []  # The latest windows in a row that belong to no segment yet.
        self._short: set[int] = set()  # Segments whose stored excerpt may be shorter than it could be.
        self._offered: deque[tuple[int, Span]] = deque(maxlen=_OFFERS_KEPT)  # The spans that runs have had.

    def report(self) -> tuple[Unfamiliar, ...]:
        if self._run and (offer := (self._run.id, self._run.span)) not in self._offered:
            self._offered.append(offer)
        return tuple(sorted(self.backlog.oldest(), key=lambda each: -each.age_s))

    def see(self, seen: Seen, snapshot: Snapshot, hop_s: float) -> None:
        """Grow the current segment, or begin another after a pause or a plain change in the signal."""
        if self._strays and seen.span.start_s > self._strays[-1].span.start_s + 1.5 * hop_s:
            self._strays = []
        last = self._strays[-1].span if self._strays else self._run.span if self._run else seen.span
        if seen.span.start_s > last.stop_s + max(seen.span.stop_s - seen.span.start_s, 2 * hop_s):
            self.end_run()
        self._strays.append(seen)
        if not self._run or not _is_alike(self._run.centre, seen.statistics, snapshot):
            if len(self._strays) < (RUN_WINDOWS if self._run else _LEAST_WINDOWS):
                return
            self._make_room()
            self._run = _Run(new_id(), self._strays[0].span, Centres(snapshot.deviations, 1))
        self._grow(self._run, snapshot.metadata.signal)

    def add_take(self, span: Span, prediction: Prediction) -> None:
        """It has no signature to be grouped by, since statistics cannot tell a gesture from its mirror."""
        self._make_room()
        age_s = self._now_s() - span.start_s
        self.backlog.put(take := Unfamiliar(new_id(), span, age_s, 1, prediction.anomaly, prediction.nearest))
        self._short.add(take.id)

    def end_run(self) -> None:
        self._run, self._strays = None, []

    def take_out(self, span: Span, recent: Recent | None) -> None:
        """Stop offering `span`. What is left on either side stays, if the device still has its signal."""
        for old in self.backlog.oldest():
            if old.span.session_id != span.session_id or not _overlap(old.span, span):
                continue
            # An operator who names a segment as it was offered also means what it has grown by since.
            sides = [] if (old.id, span) in self._offered else list(_sides(old.span, span))
            excerpt = self._excerpt(old.id)
            if (of := excerpt or recent) and of.signal.kind in TAKE_KINDS:  # A take goes whole or not at all.
                if not span.start_s <= (old.span.start_s + old.span.stop_s) / 2 <= span.stop_s:
                    continue
                sides = []
            rests = [(side, _longest(side, excerpt, recent)) for side in sides]
            self.backlog.remove([old.id])
            if self._run and self._run.id == old.id:
                self._run.is_dealt_with = True
                if sides:
                    self.end_run()
            for index, (side, samples) in enumerate((side, it) for side, it in rests if it):
                share = (side.stop_s - side.start_s) / (old.span.stop_s - old.span.start_s)
                rest = replace(
                    old,
                    id=new_id() if index else old.id,
                    span=side,
                    age_s=old.age_s - (side.start_s - old.span.start_s),
                    windows=max(1, round(share * old.windows)),
                )
                self._make_room()
                self.backlog.put(rest)
                self._store.put("excerpts", rest.id, samples)

    def drop_if(self, is_familiar: Callable[[Samples], bool]) -> None:
        """Stop offering the segments whose excerpts the device has come to know."""
        for each in self.backlog.oldest():
            if (excerpt := self._excerpt(each.id)) and is_familiar(excerpt):
                self.backlog.remove([each.id])
                if self._run and self._run.id == each.id:
                    self.end_run()

    def excerpts(self, span: Span) -> Iterator[tuple[Signal, Segment]]:
        """The stored signal within `span`, oldest first."""
        for each in sorted(self.backlog.oldest(), key=lambda each: each.span.start_s):
            is_within = each.span.session_id == span.session_id and _overlap(each.span, span)
            if is_within and (excerpt := self._excerpt(each.id)):
                yield from ((excerpt.signal, part) for part in _within(excerpt, span))

    def save(self, recent: Recent | None) -> None:
        """Store the segments and their excerpts, and delete the excerpts of those that are gone."""
        held = [each.id for each in self.backlog.oldest()]
        if self._short or self.backlog.is_urgent:
            with self._store.writing():
                for each in filter(None, map(self.backlog.get, self._short)):
                    self._store.put("excerpts", each.id, _longest(each.span, self._excerpt(each.id), recent))
                places = ",".join("?" * len(held))
                self._store.write(f"DELETE FROM excerpts WHERE id NOT IN ({places})", *held)
            self._short = set()
        self.backlog.save()

    def _grow(self, run: _Run, signal: Signal) -> None:
        excerpt_s = _excerpt_samples(signal) / signal.rate_hz
        was_short = not run.nearest or run.span.stop_s - run.span.start_s < excerpt_s
        for span, prediction, statistics in self._strays:
            run.span, run.peak = replace(run.span, stop_s=span.stop_s), max(run.peak, prediction.anomaly)
            run.nearest[prediction.nearest] += 1
            if len(statistics):
                run.centre.learn(statistics)
        self._strays = []
        if run.is_dealt_with:
            return
        if was_short:
            self._short.add(run.id)
        [(nearest, _)] = run.nearest.most_common(1)
        age_s = self._now_s() - run.span.start_s
        segment = Unfamiliar(
            run.id, run.span, age_s, run.nearest.total(), run.peak, nearest, *signature_and_spread(run.centre)
        )
        self.backlog.put(segment, urgent=was_short and run.span.stop_s - run.span.start_s >= excerpt_s)

    def _make_room(self) -> None:
        if len(self.backlog) >= MAX_UNFAMILIAR:
            least = min(self.backlog.oldest(), key=lambda it: (min(it.windows, _NOTABLE_WINDOWS), -it.age_s))
            self.backlog.remove([least.id])

    def _excerpt(self, segment_id: int) -> Samples | None:
        return self._store.get("excerpts", segment_id, AnySamples)


def _is_alike(centre: Centres, statistics: Floats, snapshot: Snapshot) -> bool:
    """By the same measure as a window is like a taught class."""
    threshold = LESSON_TOLERANCE * snapshot.metadata.device_threshold
    return not centre.counts or bool(centre.scores(statistics[None])[0] < threshold)


def _overlap(one: Span, other: Span) -> bool:
    return one.start_s < other.stop_s and other.start_s < one.stop_s


def _sides(whole: Span, taken: Span) -> Iterator[Span]:
    if whole.start_s < taken.start_s:
        yield replace(whole, stop_s=taken.start_s)
    if taken.stop_s < whole.stop_s:
        yield replace(whole, start_s=taken.stop_s)


def _excerpt_samples(signal: Signal) -> int:
    """As many windows as a lesson uses, within `_EXCERPT_BYTES`."""
    window_bytes = 4 * len(signal.channels) * signal.window
    return signal.window * max(1, min(LESSONS_KEPT, _EXCERPT_BYTES // window_bytes))


def _within(excerpt: Samples, span: Span) -> Iterator[Segment]:
    rate_hz, samples = excerpt.signal.rate_hz, excerpt.array
    start, stop = (
        round(min(max(seconds - excerpt.start_s, 0), len(samples) / rate_hz) * rate_hz)
        for seconds in (span.start_s, span.stop_s)
    )
    if start < stop:
        yield Segment(samples[start:stop], start_s=excerpt.start_s + start / rate_hz)


def _longest(span: Span, excerpt: Samples | None, recent: Recent | None) -> Samples | None:
    """The best excerpt of `span` in an earlier one or in the recent signal, if one is long enough."""
    found = [(excerpt.signal, part) for part in _within(excerpt, span)] if excerpt else []
    if recent and recent.session_id == span.session_id:
        start_s, signal = max(span.start_s, recent.start_s), recent.signal
        stop_s = min(span.stop_s, start_s + _excerpt_samples(signal) / signal.rate_hz)
        found += [(signal, part) for part in recent.between(start_s, stop_s)]
    whole = [
        AnySamples.of(signal, it.start_s, it.samples)
        for signal, it in found
        if len(it.samples) >= signal.window or signal.kind in TAKE_KINDS
    ]
    return max(whole, key=lambda each: len(each.data), default=None)
